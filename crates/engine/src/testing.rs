//! For the tests of this crate and those above it: reads a model given as text, and runs it or one operator.

use std::sync::Arc;

use anyhow::Result;

use crate::runtime::{Request, Session, Settings};
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Attr, Content, Format, Graph, GraphKind, Model, Node, Operator, Origin, Value, Vocabulary,
};
use tensorscope_core::tensor::{Shape, Tensor, ValueType};

/// One node, built up and then run.
pub struct OpTest {
    model: Model,
    node: Node,
    feeds: Vec<Tensor>,
    outputs: Vec<ValueType>,
}

impl OpTest {
    pub fn new(vocabulary: Vocabulary, name: &str) -> OpTest {
        let mut model = Model::new(Format::GraphDef);
        let graph = model.add_graph(Graph::new("main", GraphKind::TopLevel));
        let node = Node::new(graph, "tested", Operator::new(name, vocabulary, name));
        OpTest { model, node, feeds: Vec::new(), outputs: Vec::new() }
    }

    pub fn tf(name: &str) -> OpTest {
        OpTest::new(Vocabulary::TensorFlow, name)
    }

    pub fn version(mut self, version: u32) -> OpTest {
        let Operator { spelling, vocabulary, name, .. } = &*self.node.op;
        self.node.op =
            Arc::new(Operator { spelling: spelling.clone(), vocabulary: *vocabulary, name: name.clone(), version });
        self
    }

    pub fn attr(mut self, key: &str, attr: Attr) -> OpTest {
        self.node.attrs.push(key, attr);
        self
    }

    pub fn input(self, tensor: Tensor) -> OpTest {
        let ty = ValueType::tensor(tensor.dtype(), Shape::fixed(tensor.shape()));
        self.typed_input(tensor, ty)
    }

    /// An input whose type carries more than the tensor does: its quantization.
    pub fn typed_input(mut self, tensor: Tensor, ty: ValueType) -> OpTest {
        let name = format!("input{}", self.feeds.len());
        let value = self.model.add_value(Value::new(self.node.graph, name, Origin::Argument, Arc::new(ty)));
        self.model[self.node.graph].inputs.push(value);
        self.node.inputs.push(Some(value));
        self.feeds.push(tensor);
        self
    }

    pub fn constant_input(mut self, tensor: Tensor, ty: ValueType) -> OpTest {
        let name = format!("constant{}", self.node.inputs.len());
        let value = Value::new(self.node.graph, name, Origin::Stored, Arc::new(ty));
        let value = self.model.add_value(Value { content: Content::Constant(tensor.into()), ..value });
        self.node.inputs.push(Some(value));
        self
    }

    pub fn absent_input(mut self) -> OpTest {
        self.node.inputs.push(None);
        self
    }

    /// Declares one more output. With none declared there is one, of unknown type.
    pub fn output(mut self, ty: ValueType) -> OpTest {
        self.outputs.push(ty);
        self
    }

    /// Declares `count` outputs of unknown type.
    pub fn outputs(mut self, count: usize) -> OpTest {
        self.outputs.resize(count, ValueType::default());
        self
    }

    pub fn run(mut self) -> Result<Vec<Tensor>> {
        let feeds = std::mem::take(&mut self.feeds);
        run_model(self.into_model(), feeds)
    }

    pub fn into_model(self) -> Model {
        let OpTest { mut model, node, mut outputs, .. } = self;
        outputs.resize(outputs.len().max(1), ValueType::default());
        let (graph, node) = (node.graph, model.add_node(node));
        for (index, ty) in outputs.into_iter().enumerate() {
            let value = model.add_output(node, format!("tested:{index}"), Arc::new(ty));
            model[graph].outputs.push(value);
        }
        model
    }
}

pub fn read_text(text: &str) -> Model {
    let model = tensorscope_formats::read("test", text.to_owned().into(), &Job::default()).unwrap();
    assert!(!model.diagnostics.has_errors(), "{:?}", model.diagnostics);
    model
}

/// Runs the main graph of a pbtxt or MLIR model on its inputs, in order, and gives its outputs.
pub fn run_text(text: &str, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    run_model(read_text(text), inputs)
}

pub fn run_model(model: Model, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let entry = model.find_entry(None)?;
    let feeds = model.entry_inputs(entry).into_iter().map(|(_, value)| value).zip(inputs).collect();
    let fetches = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    session(model).run(&Request { graph: entry.graph, feeds, fetches }, &Job::default())
}

/// Runs the main graph with feeds and fetches by name.
pub fn run_named(session: &mut Session, feeds: &[(&str, Tensor)], fetches: &[&str]) -> Result<Vec<Tensor>> {
    let model = session.model().clone();
    let entry = model.find_entry(None)?;
    let feeds = feeds.iter().map(|(name, tensor)| Ok((model.find_feed(entry, name)?, tensor.clone())));
    let fetches = fetches.iter().map(|name| model.find_fetch(entry, name));
    let request =
        Request { graph: entry.graph, feeds: feeds.collect::<Result<_>>()?, fetches: fetches.collect::<Result<_>>()? };
    session.run(&request, &Job::default())
}

pub fn session(model: Model) -> Session {
    Session::new(Arc::new(model), Settings { threads: 2, ..Settings::default() }).unwrap()
}
