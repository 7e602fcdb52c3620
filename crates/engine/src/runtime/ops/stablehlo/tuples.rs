//! Tuples and tokens, the two kinds of value that are no tensors. Each travels as a handle.

use std::cell::RefCell;

use anyhow::{Context, Result};

use super::flow::operands;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Handle, Object, Tensor};

pub const OPS: OpTable = &[
    Op::new("tuple", |call| one(tuple(operands(call, 0)?))),
    Op::new("get_tuple_element", |call| {
        let elements = tuple_elements(call.input(0)?)?;
        let index = call.attr::<usize>("index")?;
        one(elements.get(index).with_context(|| format!("the tuple has no element {index}"))?.clone())
    }),
    Op::new("after_all", token),
    Op::new("create_token", token),
];

struct Tuple(Vec<Tensor>);

impl Object for Tuple {
    fn describe(&self) -> String {
        format!("tuple ({})", self.0.iter().map(Tensor::summary).collect::<Vec<_>>().join(", "))
    }
}

/// A loop can wrap a tuple in itself without end, and dropping that must not recurse.
impl Drop for Tuple {
    fn drop(&mut self) {
        thread_local!(static PENDING: RefCell<Option<Vec<Tensor>>> = const { RefCell::new(None) });
        let is_outermost = PENDING.with_borrow_mut(|pending| {
            let is_outermost = pending.is_none();
            pending.get_or_insert_default().append(&mut self.0);
            is_outermost
        });
        // Each element is dropped outside the borrow, so that a tuple within it can add its own to the list.
        if is_outermost {
            while PENDING.with_borrow_mut(|pending| pending.as_mut()?.pop()).is_some() {}
            PENDING.set(None);
        }
    }
}

fn tuple(elements: Vec<Tensor>) -> Tensor {
    Tensor::scalar_handle(DType::Variant, Handle::new(Tuple(elements)))
}

fn tuple_elements(tensor: &Tensor) -> Result<&[Tensor]> {
    let tuple = tensor.handles().ok().and_then(|handles| handles.first()?.get::<Tuple>());
    Ok(&tuple.with_context(|| format!("expected a tuple, got {}", tensor.summary()))?.0)
}

struct Token;

impl Object for Token {
    fn describe(&self) -> String {
        "token".to_owned()
    }
}

fn token(_: &mut Call) -> Result<Outputs> {
    one(Tensor::scalar_handle(DType::Variant, Handle::new(Token)))
}
