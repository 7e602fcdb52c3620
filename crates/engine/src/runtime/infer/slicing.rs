//! Shapes of slices and gathers.

use super::site::{Dim, Inferred, RuleTable, Site, axis, known, ranked, rows, single};
use tensorscope_core::tensor::slice::span;

pub const RULES: RuleTable = &[
    ("Slice", slice),
    ("StridedSlice", strided_slice),
    ("Gather", |site| gather(site.dims(0)?, site.dims(1)?, 0, 0)),
    ("GatherV2", |site| gather(site.dims(0)?, site.dims(1)?, site.int(2)?, site.attr_or("batch_dims", 0)?)),
    ("ResourceGather", |site| {
        let (held, batch_dims) = (known(site.input(0)?.held.as_ref())?, site.attr_or("batch_dims", 0usize)? as i64);
        gather(known(held.shape.dims())?, site.dims(1)?, batch_dims, batch_dims)
    }),
    ("GatherNd", |site| gather_nd(site.dims(0)?, site.dims(1)?)),
    ("ResourceGatherNd", |site| gather_nd(known(known(site.input(0)?.held.as_ref())?.shape.dims())?, site.dims(1)?)),
    ("DynamicPartition", |site| site.all(rows(None, site.dims(0)?, site.dims(1)?.len())?)),
    ("DynamicStitch ParallelDynamicStitch", |site| {
        single(rows(None, site.dims(site.inputs.len() / 2)?, site.dims(0)?.len())?)
    }),
];

fn gather_nd(dims: &[Dim], indices: &[Dim]) -> Inferred {
    let (&depth, outer) = known(indices.split_last())?;
    ranked([outer, known(dims.get(known(depth)?..))?].concat())
}

fn gather(dims: &[Dim], indices: &[Dim], gathered: i64, batch_dims: i64) -> Inferred {
    let gathered = axis(gathered, dims.len())?;
    let batch_dims = if batch_dims < 0 { axis(batch_dims, indices.len())? } else { batch_dims as usize };
    ranked([&dims[..gathered], known(indices.get(batch_dims..))?, &dims[gathered + 1..]].concat())
}

fn slice(site: &Site) -> Inferred {
    let (starts, sizes) = (site.sizes(1)?, site.partial_ints(2)?);
    let dims = site.dims_of_rank(0, sizes.len())?;
    let size = |(axis, size): (usize, Option<i64>)| match size? {
        -1 => dims[axis]?.checked_sub((*starts.get(axis)?)?),
        size => size.try_into().ok(),
    };
    ranked(sizes.into_iter().enumerate().map(size))
}

fn strided_slice(site: &Site) -> Inferred {
    let (begins, ends, strides) = (site.partial_ints(1)?, site.partial_ints(2)?, site.partial_ints(3)?);
    let mask = |key| site.attr_or(key, 0i64);
    let (begin_mask, end_mask, ellipsis_mask) = (mask("begin_mask")?, mask("end_mask")?, mask("ellipsis_mask")?);
    let (new_axis_mask, shrink_mask) = (mask("new_axis_mask")?, mask("shrink_axis_mask")?);
    let has = |mask: i64, entry: usize| entry < 64 && mask >> entry & 1 == 1;
    let indexed = (0..begins.len()).filter(|&entry| !has(ellipsis_mask | new_axis_mask, entry)).count();
    let spanned = known(site.dims(0)?.len().checked_sub(indexed))?;

    let (mut dims, mut result) = (site.dims(0)?.iter().copied(), Vec::new());
    for (entry, ((begin, end), stride)) in begins.into_iter().zip(ends).zip(strides).enumerate() {
        if has(ellipsis_mask, entry) {
            result.extend(dims.by_ref().take(spanned));
        } else if has(new_axis_mask, entry) {
            result.push(Some(1));
        } else if let dim = known(dims.next())?
            && !has(shrink_mask, entry)
        {
            // A masked bound is known to be absent.
            let bound = |mask, given: Option<i64>| if has(mask, entry) { Some(None) } else { given.map(Some) };
            let sliced = |size| span(size, bound(begin_mask, begin)?, bound(end_mask, end)?, stride?);
            result.push(dim.and_then(sliced).map(|(_, length)| length));
        }
    }
    ranked(result.into_iter().chain(dims))
}
