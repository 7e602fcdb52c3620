//! A place in a run. With a value, it tells apart the tensors of each call and of each iteration.

use std::sync::Arc;

use tensorscope_core::model::{GraphId, Model, NodeId};

/// One execution of a graph, or one iteration of a v1 loop. The default is the graph that was asked for.
/// Frames of two runs of one model are equal if they were reached the same way.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct Frame(Option<Arc<Entered>>);

#[derive(PartialEq, Eq, Hash, Debug)]
pub struct Entered {
    pub parent: Frame,
    /// The call, branch or loop. For a v1 loop, one of its `Enter` nodes.
    pub node: NodeId,
    /// A v1 loop stays in its parent's graph.
    pub graph: GraphId,
    /// Counted from 0. A loop's condition has the number of the iteration that it decides on.
    pub iteration: Option<u64>,
}

impl Frame {
    pub fn inner(&self, node: NodeId, graph: GraphId, iteration: Option<u64>) -> Frame {
        Frame(Some(Arc::new(Entered { parent: self.clone(), node, graph, iteration })))
    }

    /// How the run came here; none at the top.
    pub fn entered(&self) -> Option<&Entered> {
        self.0.as_deref()
    }

    /// This frame's entry and those around it, innermost first.
    pub fn path(&self) -> impl Iterator<Item = &Entered> {
        std::iter::successors(self.entered(), |entered| entered.parent.entered())
    }

    pub fn depth(&self) -> usize {
        self.path().count()
    }

    /// That of the innermost loop.
    pub fn iteration(&self) -> Option<u64> {
        self.path().find_map(|entered| entered.iteration)
    }

    /// `iteration 3 of "while"`, with each loop around that; empty outside of loops.
    pub fn describe_iterations(&self, model: &Model) -> String {
        let loops = self.path().filter_map(|entered| Some((entered.iteration?, &model[entered.node].name)));
        let described: Vec<String> = loops.map(|(number, name)| format!("iteration {number} of {name:?}")).collect();
        described.join(", in ")
    }
}
