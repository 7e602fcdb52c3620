//! Calls, branches and loops, in the one form that the machine runs for all vocabularies.

use std::ops::Range;

use anyhow::{Context, Result};
use tensorscope_core::model::{GraphId, Model, NodeId};
use tensorscope_core::tensor::Tensor;

use super::op::Run;
use super::ops;
use super::shape::Site;

/// A graph, and the operands that become its arguments. A region may capture other values besides.
#[derive(Clone, Debug)]
pub struct Callee {
    pub graph: GraphId,
    pub operands: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Control {
    /// Runs each in turn, and gives all their results. Most calls have one.
    Call(Vec<Callee>),
    /// Runs for its effects, unless it has since the state was reset.
    Once(GraphId),
    /// Runs the arm that `choose` makes of operand 0, or the last if there is no such arm.
    Branch { choose: fn(&Tensor) -> Result<usize>, arms: Vec<Callee> },
    /// Runs `body` on the operands, and then on its own results, while `holds` accepts what `condition` gives.
    /// Only the first `carried` values change, if that is given.
    While { condition: GraphId, body: GraphId, holds: fn(&Tensor) -> Result<bool>, carried: Option<usize> },
    /// The operands are a start, a limit, a step and the carried values. The body takes the counter and those values.
    For { body: GraphId },
    /// Runs `body` for as long as what `begin` makes of the operands has arguments for it.
    Iterate { body: GraphId, begin: Begin, carried: Carried },
}

pub type Begin = fn(&Site, Vec<Option<Tensor>>) -> Result<Box<dyn Iteration>>;

/// A loop that is under way, and that decides by itself what its body is given.
pub trait Iteration {
    /// The body's next arguments, or none once the loop is over.
    fn arguments(&mut self) -> Result<Option<Vec<Tensor>>>;
    fn accept(&mut self, results: Vec<Tensor>) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Vec<Tensor>>;
}

/// The values that go from one iteration to the next. They are the node's first results.
#[derive(Clone, Default, Debug)]
pub struct Carried {
    /// The node's operands from which they start. The body has them as the arguments at the same positions.
    pub operands: Range<usize>,
    /// Where they begin among the body's results.
    pub first_result: usize,
    /// For each result of the body after them, the new axis along which the node stacks it.
    pub stacked: Vec<i64>,
}

impl Control {
    /// A call of `graph` with all of the node's operands.
    pub fn call(site: &Site, graph: GraphId) -> Result<Control> {
        Ok(Control::Call(vec![Callee::on_operands(site, graph, 0)]))
    }

    /// The callee of a call that has just one.
    pub fn only_callee(&self) -> Option<&Callee> {
        match self {
            Control::Call(callees) if callees.len() == 1 => callees.first(),
            _ => None,
        }
    }
}

impl Callee {
    /// Takes the operands from `first` on. A region without arguments reads what it needs from around it.
    pub fn on_operands(site: &Site, graph: GraphId, first: usize) -> Callee {
        let only_captures = site.node.regions.contains(&graph) && site.model[graph].inputs.is_empty();
        let end = if only_captures { first } else { site.input_count().max(first) };
        Callee { graph, operands: first..end }
    }
}

/// The choice of a branch that goes by number. One below zero is out of range too.
pub fn by_index(index: &Tensor) -> Result<usize> {
    Ok(usize::try_from(index.item::<i64>()?).unwrap_or(usize::MAX))
}

/// How `node` runs other graphs. It fails for a node that is no call, branch or loop, or names a missing function.
pub fn control(model: &Model, node: NodeId) -> Result<Control> {
    let read = ops::definition(model, node).and_then(|op| match op.run {
        Run::Control(read) => Some(read),
        Run::Adapter(_) | Run::Steering => None,
    });
    read.context("the operator runs no other graph")?(&Site::declared(model, node))
}
