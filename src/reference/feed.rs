//! Batches from images on the device. Twin: `shaders/feed.wgsl`, which describes the tensors.

use std::f64::consts::PI;

use super::{indices, loss, random};

/// The label of a row that is to be blemished.
pub const SYNTHETIC: f64 = 2.0;

/// The spot and the label of each row.
pub fn pick_spots(quota: &[f64], clock: &[f64], batch: u32, stream: u32) -> [Vec<f64>; 2] {
    let [inliers, outliers, synthetic_rows, outlier_rows] = [0, 1, 2, 3].map(|field| quota[field] as u32);
    let (seed, step, normal_rows) = (clock[0] as u32, clock[1] as u32, batch - outlier_rows);
    let draw =
        |drawn: u32, count: u32, stream: u32| random::shuffled(drawn % count, count, [seed, drawn / count, stream]);
    let row = |row: u32| match row.checked_sub(normal_rows) {
        Some(nth) => (inliers + draw(step * outlier_rows + nth, outliers, stream + (1 << 16)), loss::OUTLIER),
        None => (
            draw(step * normal_rows + row, inliers, stream),
            if row + synthetic_rows >= normal_rows { SYNTHETIC } else { loss::INLIER },
        ),
    };
    let (picks, labels) = (0..batch).map(row).map(|(pick, label)| (f64::from(pick), label)).unzip();
    [picks, labels]
}

/// How windows are cut.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Crop {
    /// In a sample.
    pub bits: usize,
    /// What a whole-numbered sample is divided by.
    pub white: usize,
    /// The most pixels that a window is moved at random.
    pub jitter: u32,
    pub stream: u32,
}

/// A window around each picked spot.
pub fn crop(
    [pixels, spots, picks, clock]: [&[f64]; 4],
    shape: [usize; 4],
    Crop { bits, white, jitter, stream }: Crop,
) -> Vec<f64> {
    let [_, side, _, channels] = shape;
    let value = |[row, y, x, c]: [usize; 4]| {
        let [offset, height, width, centre] = [0, 1, 2, 3].map(|field| spots[4 * picks[row] as usize + field] as usize);
        let noise = random::bits(random::key(clock, stream, row)).map(|word| ((word >> 8) % (2 * jitter + 1)) as usize);
        let source = |at: usize, len: usize| at.saturating_sub(side / 2 + jitter as usize).min(len - 1);
        let pixel =
            source(y + (centre >> 16) + noise[0], height) * width + source(x + (centre & 0xffff) + noise[1], width);
        let bit = (offset + pixel * channels + c) * bits;
        let (word, mask) = (pixels[bit / 32] as u32, u32::MAX >> (32 - bits));
        if bits == 32 { f64::from(f32::from_bits(word)) } else { f64::from((word >> (bit % 32)) & mask) / white as f64 }
    };
    indices(shape).map(value).collect()
}

/// Draws a synthetic defect on each row that is labelled [`SYNTHETIC`].
pub fn blemish([x, labels, clock]: [&[f64]; 3], shape: [usize; 4], stream: u32) -> Vec<f64> {
    let [_, side, _, channels] = shape;
    let mix = |a: f64, b: f64, part: f64| a + (b - a) * part;
    let bilinear = |row: usize, at: [f64; 2], c: usize| {
        let [(y, down), (x0, right)] = at.map(|at| at.clamp(0.0, side as f64 - 1.0)).map(|at| {
            let corner = (at as usize).min(side - 2);
            (corner, at - corner as f64)
        });
        let line = |y: usize| [x0, x0 + 1].map(|column| x[((row * side + y) * side + column) * channels + c]);
        let [top, bottom] = [y, y + 1].map(line).map(|[left, next]| mix(left, next, right));
        mix(top, bottom, down)
    };
    let value = |(i, [row, y, column, c]): (usize, [usize; 4])| {
        if labels[row] != SYNTHETIC {
            return x[i];
        }
        let [place, outline, filling, hue] =
            [0, 1, 2, 3].map(|draw| random::uniform(random::key(clock, stream, 4 * row + draw)));
        let at = [y as f64, column as f64];
        let [dy, dx] =
            [0, 1].map(|axis| at[axis] - (side as f64 - 1.0) / 2.0 - (place[axis] - 0.5) * side as f64 / 2.0);
        let ((sin, cos), long) = ((PI * place[2]).sin_cos(), 3.0 * (1.54 * outline[0]).exp());
        let along = dy * cos + dx * sin;
        let across = dx * cos - dy * sin + (outline[2] - 0.5) * along * along / long;
        let reach = (along / long).hypot(across / long.powf(outline[1]));
        let (heading, length) = (PI * (2.0 * filling[0] - 1.0), 2.0 + 5.0 * filling[1]);
        let shifted = |part: f64| {
            bilinear(row, [at[0] + part * length * heading.cos(), at[1] + part * length * heading.sin()], c)
        };
        let fill = match (4.0 * place[3]) as u32 {
            0 => bilinear((filling[2] * row as f64) as usize, at, c),
            1 => shifted(1.0),
            2 => x[i] + (filling[2] - 0.5).signum() * (0.06 + 0.29 * filling[3]) * (0.5 + hue[c % 4]),
            _ => return shifted((1.5 - reach).clamp(0.0, 1.0)),
        };
        mix(x[i], fill, (2.5 - 2.0 * reach).clamp(0.0, 1.0) * (0.6 + 0.4 * outline[3]))
    };
    indices(shape).enumerate().map(value).collect()
}

/// A blemished row is an outlier if its change is over `visible`, and is otherwise ignored.
pub fn label_blemishes(labels: &[f64], changes: &[f64], visible: f64) -> Vec<f64> {
    let label = |(&label, &change): (&f64, &f64)| match label {
        SYNTHETIC if change > visible => loss::OUTLIER,
        SYNTHETIC => loss::IGNORED,
        other => other,
    };
    labels.iter().zip(changes).map(label).collect()
}

/// How the cells of a window are labelled.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct CellLabels {
    /// Along a side.
    pub cells: usize,
    /// A cell that changed less is normal.
    pub faint: f64,
    /// A cell that changed more is a defect.
    pub plain: f64,
}

/// A label for each cell of each row. A labelled defect is at its window's centre, so it marks the four middle cells.
pub fn label_cells(labels: &[f64], changes: &[f64], CellLabels { cells, faint, plain }: CellLabels) -> Vec<f64> {
    let middle = |at: usize| at + 1 == cells / 2 || at == cells / 2;
    let label = |([row, y, x], &change): ([usize; 3], &f64)| match labels[row] {
        SYNTHETIC if change > plain => loss::OUTLIER,
        SYNTHETIC if change < faint => loss::INLIER,
        loss::OUTLIER if middle(y) && middle(x) => loss::OUTLIER,
        loss::INLIER => loss::INLIER,
        _ => loss::IGNORED,
    };
    indices([labels.len(), cells, cells]).zip(changes).map(label).collect()
}
