//! Running a tape on the f64 reference.

use std::collections::HashMap;

use super::{
    Tape, Tensor,
    graph::{Element, Node},
    op::{AdamOp, FeedOp, GgOp, MeanShiftOp, Op, Rearrange, Rewritten, RowOp},
};
use crate::{
    error::{Result, ensure},
    reference::{
        adam, batch_norm,
        conv::{fold_filter, fold_filter_backward},
        feed, gamma,
        gg::{Gg, to_heads},
        loss, mean_shift,
        pointwise::Pointwise,
        pool::Window,
        product::Gemm,
        random, rearrange,
        reduce::sum_columns,
        rows,
    },
};

/// The contents of tensors, in f64.
#[derive(Clone, Debug, Default)]
pub struct Values(HashMap<usize, Vec<f64>>);

impl Values {
    pub fn set(&mut self, tensor: Tensor, values: Vec<f64>) {
        self.0.insert(tensor.id, values);
    }

    fn all(&self, tensors: &[Tensor]) -> Vec<&[f64]> {
        tensors.iter().map(|&tensor| &self[tensor]).collect()
    }
}

impl std::ops::Index<Tensor> for Values {
    type Output = [f64];

    fn index(&self, tensor: Tensor) -> &[f64] {
        &self.0[&tensor.id]
    }
}

fn each<'a, const N: usize>(inputs: &[&'a [f64]]) -> [&'a [f64]; N] {
    std::array::from_fn(|port| inputs[port])
}

/// A node's outputs, then the new values of the inputs that it changes.
fn reference(node: &Node<Op>, inputs: &[&[f64]]) -> Vec<Vec<f64>> {
    let x = inputs.first().copied().unwrap_or_default();
    let rows = || x.chunks(node.inputs[0].flatten().channels());
    let single = match &node.op {
        Op::Pointwise(op) => op.of_all(inputs),
        Op::Fill(value) => vec![*value; node.outputs[0].len()],
        Op::Rearrange(op) => rearranged(*op, node, x),
        Op::SumRows => rows().map(|row| row.iter().sum()).collect(),
        Op::MinRows => rows().map(|row| row.iter().copied().fold(f64::MAX, f64::min)).collect(),
        Op::SumColumns => sum_columns(x, node.inputs[0].channels()),
        Op::Conv(conv) => conv.forward(x, inputs[1]),
        Op::ConvBackward(conv) => {
            let [x, w, dy] = each(inputs);
            let [_, by_data, by_weights] = Gemm::directions(conv);
            let dense = rearrange::dilate(dy, conv.output(), by_data.conv.input(), conv.stride);
            return vec![by_data.sums(&dense, w), by_weights.sums(x, dy)];
        }
        Op::MatMul(product) => product.forward(x, inputs[1]),
        Op::MaxPool(window) => return window.max(x, node.inputs[0].image()).into(),
        Op::MaxPoolBackward(window) => window.max_backward(x, inputs[1], node.outputs[0].image()),
        Op::MeanPool(window) => window.mean(x, node.inputs[0].image()),
        Op::MeanPoolBackward(window) => window.mean_backward(x, node.outputs[0].image()),
        Op::BatchNorm => {
            let [x, affine, running] = each(inputs);
            return batch_norm::forward(x, &batch_norm::moments(x, affine.len() / 2), affine, running).into();
        }
        Op::BatchNormBackward => {
            let [dy, x, statistics, affine] = each(inputs);
            let d_affine = batch_norm::affine_gradient(dy, x, statistics);
            return vec![batch_norm::backward(dy, x, statistics, &d_affine, affine), d_affine];
        }
        Op::RunningNorm => batch_norm::with_statistics(x, inputs[1], inputs[2]),
        Op::Row(RowOp::Standardise { epsilon }) => {
            return rows::standardise(x, node.inputs[0].channels(), *epsilon).into();
        }
        Op::Row(RowOp::StandardiseBackward) => rows::standardise_backward(x, inputs[1], inputs[2]),
        Op::Row(RowOp::Softmax) => rows::softmax(x, node.inputs[0].channels()),
        Op::Row(RowOp::SoftmaxBackward) => rows::softmax_backward(x, inputs[1], node.inputs[0].channels()),
        Op::Attention(attention) => attention.forward(x, inputs[1], inputs[2]),
        Op::Gg(op) => return generalized_gaussian(*op, node, inputs),
        Op::OneClassLoss(penalty) => return loss::one_class(x, x, inputs[1], inputs[2], *penalty).into(),
        Op::CrossEntropy => return loss::cross_entropy(x, inputs[1]).into(),
        Op::Feed(FeedOp::PickSpots { stream }) => {
            return feed::pick_spots(x, inputs[1], node.outputs[0].len() as u32, *stream).into();
        }
        Op::Feed(FeedOp::Crop(crop)) => feed::crop(each(inputs), node.outputs[0].image(), *crop),
        Op::Feed(FeedOp::Blemish { stream }) => feed::blemish(each(inputs), node.outputs[0].image(), *stream),
        Op::Feed(FeedOp::LabelBlemishes { visible }) => feed::label_blemishes(x, inputs[1], *visible),
        Op::Feed(FeedOp::LabelCells(cells)) => feed::label_cells(x, inputs[1], *cells),
        Op::Adam(AdamOp::UnpackBits) => {
            (0..node.outputs[0].len()).map(|i| f64::from(x[i / 32] as u32 >> (i % 32) & 1)).collect()
        }
        Op::Adam(AdamOp::UnscaledSquare) => {
            let [gradient, trainable, scale] = each(inputs);
            gradient
                .iter()
                .zip(trainable)
                .map(|(gradient, trainable)| (gradient * trainable / scale[0]).powi(2))
                .collect()
        }
        Op::Adam(AdamOp::Prepare) => return adam::prepare(each(inputs)).into(),
        Op::Adam(AdamOp::Update) => return adam::update(each(inputs)).into(),
        Op::MeanShift(MeanShiftOp::NeighbourSums) => {
            let [seeds, points, _, radius] = each(inputs);
            mean_shift::neighbour_sums(seeds, points, node.inputs[0].channels(), radius[0])
        }
        Op::MeanShift(MeanShiftOp::Within) => {
            x.iter().map(|&square| f64::from(square <= inputs[1][0].powi(2))).collect()
        }
        Op::Rewritten(Rewritten::Product(gemm)) => return gemm.results(inputs),
        Op::Rewritten(Rewritten::Winograd { transform, pooled: false }) => transform.apply(x),
        Op::Rewritten(Rewritten::Winograd { transform, pooled: true }) => {
            return Window::HALVE.max(&transform.apply(x), transform.output()).into();
        }
        Op::Rewritten(Rewritten::FoldFilter) => fold_filter(x, node.inputs[0].image()),
        Op::Rewritten(Rewritten::FoldFilterBackward) => fold_filter_backward(x, node.outputs[0].image()),
        Op::Rewritten(Rewritten::WidenColour) => rearrange::pad_columns(x, 4, 0, 3),
        Op::Custom(custom) => return (custom.twin)(inputs),
    };
    vec![single]
}

fn rearranged(op: Rearrange, node: &Node<Op>, x: &[f64]) -> Vec<f64> {
    let y = node.outputs[0];
    let input = || node.inputs[0];
    match op {
        Rearrange::Tile => x.repeat(y.len() / x.len()),
        Rearrange::Spread => (0..y.len()).map(|i| x[i / (y.len() / x.len())]).collect(),
        Rearrange::Columns { start } => rearrange::columns(x, input().channels(), start, y.channels()),
        Rearrange::PadColumns { start } => rearrange::pad_columns(x, y.channels(), start, input().channels()),
        Rearrange::Transpose(swap) => rearrange::transpose(x, swap),
        Rearrange::Upsample => rearrange::upsample(x, input().image()),
        Rearrange::UpsampleBackward => rearrange::upsample_backward(x, y.image()),
        Rearrange::QuarterTurns => rearrange::quarter_turns(input().image()).map(|source| x[source]).collect(),
        Rearrange::TurnLabels => (0..y.len()).map(|i| (i % 4) as f64).collect(),
    }
}

/// The shape of the Gamma draw behind each sample.
fn gamma_shapes(heads: &[f64], channels: usize) -> Vec<f64> {
    Gg::all(heads, channels).iter().map(|gg| 1.0 / gg.shape).collect()
}

fn samples(heads: &[f64], channels: usize, log_y: Vec<f64>, sign: Vec<f64>) -> Vec<Vec<f64>> {
    let z = Gg::all(heads, channels).iter().enumerate().map(|(i, gg)| gg.sample(log_y[i], sign[i])).collect();
    vec![z, log_y, sign]
}

fn gamma_draws(shapes: &[f64], clock: &[f64], stream: u32) -> Vec<f64> {
    shapes.iter().enumerate().map(|(i, &shape)| gamma::log_draw(shape, random::key(clock, stream, i))).collect()
}

fn generalized_gaussian(op: GgOp, node: &Node<Op>, inputs: &[&[f64]]) -> Vec<Vec<f64>> {
    let channels = node.inputs[0].channels();
    let weighted = |heads: &[f64], gradient: &dyn Fn(usize, Gg) -> [f64; 3]| -> Vec<[f64; 3]> {
        let distributions = Gg::all(heads, channels).into_iter().enumerate();
        distributions.map(|(i, gg)| gradient(i, gg).map(|slope| slope * inputs[0][i])).collect()
    };
    let of_density = || weighted(inputs[2], &|i, gg| gg.log_density_gradient(inputs[1][i]));
    vec![match op {
        GgOp::LogDensity => {
            Gg::all(inputs[1], channels).iter().zip(inputs[0]).map(|(gg, &x)| gg.log_density(x)).collect()
        }
        GgOp::LogDensitySlope => of_density().iter().map(|[by_mean, ..]| -by_mean).collect(),
        GgOp::LogDensityBackward => to_heads(&of_density(), channels),
        GgOp::Sample { stream } => {
            let [heads, clock] = each(inputs);
            let log_y = gamma_draws(&gamma_shapes(heads, channels / 3), clock, stream);
            let sign = |i| (0.5 - random::uniform(random::key(clock, stream | 1 << 31, i))[0]).signum();
            let sign = (0..log_y.len()).map(sign).collect();
            return samples(heads, channels / 3, log_y, sign);
        }
        GgOp::SampleBackward => {
            let [_, heads, log_y, sign] = each(inputs);
            to_heads(&weighted(heads, &|i, gg| gg.sample_gradient(log_y[i], sign[i])), channels)
        }
        GgOp::GammaLogDraw { stream } => gamma_draws(inputs[0], inputs[1], stream),
    }]
}

/// Gamma draws at the same quantiles, once their shapes have moved from `was` to `now`.
fn at_same_quantiles(log_y: &[f64], was: &[f64], now: &[f64]) -> Vec<f64> {
    (0..log_y.len()).map(|i| gamma::log_quantile(now[i], gamma::cdf(was[i], log_y[i]))).collect()
}

/// [`reference`] for a node whose gradient treats something as constant, which keeps its value in `anchor`.
fn held(node: &Node<Op>, now: &[&[f64]], anchor: &Values) -> Option<Vec<Vec<f64>>> {
    let was = || &anchor[node.inputs[0]];
    Some(match node.op {
        Op::Gg(GgOp::Sample { .. }) => {
            let channels = node.outputs[0].channels();
            let [before, after] = [was(), now[0]].map(|heads| gamma_shapes(heads, channels));
            let log_y = at_same_quantiles(&anchor[node.outputs[1]], &before, &after);
            samples(now[0], channels, log_y, anchor[node.outputs[2]].to_vec())
        }
        Op::Gg(GgOp::GammaLogDraw { .. }) => vec![at_same_quantiles(&anchor[node.outputs[0]], was(), now[0])],
        Op::OneClassLoss(penalty) => loss::one_class(now[0], was(), now[1], now[2], penalty).into(),
        _ => return None,
    })
}

type Margin<'a> = Box<dyn Fn(&[f64]) -> f64 + 'a>;

/// For a sign or a maximum: the least change to its input that would decide it otherwise.
fn margin(node: &Node<Op>) -> Option<Margin<'_>> {
    match node.op {
        Op::Pointwise(Pointwise::LeakyRelu { .. }) => {
            Some(Box::new(|x| x.iter().fold(f64::INFINITY, |least, x| x.abs().min(least))))
        }
        Op::MaxPool(window) => Some(Box::new(move |x| window.narrowest_win(x, node.inputs[0].image()))),
        _ => None,
    }
}

impl Tape {
    /// Whether a tensor holds floats, and not integers.
    pub(crate) fn is_float(&self, tensor: Tensor) -> bool {
        self.graph.tensors.get(tensor.id).is_none_or(|storage| storage.element == Element::Float)
    }

    /// Runs one step of all that `wanted` needs. An input that was not set is zero.
    ///
    /// With an `anchor` from an earlier run, what the gradient treats as constant keeps its value
    /// from that run: each Gamma draw's quantile, and the margins. Finite differences need that.
    pub(crate) fn evaluate(&self, mut values: Values, wanted: &[Tensor], anchor: Option<&Values>) -> Result<Values> {
        let graph = self.sound(wanted)?;
        for (id, storage) in graph.tensors.iter().enumerate().filter(|(_, storage)| storage.is_input) {
            values.0.entry(id).or_insert_with(|| vec![0.0; storage.shape.len()]);
        }
        for node in graph.needed(wanted) {
            node.inputs.iter().for_each(|input| self.copy_slices(&mut values, input.id, true));
            let inputs = values.all(&node.inputs);
            let results =
                anchor.and_then(|anchor| held(node, &inputs, anchor)).unwrap_or_else(|| reference(node, &inputs));
            let stored: Vec<Tensor> = node.outputs.iter().copied().chain(node.updates()).collect();
            let found: Vec<usize> = results.iter().map(Vec::len).collect();
            let expected: Vec<usize> = stored.iter().map(|tensor| tensor.len()).collect();
            ensure!(found == expected, Usage, "the twin of {} gives {found:?} values, not {expected:?}", node.op);
            for (tensor, result) in stored.into_iter().zip(results) {
                values.set(tensor, result);
                self.copy_slices(&mut values, tensor.id, false);
            }
        }
        Ok(values)
    }

    /// The narrowest margin by which a sign or a maximum is decided on the way to `wanted`, as a share of its input's typical size.
    pub(crate) fn closest_call(&self, values: Values, wanted: &[Tensor]) -> Result<f64> {
        let nodes = self.sound(wanted)?.needed(wanted);
        let margins: Vec<_> =
            nodes.into_iter().filter_map(|node| margin(node).map(|margin| (node.inputs[0], margin))).collect();
        let values = self.evaluate(values, &Vec::from_iter(margins.iter().map(|&(input, _)| input)), None)?;
        let relative = margins.into_iter().map(|(input, margin)| {
            let x = &values[input];
            margin(x) / (x.iter().map(|value| value * value).sum::<f64>() / x.len() as f64).sqrt()
        });
        Ok(relative.fold(f64::INFINITY, f64::min))
    }

    /// On the device a pack and its members are the same memory. Here they are kept in step by copying.
    fn copy_slices(&self, values: &mut Values, pack: usize, into_pack: bool) {
        for member in &self.graph.tensors[pack].members {
            let offset = self.graph.home(*member).offset;
            if let [Some(whole), Some(part)] = values.0.get_disjoint_mut([&pack, member]) {
                let slice = &mut whole[offset..offset + part.len()];
                if into_pack { slice.copy_from_slice(part) } else { part.copy_from_slice(slice) }
            }
        }
    }
}
