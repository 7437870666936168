//! Writing an ONNX graph as nested expressions.

use std::cell::RefCell;

use prost::Message;

use super::proto::{self, Attribute};
use crate::nn::Array;

/// The name of a value in the graph.
pub type Value = String;

pub fn int(name: &str, value: i64) -> Attribute {
    Attribute { name: name.into(), i: Some(value), kind: 2, ..Attribute::default() }
}

pub fn ints(name: &str, values: &[i64]) -> Attribute {
    Attribute { name: name.into(), ints: values.into(), kind: 7, ..Attribute::default() }
}

pub fn float(name: &str, value: f32) -> Attribute {
    Attribute { name: name.into(), f: Some(value), kind: 1, ..Attribute::default() }
}

pub fn text(name: &str, value: &str) -> Attribute {
    Attribute { name: name.into(), s: Some(value.into()), kind: 3, ..Attribute::default() }
}

/// A dimension is a number or a name.
fn value_info(name: &str, elem_type: i32, dims: &[&str]) -> proto::ValueInfo {
    let dimension = |dim: &&str| proto::Dimension {
        dim_value: dim.parse().ok(),
        dim_param: dim.parse::<i64>().is_err().then(|| (*dim).into()),
    };
    let shape = Some(proto::Shape { dim: dims.iter().map(dimension).collect() });
    proto::ValueInfo {
        name: name.into(),
        kind: Some(proto::Type { tensor_type: Some(proto::TensorType { elem_type, shape }) }),
    }
}

#[derive(Default)]
pub struct Builder(RefCell<proto::Graph>);

impl Builder {
    pub fn input(&self, name: &str, element: i32, dims: &[&str]) -> Value {
        self.0.borrow_mut().input.push(value_info(name, element, dims));
        name.into()
    }

    pub fn output(&self, name: &str, element: i32, dims: &[&str], value: &Value) {
        let mut graph = self.0.borrow_mut();
        graph.node.push(proto::Node {
            input: vec![value.clone()],
            output: vec![name.into()],
            op_type: "Identity".into(),
            attribute: Vec::new(),
        });
        graph.output.push(value_info(name, element, dims));
    }

    /// Adds a node and returns its first output.
    pub fn with(&self, op: &str, inputs: &[&Value], attributes: &[Attribute]) -> Value {
        let mut graph = self.0.borrow_mut();
        let name = format!("{}_{}", op.to_lowercase(), graph.node.len());
        let output = [name.clone(), format!("{name}_indices")][..if op == "TopK" { 2 } else { 1 }].into();
        graph.node.push(proto::Node {
            input: inputs.iter().map(|&input| input.clone()).collect(),
            output,
            op_type: op.into(),
            attribute: attributes.into(),
        });
        name
    }

    pub fn op(&self, op: &str, inputs: &[&Value]) -> Value {
        self.with(op, inputs, &[])
    }

    pub fn constant<T: bytemuck::Pod>(&self, data_type: i32, dims: &[usize], values: &[T]) -> Value {
        let mut graph = self.0.borrow_mut();
        let (name, dims) =
            (format!("constant_{}", graph.initializer.len()), dims.iter().map(|&dim| dim as i64).collect());
        graph.initializer.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: bytemuck::cast_slice(values).into(),
        });
        name
    }

    pub fn array(&self, array: &Array) -> Value {
        self.constant(proto::FLOAT, array.shape(), array.values())
    }

    pub fn list(&self, values: &[i64]) -> Value {
        self.constant(proto::INT64, &[values.len()], values)
    }

    pub fn integer(&self, value: usize) -> Value {
        self.constant(proto::INT64, &[], &[value as i64])
    }

    pub fn scalar(&self, value: f64) -> Value {
        self.constant(proto::FLOAT, &[], &[value as f32])
    }

    /// A binary operation with a float on the right.
    pub fn by(&self, op: &str, x: &Value, value: f64) -> Value {
        self.op(op, &[x, &self.scalar(value)])
    }

    pub fn cast(&self, x: &Value, to: i32) -> Value {
        self.with("Cast", &[x], &[int("to", to.into())])
    }

    pub fn reshape(&self, x: &Value, dims: &[i64]) -> Value {
        self.op("Reshape", &[x, &self.list(dims)])
    }

    pub fn transpose(&self, x: &Value, order: &[i64]) -> Value {
        self.with("Transpose", &[x], &[ints("perm", order)])
    }

    pub fn concat(&self, parts: &[&Value]) -> Value {
        self.with("Concat", parts, &[int("axis", 0)])
    }

    pub fn slice(&self, x: &Value, axis: i64, range: std::ops::Range<i64>) -> Value {
        self.op("Slice", &[x, &self.list(&[range.start]), &self.list(&[range.end]), &self.list(&[axis])])
    }

    /// A reduction of everything to a scalar.
    pub fn reduce(&self, op: &str, x: &Value) -> Value {
        self.with(op, &[x], &[int("keepdims", 0)])
    }

    /// The matrix `[to, from]` of a triangle filter. With `antialias` it widens when it shrinks, so that every source pixel counts.
    fn filter(&self, from: &Value, to: &Value, antialias: bool) -> Value {
        let centres = |len: &Value, dims: &[i64]| {
            let places = self.op("Range", &[&self.integer(0), len, &self.integer(1)]);
            self.by("Add", &self.cast(&self.reshape(&places, dims), proto::FLOAT), 0.5)
        };
        let step = self.op("Div", &[&self.cast(from, proto::FLOAT), &self.cast(to, proto::FLOAT)]);
        let apart = self.op("Sub", &[&self.op("Mul", &[&centres(to, &[-1, 1]), &step]), &centres(from, &[1, -1])]);
        let reach = if antialias { self.by("Max", &step, 1.0) } else { self.scalar(1.0) };
        let weights = self.op("Relu", &[&self.op("Sub", &[&reach, &self.op("Abs", &[&apart])])]);
        self.op("Div", &[&weights, &self.op("ReduceSum", &[&weights, &self.list(&[1])])])
    }

    /// Resizes `[height, width, channels]` by two matrix products. Runtimes disagree on what Resize does, or refuse its antialiasing.
    pub fn resized(&self, image: &Value, size: &Value, antialias: bool) -> Value {
        let shape = self.op("Shape", &[image]);
        let [down, across] = [0, 1].map(|axis| {
            let [from, to] = [&shape, size].map(|sizes| self.op("Gather", &[sizes, &self.integer(axis)]));
            self.filter(&from, &to, antialias)
        });
        let shorter = self.op("MatMul", &[&down, &self.transpose(image, &[2, 0, 1])]);
        self.transpose(&self.op("MatMul", &[&shorter, &self.transpose(&across, &[1, 0])]), &[1, 2, 0])
    }

    /// The file, for operator set 18, with these pairs as its metadata.
    pub fn finish(&self, metadata: &[(&str, String)]) -> Vec<u8> {
        let graph = Some(proto::Graph { name: "detector".into(), ..self.0.take() });
        proto::Model {
            ir_version: 8,
            producer_name: "gvae".into(),
            graph,
            metadata_props: metadata
                .iter()
                .map(|(key, value)| proto::Entry { key: (*key).into(), value: value.clone() })
                .collect(),
            opset_import: Some(proto::OperatorSet { version: 18 }),
        }
        .encode_to_vec()
    }
}
