"""ONNX's operators that move or make elements."""

from functools import partial

import numpy as np
from onnx import numpy_helper

from .case import Array, Case
from .draw import Draw, Generator
from .onnx_op import ANY, floats, ints, operator

REDUCTIONS = ("none", "add", "mul", "max", "min")


def data(draw: Draw, least_rank: int = 1, empty: float = 0) -> Array:
    return draw.tensor(draw.choice(ANY), draw.shape(least_rank, empty=empty))


def concat(draw: Draw) -> Case:
    first = data(draw, empty=0.1)
    axis = draw.axis(first.ndim)
    return operator("Concat", [first, np.flip(first).take(range(first.shape[axis] // 2), axis)], axis=axis)


def blocks(name: str, draw: Draw) -> Case:
    if name == "SpaceToDepth":
        return operator(name, [draw.tensor("f32", [1, 2, 2, 4])], blocksize=2)
    return operator(name, [draw.tensor("f32", [1, 8, 1, 2])], blocksize=2, mode=draw.choice(("DCR", "CRD")))


def expand(draw: Draw) -> Case:
    shape = draw.shape()
    return operator("Expand", [draw.tensor("f32", draw.broadcastable(shape)), ints(draw.broadcastable(shape))])


def along_axis(name: str, draw: Draw) -> Case:
    tensor = data(draw)
    return operator(name, [tensor], axis=draw.integer(-tensor.ndim, tensor.ndim))


def reshape(draw: Draw) -> Case:
    tensor = data(draw, 2)
    return operator("Reshape", [tensor, ints(draw.choice(([0, -1], [-1, 0], [1, -1, 1], tensor.shape[::-1])))])


def with_axes(name: str, draw: Draw) -> Case:
    tensor = data(draw)
    axes = draw.axes(tensor.ndim + 1)[:1] or [0]
    if name == "Squeeze":
        tensor = np.expand_dims(tensor, axes)
    return operator(name, [tensor], version=11, axes=axes) if draw.chance() else operator(name, [tensor, ints(axes)])


def split(draw: Draw) -> Case:
    tensor = data(draw)
    axis = draw.axis(tensor.ndim)
    first = draw.integer(0, tensor.shape[axis])
    if draw.chance():
        return operator("Split", [tensor], outputs=2, axis=axis, num_outputs=2)
    return operator("Split", [tensor, ints([first, tensor.shape[axis] - first])], outputs=2, axis=axis)


def tile(draw: Draw) -> Case:
    tensor = data(draw)
    return operator("Tile", [tensor, draw.tensor("i64", [tensor.ndim], 1, 2)])


def transpose(draw: Draw) -> Case:
    tensor = data(draw, 2)
    return operator("Transpose", [tensor], perm=draw.permutation(tensor.ndim) if draw.chance(0.8) else None)


def slice_case(draw: Draw) -> Case:
    tensor = data(draw, empty=0.1)
    axes = draw.axes(tensor.ndim) or [0]
    starts, ends = ([draw.integer(-6, 6) for _ in axes] for _ in range(2))
    if draw.chance(0.2):
        return operator("Slice", [tensor], version=9, starts=starts, ends=ends, axes=axes)
    steps = [draw.choice((1, 1, 2, -1, -2)) for _ in axes]
    ends = [step // abs(step) * 2**62 if draw.chance(0.4) else end for end, step in zip(ends, steps, strict=True)]
    return operator("Slice", [tensor, *map(ints, (starts, ends, axes, steps))])


def pad(draw: Draw) -> Case:
    tensor = draw.tensor("f32", [draw.integer(3, 5) for _ in range(draw.integer(1, 3))])
    axes = draw.axes(tensor.ndim) or [0]
    mode = draw.choice(("constant", "edge", "reflect", "wrap"))
    amounts = draw.tensor("i64", [2 * len(axes)], -1 if mode == "constant" else 0, 2)
    return operator("Pad", [tensor, amounts, floats(1.5), ints(axes)], mode=mode)


def signed_indices(draw: Draw, shape: list[int], size: int) -> Array:
    return draw.tensor("i64", shape, -size, size - 1)


def gather(draw: Draw) -> Case:
    tensor = data(draw)
    axis = draw.axis(tensor.ndim)
    return operator("Gather", [tensor, signed_indices(draw, draw.shape(0, 2), tensor.shape[axis])], axis=axis)


def elements(name: str, draw: Draw) -> Case:
    tensor = draw.tensor("f32", draw.shape(1, empty=0))
    axis = draw.axis(tensor.ndim)
    shape = [draw.integer(1, size) for size in tensor.shape]
    inputs = [tensor, signed_indices(draw, shape, tensor.shape[axis]), draw.tensor("f32", shape)]
    if name == "ScatterElements":
        return operator(name, inputs, axis=axis, reduction=draw.choice(REDUCTIONS), slack=4)
    return operator(name, inputs if name == "Scatter" else inputs[:2], version=10 + (name != "Scatter"), axis=axis)


def index_vectors(name: str, draw: Draw) -> Case:
    tensor = draw.tensor("f32", draw.shape(2, empty=0))
    batch = draw.integer(0, 1) if name == "GatherND" else 0
    sizes = tensor.shape[batch : draw.integer(batch + 1, tensor.ndim)]
    outer = [*tensor.shape[:batch], *draw.shape(0, 1, empty=0)]
    indices = np.stack([signed_indices(draw, outer, size) for size in sizes], -1)
    if name == "GatherND":
        return operator(name, [tensor, indices], batch_dims=batch)
    updates = draw.tensor("f32", [*outer, *tensor.shape[len(sizes) :]])
    return operator(name, [tensor, indices, updates], reduction=draw.choice(REDUCTIONS), slack=4)


def compress(draw: Draw) -> Case:
    tensor = data(draw)
    return operator("Compress", [tensor, draw.tensor("bool", tensor.shape[:1])], axis=0 if draw.chance() else None)


def unique(draw: Draw) -> Case:
    tensor = draw.tensor("i64", draw.shape(1, 2, empty=0), 0, 2)
    axis = draw.axis(tensor.ndim) if draw.chance() else None
    return operator("Unique", [tensor], outputs=4, axis=axis, sorted=draw.integer(0, 1))


def update_cache(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [2, 4, 1]), draw.tensor("f32", [2, 2, 1]), draw.tensor("i64", [2], 0, 3)]
    return operator("TensorScatter", inputs, version=24, mode=draw.choice(("linear", "circular")))


def one_hot(draw: Draw) -> Case:
    indices = draw.tensor("i64", draw.shape(1, 2, empty=0))
    return operator("OneHot", [indices, ints(3), floats([0.5, 2])], axis=draw.axis(indices.ndim + 1))


def range_case(draw: Draw) -> Case:
    dtype = draw.choice(("f32", "i64"))
    step = np.asarray(draw.tensor(dtype, [], 1, 3) * draw.choice((1, -1)))
    return operator("Range", [draw.tensor(dtype, []), draw.tensor(dtype, [], -9, 9), step])


def triangle(draw: Draw) -> Case:
    tensor = draw.tensor("f32", draw.shape(2))
    return operator("Trilu", [tensor, ints(draw.integer(-2, 2))], upper=draw.integer(0, 1))


def filled(draw: Draw) -> Case:
    value = numpy_helper.from_array(draw.tensor(draw.choice(ANY), [1]))
    return operator("ConstantOfShape", [ints(draw.shape())], value=value)


def center(draw: Draw) -> Case:
    return operator("CenterCropPad", [draw.tensor("f32", draw.shape(2, 2, empty=0)), draw.tensor("i64", [2], 1, 5)])


def reverse_sequence(draw: Draw) -> Case:
    axis = draw.integer(0, 1)
    inputs = [draw.tensor("f32", [3, 3]), draw.tensor("i64", [3], 1, 3)]
    return operator("ReverseSequence", inputs, time_axis=axis, batch_axis=1 - axis)


# ONNX fixes no generator, so these leave nothing to chance. ONNX Runtime has them up to version 21.
certain = partial(operator, version=21)
CERTAIN: dict[str, Generator] = {
    "Bernoulli": lambda draw: certain("Bernoulli", [floats(draw.tensor("bool", [6]))], by_specification=True),
    "Multinomial": lambda draw: certain("Multinomial", [floats(np.eye(3)[draw.permutation(3)] * 99)], sample_size=2),
    "RandomNormal": lambda draw: certain("RandomNormal", [], shape=[2, 3], mean=draw.uniform(1, 3), scale=1e-9),
    "RandomNormalLike": lambda draw: certain("RandomNormalLike", [floats([0, 0])], mean=2.0, scale=1e-9),
    "RandomUniform": lambda draw: certain("RandomUniform", [], shape=[2, 3], low=2.0, high=2.000001),
    "RandomUniformLike": lambda draw: certain("RandomUniformLike", [floats([0, 0])], low=2.0, high=2.000001),
}

GENERATORS: dict[str, Generator] = {
    **CERTAIN,
    **{name: partial(blocks, name) for name in ("DepthToSpace", "SpaceToDepth")},
    **{name: partial(with_axes, name) for name in ("Squeeze", "Unsqueeze")},
    **{name: partial(elements, name) for name in ("GatherElements", "Scatter", "ScatterElements")},
    **{name: partial(index_vectors, name) for name in ("GatherND", "ScatterND")},
    "CenterCropPad": center,
    "Compress": compress,
    "Concat": concat,
    "ConstantOfShape": filled,
    "Dropout": lambda draw: operator("Dropout", [draw.tensor("f32", draw.shape()), floats(0.3)], outputs=2),
    "Expand": expand,
    "EyeLike": lambda draw: operator("EyeLike", [draw.tensor("f32", draw.shape(2, 2))], k=draw.integer(-2, 2), dtype=7),
    "Flatten": partial(along_axis, "Flatten"),
    "Gather": gather,
    "Identity": lambda draw: operator("Identity", [data(draw)]),
    "NonZero": lambda draw: operator("NonZero", [draw.tensor("i32", draw.shape(1), 0, 1)]),
    "OneHot": one_hot,
    "Pad": pad,
    "Range": range_case,
    "Reshape": reshape,
    "ReverseSequence": reverse_sequence,
    "Shape": lambda draw: operator("Shape", [data(draw)], start=draw.integer(-3, 1), end=draw.integer(-1, 5)),
    "Size": lambda draw: operator("Size", [data(draw, 0)]),
    "Slice": slice_case,
    "Split": split,
    "TensorScatter": update_cache,
    "Tile": tile,
    "Transpose": transpose,
    "Trilu": triangle,
    "Unique": unique,
}
