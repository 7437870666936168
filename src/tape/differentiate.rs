//! The reverse pass. Each operation has a rule here or is refused: no gradient is zero for want of one.

use std::collections::{HashMap, HashSet};

use super::{
    Tape, Tensor,
    graph::Node,
    op::{GgOp, Op, Rearrange, RowOp},
};
use crate::{
    error::{Result, ensure, error},
    reference::{batch_norm::EPSILON, pointwise::Pointwise, product::Transposed},
};

/// The gradients of a node's first inputs. The rest have no rule.
type Gradients = Vec<Tensor>;

/// The places of the inputs that a node's outputs depend on. Batch norm only updates its running statistics.
fn read_ports(node: &Node<Op>) -> std::ops::Range<usize> {
    0..node.inputs.len() - usize::from(node.op == Op::BatchNorm)
}

impl Tape {
    /// Records the gradients of the sum of `loss`, one for each of `inputs`.
    ///
    /// It is a mistake if the way from one of them to the loss leads through an operation that has no gradient.
    pub fn gradients(&mut self, loss: Tensor, inputs: &[Tensor]) -> Vec<Tensor> {
        let ones = self.fill(loss.shape, 1.0);
        self.gradients_from(loss, ones, inputs)
    }

    /// The same, starting from `seed` as the gradient of `output`.
    pub(crate) fn gradients_from(&mut self, output: Tensor, seed: Tensor, inputs: &[Tensor]) -> Vec<Tensor> {
        let sound = self.accepts(&[&[output, seed], inputs].concat()) && self.mistake.is_none();
        let found = if sound { self.reverse(output, seed, inputs) } else { Ok(HashMap::new()) };
        let found = found.map_err(|mistake| self.refuse(mistake)).unwrap_or_default();
        // A copy, because two inputs may have one gradient and each needs a place of its own. It is fused away.
        let own = |input: &Tensor| match found.get(&input.id) {
            Some(gradient) => self.elementwise(Pointwise::Copy, &[gradient.reshape(input.shape)]),
            None => self.fill(input.shape, 0.0),
        };
        inputs.iter().map(own).collect()
    }

    /// For each node, the places of those of its inputs that change with `inputs`.
    fn varying_ports(&self, inputs: &[Tensor]) -> Vec<Vec<usize>> {
        let mut reached: HashSet<usize> = inputs.iter().map(|input| input.id).collect();
        let of_node = |node: &Node<Op>| {
            let ports = Vec::from_iter(read_ports(node).filter(|&port| reached.contains(&node.inputs[port].id)));
            if !ports.is_empty() {
                reached.extend(node.outputs.iter().copied().chain(node.updates()).map(|tensor| tensor.id));
            }
            ports
        };
        self.graph.nodes.iter().map(of_node).collect()
    }

    /// The gradient of each tensor between `inputs` and `output`.
    fn reverse(&mut self, output: Tensor, seed: Tensor, inputs: &[Tensor]) -> Result<HashMap<usize, Tensor>> {
        let mut gradients = HashMap::from([(output.id, seed)]);
        // Rules run after the whole tape, so they would find these changed.
        let mut overwritten = HashSet::new();
        for (node, ports) in self.graph.nodes.clone().iter().zip(self.varying_ports(inputs)).rev() {
            let leads_on = |tensor: Tensor| !ports.is_empty() && gradients.contains_key(&tensor.id);
            ensure!(
                !node.updates().any(leads_on),
                Usage,
                "{} has no gradient through what it changes in place",
                node.op
            );
            let stale = read_ports(node).any(|port| overwritten.contains(&node.inputs[port].id));
            ensure!(
                !(stale && node.outputs.iter().copied().any(leads_on)),
                Usage,
                "{} has no gradient, since an input of it is later changed in place",
                node.op
            );
            overwritten.extend(node.updates().map(|tensor| tensor.id));
            for (place, result) in node.outputs.iter().enumerate().filter(|_| !ports.is_empty()) {
                let Some(gradient) = gradients.get(&result.id).map(|gradient| gradient.reshape(result.shape)) else {
                    continue;
                };
                let parts = self.by_inputs(node, place, gradient)?;
                for &port in &ports {
                    let input = node.inputs[port];
                    let missing = || {
                        error!(
                            Usage,
                            "{} has no gradient from its output {place} to its input {port}, {}", node.op, input.shape
                        )
                    };
                    let shares = parts.get(&port).ok_or_else(missing)?;
                    for &part in shares {
                        let sum = gradients
                            .get(&input.id)
                            .map_or(part, |earlier| self.add(earlier.reshape(part.shape), part));
                        gradients.insert(input.id, sum);
                    }
                }
            }
        }
        Ok(gradients)
    }

    /// What the gradient of one output adds to that of each input that has a rule, by the input's place.
    fn by_inputs(&mut self, node: &Node<Op>, place: usize, gradient: Tensor) -> Result<HashMap<usize, Vec<Tensor>>> {
        let Some(rule) = self.rules.get(&node.outputs[place].id).cloned() else {
            // An operation's other outputs are by-products, such as a pool's choices.
            let gradients = if place == 0 { self.rule(node, gradient) } else { Vec::new() };
            return Ok(gradients.into_iter().map(|gradient| vec![gradient]).enumerate().collect());
        };
        let mut parts: HashMap<usize, Vec<Tensor>> = HashMap::new();
        for (input, part) in rule(self, gradient) {
            // One tensor may stand at several ports. Its parts all go to the first.
            let mut ports = (0..node.inputs.len()).filter(|&port| node.inputs[port].key() == input.key());
            let first = ports
                .next()
                .ok_or_else(|| error!(Usage, "the rule of {} names a tensor that is not its input", node.op))?;
            let fits = part.len() == input.len();
            ensure!(fits, Usage, "the rule of {} gives {} as the gradient of {}", node.op, part.shape, input.shape);
            parts.entry(first).or_default().push(part);
            ports.for_each(|port| _ = parts.entry(port).or_default());
        }
        Ok(parts)
    }

    /// Records the gradients of a node's inputs, from that of its first output.
    fn rule(&mut self, node: &Node<Op>, dy: Tensor) -> Gradients {
        let (inputs, outputs) = (&node.inputs[..], &node.outputs[..]);
        let x = inputs[0];
        match node.op {
            Op::Pointwise(op) => self.pointwise_rule(op, node, dy),
            Op::Rearrange(op) => self.rearrange_rule(op, x, dy),
            Op::Gg(op) => self.gg_rule(op, node, dy),
            Op::SumRows => vec![self.spread(dy, x.shape)],
            Op::SumColumns => vec![self.tile(dy, x.shape)],
            Op::Conv(conv) => self.conv_backward(conv, x, inputs[1], dy).into(),
            Op::MatMul(product) => {
                let b = inputs[1];
                match product.transposed {
                    Transposed::Neither => {
                        vec![self.matrices(dy, b, Transposed::Right), self.matrices(x, dy, Transposed::Left)]
                    }
                    Transposed::Right => {
                        vec![self.matrices(dy, b, Transposed::Neither), self.matrices(dy, x, Transposed::Left)]
                    }
                    Transposed::Left => {
                        vec![self.matrices(b, dy, Transposed::Right), self.matrices(x, dy, Transposed::Neither)]
                    }
                }
            }
            Op::MaxPool(window) => vec![self.compute(Op::MaxPoolBackward(window), &[dy, outputs[1]], x.shape)],
            Op::MeanPool(window) => vec![self.compute(Op::MeanPoolBackward(window), &[dy], x.shape)],
            Op::BatchNorm => {
                let (affine, statistics) = (inputs[1], outputs[1]);
                self.push(Op::BatchNormBackward, &[dy, x, statistics, affine], [x.shape, affine.shape]).into()
            }
            Op::RunningNorm => self.running_norm_rule(x, inputs[1], inputs[2], dy),
            Op::Row(RowOp::Standardise { .. }) => {
                vec![self.compute(RowOp::StandardiseBackward, &[dy, outputs[0], outputs[1]], x.shape)]
            }
            Op::Row(RowOp::Softmax) => vec![self.compute(RowOp::SoftmaxBackward, &[dy, outputs[0]], x.shape)],
            Op::Attention(attention) => self.attention_backward(attention, [x, inputs[1], inputs[2]], dy).into(),
            Op::OneClassLoss(_) | Op::CrossEntropy => {
                let slopes = outputs[1];
                let spread = self.spread(dy, slopes.shape);
                vec![self.elementwise(Pointwise::ApplySlope, &[slopes, spread])]
            }
            Op::Fill(_)
            | Op::MinRows
            | Op::ConvBackward(_)
            | Op::MaxPoolBackward(_)
            | Op::MeanPoolBackward(_)
            | Op::BatchNormBackward
            | Op::Row(RowOp::StandardiseBackward | RowOp::SoftmaxBackward)
            | Op::Feed(_)
            | Op::Adam(_)
            | Op::MeanShift(_)
            | Op::Rewritten(_)
            | Op::Custom(_) => Vec::new(),
        }
    }

    fn pointwise_rule(&mut self, op: Pointwise, node: &Node<Op>, dy: Tensor) -> Gradients {
        let (x, y) = (node.inputs[0], node.outputs[0]);
        match op {
            Pointwise::Copy => vec![dy],
            Pointwise::Add => vec![dy, dy],
            Pointwise::Subtract => vec![dy, self.affine(dy, -1.0, 0.0)],
            Pointwise::Multiply => vec![self.multiply(dy, node.inputs[1]), self.multiply(dy, x)],
            Pointwise::Affine { gain, .. } => vec![self.affine(dy, gain, 0.0)],
            Pointwise::Square => {
                let half = self.multiply(dy, x);
                vec![self.affine(half, 2.0, 0.0)]
            }
            Pointwise::Power { exponent } => vec![self.elementwise(Pointwise::PowerBackward { exponent }, &[dy, x])],
            Pointwise::LeakyRelu { slope } => vec![self.elementwise(Pointwise::LeakyReluBackward { slope }, &[dy, y])],
            Pointwise::Gelu => vec![self.elementwise(Pointwise::GeluBackward, &[dy, x])],
            Pointwise::Lgamma => {
                let slope = self.digamma(x);
                vec![self.multiply(dy, slope)]
            }
            Pointwise::ApplySlope
            | Pointwise::PowerBackward { .. }
            | Pointwise::LeakyReluBackward { .. }
            | Pointwise::GeluBackward
            | Pointwise::Digamma
            | Pointwise::GammaLogGradient => Vec::new(),
        }
    }

    fn rearrange_rule(&mut self, op: Rearrange, x: Tensor, dy: Tensor) -> Gradients {
        let copies = dy.len() / x.len();
        vec![match op {
            Rearrange::Tile => self.sum_columns(dy.reshape([copies, x.len()])),
            Rearrange::Spread => self.sum_rows(dy.reshape([x.len(), copies])),
            Rearrange::Columns { start } => self.pad_columns(dy, start, x.channels()),
            Rearrange::PadColumns { start } => self.columns(dy, start..start + x.channels()),
            Rearrange::Transpose(swap) => self.compute(Rearrange::Transpose(swap.undone()), &[dy], x.shape),
            Rearrange::Upsample => self.compute(Rearrange::UpsampleBackward, &[dy], x.shape),
            Rearrange::UpsampleBackward => self.upsample(dy),
            Rearrange::QuarterTurns | Rearrange::TurnLabels => return Vec::new(),
        }]
    }

    fn gg_rule(&mut self, op: GgOp, node: &Node<Op>, dy: Tensor) -> Gradients {
        match (op, &node.inputs[..], &node.outputs[..]) {
            // Two operations, so that what needs only the gradient of x need not wait for the other.
            (GgOp::LogDensity, &[x, heads], _) => vec![
                self.compute(GgOp::LogDensitySlope, &[dy, x, heads], x.shape),
                self.compute(GgOp::LogDensityBackward, &[dy, x, heads], heads.shape),
            ],
            (GgOp::Sample { .. }, &[heads, _], &[_, log_y, sign]) => {
                vec![self.compute(GgOp::SampleBackward, &[dy, heads, log_y, sign], heads.shape)]
            }
            (GgOp::GammaLogDraw { .. }, &[shape, _], &[log_y]) => {
                let slope = self.gamma_log_gradient(shape, log_y);
                vec![self.multiply(dy, slope)]
            }
            _ => Vec::new(),
        }
    }

    /// y = γ x̂ + β, where x̂ = (x − mean) / σ and the statistics are constants.
    fn running_norm_rule(&mut self, x: Tensor, affine: Tensor, running: Tensor, dy: Tensor) -> Gradients {
        let channels = x.channels();
        let [affine, running] = [affine, running].map(|pair| pair.reshape([2 * channels]));
        let gamma = self.columns(affine, 0..channels);
        let mean = self.columns(running, 0..channels);
        let variance = self.columns(running, channels..2 * channels);
        let padded = self.affine(variance, 1.0, EPSILON);
        let inverse_deviation = self.power(padded, -0.5);

        let gain = self.multiply(gamma, inverse_deviation);
        let gains = self.tile(gain, x.shape);
        let dx = self.multiply(dy, gains);

        let means = self.tile(mean, x.shape);
        let centred = self.subtract(x, means);
        let weighted = self.multiply(dy, centred);
        let sums = self.sum_columns(weighted);
        let d_gamma = self.multiply(sums, inverse_deviation);
        let d_beta = self.sum_columns(dy);
        vec![dx, self.concatenate(d_gamma, d_beta)]
    }
}
