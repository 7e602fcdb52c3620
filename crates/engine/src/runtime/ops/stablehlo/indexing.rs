//! `gather` and `scatter`.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::attributes::{Fields, list};
use super::body::{Body, Kind, each};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::window::{Indexing, Placement};
use tensorscope_kernels::{array, math};

pub const OPS: OpTable = &[
    Op::new("gather", |call| gather(call, &list(call, "slice_sizes")?)).role(Role::Gather { table: 0, indices: 1 }),
    Op::new("dynamic_gather", |call| gather(call, &call.input(2)?.sizes()?))
        .role(Role::Gather { table: 0, indices: 1 }),
    Op::new("scatter", scatter),
    Op::new("torch_index_select", |call| {
        let [input, indices] = call.inputs()?;
        let axis = array::axis(call.attr("dim")?, input.rank())?;
        one(array::gather(input, indices, axis, call.attr("batch_dims")?)?)
    })
    .role(Role::Gather { table: 0, indices: 1 }),
];

/// The two operators have the same fields under different `names`.
fn indexing(call: &Call, group: &str, names: [&str; 5]) -> Result<Indexing> {
    let fields = Fields::of(call, group)?;
    let [slice, collapsed, operand_batch, index_batch, map] = names.map(|name| fields.axes(name));
    Ok(Indexing {
        slice_axes: slice?,
        collapsed_axes: collapsed?,
        operand_batch_axes: operand_batch?,
        index_batch_axes: index_batch?,
        index_map: map?,
        component_axis: fields.axis("index_vector_dim")?,
    })
}

fn gather(call: &Call, sizes: &[usize]) -> Result<Outputs> {
    let names = [
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    ];
    one(indexing(call, "dimension_numbers", names)?.gather(call.input(0)?, call.input(1)?, sizes)?)
}

fn scatter(call: &mut Call) -> Result<Outputs> {
    let names = [
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    ];
    let count = call.input_count() / 2;
    let body = Body::of(call, 0, "update_computation")?;
    let bases = body.promoted(call, 0..count)?;
    let updates = body.promoted(call, count + 1..2 * count + 1)?;
    let shape = call.input(0)?.shape();
    ensure!(bases.iter().all(|base| base.shape() == shape), "the inputs differ in shape");
    let placement = indexing(call, "scatter_dimension_numbers", names)?.place(shape, call.input(count)?, &updates)?;
    Ok(combine_into(call, &body, bases, &placement)?.into())
}

/// Combines each update with the element that it is placed on. Those that share an element go in their order.
pub fn combine_into(call: &mut Call, body: &Body, bases: Vec<Tensor>, placement: &Placement) -> Result<Vec<Tensor>> {
    let &Placement { ref updates, length, ref starts } = placement;
    if starts.is_empty() {
        return Ok(bases);
    }
    match (body.kind, &bases[..], &updates[..]) {
        (Kind::Replaces, [base], [update]) => Ok(vec![array::overwrite(base, update, length, starts)?]),
        (Kind::Combines(function), [base], [update]) => {
            Ok(vec![math::accumulate(function, base, update, length, starts)?])
        }
        _ => combine_in_rounds(call, body, &bases, placement),
    }
}

/// Round `n` takes the `n`th update of every element that has so many, so that the body runs on many at once.
fn combine_in_rounds(call: &mut Call, body: &Body, bases: &[Tensor], placement: &Placement) -> Result<Vec<Tensor>> {
    let &Placement { ref updates, length, ref starts } = placement;
    alloc::check(starts.len() * length, 4 * size_of::<usize>())?;
    let mut targets = Vec::new();
    let mut slots = FxHashMap::default();
    // Each round's places among the `targets`, and the updates that go there.
    let mut rounds: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
    for (update, position) in starts.iter().flat_map(|&start| start..start + length).enumerate() {
        let (slot, round) = slots.entry(position).or_insert_with(|| {
            targets.push(position);
            (targets.len() - 1, 0)
        });
        rounds.resize_with(rounds.len().max(*round + 1), Default::default);
        let (round_slots, round_updates) = &mut rounds[*round];
        round_slots.push(*slot);
        round_updates.push(update);
        *round += 1;
    }
    let write = |into: &[Tensor], values: &[Tensor], at: &[usize]| -> Result<Vec<Tensor>> {
        into.iter().zip(values).map(|(into, values)| array::overwrite(into, values, 1, at)).collect()
    };
    let mut totals = take_elements(bases, &targets)?;
    for (slots, chosen) in &rounds {
        let combined = body.combine(call, take_elements(&totals, slots)?, take_elements(updates, chosen)?)?;
        totals = write(&totals, &combined, slots)?;
    }
    write(bases, &totals, &targets)
}

/// The elements of each tensor at the flat `positions`, which must exist.
pub fn take_elements(tensors: &[Tensor], positions: &[usize]) -> Result<Vec<Tensor>> {
    each(tensors, &|tensor| array::take_rows(&tensor.reshaped(&[tensor.len()])?, positions))
}
