//! TensorFlow's control flow, variables, lists and tables.

mod asset;
mod control;
mod list;
mod list_ops;
mod optional;
mod queue;
mod steering;
mod table;
mod tensor_array;
#[cfg(test)]
mod tests;
mod variable;

use anyhow::Result;

use crate::runtime::{Call, OpTable, Outputs, StateKey, one};
use tensorscope_core::tensor::{DType, Handle, Tensor};

pub const FAMILIES: &[OpTable] = &[
    asset::OPS,
    control::OPS,
    list_ops::OPS,
    optional::OPS,
    queue::OPS,
    steering::OPS,
    table::OPS,
    tensor_array::OPS,
    variable::OPS,
];

/// What TensorFlow calls a resource that is shared with nobody.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// The identity of the resource that the node makes. Without a shared name it belongs to the node alone.
fn resource_key(call: &Call) -> Result<StateKey> {
    Ok(match call.attr_or("shared_name", "")? {
        "" | ANONYMOUS => StateKey::Node(call.id),
        name => StateKey::Shared(call.attr_or("container", "")?.into(), name.into()),
    })
}

fn resource(handle: Handle) -> Result<Outputs> {
    one(Tensor::scalar_handle(DType::Resource, handle))
}

fn nothing() -> Result<Outputs> {
    Ok(Outputs::new())
}
