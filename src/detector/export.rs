//! The whole detector as ONNX: resizing, windows, networks, score, heat map and threshold.

use super::{
    Detector,
    combine::Term,
    graph::{Graph, Later, Output},
};
use crate::{
    data::{Cover, Edges, Exposure, Resize},
    error::Result,
    nn::Recording,
    onnx::{BOOL, Builder, DOUBLE, FLOAT, INT64, UINT8, UINT16, Value, int, translate},
};

fn size_of(g: &Builder, image: &Value) -> Value {
    g.slice(&g.op("Shape", &[image]), 0, 0..2)
}

/// Twin: [`Resize::working_size`].
fn working_size(g: &Builder, resize: Resize, size: &Value) -> Value {
    let ([short, long], scale, grain, same_shape, stretches) = match resize {
        Resize::Square(side) => return g.list(&[side as i64; 2]),
        Resize::Scaled { typical, scale, grain, same_shape, stretches } => {
            (typical.map(|side| side as f64), scale, grain, same_shape, stretches)
        }
    };
    let (size, number) = (g.cast(size, DOUBLE), |value: f64| g.constant(DOUBLE, &[], &[value]));
    let (own_short, own_long) = (g.reduce("ReduceMin", &size), g.reduce("ReduceMax", &size));
    let shape = g.op("Div", &[&g.op("Mul", &[&own_long, &number(short)]), &g.op("Mul", &[&own_short, &number(long)])]);
    let alike =
        g.op("LessOrEqual", &[&g.op("Max", &[&shape, &g.op("Div", &[&number(1.0), &shape])]), &number(same_shape)]);
    let (size, zoom) = if stretches {
        let [height, width] = [0, 1].map(|axis| g.op("Gather", &[&size, &g.integer(axis)]));
        let [tall, wide] = [[long, short], [short, long]].map(|sides| g.constant(DOUBLE, &[2], &sides));
        let typical = g.op("Where", &[&g.op("Greater", &[&height, &width]), &tall, &wide]);
        (g.op("Where", &[&alike, &typical, &size]), number(1.0))
    } else {
        (size, g.op("Where", &[&alike, &g.op("Div", &[&number(short), &own_short]), &number(1.0)]))
    };
    let zoom = g.op("Mul", &[&zoom, &number(scale)]);
    let grains = g.op("Add", &[&g.op("Div", &[&g.op("Mul", &[&size, &zoom]), &number(grain as f64)]), &number(0.5)]);
    g.op("Mul", &[&g.op("Max", &[&g.cast(&grains, INT64), &g.integer(1)]), &g.integer(grain)])
}

/// How windows cover one axis of an image.
struct Along {
    /// Their number, as a list of one.
    windows: Value,
    /// Each one's pixels, `[windows, side]`.
    pixels: Value,
    /// For each cell of the image, its place among all the windows' cells.
    cells: Value,
}

fn along(g: &Builder, image: &Value, cover: Cover, axis: usize) -> Along {
    let by = |op: &str, x: &Value, number: usize| g.op(op, &[x, &g.integer(number)]);
    let range = |end: &Value, step: usize| g.op("Range", &[&g.integer(0), end, &g.integer(step)]);
    let (len, middle) = (by("Gather", &size_of(g, image), axis), cover.middle[axis]);
    let even = range(&len, middle);
    let starts = match cover.edges {
        Edges::Repeated => even.clone(),
        Edges::Inside => g.op("Min", &[&even, &by("Max", &by("Sub", &len, middle), 0)]),
    };
    let offsets = g.list(&Vec::from_iter((0..cover.window()[axis] as i64).map(|at| at - cover.margin as i64)));
    let places = by("Max", &g.op("Add", &[&g.reshape(&starts, &[-1, 1]), &offsets]), 0);
    let pixels = match cover.edges {
        Edges::Repeated => g.op("Min", &[&places, &by("Sub", &len, 1)]),
        Edges::Inside => {
            let period = by("Mul", &len, 2);
            let phase = g.op("Mod", &[&places, &period]);
            g.op("Min", &[&phase, &g.op("Sub", &[&by("Sub", &period, 1), &phase])])
        }
    };
    let firsts = range(&len, cover.cell);
    let moved = g.op("Gather", &[&g.op("Sub", &[&even, &starts]), &by("Div", &firsts, middle)]);
    Along { windows: g.op("Shape", &[&even]), pixels, cells: by("Div", &g.op("Add", &[&firsts, &moved]), cover.cell) }
}

impl Detector {
    /// Runs a network that was recorded for one window on every window of an image, and stitches each result into a map. Twin: [`Cover::run`].
    fn over_windows(&self, g: &Builder, image: &Value, cover: Cover, recording: &Recording) -> Result<Vec<Value>> {
        let [down, across] = [0, 1].map(|axis| along(g, image, cover, axis));
        let gather = |x: &Value, places: &Value, axis: i64| g.with("Gather", &[x, places], &[int("axis", axis)]);
        let cut = gather(&gather(image, &down.pixels, 0), &across.pixels, 2);
        let windows = g.reshape(&g.transpose(&cut, &[0, 2, 1, 3, 4]), &[-1, recording.input.len() as i64]);
        let grid = g.concat(&[&down.windows, &across.windows]);
        let cells = cover.cells().map(|cells| cells as i64);
        let stitch = |output: Value| {
            let blocks = g.op("Reshape", &[&output, &g.concat(&[&grid, &g.list(&[cells[0], cells[1], -1])])]);
            let whole = g.concat(&[&g.op("Mul", &[&grid, &g.list(&cells)]), &g.list(&[-1])]);
            let map = g.op("Reshape", &[&g.transpose(&blocks, &[0, 2, 1, 3, 4]), &whole]);
            gather(&gather(&map, &down.cells, 0), &across.cells, 1)
        };
        Ok(translate(g, recording, &self.arrays, windows)?.into_iter().map(stitch).collect())
    }

    /// What a caller has to know of the input, and of the verdict.
    fn metadata(&self) -> [(&'static str, String); 9] {
        let preprocessing = self.description.design.preprocessing;
        [
            ("input_layout", String::from("height, width, channels; upright, without alpha")),
            (
                "input_shape",
                preprocessing
                    .view
                    .map_or(String::from("any"), |view| format!("any size in the proportions {:?}", view.size)),
            ),
            ("input_channels", String::from(if preprocessing.channels == 1 { "grey" } else { "RGB" })),
            ("input_type", String::from(if preprocessing.white.is_some() { "uint16" } else { "uint8" })),
            ("input_white", preprocessing.white.unwrap_or(255).to_string()),
            ("input_offset", preprocessing.offset.to_string()),
            ("threshold", self.threshold().to_string()),
            ("false_alarm_rate", self.false_alarm_rate().to_string()),
            ("gvae_version", self.description.training.version.clone()),
        ]
    }

    /// An ONNX file. Its input `image` is height x width x channels of u8, or of u16 for a 16-bit
    /// model. Its outputs are `score`, `p_value`, `abnormal`, `threshold` and `heat_map`.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let (description, g) = (&self.description, &Builder::default());
        let (design, preprocessing) = (&description.design, description.design.preprocessing);
        let element = if preprocessing.white.is_some() { UINT16 } else { UINT8 };
        let input = g.input("image", element, &["height", "width", &preprocessing.channels.to_string()]);
        let values = g.by("Div", &g.cast(&input, FLOAT), preprocessing.white.unwrap_or(255).into());
        let brightest = 65_535.0 / preprocessing.depth().white() as f64;
        let values = g.by("Min", &values, brightest);
        let size = size_of(g, &input);
        let mut image = g.resized(&values, &working_size(g, preprocessing.resize, &size), true);
        if let Some(Exposure { mean, most_correction }) = preprocessing.exposure {
            let gain = g.op(
                "Div",
                &[&g.scalar(mean.into()), &g.by("Max", &g.op("ReduceMean", &[&image, &g.list(&[0, 1, 2])]), 1e-9)],
            );
            let gain = g.by("Max", &g.by("Min", &gain, most_correction.into()), (1.0 / most_correction).into());
            image = g.by("Min", &g.op("Mul", &[&image, &gain]), brightest);
        }
        let input = match design.extractor.backbone() {
            Some(backbone) => self
                .over_windows(g, &image, backbone.cover(), &backbone.recording(preprocessing.channels, true))?
                .remove(0),
            None => image.clone(),
        };
        let terms = &description.combination.terms;
        let Graph { recording, of_image, .. } =
            design.record(&Vec::from_iter(terms.iter().map(|term| Output::Signal(&term.signal))), true);
        let mut signals = self.over_windows(g, &input, design.tiling.cover(), &recording)?;
        for Later { place, takes_cells, signal } in of_image {
            let source = if takes_cells { signals.remove(place) } else { image.clone() };
            let cells = g.op("Div", &[&size_of(g, &input), &g.integer(design.tiling.cell)]);
            signals.insert(place, g.resized(&signal.export(g, &self.arrays, &source), &cells, false));
        }
        let part = |(term, map): (&Term, &Value)| {
            let excess = g.by("Sub", map, term.centre.into());
            g.by("Mul", &if term.one_sided { g.op("Relu", &[&excess]) } else { excess }, term.gain.into())
        };
        let parts: Vec<_> = terms.iter().zip(&signals).map(part).collect();
        let map = g.op("Sum", &Vec::from_iter(&parts));

        let cells = g.reshape(&map, &[-1]);
        let highest = g.op(
            "TopK",
            &[&cells, &g.op("Min", &[&g.op("Shape", &[&cells]), &g.integer(description.combination.most_cells())])],
        );
        let means: Vec<_> = description
            .combination
            .peaks
            .iter()
            .map(|&count| g.reduce("ReduceMean", &g.slice(&highest, 0, 0..count as i64)))
            .collect();
        let score = g.op("Mean", &Vec::from_iter(&means));
        let (calibration, threshold) = (&self.calibration, g.scalar(description.threshold.into()));
        let as_high =
            g.op("GreaterOrEqual", &[&g.constant(FLOAT, &[calibration.scores().len()], calibration.scores()), &score]);
        let p_value = g.by(
            "Div",
            &g.by("Add", &g.reduce("ReduceSum", &g.cast(&as_high, FLOAT)), 1.0),
            calibration.scores().len() as f64 + 1.0,
        );
        let [calm, full] = description.heat_range.map(f64::from);
        let heat = g.op(
            "Squeeze",
            &[&g.resized(&g.by("Div", &g.by("Sub", &map, calm), full - calm), &size, false), &g.list(&[2])],
        );

        g.output("score", FLOAT, &[], &score);
        g.output("p_value", FLOAT, &[], &p_value);
        g.output("abnormal", BOOL, &[], &g.op("Greater", &[&score, &threshold]));
        g.output("threshold", FLOAT, &[], &threshold);
        g.output("heat_map", FLOAT, &["height", "width"], &g.op("Clip", &[&heat, &g.scalar(0.0), &g.scalar(1.0)]));
        Ok(g.finish(&self.metadata()))
    }
}
