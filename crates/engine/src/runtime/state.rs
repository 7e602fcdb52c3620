//! What outlives one operation: variables, tables and the state of recurrent cells.

use anyhow::Result;
use rustc_hash::FxHashMap;

use tensorscope_core::model::{GraphId, Name, NodeId, ValueId};
use tensorscope_core::tensor::Handle;

/// What identifies a piece of state.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum StateKey {
    /// Shared by every node that gives this container and name.
    Shared(Name, Name),
    Node(NodeId),
    /// A variable tensor of a tflite model.
    Value(ValueId),
    /// A global tensor that is bound to the arguments of functions, by `Constant::identity`.
    Global(usize),
    /// The mark that a graph which runs only once has run.
    Initialized(GraphId),
}

#[derive(Default)]
pub struct State {
    objects: FxHashMap<StateKey, Handle>,
}

impl State {
    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn get(&self, key: &StateKey) -> Option<&Handle> {
        self.objects.get(key)
    }

    /// The object under `key`, which `create` makes on first use.
    pub fn object(&mut self, key: StateKey, create: impl FnOnce() -> Result<Handle>) -> Result<Handle> {
        if let Some(handle) = self.objects.get(&key) {
            return Ok(handle.clone());
        }
        let handle = create()?;
        self.objects.insert(key, handle.clone());
        Ok(handle)
    }
}
