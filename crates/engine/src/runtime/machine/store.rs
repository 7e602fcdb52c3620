//! What a session derives from constants and keeps for later runs. All of it can be dropped and made again.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorscope_core::model::{NodeId, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::{self, Charge};

use crate::runtime::Outputs;

#[derive(Default)]
pub struct Store {
    /// Packed weights and tables. Those that are large hold a charge of their own.
    pub prepared: FxHashMap<NodeId, Option<Arc<dyn Any + Send + Sync>>>,
    /// The results of nodes that read only constants.
    pub folded: FxHashMap<NodeId, Outputs>,
    pub constants: FxHashMap<ValueId, Tensor>,
    charges: Vec<Charge>,
}

impl Store {
    pub fn charge(&mut self, bytes: usize) {
        self.charges.push(alloc::charge(bytes));
    }
}
