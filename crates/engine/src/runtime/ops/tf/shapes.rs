//! The shape rules that several families share.

use crate::runtime::shape::{
    Dim, Inferred, Site, axis, broadcast, contradiction, known, ranked, rows, same, single, times,
};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;

pub fn with_axis(dims: &[Dim], position: i64, size: Dim) -> Inferred {
    let mut dims = dims.to_vec();
    dims.insert(axis(position, dims.len() + 1)?, size);
    ranked(dims)
}

pub fn fixed_sizes<const N: usize>(site: &Site, input: usize) -> [Dim; N] {
    site.sizes(input).ok().and_then(|size| size.try_into().ok()).unwrap_or([None; N])
}

/// An attribute that leaves the size to the file unless it is positive.
pub fn positive(site: &Site, key: &str) -> Inferred<Dim> {
    Ok(usize::try_from(site.attr_or(key, 0i64)?).ok().filter(|&size| size > 0))
}

/// An input's batch, and its rows and columns.
pub fn matrix_dims<'a>(site: &Site<'a>, input: usize) -> Inferred<(&'a [Dim], [Dim; 2])> {
    known(site.dims(input)?.split_last_chunk()).map(|(batch, &sides)| (batch, sides))
}

pub fn matmul_shape(left: &[Dim], right: &[Dim], transpose_left: bool, transpose_right: bool) -> Inferred {
    let (left_batch, &[a, b]) = known(left.split_last_chunk())?;
    let (right_batch, &[c, d]) = known(right.split_last_chunk())?;
    let (rows, left_depth) = if transpose_left { (b, a) } else { (a, b) };
    let (right_depth, columns) = if transpose_right { (d, c) } else { (c, d) };
    same(left_depth, right_depth, "the inner sizes")?;
    ranked(broadcast(left_batch, right_batch)?.into_iter().chain([rows, columns]))
}

pub fn mat_mul_shape(site: &Site) -> Inferred {
    let [left, right] = [site.dims_of_rank(0, 2)?, site.dims_of_rank(1, 2)?];
    matmul_shape(&left, &right, site.attr_or("transpose_a", false)?, site.attr_or("transpose_b", false)?)
}

pub fn reduce_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let keep = site.attr_or("keep_dims", false)?;
    let Ok(axes) = site.ints(1) else { return if keep { ranked(vec![None; dims.len()]) } else { known(None) } };
    let axes = axes.into_iter().map(|reduced| axis(reduced, dims.len())).collect::<Inferred<Vec<_>>>()?;
    let mut result = Vec::new();
    for (axis, &dim) in dims.iter().enumerate() {
        if !axes.contains(&axis) {
            result.push(dim);
        } else if keep {
            result.push(Some(1));
        }
    }
    ranked(result)
}

pub fn segment_max_v2_shape(site: &Site) -> Inferred {
    single(rows(site.size(2), site.dims(0)?, site.dims(1)?.len())?)
}

pub fn channel_axis(site: &Site, rank: usize) -> Inferred<usize> {
    match site.attr_or("data_format", "NHWC")? {
        "NHWC" | "NDHWC" | "CHANNELS_LAST" if rank > 0 => Ok(rank - 1),
        "NCHW" | "NCDHW" | "CHANNELS_FIRST" if rank > 1 => Ok(1),
        _ => known(None),
    }
}

/// The number of places along `axis` for a window that spans `extent` elements.
pub fn window_count(site: &Site, axis: usize, size: Dim, extent: Dim, stride: usize) -> Inferred<Dim> {
    if stride == 0 {
        return known(None);
    }
    let padding = match site.attr::<&str>("padding")? {
        "SAME" => return Ok(size.map(|size| size.div_ceil(stride))),
        "VALID" => 0,
        "EXPLICIT" => {
            let paddings = site.attr::<Vec<usize>>("explicit_paddings")?;
            known(paddings.get(2 * axis..2 * axis + 2).and_then(|pair| pair[0].checked_add(pair[1])))?
        }
        _ => return known(None),
    };
    let (Some(size), Some(extent)) = (size.and_then(|size| size.checked_add(padding)), extent) else { return Ok(None) };
    match size.saturating_add(stride).checked_sub(extent) {
        Some(room) => Ok(Some(room / stride)),
        None => contradiction(format!("a window of {extent} does not fit a size of {size}")),
    }
}

/// `dims` with each spatial size replaced by the number of places for a window of that many `taps`.
pub fn slide(
    site: &Site,
    mut dims: Vec<Dim>,
    channels: usize,
    taps: &[Dim],
    dilations: Vec<usize>,
) -> Inferred<Vec<Dim>> {
    let strides = site.attr::<Vec<usize>>("strides")?;
    for (axis, &taps) in (1..dims.len()).filter(|&axis| axis != channels).zip(taps) {
        let dilation = *known(dilations.get(axis))?;
        let extent = taps.and_then(|taps| taps.checked_sub(1)?.checked_mul(dilation)?.checked_add(1));
        dims[axis] = window_count(site, axis, dims[axis], extent, *known(strides.get(axis))?)?;
    }
    Ok(dims)
}

pub fn convolution_shape(site: &Site, rank: usize, depthwise: bool) -> Inferred {
    let filter = site.dims_of_rank(1, rank)?;
    let channels = channel_axis(site, rank)?;
    let dilations = site.attr_or("dilations", vec![1usize; rank])?;
    let mut dims = slide(site, site.dims_of_rank(0, rank)?, channels, &filter, dilations)?;
    let filter_in = filter[rank - 2];
    let filter_out = filter[rank - 1];
    if depthwise {
        dims[channels] = times(same(dims[channels], filter_in, "the input's and the filter's channels")?, filter_out);
        return ranked(dims);
    }
    if let Some((given, taken)) = dims[channels].zip(filter_in)
        && !given.is_multiple_of(taken)
    {
        return contradiction(format!("the input has {given} channels, but the filter takes {taken}"));
    }
    dims[channels] = filter_out;
    ranked(dims)
}

pub fn pool_shape(site: &Site, window: Vec<usize>, strides: Vec<usize>) -> Inferred {
    let dims = site.dims_of_rank(0, window.len())?.into_iter().enumerate();
    let sizes = dims.map(|(axis, dim)| window_count(site, axis, dim, Some(window[axis]), *known(strides.get(axis))?));
    site.all(Shape::ranked(sizes.collect::<Inferred<Vec<_>>>()?))
}

pub fn gather_nd_shape(dims: &[Dim], indices: &[Dim]) -> Inferred {
    let (&depth, outer) = known(indices.split_last())?;
    ranked([outer, known(dims.get(known(depth)?..))?].concat())
}

pub fn gather_shape(dims: &[Dim], indices: &[Dim], gathered: i64, batch_dims: i64) -> Inferred {
    let gathered = axis(gathered, dims.len())?;
    let batch_dims = if batch_dims < 0 { axis(batch_dims, indices.len())? } else { batch_dims as usize };
    ranked([&dims[..gathered], known(indices.get(batch_dims..))?, &dims[gathered + 1..]].concat())
}

pub fn sparse_shapes(rank: Dim) -> Inferred {
    Ok(smallvec![Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rank])])
}
