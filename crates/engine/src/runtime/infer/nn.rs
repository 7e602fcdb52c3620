//! Shapes of convolutions, pooling, normalization and recurrent cells.

use smallvec::smallvec;

use super::site::{
    Dim, Inferred, RuleTable, Site, contradiction, known, product, ranked, same, scalars, single, times, unchanged,
};
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    (
        "BatchNormWithGlobalNormalization BiasAddV1 Conv2DBackpropInputV2 Conv3DBackpropInput Dequantize
         FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel LRN LogSoftmax
         MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3
         QuantizeAndDequantizeV4 QuantizeDownAndShrinkRange QuantizeV2 QuantizedBiasAdd QuantizedRelu QuantizedRelu6
         Requantize Softmax _FusedBatchNormEx",
        unchanged,
    ),
    ("BiasAdd", bias_add),
    ("BiasAddGrad", |site| site.dims(0).and_then(|dims| ranked([dims[channel_axis(site, dims.len())?]]))),
    ("RequantizationRange", scalars),
    ("Conv2D QuantizedConv2D _FusedConv2D", |site| convolution(site, 4, false)),
    ("Conv3D", |site| convolution(site, 5, false)),
    ("DepthwiseConv2dNative _FusedDepthwiseConv2dNative", |site| convolution(site, 4, true)),
    ("Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput", |site| {
        ranked(known(Some(site.sizes(0)?).filter(|dims| dims.len() == 4))?)
    }),
    ("AvgPool3DGrad AvgPoolGrad Conv3DBackpropInputV2", |site| ranked(site.sizes(0)?)),
    ("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter", |site| ranked(site.sizes(1)?)),
    ("Conv2DBackpropFilterV2 Conv3DBackpropFilter", |site| single(site.shape(1)?.clone())),
    ("Dilation2D", |site| {
        let (dims, filter) = (site.dims_of_rank(0, 4)?, site.dims_of_rank(1, 3)?);
        ranked(slide(site, dims, 3, &filter, site.attr("rates")?)?)
    }),
    ("ExtractImagePatches ExtractVolumePatches", patches),
    ("AvgPool MaxPool MaxPoolWithArgmax AvgPool3D MaxPool3D", |site| {
        pool(site, site.attr("ksize")?, site.attr("strides")?)
    }),
    ("QuantizedAvgPool QuantizedMaxPool", |site| {
        single(known(pool(site, site.attr("ksize")?, site.attr("strides")?)?.into_iter().next())?)
    }),
    ("MaxPoolV2", |site| {
        pool(site, known(site.sizes(1)?.into_iter().collect())?, known(site.sizes(2)?.into_iter().collect())?)
    }),
    ("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", batch_norm),
    ("SpaceToDepth", |site| depth_blocks(site, true)),
    ("DepthToSpace", |site| depth_blocks(site, false)),
    ("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", |site| {
        let dims = site.dims_of_rank(0, 2)?;
        Ok(smallvec![Shape::ranked([dims[0].filter(|&batch| batch != 1)])])
    }),
    ("GRUBlockCell LSTMBlockCell", |site| site.all(site.shape(1)?.clone())),
    ("BlockLSTM BlockLSTMV2", |site| {
        site.all(Shape::ranked([site.dims_of_rank(1, 3)?[0]].into_iter().chain(site.dims_of_rank(2, 2)?)))
    }),
];

fn channel_axis(site: &Site, rank: usize) -> Inferred<usize> {
    match site.attr_or("data_format", "NHWC")? {
        "NHWC" | "NDHWC" if rank > 0 => Ok(rank - 1),
        "NCHW" | "NCDHW" if rank > 1 => Ok(1),
        _ => known(None),
    }
}

fn bias_add(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let channels = channel_axis(site, dims.len())?;
    dims[channels] = same(dims[channels], site.dims_of_rank(1, 1)?[0], "the channels and the bias's length")?;
    ranked(dims)
}

fn batch_norm(site: &Site) -> Inferred {
    let (output, channels) = (bias_add(site)?.remove(0), Shape::ranked(site.dims_of_rank(1, 1)?));
    let mut shapes = smallvec![output, channels.clone(), channels.clone(), channels.clone(), channels];
    // The last result is scratch space, which the CPU kernel leaves as a scalar when it only infers.
    if !site.attr_or("is_training", true)? {
        shapes.push(Shape::fixed(&[]));
    }
    Ok(shapes)
}

/// The number of places along `axis` for a window that spans `extent` elements.
fn window_count(site: &Site, axis: usize, size: Dim, extent: Dim, stride: usize) -> Inferred<Dim> {
    let stride = known((stride > 0).then_some(stride))?;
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
fn slide(site: &Site, mut dims: Vec<Dim>, channels: usize, taps: &[Dim], dilations: Vec<usize>) -> Inferred<Vec<Dim>> {
    let strides = site.attr::<Vec<usize>>("strides")?;
    for (axis, &taps) in (1..dims.len()).filter(|&axis| axis != channels).zip(taps) {
        let dilation = *known(dilations.get(axis))?;
        let extent = taps.and_then(|taps| taps.checked_sub(1)?.checked_mul(dilation)?.checked_add(1));
        dims[axis] = window_count(site, axis, dims[axis], extent, *known(strides.get(axis))?)?;
    }
    Ok(dims)
}

fn patches(site: &Site) -> Inferred {
    let window: Vec<Dim> = site.attr::<Vec<usize>>("ksizes")?.into_iter().map(Some).collect();
    let (channels, rates) = (channel_axis(site, window.len())?, site.attr_or("rates", vec![1usize; window.len()])?);
    let mut dims = slide(site, site.dims_of_rank(0, window.len())?, channels, &window[1..], rates)?;
    dims[channels] = times(dims[channels], product(&window));
    ranked(dims)
}

fn convolution(site: &Site, rank: usize, depthwise: bool) -> Inferred {
    let (filter, channels) = (site.dims_of_rank(1, rank)?, channel_axis(site, rank)?);
    let dilations = site.attr_or("dilations", vec![1usize; rank])?;
    let mut dims = slide(site, site.dims_of_rank(0, rank)?, channels, &filter, dilations)?;
    let (filter_in, filter_out) = (filter[rank - 2], filter[rank - 1]);
    dims[channels] = match dims[channels].zip(filter_in) {
        _ if depthwise => times(same(dims[channels], filter_in, "the input's and the filter's channels")?, filter_out),
        Some((given, taken)) if !given.is_multiple_of(taken) => {
            return contradiction(format!("the input has {given} channels, but the filter takes {taken}"));
        }
        _ => filter_out,
    };
    ranked(dims)
}

fn pool(site: &Site, window: Vec<usize>, strides: Vec<usize>) -> Inferred {
    let dims = site.dims_of_rank(0, window.len())?.into_iter().enumerate();
    let sizes = dims.map(|(axis, dim)| window_count(site, axis, dim, Some(window[axis]), *known(strides.get(axis))?));
    site.all(Shape::ranked(sizes.collect::<Inferred<Vec<_>>>()?))
}

fn depth_blocks(site: &Site, to_depth: bool) -> Inferred {
    let (channels, block) = (channel_axis(site, 4)?, site.attr::<usize>("block_size")?);
    let size = |(axis, dim): (usize, Dim)| match (axis, axis == channels, to_depth) {
        (0, ..) => dim,
        (_, true, true) => times(dim, block.checked_mul(block)),
        (_, true, false) => dim?.checked_div(block.checked_mul(block)?),
        (_, false, true) => dim?.checked_div(block),
        (_, false, false) => times(dim, Some(block)),
    };
    ranked(site.dims_of_rank(0, 4)?.into_iter().enumerate().map(size))
}
