//! Shapes of the operators that make, reshape and join tensors.

use std::cmp::Ordering;

use smallvec::smallvec;

use super::site::{
    Dim, Inferred, RuleTable, Site, axis, common_shape, contradiction, known, plus, product, ranked, same, scalars,
    single, times, unchanged,
};
use tensorscope_core::tensor::{DType, Shape};

pub const RULES: RuleTable = &[
    (
        "AssignAdd AssignSub Copy CopyHost DataFormatDimMap DataFormatVecPermute DebugGradientIdentity DeepCopy
         GuaranteeConst InplaceAdd InplaceSub InplaceUpdate InvertPermutation OnesLike RandomShuffle RefIdentity Reverse
         ReverseSequence ReverseV2 Roll ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul ScatterNdAdd ScatterNdMax
         ScatterNdMin ScatterNdNonAliasingAdd ScatterNdSub ScatterNdUpdate ScatterSub ScatterUpdate StatelessShuffle
         StridedSliceAssign TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate
         TensorStridedSliceUpdate XlaSharding ZerosLike",
        unchanged,
    ),
    ("Assign", |site| single(site.shape(1)?.clone())),
    ("ParallelConcat PlaceholderWithDefault", |site| single(site.attr("shape")?)),
    ("EnsureShape", |site| {
        let (given, wanted) = (site.shape(0)?, site.attr::<Shape>("shape")?);
        given.merge(&wanted).map_or_else(|| contradiction(format!("[{given}] is not [{wanted}]")), single)
    }),
    // Old files write an unknown shape as that of a scalar.
    ("Variable VariableV2", |site| {
        single(known(Some(site.attr::<Shape>("shape")?).filter(|shape| shape.rank() != Some(0)))?)
    }),
    (
        "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors CountUpTo DeviceIndex
         EmptyTensorList FIFOQueueV2 HashTableV2 IsVariableInitialized LookupTableSize LookupTableSizeV2
         MutableHashTableOfTensorsV2 MutableHashTableV2 OptionalFromValue OptionalHasValue OptionalNone QueueSizeV2 Rank
         ResourceCountUpTo Size StatelessRandomGetAlg TensorArraySizeV2 TensorArraySizeV3 TensorListFromTensor
         TensorListLength TensorListPushBack TensorListReserve TensorListResize TensorListScatter
         TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit ToBool VarHandleOp
         VarIsInitializedOp",
        scalars,
    ),
    ("LookupTableFind LookupTableFindV2", |site| match site.dims(2)? {
        [] => single(site.shape(1)?.clone()),
        _ => known(None),
    }),
    ("BroadcastArgs", |site| {
        let (left, right) = (site.dims_of_rank(0, 1)?[0], site.dims_of_rank(1, 1)?[0]);
        ranked([left.zip(right).map(|(left, right)| left.max(right))])
    }),
    ("BroadcastGradientArgs ListDiff", |site| site.all(Shape::ranked([None]))),
    ("ConcatOffset", |site| site.all(site.shape(1)?.clone())),
    ("UnravelIndex", |site| ranked([&site.dims_of_rank(1, 1)?, site.dims(0)?].concat())),
    ("Bitcast", bitcast),
    ("Shape ShapeN", |site| Ok(site.inputs.iter().map(|input| Shape::ranked([input.ty.shape.rank()])).collect())),
    (
        "Empty Fill RandomStandardNormal RandomUniform RandomUniformInt StatelessRandomNormal StatelessRandomNormalV2
         StatelessRandomUniform StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomUniformInt
         StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessTruncatedNormal StatelessTruncatedNormalV2
         StridedSliceGrad TruncatedNormal",
        |site| ranked(site.sizes(0)?),
    ),
    ("Multinomial StatelessMultinomial", |site| ranked([site.dims_of_rank(0, 2)?[0], site.size(1)])),
    ("BroadcastTo", |site| ranked(site.sizes(1)?)),
    ("ScatterNd", |site| ranked(site.sizes(2)?)),
    ("Range", range),
    ("LinSpace", |site| ranked([site.size(2)])),
    ("Where", |site| ranked([None, site.shape(0)?.rank()])),
    ("OneHot", |site| inserted(site.dims(0)?, site.attr_or("axis", -1)?, site.size(1))),
    ("ExpandDims", |site| inserted(site.dims(0)?, site.int(1)?, Some(1))),
    ("Pack", |site| {
        inserted(known(common_shape(site.inputs)?.dims())?, site.attr_or("axis", 0)?, Some(site.inputs.len()))
    }),
    ("Unpack", unpack),
    ("Squeeze", squeeze),
    ("Reshape", reshape),
    ("Transpose ConjugateTranspose", transpose),
    ("ConcatV2", |site| concat(site, 0..known(site.inputs.len().checked_sub(1))?, site.inputs.len() - 1)),
    ("Concat", |site| concat(site, 1..site.inputs.len(), 0)),
    ("Split", split),
    ("SplitV", split_sizes),
    ("Pad PadV2 MirrorPad", pad),
    ("Tile", |site| {
        let multiples = site.sizes(1)?;
        ranked(
            site.dims_of_rank(0, multiples.len())?
                .into_iter()
                .zip(multiples)
                .map(|(dim, multiple)| times(dim, multiple)),
        )
    }),
    ("SpaceToBatchND", |site| batch_blocks(site, site.sizes(1)?, site.sizes(2)?, true)),
    ("BatchToSpaceND", |site| batch_blocks(site, site.sizes(1)?, site.sizes(2)?, false)),
    ("SpaceToBatch", |site| batch_blocks(site, vec![Some(site.attr("block_size")?); 2], site.sizes(1)?, true)),
    ("BatchToSpace", |site| batch_blocks(site, vec![Some(site.attr("block_size")?); 2], site.sizes(1)?, false)),
];

fn inserted(dims: &[Dim], position: i64, size: Dim) -> Inferred {
    let mut dims = dims.to_vec();
    dims.insert(axis(position, dims.len() + 1)?, size);
    ranked(dims)
}

fn bitcast(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let [from, to] = [known(site.input(0)?.ty.dtype)?, site.attr::<DType>("type")?].map(DType::bits);
    match from.cmp(&to) {
        Ordering::Equal => unchanged(site),
        Ordering::Greater => ranked([dims, &[from.checked_div(to)]].concat()),
        Ordering::Less => ranked(known(dims.split_last())?.1.iter().copied()),
    }
}

fn range(site: &Site) -> Inferred {
    let length = || {
        let [start, limit, delta] = [site.int(0).ok()?, site.int(1).ok()?, site.int(2).ok()?];
        (delta != 0).then(|| limit.abs_diff(start).div_ceil(delta.unsigned_abs()) as usize)
    };
    ranked([length()])
}

fn unpack(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let removed = dims.remove(axis(site.attr_or("axis", 0)?, dims.len())?);
    same(removed, Some(site.output_count), "the axis's size and the number of results")?;
    site.all(Shape::ranked(dims))
}

fn squeeze(site: &Site) -> Inferred {
    let (dims, axes) = (site.dims(0)?, site.attr_or("squeeze_dims", Vec::<i64>::new())?);
    if axes.is_empty() {
        return ranked(known(site.shape(0)?.to_fixed())?.into_iter().filter(|&size| size != 1).map(Some));
    }
    let axes = axes.into_iter().map(|dropped| axis(dropped, dims.len())).collect::<Inferred<Vec<_>>>()?;
    axes.iter().try_for_each(|&axis| same(dims[axis], Some(1), "a squeezed size and 1").map(drop))?;
    ranked(dims.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &dim)| dim))
}

fn reshape(site: &Site) -> Inferred {
    let (mut dims, count) = (site.sizes(1)?, site.dims(0).ok().and_then(product));
    let given: Vec<Dim> = dims.iter().copied().filter(Option::is_some).collect();
    match (count, product(&given), dims.len() - given.len()) {
        (Some(count), Some(product), 0) => {
            _ = same(Some(count), Some(product), "the old and the new number of elements")?
        }
        (Some(count), Some(product), _) if product > 0 && count % product != 0 => {
            return contradiction(format!("{count} elements do not fit the shape [{}]", Shape::ranked(dims)));
        }
        (Some(count), Some(product), 1) if product > 0 => {
            dims.iter_mut().for_each(|dim| *dim = dim.or(Some(count / product)))
        }
        _ => {}
    }
    ranked(dims)
}

fn transpose(site: &Site) -> Inferred {
    let order = site.partial_ints(1)?;
    let dims = site.dims_of_rank(0, order.len())?;
    let size = |from: Option<i64>| from.map_or(Ok(None), |from| Ok(dims[axis(from, dims.len())?]));
    ranked(order.into_iter().map(size).collect::<Inferred<Vec<_>>>()?)
}

fn concat(site: &Site, parts: std::ops::Range<usize>, axis_input: usize) -> Inferred {
    let rank = known(parts.clone().find_map(|part| site.shape(part).ok()?.rank()))?;
    let Ok(joined) = site.int(axis_input) else { return ranked(vec![None; rank]) };
    let joined = axis(joined, known((rank > 0).then_some(rank))?)?;
    let mut dims = vec![None; rank];
    dims[joined] = Some(0);
    for part in parts {
        for (axis, size) in site.dims_of_rank(part, rank)?.into_iter().enumerate() {
            dims[axis] =
                if axis == joined { plus(dims[axis], size) } else { same(dims[axis], size, "the parts' sizes")? };
        }
    }
    ranked(dims)
}

fn split(site: &Site) -> Inferred {
    let mut dims = site.dims(1)?.to_vec();
    let (axis, parts) = (axis(site.int(0)?, dims.len())?, site.output_count.max(1));
    if let Some(size) = dims[axis].filter(|size| size % parts != 0) {
        return contradiction(format!("{size} does not split into {parts} equal parts"));
    }
    dims[axis] = dims[axis].map(|size| size / parts);
    site.all(Shape::ranked(dims))
}

fn split_sizes(site: &Site) -> Inferred {
    let (dims, sizes) = (site.dims(0)?, site.sizes(1)?);
    let axis = axis(site.int(2)?, dims.len())?;
    let taken = sizes.iter().filter(|size| size.is_some()).copied().fold(Some(0), plus);
    let is_only_open = sizes.iter().filter(|size| size.is_none()).count() == 1;
    let rest = dims[axis].zip(taken).and_then(|(whole, taken)| whole.checked_sub(taken)).filter(|_| is_only_open);
    let part = |size: Dim| {
        Shape::ranked(dims.iter().enumerate().map(|(index, &dim)| if index == axis { size.or(rest) } else { dim }))
    };
    Ok(sizes.into_iter().map(part).collect())
}

fn pad(site: &Site) -> Inferred {
    let paddings = site.sizes(1)?;
    let dims = site.dims_of_rank(0, paddings.len() / 2)?;
    ranked(dims.into_iter().zip(paddings.chunks_exact(2)).map(|(dim, pair)| plus(dim, plus(pair[0], pair[1]))))
}

fn batch_blocks(site: &Site, blocks: Vec<Dim>, margins: Vec<Dim>, to_batch: bool) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let (batch, spatial) = known(dims.split_first_mut())?;
    *batch = if to_batch {
        times(*batch, product(&blocks))
    } else {
        batch.zip(product(&blocks)).and_then(|(a, b)| a.checked_div(b))
    };
    for ((dim, block), pair) in spatial.iter_mut().zip(blocks).zip(margins.chunks_exact(2)) {
        let margin = plus(pair[0], pair[1]);
        *dim = match to_batch {
            true => plus(*dim, margin).zip(block).and_then(|(padded, block)| padded.checked_div(block)),
            false => times(*dim, block).zip(margin).and_then(|(whole, margin)| whole.checked_sub(margin)),
        };
    }
    Ok(smallvec![Shape::ranked(dims)])
}
