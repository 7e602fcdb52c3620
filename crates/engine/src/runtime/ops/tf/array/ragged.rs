//! Operators on ragged tensors, which come as row partitions and flat values.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::objects::join;
use crate::runtime::ops::tf::operands::{index_vector, integer_list, many, result_dtype, size, size_list};
use crate::runtime::ops::tf::shapes::sparse_shapes;
use crate::runtime::shape::{Inferred, Site, plus};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use smallvec::smallvec;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Handle, Object, Tensor, alloc};
use tensorscope_kernels::array::{self, Ragged, Sparse};
use tensorscope_kernels::math::{self, Comparison};

pub const OPS: OpTable = &[
    Op::new("RaggedRange", range).shape(ragged_range_shape),
    Op::new("RaggedGather", gather),
    Op::new("RaggedTensorToSparse", |call| many(nested(&call.inputs_from(0)?)?.to_sparse()?))
        .shape(|_| sparse_shapes(None)),
    Op::new("RaggedTensorToTensor", to_tensor),
    Op::new("RaggedFillEmptyRows", fill_empty_rows),
    Op::new("RaggedTensorToVariant", to_variant),
    Op::new("RaggedTensorFromVariant", from_variant),
];

/// From the splits of each axis, followed by the values.
fn nested(inputs: &[&Tensor]) -> Result<Ragged> {
    let (values, splits) = inputs.split_last().context("the values are missing")?;
    Ragged::new(splits.iter().map(|level| size_list(level)).collect::<Result<_>>()?, values)
}

fn range(call: &mut Call) -> Result<Outputs> {
    let inputs = call.inputs::<3>()?;
    let rows = inputs.iter().find(|input| input.rank() > 0).map_or(1, |input| input.len());
    ensure!(
        inputs.iter().all(|input| input.rank() == 0 || input.shape() == [rows]),
        "the three inputs differ in length"
    );
    let mut splits = vec![0];
    let mut parts = vec![Tensor::zeros(inputs[0].dtype(), &[0])?];
    for row in 0..rows {
        // A scalar serves every row.
        let [start, limit, delta] = inputs.map(|input| input.flat_slice(row * input.rank(), &[]));
        let start = start?;
        let limit = limit?;
        let delta = delta?;
        // Unlike `Range`, a row that leads away from its limit is just empty.
        let beyond = if delta.item::<f64>()? > 0.0 { Comparison::Greater } else { Comparison::Less };
        let leads_away = math::compare(beyond, &start, &limit)?.item::<u8>()? != 0;
        parts.push(array::range(&start, if leads_away { &start } else { &limit }, &delta)?);
        splits.push(splits[row] + parts[row + 1].len());
        alloc::check(splits[row + 1], start.dtype().size())?;
    }
    let values = array::concat(&parts.iter().collect::<Vec<_>>(), 0)?;
    many([index_vector(&splits, result_dtype(call, 0, "Tsplits", DType::I64)?)?, values])
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let inputs = call.inputs_from(0)?;
    let (indices, params) = inputs.split_last().context("the indices are missing")?;
    let Ragged { splits, values } = nested(params)?.gather(indices)?;
    splits.iter().map(|level| index_vector(level, inputs[0].dtype())).chain([Ok(values)]).collect()
}

fn to_tensor(call: &mut Call) -> Result<Outputs> {
    let [shape, values, default] = call.inputs()?;
    let mut splits = Vec::new();
    let mut rows = None;
    for (kind, index) in call.attr::<&[Attr]>("row_partition_types")?.iter().zip(3..) {
        let partition = call.input(index)?;
        match (kind.as_str().unwrap_or_default(), rows) {
            ("FIRST_DIM_SIZE", None) => rows = Some(size(partition)?),
            ("ROW_SPLITS", _) => {
                splits.push(size_list(partition)?);
                rows = splits[splits.len() - 1].last().copied();
            }
            ("VALUE_ROWIDS", Some(count)) => {
                splits.push(array::splits_of_rows(&size_list(partition)?, count)?);
                rows = Some(partition.len());
            }
            (other, _) => bail!("the row partition {other:?} is not supported at position {}", index - 3),
        }
    }
    let ragged = Ragged::new(splits, values)?;
    let mut sizes = ragged.bounding_shape();
    if shape.rank() > 0 {
        ensure!(shape.len() == sizes.len(), "a shape of {} sizes does not suit rank {}", shape.len(), sizes.len());
        for (size, given) in sizes.iter_mut().zip(integer_list(shape)?) {
            if given >= 0 {
                *size = given as usize;
            }
        }
    }
    one(ragged.to_dense(&sizes, default)?)
}

fn fill_empty_rows(call: &mut Call) -> Result<Outputs> {
    let [row_numbers, values, rows, default] = call.inputs()?;
    let sparse = Sparse::new(&row_numbers.reshaped(&[row_numbers.len(), 1])?, values, &rows.reshaped(&[1])?)?;
    let (filled, were_empty, places) = sparse.fill_empty_rows(default)?;
    many([filled.indices()?.reshaped(filled.values.shape())?, filled.values, were_empty, places])
}

/// A ragged tensor inside a variant, in which form it passes through lists and loops. With no splits it is dense.
struct Boxed(Ragged);

impl Object for Boxed {
    fn describe(&self) -> String {
        format!("{} ragged axes over {}", self.0.splits.len(), self.0.values.summary())
    }
}

fn to_variant(call: &mut Call) -> Result<Outputs> {
    let wrap = |ragged| Tensor::scalar_handle(DType::Variant, Handle::new(Boxed(ragged)));
    let dense = |values| Ragged { splits: Vec::new(), values };
    let rows = match (&call.inputs_from(0)?[..], call.attr("batched_input")?) {
        (&[values], false) => return one(wrap(dense(values.clone()))),
        (inputs, false) => return one(wrap(nested(inputs)?)),
        (&[values], true) => array::unstack(values, 0)?.into_iter().map(dense).collect(),
        (inputs, true) => nested(inputs)?.unstack()?,
    };
    one(join(DType::Variant, &[rows.len()], &rows.into_iter().map(wrap).collect::<Vec<_>>())?)
}

fn from_variant(call: &mut Call) -> Result<Outputs> {
    let variants = call.input(0)?;
    let depth = call.output_count().saturating_sub(1);
    let unwrap = |handle| Handle::get::<Boxed>(handle).map(|boxed| &boxed.0).context("a variant is no ragged tensor");
    let parts = variants.handles()?.iter().map(unwrap).collect::<Result<Vec<_>>>()?;
    let inner_depth = depth.saturating_sub(variants.rank());
    ensure!(parts.iter().all(|part| part.splits.len() == inner_depth), "expected {inner_depth} ragged axes in each");
    let Ragged { splits, values } = match (variants.shape(), &parts[..]) {
        ([], [only]) => Ragged { splits: only.splits.clone(), values: only.values.clone() },
        ([_], [_, ..]) if depth == 0 => {
            return one(array::stack(&parts.iter().map(|part| &part.values).collect::<Vec<_>>(), 0)?);
        }
        (shape, _) => {
            ensure!(depth >= shape.len(), "{} makes more than {depth} ragged axes", variants.summary());
            Ragged::stack(&parts, shape, inner_depth, call.output_dtype(depth)?)?
        }
    };
    let dtype = result_dtype(call, 0, "Tsplits", DType::I64)?;
    splits.iter().map(|level| index_vector(level, dtype)).chain([Ok(values)]).collect()
}

fn ragged_range_shape(site: &Site) -> Inferred {
    let rows = (0..3).find_map(|input| *site.dims(input).ok()?.first()?);
    Ok(smallvec![Shape::ranked([plus(rows, Some(1))]), Shape::ranked([None])])
}
