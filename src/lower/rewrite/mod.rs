//! Rewrites: a tape in, and one that gives the same results more cheaply out. They come after
//! differentiation, so each has a rule for an operation and one for its gradient.

mod colour;
mod nearest;
mod pooling;
mod upsampling;
mod winograd;

use std::collections::HashMap;

use crate::{
    error::Result,
    kernels::Target,
    tape::{
        Shape, Tape, Tensor,
        graph::{Graph, Node},
        op::Op,
    },
};

/// Pairs of a tensor of the old tape and the one that takes its place.
type Replacements = Vec<(Tensor, Tensor)>;
/// Records something in the place of a node, or leaves it alone. The node's inputs are already those of the new tape.
type Rule = fn(&mut Rewriter<'_>, &Node<Op>) -> Option<Replacements>;

/// Each sees what the earlier ones made.
const RULES: [Rule; 6] = [
    upsampling::fold,
    upsampling::bias_on_phases,
    colour::widen,
    pooling::in_store,
    nearest::search,
    winograd::convolve,
];

/// One rule's pass over a tape.
struct Rewriter<'a> {
    old: &'a Graph<Op>,
    /// What the host wants of the old tape.
    results: &'a [Tensor],
    target: &'a Target,
    tape: Tape,
}

impl<'a> Rewriter<'a> {
    /// Whether a tensor still has the value that it had at a node of the new tape.
    fn unchanged_since(&self, node: usize, tensor: Tensor) -> bool {
        let graph = &self.tape.graph;
        let home = |tensor: Tensor| graph.home(tensor.id).pack;
        let may_change = graph.tensors[tensor.id].is_input;
        !may_change || graph.nodes[node..].iter().flat_map(Node::updates).all(|updated| home(updated) != home(tensor))
    }

    /// The node that made a tensor, if making it again now would give the same.
    fn maker(&self, tensor: Tensor) -> Option<Node<Op>> {
        let index = self.tape.graph.tensors[tensor.id].producer?;
        let node = &self.tape.graph.nodes[index];
        node.inputs.iter().all(|&input| self.unchanged_since(index, input)).then(|| node.clone())
    }

    /// The nodes of the old tape that read a tensor. None if the host reads it too.
    fn readers(&self, tensor: Tensor) -> Option<Vec<&'a Node<Op>>> {
        let is_it = |other: &Tensor| other.id == tensor.id;
        let readers = self.old.nodes.iter().filter(|node| node.inputs.iter().any(is_it));
        (!self.results.iter().any(is_it)).then(|| readers.collect())
    }

    /// Records an operation, unless the same has been recorded already.
    fn once(&mut self, op: impl Into<Op>, x: Tensor, shape: impl Into<Shape>) -> Tensor {
        let (op, shape) = (op.into(), shape.into());
        let same = |node: &&Node<Op>| node.op == op && node.inputs == [x] && node.outputs[0].shape == shape;
        let earlier = self.tape.graph.nodes.iter().rfind(same).map(|node| node.outputs[0]);
        let still_good = earlier.filter(|&output| self.maker(output).is_some());
        still_good.unwrap_or_else(|| self.tape.compute(op, &[x], shape))
    }
}

/// The graph after one rule, and its results.
fn apply(rule: Rule, old: &Graph<Op>, results: &[Tensor], target: &Target) -> Result<(Graph<Op>, Vec<Tensor>)> {
    let mut rewriter = Rewriter { old, results, target, tape: Tape::around(old.emptied()) };
    let mut replaced: HashMap<usize, Tensor> = HashMap::new();
    let renewed = |replaced: &HashMap<usize, Tensor>, tensors: &[Tensor]| -> Vec<Tensor> {
        tensors.iter().map(|&tensor| replaced.get(&tensor.id).map_or(tensor, |new| new.reshape(tensor.shape))).collect()
    };
    for node in &old.nodes {
        if node.outputs.first().is_some_and(|output| replaced.contains_key(&output.id)) {
            continue;
        }
        let node = Node { inputs: renewed(&replaced, &node.inputs), ..node.clone() };
        match rule(&mut rewriter, &node) {
            Some(replacements) => replaced.extend(replacements.into_iter().map(|(old, new)| (old.id, new))),
            None => rewriter.tape.graph.push(node),
        }
    }
    let results = renewed(&replaced, results);
    Ok((rewriter.tape.sound(&results)?.pruned(&results), results))
}

/// A tape with only what `wanted` needs, rewritten for a target, and the tensors that stand for `wanted` there.
pub(super) fn rewrite(tape: &Tape, wanted: &[Tensor], target: &Target) -> Result<(Tape, Vec<Tensor>)> {
    let mut graph = tape.sound(wanted)?.pruned(wanted);
    let mut results = wanted.to_vec();
    for rule in RULES.into_iter().filter(|_| target.fuse) {
        (graph, results) = apply(rule, &graph, &results, target)?;
    }
    Ok((Tape::around(graph), results))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        kernels::Use,
        tape::{Values, Window},
    };

    /// The operations after rewriting, once their results have been held to those before it, in f64.
    fn rewritten(winograd: Use, record: impl FnOnce(&mut Tape) -> Vec<Tensor>) -> String {
        let mut tape = Tape::new();
        let wanted = record(&mut tape);
        let mut values = Values::default();
        for input in (0..tape.graph.tensors.len()).filter(|&id| tape.graph.tensors[id].is_input) {
            let input = tape.graph.tensor(input);
            values.set(input, (0..input.len()).map(|i| ((i * i + input.id) as f64).sin()).collect());
        }
        let (after, results) = rewrite(&tape, &wanted, &Target { winograd, ..Target::webgpu() }).unwrap();
        let expected = tape.evaluate(values.clone(), &wanted, None).unwrap();
        let found = after.evaluate(values, &results, None).unwrap();
        for (&before, &result) in wanted.iter().zip(&results) {
            assert!(expected[before].iter().zip(&found[result]).all(|(a, b)| (a - b).abs() < 1e-9), "{}", before.shape);
        }
        after.graph.nodes.iter().map(|node| format!("{} ", node.op)).collect()
    }

    fn with_gradients(tape: &mut Tape, y: Tensor, inputs: &[Tensor]) -> Vec<Tensor> {
        let loss = tape.square(y);
        [&[y], &tape.gradients(loss, inputs)[..]].concat()
    }

    fn decoder_layer(tape: &mut Tape) -> ([Tensor; 3], [Tensor; 2]) {
        let inputs @ [x, w, bias] = [tape.input([2, 3, 4, 3]), tape.input([5, 5, 3, 2]), tape.input([2])];
        let larger = tape.upsample(x);
        let y = tape.conv(larger, w, 1, 2);
        (inputs, [larger, tape.add_bias(y, bias)])
    }

    #[test]
    fn upsampling_folds_into_the_filter_both_ways() {
        let ops = rewritten(Use::Never, |tape| {
            let (inputs, [_, y]) = decoder_layer(tape);
            with_gradients(tape, y, &inputs)
        });
        assert!(!ops.contains("Upsample") && ops.contains("WidenColour"), "{ops}");
        assert_eq!([ops.matches("FoldFilter)").count(), ops.matches("Transpose").count()], [1, 2], "{ops}");
    }

    #[test]
    fn a_gradient_that_is_wanted_inside_a_rewrite_is_kept() {
        let ops = rewritten(Use::Never, |tape| {
            let (_, [larger, y]) = decoder_layer(tape);
            with_gradients(tape, y, &[larger])
        });
        assert!(ops.contains("Upsample "), "{ops}");
    }

    #[test]
    fn a_pool_moves_into_its_convolution_by_either_method() {
        for (winograd, expected) in [(Use::Never, "Pooled"), (Use::Always, "pooled: true")] {
            let ops = rewritten(winograd, |tape| {
                let (x, w) = (tape.input([2, 6, 5, 2]), tape.input([3, 3, 2, 4]));
                let convolved = tape.conv(x, w, 1, 1);
                let y = tape.max_pool(convolved, Window::HALVE);
                with_gradients(tape, y, &[x, w, convolved])
            });
            assert!(ops.contains(expected) && !ops.contains("MaxPool("), "{ops}");
        }
    }

    #[test]
    fn the_least_of_a_dense_layer_stores_no_distances() {
        for rows in [1, 5] {
            let ops = rewritten(Use::Never, |tape| {
                let (x, w, bias) = (tape.input([rows, 6]), tape.input([6, 8]), tape.input([8]));
                let products = tape.dense(x, w);
                let biased = tape.add_bias(products, bias);
                vec![tape.min_rows(biased)]
            });
            assert!(
                ops.contains("Nearest") && ops.matches("Rewritten").count() == 1 && !ops.contains("MinRows"),
                "{ops}"
            );
        }
    }

    #[test]
    fn no_rewrite_reads_an_input_after_it_has_changed() {
        let ops = rewritten(Use::Never, |tape| {
            let (state, x, w) = (tape.input([2, 4]), tape.input([5, 4]), tape.input([3, 3, 4, 4]));
            let larger = tape.upsample(state.reshape([1, 2, 1, 4]));
            let normalised = tape.batch_norm(x, state, state);
            vec![normalised, tape.conv(larger, w, 1, 1)]
        });
        assert!(ops.contains("Upsample "), "{ops}");
    }
}
