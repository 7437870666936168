//! Functions of a whole row. Twin: `shaders/rows.wgsl`.

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let len = values.len();
    values.sum::<f64>() / len as f64
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Each row at a mean of 0 and a variance of 1, and the gain that it took.
pub fn standardise(x: &[f64], len: usize, epsilon: f64) -> [Vec<f64>; 2] {
    let (mut y, mut gains) = (Vec::new(), Vec::new());
    for row in x.chunks(len) {
        let centre = mean(row.iter().copied());
        let gain = (mean(row.iter().map(|x| (x - centre).powi(2))) + epsilon).powf(-0.5);
        y.extend(row.iter().map(|x| (x - centre) * gain));
        gains.push(gain);
    }
    [y, gains]
}

/// The gradient, less the parts that would move the row's mean or its variance.
pub fn standardise_backward(dy: &[f64], y: &[f64], gains: &[f64]) -> Vec<f64> {
    let len = y.len() / gains.len();
    let mut dx = Vec::new();
    for ((dy, y), gain) in dy.chunks(len).zip(y.chunks(len)).zip(gains) {
        let (shift, stretch) = (mean(dy.iter().copied()), dot(dy, y) / len as f64);
        dx.extend(dy.iter().zip(y).map(|(dy, y)| gain * (dy - shift - y * stretch)));
    }
    dx
}

/// Each row's exponentials, as shares of their sum.
pub fn softmax(x: &[f64], len: usize) -> Vec<f64> {
    let mut y = Vec::new();
    for row in x.chunks(len) {
        let top = row.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = row.iter().map(|x| (x - top).exp()).sum();
        y.extend(row.iter().map(|x| (x - top).exp() / total));
    }
    y
}

/// The gradient, less the part that would move the row's sum.
pub fn softmax_backward(dy: &[f64], y: &[f64], len: usize) -> Vec<f64> {
    let mut dx = Vec::new();
    for (dy, y) in dy.chunks(len).zip(y.chunks(len)) {
        let shift = dot(dy, y);
        dx.extend(dy.iter().zip(y).map(|(dy, y)| y * (dy - shift)));
    }
    dx
}
