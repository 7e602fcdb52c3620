"""ONNX's convolutions, pools, normalizations, recurrent layers and image operators."""

import io
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from .case import Array, Case
from .draw import Draw, Generator
from .onnx_op import Attributes, floats, ints, operator

COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def windows(draw: Draw, dilated: bool = True) -> tuple[list[int], dict[str, Any]]:
    """The spatial sizes of an input, and attributes that place windows on it."""
    rank = draw.choice((1, 2, 2, 3))
    sizes = [draw.integer(1, 3) for _ in range(rank)]
    attributes: Attributes = {"kernel_shape": sizes, "strides": [draw.integer(1, size) for size in sizes]}
    if draw.chance(0.3):
        attributes["auto_pad"] = draw.choice(("VALID", "SAME_UPPER", "SAME_LOWER"))
    else:
        attributes["pads"] = [draw.integer(0, size - 1) for size in sizes * 2]
        attributes["dilations"] = [draw.integer(1, 2) if dilated else 1 for _ in sizes]
    return [2 * size - 1 + draw.integer(0, 3) for size in sizes], attributes


def convolution_operands(draw: Draw, dtypes: tuple[str, str], bound: int) -> tuple[Array, Array, dict[str, Any]]:
    lengths, attributes = windows(draw)
    groups, inputs, outputs = draw.integer(1, 2), draw.integer(1, 3), draw.integer(1, 3)
    data = draw.tensor(dtypes[0], [draw.integer(1, 2), groups * inputs, *lengths], -bound, bound)
    weights = draw.tensor(dtypes[1], [groups * outputs, inputs, *attributes["kernel_shape"]], -bound, bound)
    return data, weights, attributes | {"group": groups}


def convolution(name: str, draw: Draw) -> Case:
    data, weights, attributes = convolution_operands(draw, ("f32", "f32"), 2)
    if name != "Conv":
        attributes |= {"activation": draw.choice(("Clip", "HardSigmoid")), "activation_params": [0.2, 0.6]}
    bias = draw.tensor("f32", weights.shape[:1]) if draw.chance(0.8) else None
    return operator(name, [data, weights, bias], slack=8, **attributes)


def transposed(draw: Draw) -> Case:
    lengths, attributes = windows(draw)
    groups, inputs, outputs = draw.integer(1, 2), draw.integer(1, 2), draw.integer(1, 2)
    data = draw.tensor("f32", [1, groups * inputs, *lengths])
    weights = draw.tensor("f32", [groups * inputs, outputs, *attributes["kernel_shape"]])
    attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in attributes["strides"]]
    bias = draw.tensor("f32", [groups * outputs])
    return operator("ConvTranspose", [data, weights, bias], group=groups, slack=8, **attributes)


def deformable(draw: Draw) -> Case:
    groups = draw.integer(1, 2)
    shapes = ([1, 2, 3, 2], [2, 2, 2, 1], [1, groups * 4, 2, 2], [2], [1, groups * 2, 2, 2])
    inputs = [draw.tensor("f32", shape, -1, 1) for shape in shapes]
    return operator("DeformConv", inputs, offset_group=groups, slack=4)


def causal(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", shape) for shape in ([1, 2, 3], [2, 1, 3], [2], [1, 2, 2])]
    return operator("CausalConvWithState", inputs, version=27, outputs=2, activation="silu", by_specification=True)


def columns(draw: Draw) -> Case:
    return operator("Col2Im", [draw.tensor("f32", [1, 4, 4]), ints([3, 4]), ints([2, 2])], strides=[1, 2])


def pool(name: str, draw: Draw) -> Case:
    lengths, attributes = windows(draw, name == "MaxPool")
    attributes["ceil_mode"] = draw.integer(0, 1)
    key = {"AveragePool": "count_include_pad", "MaxPool": "storage_order", "LpPool": "p"}[name]
    attributes[key] = draw.integer(0, 1) + (name == "LpPool")
    outputs = draw.integer(1, 2) if name == "MaxPool" else 1
    return operator(name, [draw.tensor("f32", [1, draw.integer(1, 20), *lengths])], outputs=outputs, **attributes)


def unpool(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [1, 1, 2, 2]), ints(draw.permutation(16)[:4]).reshape(1, 1, 2, 2)]
    return operator("MaxUnpool", inputs, kernel_shape=[2, 2], strides=[2, 2])


def on_images(name: str, draw: Draw, **attributes: Any) -> Case:
    return operator(name, [draw.tensor("f32", [2, draw.integer(2, 6), 2, 2])], slack=8, **attributes)


def along_axis(name: str, draw: Draw) -> Case:
    data = draw.tensor("f32", draw.shape(2, empty=0))
    attributes: Attributes = {"p": draw.integer(1, 2)} if name == "LpNormalization" else {}
    return operator(name, [data], version=draw.choice((11, 13)), axis=draw.axis(data.ndim), **attributes)


def by_channel(name: str, count: int, draw: Draw, **attributes: Any) -> Case:
    parameters = [draw.tensor("f32", [4], 0.5, 2) for _ in range(count)]
    return operator(name, [draw.tensor("f32", [2, 4, 3]), *parameters], epsilon=0.01, slack=8, **attributes)


def trailing(name: str, count: int, outputs: int, draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    axis = draw.axis(len(shape))
    inputs = [draw.tensor("f32", shape), *(draw.tensor("f32", shape[axis:]) for _ in range(count))]
    return operator(name, inputs, outputs=outputs, axis=axis, epsilon=0.01, slack=8)


def skip(name: str, count: int, draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [1, 2, 4]) for _ in range(2)] + [draw.tensor("f32", [4]) for _ in range(count)]
    return operator(f"com.microsoft.{name}", inputs, epsilon=0.01, slack=8)


def embed(draw: Draw) -> Case:
    indices = [draw.tensor("i32", [1, 3], 0, 1) for _ in range(2)]
    tables = [draw.tensor("f32", shape) for shape in ([2, 4], [3, 4], [2, 4], [4], [4])]
    mask = np.array([[1, 1, 0]], np.int32)
    return operator("com.microsoft.EmbedLayerNormalization", [*indices, *tables, mask], outputs=2, slack=8)


def loss(name: str, draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [2, 3, 2]), draw.tensor("i64", [2, 2], 0, 2), draw.tensor("f32", [3], 0.5, 2)]
    return operator(name, inputs, reduction=draw.choice(("none", "sum", "mean")), ignore_index=draw.integer(2, 3))


def recurrent(name: str, draw: Draw) -> Case:
    direction = draw.choice(("forward", "reverse", "bidirectional"))
    count, steps, batch, size = 1 + (direction == "bidirectional"), draw.integer(2, 4), 2, draw.integer(1, 3)
    rows = GATES[name] * size
    shapes = [[steps, batch, 2], [count, rows, 2], [count, rows, size], [count, 2 * rows], [count, batch, size]]
    attributes: Attributes = {"linear_before_reset": draw.integer(0, 1)} if name == "GRU" else {}
    if name == "LSTM":
        shapes += [[count, batch, size], [count, 3 * size]]
        attributes["input_forget"] = draw.integer(0, 1)
    if draw.chance(0.3):
        attributes["clip"] = 0.7
    inputs: list[Array | None] = [draw.tensor("f32", shape, -1, 1) for shape in shapes]
    inputs.insert(4, draw.tensor("i32", [batch], 1, steps) if draw.chance() else None)
    outputs = 2 + (name == "LSTM")
    return operator(name, inputs, outputs=outputs, hidden_size=size, direction=direction, slack=4, **attributes)


def resize(draw: Draw) -> Case:
    data = draw.tensor("f32", [1, 1, draw.integer(2, 6), draw.integer(2, 6)])
    mode, coordinates = draw.choice(("nearest", "linear", "cubic")), draw.choice(COORDINATES)
    attributes: Attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.choice(ROUNDINGS)
    elif mode == "cubic":
        attributes["exclude_outside"] = draw.integer(0, 1)
    # With a length that is not whole, ONNX Runtime aligns the corners otherwise than the specification.
    if coordinates == "align_corners" or draw.chance():
        sizes = ints([1, 1, draw.integer(1, 9), draw.integer(1, 9)])
        return operator("Resize", [data, None, None, sizes], slack=8, **attributes)
    scales = floats([1, 1, *(draw.choice((0.5, 0.75, 1.5, 2, 3)) for _ in range(2))])
    return operator("Resize", [data, None, scales], slack=8, **attributes)


def old_resize(name: str, draw: Draw) -> Case:
    scales = floats([1, 1, 2, draw.choice((1.5, 2, 0.6 if name == "Resize" else 3))])
    inputs = [draw.tensor("f32", [1, 1, 2, 4]), scales]
    return operator(name, inputs, version=9 + (name == "Resize"), mode=draw.choice(("nearest", "linear")))


def grid_sample(draw: Draw) -> Case:
    return operator(
        "GridSample",
        [draw.tensor("f32", [1, 2, 3, 2]), draw.tensor("f32", [1, 2, 2, 2], -1.6, 1.6)],
        mode=draw.choice(("nearest", "linear", "cubic")),
        padding_mode=draw.choice(("zeros", "border", "reflection")),
        align_corners=draw.integer(0, 1),
        slack=8,
    )


def affine_grid(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [1, 2, 3]), ints([1, 1, 2, 3])]
    return operator("AffineGrid", inputs, align_corners=draw.integer(0, 1))


def boxes(draw: Draw, count: int) -> Array:
    corners = draw.tensor("f32", [count, 2], 0, 2)
    return np.concatenate([corners, corners + draw.tensor("f32", [count, 2], 0.5, 3)], 1)


def align(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [2, 1, 4, 3]), boxes(draw, 2), ints([1, 0])]
    attributes: Attributes = {
        "mode": draw.choice(("avg", "max")),
        "sampling_ratio": draw.integer(0, 2),
        "output_height": 2,
    }
    return operator("RoiAlign", inputs, version=draw.choice((10, 16)), slack=4, **attributes)


def pool_regions(draw: Draw) -> Case:
    regions = np.concatenate([floats([[0], [0]]), boxes(draw, 2)], 1)
    return operator("MaxRoiPool", [draw.tensor("f32", [1, 1, 4, 4]), regions], version=21, pooled_shape=[2, 2])


def suppress(draw: Draw) -> Case:
    inputs = [boxes(draw, 5)[None], draw.tensor("f32", [1, 2, 5], 0, 1), ints([3]), floats([0.2]), floats([0.1])]
    return operator("NonMaxSuppression", inputs, center_point_box=draw.integer(0, 1))


def decode(draw: Draw) -> Case:
    file = io.BytesIO()
    Image.fromarray(draw.tensor("u8", [2, 3, 3], 0, 255)).save(file, draw.choice(("png", "bmp")))
    pixels = draw.choice(("RGB", "BGR"))
    return operator("ImageDecoder", [np.frombuffer(file.getvalue(), "B")], pixel_format=pixels, by_specification=True)


GENERATORS: dict[str, Generator] = {
    **{name: partial(convolution, name) for name in ("Conv", "com.microsoft.FusedConv")},
    **{name: partial(pool, name) for name in ("AveragePool", "LpPool", "MaxPool")},
    **{name: partial(on_images, name) for name in ("GlobalAveragePool", "GlobalMaxPool", "MeanVarianceNormalization")},
    **{name: partial(along_axis, name) for name in ("Hardmax", "LogSoftmax", "LpNormalization", "Softmax")},
    **{name: partial(loss, name) for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")},
    **{name: partial(recurrent, name) for name in GATES},
    "AffineGrid": affine_grid,
    "BatchNormalization": partial(by_channel, "BatchNormalization", 4),
    "CausalConvWithState": causal,
    "Col2Im": columns,
    "ConvTranspose": transposed,
    "DeformConv": deformable,
    "EmbedLayerNormalization": embed,
    "GlobalLpPool": partial(on_images, "GlobalLpPool", version=21, p=3),
    "GridSample": grid_sample,
    "GroupNormalization": partial(by_channel, "GroupNormalization", 2, num_groups=2),
    "ImageDecoder": decode,
    "InstanceNormalization": partial(by_channel, "InstanceNormalization", 2),
    "LRN": partial(on_images, "LRN", size=3, alpha=0.5),
    "LayerNormalization": partial(trailing, "LayerNormalization", 2, 3),
    "MaxRoiPool": pool_regions,
    "MaxUnpool": unpool,
    "NonMaxSuppression": suppress,
    "RMSNormalization": partial(trailing, "RMSNormalization", 1, 1),
    "Resize": resize,
    "Resize-10": partial(old_resize, "Resize"),
    "RoiAlign": align,
    "SimplifiedLayerNormalization": partial(trailing, "SimplifiedLayerNormalization", 1, 1),
    "SkipLayerNormalization": partial(skip, "SkipLayerNormalization", 3),
    "SkipSimplifiedLayerNormalization": partial(skip, "SkipSimplifiedLayerNormalization", 2),
    "Upsample": partial(old_resize, "Upsample"),
}
