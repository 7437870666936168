//! Running a tape on the f64 reference.

use std::collections::HashMap;

use super::{Tape, Tensor};

/// The contents of tensors, in f64.
#[derive(Clone, Debug, Default)]
pub struct Values(HashMap<usize, Vec<f64>>);

impl Values {
    /// Sets an input.
    pub fn set(&mut self, tensor: Tensor, values: Vec<f64>) {
        assert!(values.len() == tensor.len(), "{} values do not fill {}", values.len(), tensor.shape);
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

impl Tape {
    /// What a tensor's values are.
    pub fn element(&self, tensor: Tensor) -> super::Element {
        self.tensors[tensor.id].element
    }

    /// Runs one step of all that `wanted` needs. An input that was not set is zero.
    ///
    /// With an `anchor` from an earlier run, what the gradient treats as constant keeps its value
    /// from that run: each Gamma draw's quantile, and the margins. Finite differences need that.
    pub fn evaluate(&self, mut values: Values, wanted: &[Tensor], anchor: Option<&Values>) -> Values {
        for (id, storage) in self.tensors.iter().enumerate().filter(|(_, storage)| storage.producer.is_none()) {
            values.0.entry(id).or_insert_with(|| vec![0.0; storage.len]);
        }
        for node in self.needed(wanted).into_iter().map(|node| &self.nodes[node]) {
            node.inputs.iter().for_each(|input| self.copy_slices(&mut values, input.id, true));
            let inputs = values.all(&node.inputs);
            let results = match (anchor, &node.held) {
                (Some(anchor), Some(held)) => held(&inputs, &anchor.all(&node.inputs), &anchor.all(&node.outputs)),
                _ => (node.reference)(&inputs),
            };
            for (tensor, result) in node.outputs.iter().copied().chain(node.updates()).zip(results) {
                values.set(tensor, result);
                self.copy_slices(&mut values, tensor.id, false);
            }
        }
        values
    }

    /// The narrowest margin by which a sign or a maximum is decided on the way to `wanted`, as a share of its input's typical size.
    pub fn closest_call(&self, values: Values, wanted: &[Tensor]) -> f64 {
        let deciding = self.needed(wanted).into_iter().map(|node| &self.nodes[node]);
        let margins: Vec<_> =
            deciding.filter_map(|node| node.margin.as_ref().map(|margin| (node.inputs[0], margin))).collect();
        let values = self.evaluate(values, &Vec::from_iter(margins.iter().map(|&(input, _)| input)), None);
        let relative = margins.into_iter().map(|(input, margin)| {
            let x = &values[input];
            margin(x) / (x.iter().map(|value| value * value).sum::<f64>() / x.len() as f64).sqrt()
        });
        relative.fold(f64::INFINITY, f64::min)
    }

    /// On the device a pack and its members are the same memory. Here they are kept in step by copying.
    fn copy_slices(&self, values: &mut Values, pack: usize, into_pack: bool) {
        for member in &self.tensors[pack].members {
            let offset = self.tensors[*member].within.map_or(0, |(_, offset)| offset);
            if let [Some(whole), Some(part)] = values.0.get_disjoint_mut([&pack, member]) {
                let slice = &mut whole[offset..offset + part.len()];
                if into_pack { slice.copy_from_slice(part) } else { part.copy_from_slice(slice) }
            }
        }
    }
}
