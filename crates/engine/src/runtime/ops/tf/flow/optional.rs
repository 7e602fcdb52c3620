//! Optional values, in which a branch hands its intermediate results to its gradient.

use anyhow::{Context, Result};

use crate::runtime::objects::object;
use crate::runtime::ops::tf::operands::many;
use crate::runtime::shape::scalars;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Handle, Object, Tensor};

pub const OPS: OpTable = &[
    Op::new("OptionalFromValue", |call| give(Some(call.inputs_from(0)?.into_iter().cloned().collect()))).shape(scalars),
    Op::new("OptionalGetValue", |call| many(contents(call)?.context("the optional has no value")?.iter().cloned())),
    Op::new("OptionalHasValue", |call| one(Tensor::scalar_bool(contents(call)?.is_some()))).shape(scalars),
    Op::new("OptionalNone", |_| give(None)).shape(scalars),
];

struct Optional(Option<Vec<Tensor>>);

impl Object for Optional {
    fn describe(&self) -> String {
        self.0.as_ref().map_or("empty optional".to_owned(), |tensors| format!("optional of {} tensors", tensors.len()))
    }
}

fn give(tensors: Option<Vec<Tensor>>) -> Result<Outputs> {
    one(Tensor::scalar_handle(DType::Variant, Handle::new(Optional(tensors))))
}

fn contents<'a>(call: &Call<'a>) -> Result<Option<&'a [Tensor]>> {
    Ok(object::<Optional>(call.input(0)?, "an optional")?.0.as_deref())
}
