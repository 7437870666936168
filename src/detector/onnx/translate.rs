//! A tape as ONNX nodes, so that no network is written twice. The tape is recorded for one window,
//! and each of its tensors becomes `[windows, values]`.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use super::{
    builder::{Builder, Value, float, int, ints, text},
    proto::{FLOAT, INT64},
};
use crate::{
    gpu::Handle,
    kernels::Shader,
    nn::{Network, Weights},
    reference::{gg, indices, layout},
    tape::Tensor,
};

/// Translates all that `outputs` need, with `windows` as the tensor `x`.
pub fn translate(
    g: &Builder,
    network: &Network,
    weights: &Weights,
    (x, windows): (Tensor, Value),
    outputs: &[Tensor],
) -> Result<Vec<Value>> {
    let variables =
        network.variables_of(outputs).into_iter().map(|variable| Ok((variable.tensor.into(), variable.find(weights)?)));
    let variables: HashMap<Handle, &[f32]> = variables.collect::<Result<_>>()?;
    let mut values = HashMap::from([(Handle::from(x), windows)]);
    for (shader, inputs, output) in network.operations(outputs) {
        let arrays: Vec<&[f32]> =
            inputs.iter().map(|&input| variables.get(&input.into()).copied().unwrap_or_default()).collect();
        let input = |port: usize| {
            values
                .get(&inputs[port].into())
                .cloned()
                .unwrap_or_else(|| g.constant(FLOAT, &[1, arrays[port].len()], arrays[port]))
        };
        let result = Operation { g, shader, input: &input, arrays: &arrays, inputs }.translate()?;
        // A split sum is made whole here, and the `sum_parts` after it passes it on.
        let len = output.len() / shader.constants.get_attr("splits")?.as_usize().unwrap_or(1);
        values.insert(output.into(), g.reshape(&result, &[-1, len as i64]));
    }
    Ok(outputs.iter().map(|&output| values[&output.into()].clone()).collect())
}

struct Operation<'a> {
    g: &'a Builder,
    shader: &'a Shader,
    input: &'a dyn Fn(usize) -> Value,
    /// The values of the inputs that are variables.
    arrays: &'a [&'a [f32]],
    inputs: &'a [Tensor],
}

impl Operation<'_> {
    /// A constant of the shader's template.
    fn number(&self, path: &str) -> f64 {
        let value = path.split('.').try_fold(self.shader.constants.clone(), |value, name| value.get_attr(name));
        value
            .and_then(|value| if value.is_true() && !value.is_number() { Ok(1.0) } else { f64::try_from(value) })
            .unwrap_or(0.0)
    }

    fn sizes<const N: usize>(&self, names: [&str; N]) -> [i64; N] {
        names.map(|name| self.number(name) as i64)
    }

    fn rows(&self, port: usize, len: i64) -> Value {
        self.g.reshape(&(self.input)(port), &[-1, len])
    }

    /// Applies an operation that wants its channels first.
    fn spatial(&self, apply: impl FnOnce(&Value) -> Value) -> Value {
        let [_, height, width, channels] = self.inputs[0].image().map(|size| size as i64);
        let x = self.g.transpose(&self.g.reshape(&(self.input)(0), &[-1, height, width, channels]), &[0, 3, 1, 2]);
        self.g.transpose(&apply(&x), &[0, 2, 3, 1])
    }

    fn translate(&self) -> Result<Value> {
        let (g, input) = (self.g, self.input);
        let window = |[size, stride, padding]: [i64; 3]| {
            vec![ints("kernel_shape", &[size; 2]), ints("strides", &[stride; 2]), ints("pads", &[padding; 4])]
        };
        let pooling = || window(self.sizes(["size", "stride", "padding"]));
        let [whole, start, kept, channels] = self.sizes(["whole", "start", "kept", "channels"]);
        Ok(match self.shader.name.as_str() {
            "gemm" => {
                let filter @ [size, _, inputs, outputs] = self.inputs[1].image();
                if (size, self.number("conv.stride")) == (1, 1.0) {
                    return Ok(g.op(
                        "MatMul",
                        &[&self.rows(0, inputs as i64), &g.constant(FLOAT, &filter[2..], self.arrays[1])],
                    ));
                }
                let theirs = [outputs, inputs, size, size];
                let w: Vec<f32> = indices(theirs)
                    .map(|[o, i, y, x]| self.arrays[1][((y * size + x) * inputs + i) * outputs + o])
                    .collect();
                self.spatial(|x| {
                    g.with(
                        "Conv",
                        &[x, &g.constant(FLOAT, &theirs, &w)],
                        &window(self.sizes(["conv.size", "conv.stride", "conv.padding"])),
                    )
                })
            }
            "sum_parts" => input(0),
            "max_pool" => self.spatial(|x| g.with("MaxPool", &[x], &pooling())),
            "mean_pool" => {
                self.spatial(|x| g.with("AveragePool", &[x], &[pooling(), vec![int("count_include_pad", 1)]].concat()))
            }
            "upsample" => {
                let modes = [text("coordinate_transformation_mode", "asymmetric"), text("nearest_mode", "floor")];
                self.spatial(|x| {
                    g.with("Resize", &[x, &Value::new(), &g.constant(FLOAT, &[4], &[1.0_f32, 1.0, 2.0, 2.0])], &modes)
                })
            }
            "running_norm" => {
                let halves = [1, 2].map(|port| {
                    self.arrays[port].chunks(channels as usize).map(|half| g.constant(FLOAT, &[half.len()], half))
                });
                let halves: Vec<Value> = halves.into_iter().flatten().collect();
                let epsilon = [float("epsilon", self.number("epsilon") as f32)];
                g.with(
                    "BatchNormalization",
                    &[&self.rows(0, channels), &halves[0], &halves[1], &halves[2], &halves[3]],
                    &epsilon,
                )
            }
            "leaky_relu" => g.with("LeakyRelu", &[&input(0)], &[float("alpha", self.number("slope") as f32)]),
            "add" => g.op("Add", &[&input(0), &input(1)]),
            "subtract" => g.op("Sub", &[&input(0), &input(1)]),
            "multiply" => g.op("Mul", &[&input(0), &input(1)]),
            "square" => g.op("Mul", &[&input(0), &input(0)]),
            "affine" => g.by("Add", &g.by("Mul", &input(0), self.number("gain")), self.number("shift")),
            "power" => g.by("Pow", &g.by("Max", &input(0), 1e-12), self.number("exponent")),
            "tile" => g.op("Tile", &[&input(0), &g.list(&[1, self.number("times") as i64])]),
            "spread" => g.op("Expand", &[&self.rows(0, 1), &g.list(&[1, self.number("times") as i64])]),
            "columns" => g.slice(&self.rows(0, whole), 1, start..start + kept),
            "pad_columns" => g.op("Pad", &[&self.rows(0, kept), &g.list(&[0, start, 0, whole - start - kept])]),
            "quarter_turns" => {
                let sources: Vec<i64> =
                    layout::quarter_turns(self.inputs[0].image()).map(|source| source as i64).collect();
                g.with("Gather", &[&input(0), &g.list(&sources)], &[int("axis", 1)])
            }
            "turn_labels" => g.constant(FLOAT, &[4], &[0.0_f32, 1.0, 2.0, 3.0]),
            "reduce_rows" => {
                ensure!(self.number("parts") == 1.0, "the model's windows are too large to export");
                g.op(
                    if self.number("minimum") == 1.0 { "ReduceMin" } else { "ReduceSum" },
                    &[&self.rows(0, self.number("len") as i64), &g.list(&[1])],
                )
            }
            "cross_entropy" => {
                let (classes, rows) = (self.number("classes") as i64, self.inputs[1].len() as i64);
                let logs = g.op("LogSoftmax", &[&g.reshape(&input(0), &[-1, rows, classes])]);
                let hits = g.op(
                    "Equal",
                    &[&g.cast(&g.reshape(&input(1), &[-1, rows, 1]), INT64), &g.list(&Vec::from_iter(0..classes))],
                );
                g.op("Neg", &[&g.op("ReduceSum", &[&g.op("Mul", &[&logs, &g.cast(&hits, FLOAT)]), &g.list(&[2])])])
            }
            "gg_log_density" => {
                let heads = self.rows(1, 3 * channels);
                gg_log_density(
                    g,
                    &self.rows(0, channels),
                    [0, 1, 2].map(|head| g.slice(&heads, 1, head * channels..(head + 1) * channels)),
                )
            }
            other => bail!("`{other}` has no ONNX form"),
        })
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
