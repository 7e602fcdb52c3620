"""Models of TFLite's layers, pools, resizes and detection operators."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .case import Skip
from .draw import Draw
from .tflite_model import QUANTIZED, Model, ModelGenerator, Tensor, constant, limits, operand, result, type_number

# The type of the input, and of the weights.
Forms = Sequence[tuple[str, str]]
FORMS: Forms = (("f32", "f32"), ("f32", "i8"), ("i8", "i8"), ("i8", "i8"), ("u8", "u8"), ("i16", "i8"), ("i8", "i4"))
CONVOLUTION_FORMS: Forms = (*FORMS, ("f32", "i4"), ("i16", "i4"))
DENSE_FORMS: Forms = (*CONVOLUTION_FORMS, ("f32", "i2"), ("i8", "i2"), ("i16", "i16"))
TANH = 4


def weights(draw: Draw, dtype: str, shape: Sequence[int], axis: int | None = None, reach: float = 1) -> Tensor:
    """Constant, and symmetric unless unsigned. With an `axis`, there may be a scale for each index along it."""
    if dtype in ("f32", "u8"):
        return operand(draw, dtype, shape, reach).constant()
    greatest = limits(dtype)[1]
    count = shape[axis] if axis is not None and draw.chance(0.7) else 1
    scales = [draw.uniform(0.5, 1.5) * reach / greatest for _ in range(count)]
    data = draw.tensor("i16" if dtype == "i16" else "i8", shape, -greatest, greatest)
    return Tensor(dtype, data, scales, 0, axis or 0, "constant")


def bias(draw: Draw, x: Tensor, filters: Tensor, count: int) -> Tensor:
    if x.dtype == "f32":
        return operand(draw, "f32", [count]).constant()
    dtype = draw.choice(("i32", "i64")) if x.dtype == "i16" else "i32"
    scales = [x.scale * scale for scale in filters.scales]
    return Tensor(dtype, draw.tensor(dtype, [count], -1 / scales[0], 1 / scales[0]), scales, role="constant")


def layer(
    draw: Draw, x_shape: Sequence[int], filter_shape: Sequence[int], axis: int, forms: Forms = FORMS
) -> list[Tensor]:
    """The input, weights, bias and output."""
    dtype, filter_type = draw.choice(forms)
    x, filters = operand(draw, dtype, x_shape), weights(draw, filter_type, filter_shape, axis)
    # XNNPACK leaves a layer whose weights are fed to the optimized kernels.
    if filter_type == dtype and draw.chance(0.2):
        filters.role = "input"
    terms = math.prod(filter_shape) / filter_shape[axis]
    return [x, filters, bias(draw, x, filters, filter_shape[axis]), result(draw, dtype, 3 * math.sqrt(terms))]


def window(draw: Draw, axes: str = "HW", dilates: bool = False) -> dict[str, Any]:
    options = {"padding": draw.integer(0, 1), "fusedActivationFunction": draw.choice((0, 0, 0, 1, 1, 2, 3, TANH))}
    options |= {f"stride{axis}": draw.integer(1, 3) for axis in axes}
    return options | {f"dilation{axis}Factor": draw.choice((1, 1, 2)) for axis in axes if dilates}


def image(draw: Draw, channels: int, rank: int = 2) -> list[int]:
    return [draw.integer(1, 2), *(draw.integer(5, 36 // rank) for _ in range(rank)), channels]


def sizes(draw: Draw, rank: int = 2) -> list[int]:
    return [draw.integer(1, 3) for _ in range(rank)]


def bias_type(offsets: Tensor) -> dict[str, int]:
    return {"quantizedBiasType": type_number(offsets.dtype)}


def conv_2d(draw: Draw) -> Model:
    groups, inputs = draw.choice((1, 1, 1, 2, 3)), draw.integer(1, 12)
    shape = [groups * draw.integer(1, 20), *sizes(draw), inputs]
    x, w, b, y = layer(draw, image(draw, groups * inputs), shape, 0, CONVOLUTION_FORMS)
    return Model("CONV_2D", [x, w, b], [y], "Conv2D", window(draw, dilates=True) | bias_type(b), slack=5)


def depthwise(draw: Draw) -> Model:
    channels, multiplier = draw.integer(1, 20), draw.choice((1, 1, 2, 3))
    x, w, b, y = layer(draw, image(draw, channels), [1, *sizes(draw), channels * multiplier], 3)
    options = window(draw, dilates=True) | {"depthMultiplier": multiplier}
    return Model("DEPTHWISE_CONV_2D", [x, w, b], [y], "DepthwiseConv2D", options)


def spread(draw: Draw, x_shape: Sequence[int], taps: Sequence[int], options: dict[str, Any], axes: str) -> list[int]:
    """Spatial sizes from which the convolution would lead to those of `x_shape`."""
    lengths = []
    for length, size, axis in zip(x_shape[1:-1], taps, axes, strict=True):
        stride, reach = options[f"stride{axis}"], (size - 1) * options.get(f"dilation{axis}Factor", 1)
        lengths.append((length - 1) * stride + 1 + reach * options["padding"] + draw.integer(0, stride - 1))
    return lengths


def transpose_conv(draw: Draw) -> Model:
    x_shape, taps, outputs, options = image(draw, draw.integer(1, 9)), sizes(draw), draw.integer(1, 9), window(draw)
    x, w, b, y = layer(draw, x_shape, [outputs, *taps, x_shape[-1]], 0)
    inputs = [constant([x_shape[0], *spread(draw, x_shape, taps, options, "HW"), outputs]), w, x, b]
    return Model("TRANSPOSE_CONV", inputs[: draw.integer(3, 4)], [y], "TransposeConv", options | bias_type(b))


def conv_3d(name: str, draw: Draw) -> Model:
    x_shape, taps, outputs = image(draw, draw.integer(1, 4), 3), sizes(draw, 3), draw.integer(1, 4)
    options, x, b = window(draw, "DHW", dilates=True), operand(draw, "f32", x_shape), weights(draw, "f32", [outputs])
    inputs = [x, weights(draw, "f32", [*taps, x_shape[-1], outputs]), b]
    if name == "CONV_3D_TRANSPOSE":
        shape = constant([x_shape[0], *spread(draw, x_shape, taps, options, "DHW"), outputs])
        inputs = [shape, weights(draw, "f32", [*taps, outputs, x_shape[-1]]), x, b]
    return Model(name, inputs, [Tensor("f32")], "Conv3D", options)


def fully_connected(draw: Draw) -> Model:
    depth = 4 * draw.integer(1, 40)
    x, w, b, y = layer(draw, [*draw.shape(0, 2, 30, empty=0), depth], [draw.integer(1, 40), depth], 0, DENSE_FORMS)
    if w.dtype == "i16" and w.data is not None:
        # LiteRT may sum in 32 bits, and what it gives when those overflow is undefined.
        w.data = w.data // 128
    options = {
        "fusedActivationFunction": draw.integer(0, TANH),
        "keepNumDims": draw.chance(),
        "asymmetricQuantizeInputs": draw.chance(),
    }
    inputs = [x, w, b if draw.chance(0.8) else None]
    return Model("FULLY_CONNECTED", inputs, [y], "FullyConnected", options | bias_type(b), slack=5)


def blockwise(name: str, draw: Draw) -> Model:
    block, outputs = draw.choice((32, 64)), 4 * draw.integer(1, 5)
    shape = [outputs, block * draw.integer(1, 3)]
    scales = constant(draw.tensor("f32", [outputs, shape[1] // block], 0.05, 0.2), "f16")
    w = Tensor("i4", draw.tensor("i8", shape, -8, 7), role="constant", block_scales=scales)
    if name == "EMBEDDING_LOOKUP":
        ids = Tensor("i32", draw.tensor("i32", [draw.integer(1, 6)], 0, outputs - 1))
        return Model(name, [ids, w], [Tensor("f32")])
    x = operand(draw, "f32", [*draw.shape(1, 2, empty=0), shape[1]])
    options = {
        "fusedActivationFunction": draw.integer(0, 3),
        "keepNumDims": draw.chance(),
        "asymmetricQuantizeInputs": draw.chance(),
    }
    inputs = [x, w, bias(draw, x, w, outputs) if draw.chance() else None]
    return Model(name, inputs, [Tensor("f32")], "FullyConnected", options, slack=5, optimized=True)


def batch_matmul(draw: Draw) -> Model:
    left, right = draw.choice((("f32", "f32"), ("f32", "i8"), ("i8", "i8"), ("i16", "i16")))
    (rows, depth, columns), batch = (draw.integer(1, 30) for _ in range(3)), draw.shape(0, 2, 3, empty=0)
    options = {"adjX": draw.chance(), "adjY": draw.chance(), "asymmetricQuantizeInputs": draw.chance()}
    x = operand(draw, left, [*draw.broadcastable(batch), *((depth, rows) if options["adjX"] else (rows, depth))])
    shape = [*draw.broadcastable(batch), *((columns, depth) if options["adjY"] else (depth, columns))]
    # LiteRT takes the wrong rows' scales when several quantized matrices are broadcast over a batch of floats.
    if left != right and math.prod(shape[:-2]) > 1:
        shape = [*batch, *shape[-2:]]
    # Its reference kernel does so along a second batch axis too.
    if left != right and len(batch) > 1 and min(batch) > 1:
        raise Skip
    y = weights(draw, right, shape) if left != right or draw.chance(0.3) else operand(draw, right, shape, 1)
    output = Tensor("i32") if left == "i8" and draw.chance(0.2) else result(draw, left, 3 * math.sqrt(depth))
    return Model("BATCH_MATMUL", [x, y], [output], "BatchMatMul", options)


def hadamard_rotation(draw: Draw) -> Model:
    size = 2 ** draw.integer(1, 8)
    shape = [*draw.shape(1, 2, 3, empty=0), size * draw.integer(1, 2)]
    options = {"hadamard_size": size, "random_binary_vector": [1] * size}
    outputs = [Tensor("f32", shape=shape)]
    return Model("aeq.hadamard_rotation", [operand(draw, "f32", shape)], outputs, options=options, optimized=True)


def pool(name: str, types: tuple[str, ...], draw: Draw) -> Model:
    x = operand(draw, draw.choice(types), image(draw, draw.integer(1, 20)))
    options = window(draw) | {"filterHeight": draw.integer(1, 5), "filterWidth": draw.integer(1, 5)}
    return Model(name, [x], [x.result()], "Pool2D", options)


def resize(name: str, draw: Draw) -> Model:
    x = operand(draw, draw.choice(("f32", *QUANTIZED)), [draw.integer(1, 2), *draw.shape(3, 3, 7, empty=0)])
    options = {"alignCorners": draw.chance(0.3), "halfPixelCenters": draw.chance()}
    size = constant([draw.integer(1, 16), draw.integer(1, 16)])
    return Model(name, [x, size], [x.result()], name.title().replace("_", ""), options)


def spectrogram(draw: Draw) -> Model:
    options = {"window_size": draw.integer(3, 8), "stride": draw.integer(1, 4), "magnitude_squared": draw.chance()}
    return Model(
        "AudioSpectrogram", [operand(draw, "f32", [draw.integer(8, 20), 1], 1)], [Tensor("f32")], options=options
    )


def mfcc(draw: Draw) -> Model:
    energies = Tensor("f32", draw.tensor("f32", [1, draw.integer(1, 3), 17], 0.1, 4))
    options = {"upper_frequency_limit": 3000, "lower_frequency_limit": 200, "filterbank_channel_count": 5}
    options["dct_coefficient_count"] = draw.integer(2, 5)
    return Model("Mfcc", [energies, constant(8000)], [Tensor("f32")], options=options)


def embedding_lookup(draw: Draw) -> Model:
    shape = [draw.integer(1, 9), 2 * draw.integer(1, 9)]
    table = weights(draw, draw.choice(("f32", "i8", "i4")), shape, 0)
    ids = Tensor("i32", draw.tensor("i32", [draw.integer(1, 6)], 0, shape[0] - 1))
    return Model("EMBEDDING_LOOKUP", [ids, table], [Tensor("f32")])


def embedding_lookup_sparse(draw: Draw) -> Model:
    dense = draw.shape(2, 3, 3, empty=0)
    positions = np.argwhere(draw.tensor("bool", dense))
    ids = Tensor("i32", draw.tensor("i32", [len(positions)], 0, 4))
    factors = Tensor("f32", draw.tensor("f32", [len(positions)], 0.5, 2))
    inputs = [ids, constant(positions), constant(dense), factors, weights(draw, "f32", [5, *draw.shape(1, 2, empty=0)])]
    options = {"combiner": draw.integer(0, 2)}
    return Model("EMBEDDING_LOOKUP_SPARSE", inputs, [Tensor("f32")], "EmbeddingLookupSparse", options)


def hashtable_lookup(draw: Draw) -> Model:
    keys = constant(sorted(draw.permutation(9)[:5]))
    inputs = [Tensor("i32", draw.tensor("i32", [6], 0, 9)), keys, weights(draw, "f32", [5, *draw.shape(0, 2, empty=0)])]
    return Model("HASHTABLE_LOOKUP", inputs, [Tensor("f32"), Tensor("u8")])


def lsh_projection(draw: Draw) -> Model:
    x = operand(draw, "i32", draw.shape(1, 2, empty=0), 1000)
    assert x.data is not None
    inputs = [weights(draw, "f32", [draw.integer(1, 4), draw.integer(1, 8)]), x, weights(draw, "f32", x.data.shape[:1])]
    options = {"type": draw.integer(1, 2)}
    return Model("LSH_PROJECTION", inputs[: draw.integer(2, 3)], [Tensor("i32")], "LSHProjection", options)


def skip_gram(draw: Draw) -> Model:
    text = b" ".join(draw.choice((b"a", b"bc", b"d\t", b"e ")) for _ in range(draw.integer(3, 7)))
    options = {"ngramSize": draw.integer(1, 3), "maxSkipSize": draw.integer(0, 2), "includeAllNgrams": draw.chance()}
    return Model("SKIP_GRAM", [Tensor("string", np.array([text], object))], [Tensor("string")], "SkipGram", options)


def suppression(name: str, draw: Draw) -> Model:
    count = draw.integer(1, 20)
    # The reference selects a box without area again and again.
    corner, size = draw.tensor("i32", [count, 2], 0, 3), draw.tensor("i32", [count, 2], 1, 3) * draw.choice((1, -1))
    boxes, scores = Tensor("f32", np.hstack([corner, corner + size]).astype(np.float32)), operand(draw, "f32", [count])
    limit = [constant(draw.integer(1, 12)), constant(draw.choice((0.0, 0.25, 0.5, 1.0)), "f32"), constant(-1, "f32")]
    if name.endswith("V4"):
        return Model(name, [boxes, scores, *limit], [Tensor("i32"), Tensor("i32")])
    inputs = [boxes, scores, *limit[:2], constant(0.5, "f32"), constant(draw.choice((0.0, 0.5)), "f32")]
    return Model(name, inputs, [Tensor("i32"), Tensor("f32"), Tensor("i32")])


def detection(draw: Draw) -> Model:
    """The boxes are many and small, since the reference leaves the places of missing detections unwritten."""
    count, classes, regular = 60, draw.integer(1, 4), draw.chance()
    boxes = operand(draw, "f32", [1, count, draw.choice((4, 6))], 2)
    scores = operand(draw, "f32", [1, count, classes + draw.integer(0, 1)], 1)
    anchors = constant(draw.tensor("f32", [count, 4], 0.2, 1) * [1, 1, 0.3, 0.3], "f32")
    if draw.chance(0.3):
        boxes = operand(draw, "u8", [1, count, 4], 2)
        anchors = Tensor(
            "u8", draw.tensor("u8", [count, 4], 50, 255) // np.array([1, 1, 3, 3], np.uint8), [1 / 255], role="constant"
        )
    options: dict[str, Any] = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0, "num_classes": classes}
    options |= {"max_detections": draw.integer(1, 6), "detections_per_class": draw.integer(6, 9)}
    options |= {"max_classes_per_detection": 1 if regular else draw.integer(1, classes), "use_regular_nms": regular}
    options |= {"nms_score_threshold": -0.5, "nms_iou_threshold": draw.uniform(0.05, 0.6)}
    return Model("TFLite_Detection_PostProcess", [boxes, scores, anchors], [Tensor("f32")] * 4, options=options)


BLOCKWISE: dict[str, ModelGenerator] = {
    f"{name}-blockwise": partial(blockwise, name) for name in ("EMBEDDING_LOOKUP", "FULLY_CONNECTED")
}

MODELS: dict[str, ModelGenerator] = {
    **{name: partial(conv_3d, name) for name in ("CONV_3D", "CONV_3D_TRANSPOSE")},
    **{name: partial(pool, name, ("f32", *QUANTIZED)) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{name: partial(resize, name) for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")},
    **{name: partial(suppression, name) for name in ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")},
    "AudioSpectrogram": spectrogram,
    "BATCH_MATMUL": batch_matmul,
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise,
    "EMBEDDING_LOOKUP": embedding_lookup,
    "EMBEDDING_LOOKUP_SPARSE": embedding_lookup_sparse,
    "FULLY_CONNECTED": fully_connected,
    "HASHTABLE_LOOKUP": hashtable_lookup,
    "L2_POOL_2D": partial(pool, "L2_POOL_2D", ("f32",)),
    "LSH_PROJECTION": lsh_projection,
    "Mfcc": mfcc,
    "SKIP_GRAM": skip_gram,
    "TFLite_Detection_PostProcess": detection,
    "TRANSPOSE_CONV": transpose_conv,
    "aeq.hadamard_rotation": hadamard_rotation,
}
