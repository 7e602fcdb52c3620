//! Contractions and convolutions.

use anyhow::{Context, Result, ensure};

use super::attributes::{Fields, edges, paddings, steps};
use super::conversion::{real_input, stored_result};
use crate::runtime::role::{Axes, Layer};
use crate::runtime::shape::{Inferred, Site, known};
use crate::runtime::{Call, Op, OpTable, Outputs, Role};

use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::array::{self, Padding};
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation, Step};

pub const OPS: OpTable = &[
    Op::new("dot_general", |call| {
        let fields = Fields::of(call, "dot_dimension_numbers")?;
        let side = |batch, summed| anyhow::Ok(Side { batch: fields.axes(batch)?, summed: fields.axes(summed)? });
        let left = side("lhs_batching_dimensions", "lhs_contracting_dimensions")?;
        contract(call, &left, &side("rhs_batching_dimensions", "rhs_contracting_dimensions")?)
    })
    .view(dot_general_layer),
    Op::new("dot", |call| {
        let side = |axis| Side { batch: Vec::new(), summed: vec![axis] };
        contract(call, &side(call.input(0)?.rank().saturating_sub(1)), &side(0))
    })
    .view(dot_layer),
    Op::new("einsum", einsum),
    Op::new("unary_einsum", einsum),
    Op::new("convolution", |call| convolution(call, &edges(call)?)).view(convolution_layer),
    Op::new("dynamic_conv", |call| convolution(call, &call.input(2)?.integers()?)).view(convolution_layer),
];

/// The type in which products are formed and summed: the result's, unless that would lose part of an operand.
fn working_dtype(call: &Call) -> Result<DType> {
    let real = |index| {
        anyhow::Ok(if call.input_quantization(index).is_some() { DType::F32 } else { call.input(index)?.dtype() })
    };
    let left = real(0)?;
    let right = real(1)?;
    let result = result_dtype(call)?;
    let breadth = |dtype: &DType| (dtype.is_complex(), dtype.is_float(), dtype.bits());
    let widest = [left, right, result].into_iter().max_by_key(breadth).unwrap_or(result);
    let are_alike = [left, right].iter().all(|&dtype| dtype == widest || !dtype.is_float());
    if widest == DType::Bool {
        return Ok(DType::I32);
    }
    // Neither of two narrow float types need hold the other's values.
    Ok(if widest.is_float() && widest.bits() < 32 && !are_alike { DType::F32 } else { widest })
}

fn result_dtype(call: &Call) -> Result<DType> {
    if call.output_quantization(0).is_some() { Ok(DType::F32) } else { call.output_dtype(0) }
}

/// An operand in the working type. The precision that an `algorithm` allows is a licence for accelerators: XLA on a CPU
/// and the reference interpreter do not round to it.
fn factor(call: &Call, index: usize, dtype: DType) -> Result<Tensor> {
    real_input(call, index)?.cast(dtype)
}

/// The roles of one operand's axes in a contraction. The rest are free, and appear in the result.
struct Side {
    batch: Vec<usize>,
    summed: Vec<usize>,
}

impl Side {
    fn free(&self, rank: usize) -> Vec<usize> {
        (0..rank).filter(|axis| !self.batch.contains(axis) && !self.summed.contains(axis)).collect()
    }

    /// The sizes of the batch, free and summed axes.
    fn sizes(&self, input: &Tensor) -> Result<[Dims; 3]> {
        let free = self.free(input.rank());
        let shape = input.shape();
        ensure!(
            self.batch.len() + free.len() + self.summed.len() == shape.len(),
            "the axes {:?} and {:?} do not suit {}",
            self.batch,
            self.summed,
            input.summary()
        );
        Ok([&self.batch, &free, &self.summed].map(|axes| axes.iter().map(|&axis| shape[axis]).collect()))
    }

    /// The operand as a batch of matrices, with the summed axes last or before the free ones.
    fn matrices(&self, input: &Tensor, summed_last: bool) -> Result<Tensor> {
        let free = self.free(input.rank());
        let groups = if summed_last { [&self.batch, &free, &self.summed] } else { [&self.batch, &self.summed, &free] };
        let sizes = groups.map(|axes| axes.iter().map(|&axis| input.shape()[axis]).product());
        array::transpose(input, &groups.map(Vec::as_slice).concat())?.reshaped(&sizes)
    }
}

fn contract(call: &mut Call, left: &Side, right: &Side) -> Result<Outputs> {
    let [a, b] = call.inputs()?;
    let [batch, rows, depth] = left.sizes(a)?;
    let [right_batch, columns, right_depth] = right.sizes(b)?;
    ensure!(batch == right_batch, "the batch sizes {batch:?} and {right_batch:?} differ");
    ensure!(depth == right_depth, "the contracted sizes {depth:?} and {right_depth:?} differ");
    let dtype = working_dtype(call)?;
    // The kernels take the right side either way round, so it is left as it lies.
    let summed_last = right.summed.iter().any(|&axis| axis + 1 == b.rank());
    let right_matrices = |call: &Call| right.matrices(&factor(call, 1, dtype)?, summed_last);
    let a = left.matrices(&factor(call, 0, dtype)?, true)?;
    let has_weights = call.operands[1].as_ref().is_some_and(|operand| operand.is_constant());
    let product = if has_weights && batch.is_empty() && !a.is_empty() && !b.is_empty() {
        let layout = if summed_last { Layout::OutputsFirst } else { Layout::OutputsLast };
        let filter = call.prepared(&[1], |call| Filter::new(&array::squeeze(&right_matrices(call)?, &[0])?, layout))?;
        filter.apply(&a, Operation::FullyConnected, &Epilogue::NONE)?
    } else {
        nn::matmul(&a, &right_matrices(call)?, false, summed_last)?
    };
    stored_result(call, product.reshaped(&[&batch[..], &rows, &columns].concat())?.cast(result_dtype(call)?)?)
}

fn einsum(call: &mut Call) -> Result<Outputs> {
    let dtype = result_dtype(call)?;
    let operands =
        (0..call.input_count()).map(|index| real_input(call, index)?.cast(dtype)).collect::<Result<Vec<_>>>()?;
    stored_result(call, nn::einsum(call.attr("einsum_config")?, &operands.iter().collect::<Vec<_>>())?)
}

/// The axes of a convolution's input, kernel and result, each in the order that the kernels want.
fn layouts(call: &Call) -> Result<[Vec<usize>; 3]> {
    let fields = Fields::of(call, "dimension_numbers")?;
    let axis = |part: &str, role: &str| anyhow::Ok(vec![fields.axis(&format!("{part}_{role}_dimension"))?]);
    let spatial = |part: &str| fields.axes(&format!("{part}_spatial_dimensions"));
    let channels_last = |part| anyhow::Ok([axis(part, "batch")?, spatial(part)?, axis(part, "feature")?].concat());
    let kernel = [spatial("kernel")?, axis("kernel", "input_feature")?, axis("kernel", "output_feature")?].concat();
    Ok([channels_last("input")?, kernel, channels_last("output")?])
}

fn convolution(call: &mut Call, edges: &[i64]) -> Result<Outputs> {
    let [input_axes, kernel_axes, output_axes] = layouts(call)?;
    let dtype = working_dtype(call)?;
    let rank = input_axes.len();
    ensure!(kernel_axes.len() == rank && output_axes.len() == rank, "the layouts differ in their number of axes");
    let strides = steps(call, "window_strides", rank - 2)?;
    let dilations = steps(call, "rhs_dilation", rank - 2)?;
    let paddings = paddings(edges, &steps(call, "lhs_dilation", rank - 2)?)?;
    let mut steps = Vec::new();
    for ((stride, dilation), edges) in strides.into_iter().zip(dilations).zip(&paddings) {
        steps.push(Step { stride, dilation, padding: nn::Padding::Explicit(edges.low, edges.high) });
    }

    let mut input = array::transpose(&factor(call, 0, dtype)?, &input_axes)?;
    if paddings.iter().any(|padding| padding.interior > 0) {
        let holes = paddings.iter().map(|padding| Padding { low: 0, high: 0, ..*padding });
        let holes: Vec<Padding> = [Padding::default()].into_iter().chain(holes).chain([Padding::default()]).collect();
        input = array::pad(&input, None, &holes)?;
    }
    let feature_groups: usize = call.attr_or("feature_group_count", 1)?;
    let batch_groups: usize = call.attr_or("batch_group_count", 1)?;
    let kernel_inputs = call.input(1)?.shape().get(kernel_axes[rank - 2]).context("the kernel lacks an axis")?;
    ensure!(
        kernel_inputs.checked_mul(feature_groups) == Some(input.shape()[rank - 1]),
        "{feature_groups} groups of {kernel_inputs} features do not make the input's {}",
        input.shape()[rank - 1]
    );
    let filters = call.prepared(&[1], |call| {
        let flags: Vec<i64> = call.attr_or("window_reversal", Vec::new())?;
        ensure!(flags.is_empty() || flags.len() == rank - 2, "window_reversal must be {} flags", rank - 2);
        let reversed: Vec<usize> = (0..flags.len()).filter(|&axis| flags[axis] != 0).collect();
        let kernel = array::reverse(&array::transpose(&factor(call, 1, dtype)?, &kernel_axes)?, &reversed)?;
        let groups = array::split_evenly(&kernel, rank - 1, batch_groups)?;
        groups.iter().map(|weights| Filter::new(weights, Layout::OutputsLast)).collect::<Result<Vec<_>>>()
    })?;
    let mut parts = Vec::new();
    for (filter, part) in filters.iter().zip(array::split_evenly(&input, 0, batch_groups)?) {
        parts.push(filter.apply(&part, Operation::Convolution(&steps), &Epilogue::NONE)?);
    }
    let result = array::concat(&parts.iter().collect::<Vec<_>>(), rank - 1)?;
    let source =
        |axis| output_axes.iter().position(|&placed| placed == axis).context("the result's layout lacks an axis");
    let result = array::transpose(&result, &(0..rank).map(source).collect::<Result<Dims>>()?)?;
    stored_result(call, result.cast(result_dtype(call)?)?)
}

fn dot_layer(site: &Site) -> Inferred<Role> {
    let result_rank = (site.rank(0)? + site.rank(1)?).saturating_sub(2).max(1);
    Ok(Role::Layer(known(Layer::matrices(site.rank(1)?.max(2), false, result_rank))?))
}

fn dot_general_layer(site: &Site) -> Inferred<Role> {
    let fields = known(Fields::at(site, "dot_dimension_numbers").ok())?;
    let summed = known(fields.axes("rhs_contracting_dimensions").ok())?;
    let batch = known(fields.axes("rhs_batching_dimensions").ok())?;
    let rank = site.rank(1)?;
    let last_free = (0..rank).rfind(|axis| !summed.contains(axis) && !batch.contains(axis));
    let result_rank = (site.rank(0)? + rank).saturating_sub(batch.len() + 2 * summed.len());
    Ok(Role::Layer(Layer {
        output_axis: last_free.unwrap_or(0),
        summed: known(Axes::new(summed))?,
        ..known(Layer::matrices(2, false, result_rank.max(1)))?
    }))
}

fn convolution_layer(site: &Site) -> Inferred<Role> {
    let fields = known(Fields::at(site, "dimension_numbers").ok())?;
    let window = known(fields.axes("kernel_spatial_dimensions").ok())?;
    let input_axis = known(fields.axis("kernel_input_feature_dimension").ok())?;
    Ok(Role::Layer(Layer {
        input: 0,
        weights: 1,
        bias: None,
        channel_axis: known(fields.axis("output_feature_dimension").ok())?,
        output_axis: known(fields.axis("kernel_output_feature_dimension").ok())?,
        summed: known(Axes::new(window.iter().copied().chain([input_axis])))?,
        window: known(Axes::new(window))?,
        transposed: false,
    }))
}
