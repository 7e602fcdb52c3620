//! Watching a run.

use std::time::Duration;

use anyhow::Result;
use tensorscope_core::model::{NodeId, ValueId};
use tensorscope_core::tensor::Tensor;

use super::{Frame, Operand};

/// One execution of a node.
pub struct Visit<'a> {
    pub frame: &'a Frame,
    pub node: NodeId,
    pub operands: &'a [Option<Operand>],
    /// What the node's regions read from around them.
    pub captures: &'a [Operand],
}

/// Sees each node that runs, also inside called functions and in every iteration of a loop.
/// A method may block to pause the run. An error stops it, and is placed at the node.
pub trait Observer: Send {
    /// A call, a branch or an iteration begins, between the `before` and the `after` of its node.
    /// An iteration of a v1 loop has no such node, and neither arguments nor results.
    fn enter(&mut self, _frame: &Frame, _arguments: &[Operand]) -> Result<()> {
        Ok(())
    }

    /// Not called if the frame fails.
    fn leave(&mut self, _frame: &Frame, _results: &[Tensor]) -> Result<()> {
        Ok(())
    }

    fn before(&mut self, _visit: &Visit) -> Result<()> {
        Ok(())
    }

    /// `elapsed` includes whatever the node called.
    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()>;
}
