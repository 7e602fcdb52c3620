//! Resource variables and v1 reference variables. Both kinds hold a `Variable`, so they share their updates.

use anyhow::{Context, Result, ensure};

use super::{nothing, resource, resource_key};
use crate::runtime::objects::{Reference, Variable};
use crate::runtime::ops::tf::array::{scatter_by_policy, without_nan_extremes};
use crate::runtime::ops::tf::operands::with_slice;
use crate::runtime::ops::tf::shapes::{gather_nd_shape, gather_shape};
use crate::runtime::shape::{Inferred, Site, known, scalars, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, StateKey, one};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{Handle, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary};

pub const OPS: OpTable = &[
    Op::new("Assign", |call| assign(call, call.attr_or("validate_shape", true)?))
        .shape(|site| single(site.shape(1)?.clone()))
        .role(Role::Assign)
        .by_reference(),
    Op::new("AssignAdd", |call| accumulate(call, Binary::Add)).shape(unchanged).by_reference(),
    Op::new("AssignAddVariableOp", |call| accumulate(call, Binary::Add)),
    Op::new("AssignSub", |call| accumulate(call, Binary::Sub)).shape(unchanged).by_reference(),
    Op::new("AssignSubVariableOp", |call| accumulate(call, Binary::Sub)),
    Op::new("AssignVariableOp", |call| assign(call, call.attr_or("validate_shape", false)?)).role(Role::Assign),
    Op::new("CountUpTo", count_up_to).shape(scalars).by_reference(),
    Op::new("DestroyResourceOp", destroy),
    Op::new("DisableCopyOnRead", |_| nothing()),
    Op::new("IsVariableInitialized", is_initialized).shape(scalars).by_reference(),
    Op::new("ReadVariableOp", |call| one(current(call)?)).role(Role::ReadVariable),
    Op::new("ResourceCountUpTo", count_up_to).shape(scalars),
    Op::new("ResourceGather", gather).shape(resource_gather_shape).role(Role::Gather { table: 0, indices: 1 }),
    Op::new("ResourceGatherNd", |call| one(array::gather_nd(&current(call)?, call.input(1)?)?))
        .shape(resource_gather_nd_shape),
    Op::new("ResourceScatterAdd", |call| scatter(call, Some(Binary::Add))),
    Op::new("ResourceScatterDiv", |call| scatter(call, Some(Binary::Div))),
    Op::new("ResourceScatterMax", |call| scatter(call, Some(Binary::Max))),
    Op::new("ResourceScatterMin", |call| scatter(call, Some(Binary::Min))),
    Op::new("ResourceScatterMul", |call| scatter(call, Some(Binary::Mul))),
    Op::new("ResourceScatterNdAdd", |call| scatter_nd(call, Some(Binary::Add))),
    Op::new("ResourceScatterNdMax", |call| scatter_nd(call, Some(Binary::Max))),
    Op::new("ResourceScatterNdMin", |call| scatter_nd(call, Some(Binary::Min))),
    Op::new("ResourceScatterNdSub", |call| scatter_nd(call, Some(Binary::Sub))),
    Op::new("ResourceScatterNdUpdate", |call| scatter_nd(call, None)),
    Op::new("ResourceScatterSub", |call| scatter(call, Some(Binary::Sub))),
    Op::new("ResourceScatterUpdate", |call| scatter(call, None)),
    Op::new("ResourceStridedSliceAssign", assign_slice),
    Op::new("ScatterAdd", |call| scatter(call, Some(Binary::Add))).shape(unchanged).by_reference(),
    Op::new("ScatterDiv", |call| scatter(call, Some(Binary::Div))).shape(unchanged).by_reference(),
    Op::new("ScatterMax", |call| scatter(call, Some(Binary::Max))).shape(unchanged).by_reference(),
    Op::new("ScatterMin", |call| scatter(call, Some(Binary::Min))).shape(unchanged).by_reference(),
    Op::new("ScatterMul", |call| scatter(call, Some(Binary::Mul))).shape(unchanged).by_reference(),
    Op::new("ScatterNdAdd", |call| scatter_nd(call, Some(Binary::Add))).shape(unchanged).by_reference(),
    Op::new("ScatterNdMax", |call| scatter_nd(call, Some(Binary::Max))).shape(unchanged).by_reference(),
    Op::new("ScatterNdMin", |call| scatter_nd(call, Some(Binary::Min))).shape(unchanged).by_reference(),
    Op::new("ScatterNdSub", |call| scatter_nd(call, Some(Binary::Sub))).shape(unchanged).by_reference(),
    Op::new("ScatterNdUpdate", |call| scatter_nd(call, None)).shape(unchanged).by_reference(),
    Op::new("ScatterSub", |call| scatter(call, Some(Binary::Sub))).shape(unchanged).by_reference(),
    Op::new("ScatterUpdate", |call| scatter(call, None)).shape(unchanged).by_reference(),
    Op::new("StridedSliceAssign", assign_slice).shape(unchanged).by_reference(),
    Op::new("VarHandleOp", |call| resource(variable(call)?)).shape(scalars).role(Role::Variable),
    Op::new("VarIsInitializedOp", is_initialized).shape(scalars),
    Op::new("Variable", reference).shape(variable_shape).role(Role::Variable),
    Op::new("VariableShape", shape),
    Op::new("VariableV2", reference).shape(variable_shape).role(Role::Variable),
    Op::new("_ReadVariablesOp", |call| {
        call.inputs_from(0)?.into_iter().map(|handle| Variable::of(handle)?.read()).collect()
    })
    .role(Role::ReadVariable),
];

fn variable(call: &mut Call) -> Result<Handle> {
    let saved = call.node.outputs.first().and_then(|&value| call.model[value].stored());
    // A checkpoint restores each node by itself, even where two were exported under one shared name.
    let key = match saved {
        Some(saved) => StateKey::Global(saved.identity()),
        None => resource_key(call)?,
    };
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
    let old = current(call)?;
    let change = call.input(1)?;
    ensure_same_shape(&old, change)?;
    store(call, math::flushing_binary(function, &old, change)?)
}

fn scatter(call: &Call, combine: Option<Binary>) -> Result<Outputs> {
    let updates = without_nan_extremes(call.input(2)?, combine)?;
    store(call, array::scatter_rows(&current(call)?, call.input(1)?, &updates, combine)?)
}

fn scatter_nd(call: &Call, combine: Option<Binary>) -> Result<Outputs> {
    store(call, scatter_by_policy(call, [&current(call)?, call.input(1)?, call.input(2)?], combine)?)
}

fn assign_slice(call: &mut Call) -> Result<Outputs> {
    let old = current(call)?;
    let value = call.input(4)?;
    store(call, with_slice(call, &|slice| array::assign_strided_slice(&old, slice, value))?)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let indices = call.input(1)?;
    let batch_dims = call.attr_or("batch_dims", 0i64)?;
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
    let count = current(call)?;
    let limit = call.attr::<i64>("limit")?;
    let before = count.item::<i64>()?;
    ensure!(before < limit, "the counter has reached its limit of {limit}");
    store(call, Tensor::scalar(before + 1).cast(count.dtype())?)?;
    one(count)
}

fn destroy(call: &mut Call) -> Result<Outputs> {
    Variable::of(call.input(0)?)?.clear();
    nothing()
}

fn resource_gather_shape(site: &Site) -> Inferred {
    let held = site.held(0)?;
    let batch_dims = site.attr_or("batch_dims", 0usize)? as i64;
    gather_shape(known(held.shape.dims())?, site.dims(1)?, batch_dims, batch_dims)
}

fn resource_gather_nd_shape(site: &Site) -> Inferred {
    gather_nd_shape(known(site.held(0)?.shape.dims())?, site.dims(1)?)
}

/// Old files write an unknown shape as that of a scalar.
fn variable_shape(site: &Site) -> Inferred {
    let shape = site.attr::<Shape>("shape")?;
    if shape.rank() == Some(0) { known(None) } else { single(shape) }
}
