//! Plots, as SVG.

use std::io;

use plotters::prelude::*;

use crate::error::Result;

/// Colours that stay apart for colour-blind readers (Okabe and Ito), then darker ones.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x999999, 0x882255, 0x999933, 0x332288,
    0x44aa99,
];

/// How a series is drawn.
#[derive(Clone, Debug)]
pub enum Mark {
    /// Joined up.
    Line,
    /// Not joined.
    Dots,
    /// Joined up, each with a bar of this half-height.
    ErrorBars(Vec<f64>),
}

/// Named points.
#[derive(Clone, Debug)]
pub struct Series {
    /// For the legend; none if empty.
    pub name: String,
    /// x and y.
    pub points: Vec<(f64, f64)>,
    /// How they are drawn.
    pub mark: Mark,
}

impl Series {
    /// From points, of which those that are not finite are left out.
    pub fn new(name: impl Into<String>, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self {
            name: name.into(),
            mark,
            points: points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect(),
        }
    }
}

/// What surrounds the series.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame<'a> {
    /// Above.
    pub title: &'a str,
    /// The names of the x and y axes.
    pub axes: [&'a str; 2],
    /// Whether both axes are logarithmic.
    pub logarithmic: bool,
}

impl<'a> Frame<'a> {
    /// With linear axes.
    pub fn new(title: &'a str, x: &'a str, y: &'a str) -> Self {
        Self { title, axes: [x, y], logarithmic: false }
    }

    /// Draws the series, with the legend at their right.
    pub fn draw(self, series: &[Series]) -> Result<String> {
        Ok(self.svg(series).map_err(io::Error::other)?)
    }

    fn svg(self, series: &[Series]) -> Result<String, DrawingAreaErrorKind<io::Error>> {
        let place = |value: f64| if self.logarithmic { value.max(1e-9).log10() } else { value };
        let label = |value: &f64| {
            format!(
                "{}",
                format!("{:.2e}", if self.logarithmic { 10_f64.powf(*value) } else { *value })
                    .parse()
                    .unwrap_or(0.0_f64)
                    + 0.0
            )
        };
        let range = |values: &mut dyn Iterator<Item = f64>| {
            let (low, high) =
                values.map(place).fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
            let pad = if high > low { 0.04 * (high - low) } else { 0.5 };
            if high < low { 0.0..1.0 } else { low - pad..high + pad }
        };
        let reach =
            |series: &Series, index: usize| if let Mark::ErrorBars(bars) = &series.mark { bars[index] } else { 0.0 };
        let xs = range(&mut series.iter().flat_map(|series| &series.points).map(|point| point.0));
        let ys = range(&mut series.iter().flat_map(|series| {
            series
                .points
                .iter()
                .enumerate()
                .flat_map(|(i, point)| [-1.0, 1.0].map(|sign| point.1 + sign * reach(series, i)))
        }));
        let legend = series
            .iter()
            .map(|series| series.name.chars().count() as u32)
            .max()
            .filter(|&longest| longest > 0)
            .map_or(0, |longest| 7 * longest + 24);

        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (420 + legend, 320)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.title, ("sans-serif", 18))
            .margin(10)
            .margin_right(10 + legend)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(xs, ys)?;
        (chart.configure_mesh().x_desc(self.axes[0]).y_desc(self.axes[1]).x_labels(6).y_labels(6).max_light_lines(0))
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 14))
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .draw()?;
        for ((line, series), code) in (0..).zip(series).zip(COLOURS.iter().cycle()) {
            let [_, red, green, blue] = code.to_be_bytes();
            let (colour, points) =
                (RGBColor(red, green, blue), series.points.iter().map(|&(x, y)| (place(x), place(y))));
            match &series.mark {
                Mark::Dots => {
                    chart.draw_series(points.clone().map(|point| Circle::new(point, 2, colour.mix(0.7).filled())))?
                }
                _ => chart.draw_series(LineSeries::new(points.clone(), colour.stroke_width(2)))?,
            };
            if let Mark::ErrorBars(bars) = &series.mark {
                chart.draw_series(
                    points
                        .zip(bars)
                        .map(|((x, y), bar)| ErrorBar::new_vertical(x, y - bar, y, y + bar, colour.filled(), 5)),
                )?;
            }
            if !series.name.is_empty() {
                area.draw(&Rectangle::new([(418, 42 + 18 * line), (428, 52 + 18 * line)], colour.filled()))?;
                area.draw(&Text::new(series.name.as_str(), (433, 42 + 18 * line), ("sans-serif", 14)))?;
            }
        }
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}
