//! A tape as ONNX nodes, so that no network is written twice. The tape is recorded for one window,
//! and each of its tensors becomes `[windows, values]`.

use std::collections::HashMap;

use super::{
    builder::{Builder, Value, float, int, ints, text},
    proto::{Attribute, FLOAT, INT64},
};
use crate::{
    error::{Error, Result, error},
    nn::{Recording, Weights},
    reference::{
        attention::Attention,
        batch_norm,
        conv::Conv,
        gg, indices,
        pointwise::{LEAST_BASE, Pointwise},
        rearrange,
    },
    tape::{
        Tensor, Window,
        graph::Node,
        op::{GgOp, Op, Rearrange, RowOp},
    },
};

/// Translates all that the outputs need, with `windows` as the input.
pub fn translate(g: &Builder, recording: &Recording, weights: &Weights, windows: Value) -> Result<Vec<Value>> {
    recording.check(weights)?;
    let Recording { network, input, outputs } = recording;
    let mut translation = Translation {
        g,
        variables: HashMap::new(),
        tiled: HashMap::new(),
        values: HashMap::from([(input.id, windows)]),
    };
    for variable in network.variables_of(outputs) {
        translation.variables.insert(variable.tensor.id, variable.find(weights)?);
    }
    for node in network.graph.needed(outputs) {
        if node.op == Rearrange::Tile.into() && translation.variables.contains_key(&node.inputs[0].id) {
            translation.tiled.insert(node.outputs[0].id, node.inputs[0]);
        }
        let result = Operation { translation: &translation, g, node }.translate()?;
        translation.values.insert(node.outputs[0].id, g.reshape(&result, &[-1, node.outputs[0].len() as i64]));
    }
    Ok(outputs.iter().map(|output| translation.value(output.id)).collect())
}

/// What each tensor has become so far, by its id.
struct Translation<'a> {
    g: &'a Builder,
    variables: HashMap<usize, &'a [f32]>,
    /// The variable that a tensor is tiled with.
    tiled: HashMap<usize, Tensor>,
    values: HashMap<usize, Value>,
}

impl Translation<'_> {
    /// A variable is one row, which serves every window.
    fn value(&self, tensor: usize) -> Value {
        match self.variables.get(&tensor) {
            Some(values) => self.g.constant(FLOAT, &[1, values.len()], values),
            None => self.values[&tensor].clone(),
        }
    }
}

struct Operation<'a> {
    translation: &'a Translation<'a>,
    g: &'a Builder,
    node: &'a Node<Op>,
}

fn sliding(Window { size, stride, padding }: Window) -> Vec<Attribute> {
    vec![
        ints("kernel_shape", &[size as i64; 2]),
        ints("strides", &[stride as i64; 2]),
        ints("pads", &[padding as i64; 4]),
    ]
}

impl Operation<'_> {
    fn refusal(&self) -> Error {
        error!(Usage, "{} has no ONNX form", self.node.op)
    }

    fn input(&self, port: usize) -> Value {
        self.translation.value(self.node.inputs[port].id)
    }

    /// The values of an input that has to be a variable.
    fn variable(&self, port: usize) -> Result<&[f32]> {
        self.translation.variables.get(&self.node.inputs[port].id).copied().ok_or_else(|| self.refusal())
    }

    fn rows(&self, port: usize, len: usize) -> Value {
        self.g.reshape(&self.input(port), &[-1, len as i64])
    }

    /// Applies an operation that wants its channels first.
    fn spatial(&self, apply: impl FnOnce(&Value) -> Value) -> Value {
        let [_, height, width, channels] = self.node.inputs[0].image().map(|size| size as i64);
        let x = self.g.transpose(&self.g.reshape(&self.input(0), &[-1, height, width, channels]), &[0, 3, 1, 2]);
        self.g.transpose(&apply(&x), &[0, 2, 3, 1])
    }

    fn translate(&self) -> Result<Value> {
        let g = self.g;
        let reduced = |op: &str| g.op(op, &[&self.rows(0, self.node.inputs[0].flatten().channels()), &g.list(&[1])]);
        Ok(match self.node.op {
            Op::Pointwise(op) => self.pointwise(op)?,
            Op::Rearrange(op) => self.rearrange(op)?,
            Op::SumRows => reduced("ReduceSum"),
            Op::MinRows => reduced("ReduceMin"),
            Op::Conv(conv) => self.conv(conv)?,
            Op::MaxPool(window) => self.spatial(|x| g.with("MaxPool", &[x], &sliding(window))),
            Op::MeanPool(window) => self.spatial(|x| {
                g.with("AveragePool", &[x], &[sliding(window), vec![int("count_include_pad", 1)]].concat())
            }),
            Op::RunningNorm => self.running_norm()?,
            Op::Row(RowOp::Standardise { epsilon }) => self.standardise(epsilon),
            Op::Row(RowOp::Softmax) => g.op("Softmax", &[&self.rows(0, self.node.inputs[0].channels())]),
            Op::Attention(attention) => self.attention(attention),
            Op::CrossEntropy => self.cross_entropy(),
            Op::Gg(GgOp::LogDensity) => {
                let channels = self.node.inputs[0].channels();
                let heads = self.rows(1, 3 * channels);
                let head = |head: usize| g.slice(&heads, 1, (head * channels) as i64..((head + 1) * channels) as i64);
                gg_log_density(g, &self.rows(0, channels), [0, 1, 2].map(head))
            }
            // No detector scores with these.
            Op::Fill(_) | Op::SumColumns | Op::MatMul(_) | Op::MeanShift(_) | Op::Custom(_) => {
                return Err(self.refusal());
            }
            // These belong to training and to lowering.
            Op::ConvBackward(_)
            | Op::MaxPoolBackward(_)
            | Op::MeanPoolBackward(_)
            | Op::BatchNorm
            | Op::BatchNormBackward
            | Op::Row(RowOp::StandardiseBackward | RowOp::SoftmaxBackward)
            | Op::Gg(_)
            | Op::OneClassLoss(_)
            | Op::Feed(_)
            | Op::Adam(_)
            | Op::Rewritten(_) => return Err(self.refusal()),
        })
    }

    /// A tiled variable is broadcast. A runtime would work its tiles out in advance, and keep them all.
    fn binary(&self, op: &str) -> Value {
        match self.translation.tiled.get(&self.node.inputs[1].id) {
            Some(tile) => self.g.op(op, &[&self.rows(0, tile.len()), &self.translation.value(tile.id)]),
            None => self.g.op(op, &[&self.input(0), &self.input(1)]),
        }
    }

    fn pointwise(&self, op: Pointwise) -> Result<Value> {
        let (g, x) = (self.g, self.input(0));
        Ok(match op {
            Pointwise::Copy => x,
            Pointwise::Add => self.binary("Add"),
            Pointwise::Subtract => self.binary("Sub"),
            Pointwise::Multiply => self.binary("Mul"),
            Pointwise::Square => g.op("Mul", &[&x, &x]),
            Pointwise::Affine { gain, shift } => g.by("Add", &g.by("Mul", &x, gain), shift),
            Pointwise::Power { exponent } => g.by("Pow", &g.by("Max", &x, LEAST_BASE), exponent),
            Pointwise::LeakyRelu { slope } => g.with("LeakyRelu", &[&x], &[float("alpha", slope as f32)]),
            Pointwise::Gelu => {
                let erf = g.op("Erf", &[&g.by("Div", &x, std::f64::consts::SQRT_2)]);
                g.by("Mul", &g.op("Mul", &[&x, &g.by("Add", &erf, 1.0)]), 0.5)
            }
            Pointwise::ApplySlope
            | Pointwise::GeluBackward
            | Pointwise::PowerBackward { .. }
            | Pointwise::LeakyReluBackward { .. }
            | Pointwise::Lgamma
            | Pointwise::Digamma
            | Pointwise::GammaLogGradient => return Err(self.refusal()),
        })
    }

    fn rearrange(&self, op: Rearrange) -> Result<Value> {
        let (g, y) = (self.g, self.node.outputs[0]);
        let x = self.node.inputs.first().copied().unwrap_or(y);
        let repeats = || g.list(&[1, (y.len() / x.len()) as i64]);
        Ok(match op {
            Rearrange::Tile => g.op("Tile", &[&self.input(0), &repeats()]),
            Rearrange::Spread => g.op("Expand", &[&self.rows(0, 1), &repeats()]),
            Rearrange::Columns { start } => {
                g.slice(&self.rows(0, x.channels()), 1, start as i64..(start + y.channels()) as i64)
            }
            Rearrange::PadColumns { start } => {
                let after = y.channels() - start - x.channels();
                g.op("Pad", &[&self.rows(0, x.channels()), &g.list(&[0, start as i64, 0, after as i64])])
            }
            Rearrange::Upsample => {
                let modes = [
                    text("mode", "nearest"),
                    text("coordinate_transformation_mode", "asymmetric"),
                    text("nearest_mode", "floor"),
                ];
                self.spatial(|x| {
                    g.with("Resize", &[x, &Value::new(), &g.constant(FLOAT, &[4], &[1.0_f32, 1.0, 2.0, 2.0])], &modes)
                })
            }
            Rearrange::QuarterTurns => {
                let sources: Vec<i64> = rearrange::quarter_turns(x.image()).map(|source| source as i64).collect();
                g.with("Gather", &[&self.input(0), &g.list(&sources)], &[int("axis", 1)])
            }
            Rearrange::TurnLabels => g.constant(FLOAT, &[4], &[0.0_f32, 1.0, 2.0, 3.0]),
            Rearrange::Transpose(_) | Rearrange::UpsampleBackward => return Err(self.refusal()),
        })
    }

    fn conv(&self, conv: Conv) -> Result<Value> {
        let Conv { inputs, outputs, size, stride, padding, .. } = conv;
        let (g, ours) = (self.g, self.variable(1)?);
        if (size, stride, padding) == (1, 1, 0) {
            return Ok(g.op("MatMul", &[&self.rows(0, inputs), &g.constant(FLOAT, &[inputs, outputs], ours)]));
        }
        let shape = [outputs, inputs, size, size];
        let theirs: Vec<f32> =
            indices(shape).map(|[o, i, y, x]| ours[((y * size + x) * inputs + i) * outputs + o]).collect();
        let window = sliding(Window { size, stride, padding: padding as usize });
        Ok(self.spatial(|x| g.with("Conv", &[x, &g.constant(FLOAT, &shape, &theirs)], &window)))
    }

    fn running_norm(&self) -> Result<Value> {
        let channels = self.node.inputs[0].channels();
        let halves =
            |pair: &[f32]| [&pair[..channels], &pair[channels..]].map(|half| self.g.constant(FLOAT, &[channels], half));
        let [gain, shift] = halves(self.variable(1)?);
        let [mean, variance] = halves(self.variable(2)?);
        let epsilon = [float("epsilon", batch_norm::EPSILON as f32)];
        Ok(self.g.with("BatchNormalization", &[&self.rows(0, channels), &gain, &shift, &mean, &variance], &epsilon))
    }

    fn standardise(&self, epsilon: f64) -> Value {
        let (g, len) = (self.g, self.node.inputs[0].channels());
        let [gain, shift] = [1.0_f32, 0.0].map(|value| g.constant(FLOAT, &[len], &vec![value; len]));
        g.with("LayerNormalization", &[&self.rows(0, len), &gain, &shift], &[float("epsilon", epsilon as f32)])
    }

    fn attention(&self, attention: Attention) -> Value {
        let (g, Attention { heads, queries, keys, width, .. }) = (self.g, attention);
        let by_head = |port: usize, tokens: usize, order: &[i64]| {
            g.transpose(&g.reshape(&self.input(port), &[-1, tokens as i64, heads as i64, width as i64]), order)
        };
        let q = g.by("Mul", &by_head(0, queries, &[0, 2, 1, 3]), attention.scale());
        let shares = g.op("Softmax", &[&g.op("MatMul", &[&q, &by_head(1, keys, &[0, 2, 3, 1])])]);
        g.transpose(&g.op("MatMul", &[&shares, &by_head(2, keys, &[0, 2, 1, 3])]), &[0, 2, 1, 3])
    }

    fn cross_entropy(&self) -> Value {
        let g = self.g;
        let (classes, rows) = (self.node.inputs[0].channels() as i64, self.node.inputs[1].len() as i64);
        let logs = g.op("LogSoftmax", &[&g.reshape(&self.input(0), &[-1, rows, classes])]);
        let labels = g.cast(&g.reshape(&self.input(1), &[-1, rows, 1]), INT64);
        let hits = g.cast(&g.op("Equal", &[&labels, &g.list(&Vec::from_iter(0..classes))]), FLOAT);
        g.op("Neg", &[&g.op("ReduceSum", &[&g.op("Mul", &[&logs, &hits]), &g.list(&[2])])])
    }
}

/// Eq. 5. Twin: [`gg::Gg::log_density`].
fn gg_log_density(g: &Builder, x: &Value, [mean, alpha, beta]: [Value; 3]) -> Value {
    let (log, exp) = (|x: &Value| g.op("Log", &[x]), |x: &Value| g.op("Exp", &[x]));
    let scale = g.by("Add", &exp(&g.by("Mul", &g.op("Tanh", &[&g.by("Div", &alpha, 4.0)]), 4.0)), gg::DELTA);
    let bounded = g.by("Sub", &g.by("Mul", &g.op("Sigmoid", &[&g.by("Add", &beta, std::f64::consts::LN_2)]), 3.0), 2.0);
    let shape = g.by("Add", &g.by("Mul", &exp(&bounded), 2.0 - gg::TAU), gg::TAU);
    let u = g.op("Div", &[&g.op("Sub", &[x, &mean]), &scale]);
    let power = g.op("Pow", &[&g.by("Add", &g.op("Mul", &[&u, &u]), gg::EPSILON), &g.by("Mul", &shape, 0.5)]);

    // ONNX has no ln Γ: this is Stirling's series at a + 4, brought down by the recurrence.
    let a = g.op("Reciprocal", &[&shape]);
    let z = g.by("Add", &a, 4.0);
    let series =
        g.op("Sub", &[&g.by("Div", &g.by("Pow", &z, -1.0), 12.0), &g.by("Div", &g.by("Pow", &z, -3.0), 360.0)]);
    let stirling = g.op("Add", &[&g.op("Sub", &[&g.op("Mul", &[&g.by("Sub", &z, 0.5), &log(&z)]), &z]), &series]);
    let steps = (1..4).fold(a.clone(), |product, step| g.op("Mul", &[&product, &g.by("Add", &a, step.into())]));
    let lgamma = g.by("Add", &g.op("Sub", &[&stirling, &log(&steps)]), 0.5 * std::f64::consts::TAU.ln());
    g.op("Sub", &[&g.op("Sub", &[&log(&g.op("Div", &[&shape, &g.by("Mul", &scale, 2.0)])), &lgamma]), &power])
}
