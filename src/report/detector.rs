//! The page for a detector's evaluation.

use minijinja::{Value, context, value::Serde};

use super::{
    picture::{data_url, with_heat},
    plot::{Frame, Mark, Series},
};
use crate::{
    data::Image,
    detector::{Detector, Evaluation, Judged, Reconstruction},
    error::Result,
    methods::Session,
    nn::Depth,
    reference::gg::Gg,
    stats::roc::Roc,
};

const MISTAKES: usize = 8;
const PICTURE_SIDE: u32 = 320;
const BINS: usize = 30;

fn histograms(scores: &[Vec<f32>; 2], threshold: f32) -> Result<String> {
    // A few far scores would squeeze all the others into one bin, so the last bin takes them.
    let all = [&scores.concat()[..], &[threshold]].concat();
    let (low, high) =
        (f64::from(crate::stats::quantile(&all, 0.0)), f64::from(crate::stats::quantile(&all, 0.95).max(threshold)));
    let (width, mut tallest) = ((high - low).max(1e-6) / BINS as f64, 0.0_f64);
    let mut series = Vec::new();
    for (name, scores) in ["normal", "abnormal"].into_iter().zip(scores) {
        let mut shares = [0.0; BINS];
        scores.iter().for_each(|&score| {
            shares[(((f64::from(score) - low) / width) as usize).min(BINS - 1)] += 1.0 / scores.len() as f64
        });
        tallest = shares.iter().copied().fold(tallest, f64::max);
        series.push(Series::new(
            name,
            Mark::Line,
            (0..2 * BINS).map(|corner| (low + corner.div_ceil(2) as f64 * width, shares[corner / 2])),
        ));
    }
    series.push(Series::new("threshold", Mark::Line, [0.0, tallest].map(|y| (threshold.into(), y))));
    Frame::new("Scores", "score (the last bin holds all above)", "share of images").draw(&series)
}

fn training_curve((label, losses): (&str, &[f32])) -> Result<String> {
    let run = losses.len().div_ceil(150).max(1);
    let means = losses
        .chunks(run)
        .enumerate()
        .map(|(index, chunk)| ((index * run) as f64, f64::from(chunk.iter().sum::<f32>()) / chunk.len() as f64));
    Frame::new(label, "step", "loss").draw(&[Series::new("", Mark::Line, means)])
}

fn decoded(Reconstruction { input, samples }: &Reconstruction) -> Result<Vec<String>> {
    let picture = |channels: usize, value: &dyn Fn(&Gg) -> f64| {
        let values: Vec<f32> = samples
            .chunks(input.channels / channels)
            .map(|group| (group.iter().map(value).sum::<f64>() / group.len() as f64) as f32)
            .collect();
        Image::new([input.height, input.width, channels], Depth::F32, &values)
    };
    let (scale, shape) =
        (picture(1, &|gg| (gg.scale / 0.025).ln() / 20_f64.ln()), picture(1, &|gg| (gg.shape - 0.7) / 3.9));
    [input, &picture(input.channels, &|gg| gg.mean), &scale, &shape]
        .iter()
        .map(|image| data_url(&image.to_display(), PICTURE_SIDE))
        .collect()
}

/// Curves, histograms, the worst mistakes with their heat maps, and reconstructions.
pub fn page(session: &Session<'_>, detector: &Detector, evaluation: &Evaluation) -> Result<String> {
    let scores = evaluation
        .images
        .each_ref()
        .map(|class| class.iter().map(|judged| judged.assessment.score).collect::<Vec<_>>());
    let (Roc(points), metrics) = (Roc::new(&scores[0], &scores[1]), &evaluation.metrics);
    let curve = |point: fn(&crate::stats::roc::Point) -> (f64, f64)| {
        [Series::new(
            "",
            Mark::Line,
            points.iter().step_by(points.len().div_ceil(2000)).chain(points.last()).map(point),
        )]
    };
    let plots = [
        Frame::new("ROC", "false-alarm rate", "recall").draw(&curve(|point| (point.false_alarm_rate, point.recall)))?,
        Frame::new("Precision and recall", "recall", "precision")
            .draw(&curve(|point| (point.recall, point.precision)))?,
        histograms(&scores, metrics.threshold)?,
    ];

    let working = |judged: &Judged| detector.description.design.preprocessing.read(&judged.path);
    let card = |judged: &&Judged| {
        let (image, assessment) = (working(judged)?, &judged.assessment);
        let heated = with_heat(&image.to_display(), &detector.heat(&assessment.map, image.size())?);
        let pictures = vec![data_url(&image.to_display(), PICTURE_SIDE)?, data_url(&heated, PICTURE_SIDE)?];
        Ok(
            context! { path => judged.path.display().to_string(), score => assessment.score, p_value => assessment.p_value, abnormal => assessment.abnormal, pictures },
        )
    };
    let [mut normal, abnormal] = [0, 1].map(|class| {
        crate::stats::ascending(&scores[class])
            .into_iter()
            .map(|index| &evaluation.images[class][index])
            .collect::<Vec<_>>()
    });
    normal.reverse();
    let typical = [&normal, &abnormal].map(|class| class[class.len() / 2]);
    let cards = |images: &[&Judged]| images.iter().take(MISTAKES).map(card).collect::<Result<Vec<Value>>>();
    let reconstructions = detector.reconstruct(session, typical.into_iter().map(working).collect::<Result<_>>()?)?;
    super::render(
        "detector.html",
        context! {
            metrics => Serde(metrics), description => Serde(&detector.description),
            backbone => detector.description.design.extractor.backbone().map(|backbone| backbone.title()), plots => Vec::from(plots),
            typical => cards(&typical)?, highest_normal => cards(&normal)?, lowest_abnormal => cards(&abnormal)?,
            reconstructions => reconstructions.iter().map(decoded).collect::<Result<Vec<_>>>()?,
            curves => detector.losses().map(training_curve).collect::<Result<Vec<_>>>()?,
        },
    )
}
