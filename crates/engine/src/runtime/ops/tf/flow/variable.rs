//! Resource variables and v1 reference variables. Both kinds hold a `Variable`, so they share their updates.

use anyhow::{Context, Result, ensure};

use super::{nothing, resource, resource_key};
use crate::runtime::objects::{Reference, Variable};
use crate::runtime::ops::tf::array::scatter_by_policy;
use crate::runtime::ops::tf::operands::with_slice;
use crate::runtime::{Call, OpTable, Outputs, StateKey, one};
use tensorscope_core::tensor::{Handle, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary};

pub const OPS: OpTable = &[
    ("Assign", |call| assign(call, call.attr_or("validate_shape", true)?)),
    ("AssignAdd", |call| accumulate(call, Binary::Add)),
    ("AssignAddVariableOp", |call| accumulate(call, Binary::Add)),
    ("AssignSub", |call| accumulate(call, Binary::Sub)),
    ("AssignSubVariableOp", |call| accumulate(call, Binary::Sub)),
    ("AssignVariableOp", |call| assign(call, call.attr_or("validate_shape", false)?)),
    ("CountUpTo", count_up_to),
    ("DestroyResourceOp", destroy),
    ("DisableCopyOnRead", |_| nothing()),
    ("IsVariableInitialized", is_initialized),
    ("ReadVariableOp", |call| one(current(call)?)),
    ("ResourceCountUpTo", count_up_to),
    ("ResourceGather", gather),
    ("ResourceGatherNd", |call| one(array::gather_nd(&current(call)?, call.input(1)?)?)),
    ("ResourceScatterAdd", |call| scatter(call, Some(Binary::Add))),
    ("ResourceScatterDiv", |call| scatter(call, Some(Binary::Div))),
    ("ResourceScatterMax", |call| scatter(call, Some(Binary::Max))),
    ("ResourceScatterMin", |call| scatter(call, Some(Binary::Min))),
    ("ResourceScatterMul", |call| scatter(call, Some(Binary::Mul))),
    ("ResourceScatterNdAdd", |call| scatter_nd(call, Some(Binary::Add))),
    ("ResourceScatterNdMax", |call| scatter_nd(call, Some(Binary::Max))),
    ("ResourceScatterNdMin", |call| scatter_nd(call, Some(Binary::Min))),
    ("ResourceScatterNdSub", |call| scatter_nd(call, Some(Binary::Sub))),
    ("ResourceScatterNdUpdate", |call| scatter_nd(call, None)),
    ("ResourceScatterSub", |call| scatter(call, Some(Binary::Sub))),
    ("ResourceScatterUpdate", |call| scatter(call, None)),
    ("ResourceStridedSliceAssign", assign_slice),
    ("ScatterAdd", |call| scatter(call, Some(Binary::Add))),
    ("ScatterDiv", |call| scatter(call, Some(Binary::Div))),
    ("ScatterMax", |call| scatter(call, Some(Binary::Max))),
    ("ScatterMin", |call| scatter(call, Some(Binary::Min))),
    ("ScatterMul", |call| scatter(call, Some(Binary::Mul))),
    ("ScatterNdAdd", |call| scatter_nd(call, Some(Binary::Add))),
    ("ScatterNdMax", |call| scatter_nd(call, Some(Binary::Max))),
    ("ScatterNdMin", |call| scatter_nd(call, Some(Binary::Min))),
    ("ScatterNdSub", |call| scatter_nd(call, Some(Binary::Sub))),
    ("ScatterNdUpdate", |call| scatter_nd(call, None)),
    ("ScatterSub", |call| scatter(call, Some(Binary::Sub))),
    ("ScatterUpdate", |call| scatter(call, None)),
    ("StridedSliceAssign", assign_slice),
    ("VarHandleOp", |call| resource(variable(call)?)),
    ("VarIsInitializedOp", is_initialized),
    ("Variable", reference),
    ("VariableShape", shape),
    ("VariableV2", reference),
    ("_ReadVariablesOp", |call| call.inputs_from(0)?.into_iter().map(|handle| Variable::of(handle)?.read()).collect()),
];

fn variable(call: &mut Call) -> Result<Handle> {
    let saved = call.node.outputs.first().and_then(|&value| call.model[value].stored());
    // A checkpoint restores each node by itself, even where two were exported under one shared name.
    let key = saved.map_or_else(|| resource_key(call), |saved| Ok(StateKey::Global(saved.identity())))?;
    let name = call.node.scoped_name();
    Variable::shared(call.state(), key, name, saved)
}

fn reference(call: &mut Call) -> Result<Outputs> {
    resource(Handle::new(Reference(variable(call)?)))
}

fn current(call: &Call) -> Result<Tensor> {
    Variable::of(call.input(0)?)?.read()
}

/// Stores `value`. The v1 operators give the reference as their result; the others have none.
fn store(call: &Call, value: Tensor) -> Result<Outputs> {
    Variable::of(call.input(0)?)?.assign(value);
    one(call.input(0)?.clone())
}

fn assign(call: &Call, validate_shape: bool) -> Result<Outputs> {
    let [handle, value] = call.inputs()?;
    if validate_shape && Variable::of(handle)?.is_initialized() {
        ensure_same_shape(&current(call)?, value)?;
    }
    store(call, value.clone())
}

fn ensure_same_shape(old: &Tensor, new: &Tensor) -> Result<()> {
    ensure!(old.shape() == new.shape(), "the variable is {}, but the new value is {}", old.summary(), new.summary());
    Ok(())
}

fn accumulate(call: &Call, function: Binary) -> Result<Outputs> {
    let (old, change) = (current(call)?, call.input(1)?);
    ensure_same_shape(&old, change)?;
    store(call, math::binary(function, &old, change)?)
}

fn scatter(call: &Call, combine: Option<Binary>) -> Result<Outputs> {
    store(call, array::scatter_rows(&current(call)?, call.input(1)?, call.input(2)?, combine)?)
}

fn scatter_nd(call: &Call, combine: Option<Binary>) -> Result<Outputs> {
    store(call, scatter_by_policy(call, [&current(call)?, call.input(1)?, call.input(2)?], combine)?)
}

fn assign_slice(call: &mut Call) -> Result<Outputs> {
    let (old, value) = (current(call)?, call.input(4)?);
    store(call, with_slice(call, &|slice| array::assign_strided_slice(&old, slice, value))?)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let (indices, batch_dims) = (call.input(1)?, call.attr_or("batch_dims", 0i64)?);
    let from_start = if batch_dims < 0 { batch_dims.saturating_add(indices.rank() as i64) } else { batch_dims };
    let batch_dims = usize::try_from(from_start).ok().with_context(|| format!("batch_dims is {batch_dims}"))?;
    one(array::gather(&current(call)?, indices, batch_dims, batch_dims)?)
}

fn is_initialized(call: &mut Call) -> Result<Outputs> {
    one(Tensor::scalar_bool(Variable::of(call.input(0)?)?.is_initialized()))
}

fn shape(call: &mut Call) -> Result<Outputs> {
    let value = current(call)?;
    one(array::index_tensor(value.shape(), &[value.rank()], call.output_dtype(0)?)?)
}

fn count_up_to(call: &mut Call) -> Result<Outputs> {
    let (count, limit) = (current(call)?, call.attr::<i64>("limit")?);
    let before = count.item::<i64>()?;
    ensure!(before < limit, "the counter has reached its limit of {limit}");
    store(call, Tensor::scalar(before + 1).cast(count.dtype())?)?;
    one(count)
}

fn destroy(call: &mut Call) -> Result<Outputs> {
    Variable::of(call.input(0)?)?.clear();
    nothing()
}
