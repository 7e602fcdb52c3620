"""Models of the TFLite operators that move elements."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .draw import Draw
from .tflite_model import Model, ModelGenerator, Tensor, constant, like, operand, type_number

TYPES = ("f32", "f32", "i8", "u8", "i16", "i32", "i64", "bool")


def data(draw: Draw, shape: Sequence[int]) -> Tensor:
    return operand(draw, draw.choice(TYPES), shape)


def index(draw: Draw, values: object) -> Tensor:
    return constant(values, draw.choice(("i32", "i32", "i64")))


def moved(name: str, x: Tensor, *more: Tensor, table: str = "", **options: object) -> Model:
    return Model(name, [x, *more], [x.result()], table, options)


def reshape(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    target = [dims[axis] for axis in draw.permutation(len(dims))]
    target[draw.axis(len(dims))] = -1
    if draw.chance():
        return moved("RESHAPE", data(draw, dims), constant(target))
    return moved("RESHAPE", data(draw, dims), table="Reshape", newShape=target)


def by_axes(name: str, draw: Draw) -> Model:
    dims = draw.shape(1, 5, 3)
    x, rank = data(draw, dims), len(dims)
    if name == "SQUEEZE":
        return moved(name, x, table="Squeeze", squeezeDims=[axis for axis in draw.axes(rank) if dims[axis] == 1])
    if name == "DILATE":
        return moved(name, x, constant([draw.integer(1, 3) for _ in dims]), like(draw, x, []))
    arguments = {
        "TRANSPOSE": [axis - rank * draw.chance(0.2) for axis in draw.permutation(rank)],
        "REVERSE_V2": draw.axes(rank),
        "EXPAND_DIMS": draw.axis(rank + 1),
        "TILE": [draw.integer(1, 2) for _ in dims],
        "BROADCAST_TO": [2, *(size if size != 1 else draw.integer(1, 3) for size in dims)],
    }
    return moved(name, x, constant(arguments[name]) if name == "TRANSPOSE" else index(draw, arguments[name]))


def join(name: str, draw: Draw) -> Model:
    dims = draw.shape(1)
    x, axis, count = data(draw, dims), draw.axis(len(dims)), draw.integer(1, 3)
    if name == "PACK":
        others = [like(draw, x, dims) for _ in range(count)]
        return moved(name, x, *others, table="Pack", valuesCount=count + 1, axis=draw.axis(len(dims) + 1))
    others = []
    for _ in range(count):
        dims[axis] = draw.integer(1, 4)
        others.append(operand(draw, "u8", dims) if x.dtype == "u8" else like(draw, x, dims))
    return moved(name, x, *others, table="Concatenation", axis=axis)


def split(name: str, draw: Draw) -> Model:
    dims, count = draw.shape(1, empty=0), draw.integer(1, 3)
    axis, parts = draw.axis(len(dims)), [draw.integer(0, 3) for _ in range(count)]
    dims[axis] = {"UNPACK": count, "SPLIT": 2 * count, "SPLIT_V": sum(parts)}[name]
    x = data(draw, dims)
    outputs = [x.result()] * count
    if name == "UNPACK":
        return Model(name, [x], outputs, "Unpack", {"num": count, "axis": axis})
    if name == "SPLIT":
        return Model(name, [constant(axis), x], outputs, "Split", {"numSplits": count})
    parts[0] = -1 if draw.chance() else parts[0]
    return Model(name, [x, index(draw, parts), constant(axis)], outputs, "SplitV", {"numSplits": count})


def plain_slice(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    begin = [draw.integer(0, size - 1) for size in dims]
    sizes = [draw.integer(-1, size - start) for size, start in zip(dims, begin, strict=True)]
    return moved("SLICE", data(draw, dims), constant(begin), constant(sizes))


def strided_slice(draw: Draw) -> Model:
    dims = draw.shape(1, 4, 5, empty=0)
    count = draw.integer(1, len(dims))
    begin, end = ([draw.integer(-6, 6) for _ in range(count)] for _ in range(2))
    strides = [draw.choice((1, 1, 2, -1, -2)) for _ in range(count)]
    masks = dict.fromkeys(("beginMask", "endMask", "shrinkAxisMask", "newAxisMask", "ellipsisMask"), 0)
    for position in range(count):
        mask = draw.choice([*masks, "", "", ""])
        if mask == "shrinkAxisMask":
            begin[position], strides[position] = draw.integer(-1, 0), 1
        if mask and not (mask == "ellipsisMask" and masks[mask]):
            masks[mask] |= 1 << position
    # The reference does not check the bounds of a slice that is given by its lengths.
    by_lengths = draw.chance(0.15)
    if by_lengths:
        begin, strides, masks = [draw.integer(0, size - 1) for size in dims], [1] * len(dims), {}
        end = [draw.integer(1, size - start) for size, start in zip(dims, begin, strict=True)]
    inputs, x = [constant(values) for values in (begin, end, strides)], data(draw, dims)
    return Model("STRIDED_SLICE", [x, *inputs], [x.result()], "StridedSlice", masks | {"offset": by_lengths})


def dynamic_update_slice(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    x = data(draw, dims)
    update = like(draw, x, [draw.integer(1, size) for size in dims])
    return moved("DYNAMIC_UPDATE_SLICE", x, update, index(draw, [draw.integer(-2, 5) for _ in dims]))


def pad(name: str, draw: Draw) -> Model:
    dims, mode = draw.shape(1, empty=0), draw.integer(0, 1)
    x, paddings = data(draw, dims), index(draw, [[draw.integer(0, size - 1 + mode) for _ in "ab"] for size in dims])
    if name == "MIRROR_PAD":
        return moved(name, x, paddings, table="MirrorPad", mode=mode)
    return moved(name, x, paddings, *([like(draw, x, [])] if name == "PADV2" else []))


def blocks(name: str, draw: Draw) -> Model:
    if "DEPTH" in name:
        size = draw.integer(1, 3)
        x = data(draw, [draw.integer(1, 2), size * draw.integer(1, 3), size * draw.integer(1, 3), size * size * 2])
        return moved(name, x, table=name.title().replace("_", ""), blockSize=size)
    sizes = [draw.integer(1, 3) for _ in range(draw.integer(1, 2))]
    edges = [[draw.integer(0, 1), draw.integer(0, 1)] for _ in sizes]
    lengths = [3 * size - sum(edge) + size * 2 for size, edge in zip(sizes, edges, strict=True)]
    return moved(name, data(draw, [math.prod(sizes), *lengths, 2]), constant(sizes), constant(edges))


def gather(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    axis = draw.integer(0, len(dims) - 1)
    batch, inner = draw.integer(0, axis), draw.shape(0, 2, 3, empty=0)
    indices = index(draw, draw.tensor("i32", dims[:batch] + inner, 0, dims[axis] - 1))
    batch -= (batch + len(inner)) * bool(inner and draw.chance(0.3))
    axis -= len(dims) * draw.chance()
    return moved("GATHER", data(draw, dims), indices, table="Gather", axis=axis, batchDims=batch)


def by_positions(name: str, draw: Draw) -> Model:
    dims, count = draw.shape(1, empty=0), draw.integer(1, 5)
    depth = len(dims) if name == "SPARSE_TO_DENSE" else draw.integer(1, len(dims))
    positions = np.stack([draw.tensor("i32", [count], 0, size - 1) for size in dims[:depth]], -1)
    if name == "GATHER_ND":
        return moved(name, data(draw, dims), index(draw, positions))
    values = operand(draw, draw.choice(("f32", "i32", "i64")), [count, *dims[depth:]])
    if name == "SCATTER_ND":
        return Model(name, [constant(positions), values, constant(dims)], [values.result()])
    inputs = [constant(positions), constant(dims), values, like(draw, values, [])]
    return Model(name, inputs, [values.result()], "SparseToDense")


def select(name: str, draw: Draw) -> Model:
    dims = draw.shape(1)
    x = data(draw, dims)
    shapes = [draw.choice((dims, dims[:1], [])), dims]
    if name == "SELECT_V2":
        shapes = [draw.broadcastable(dims) for _ in shapes]
    # The reference keeps the declared shape of a result of one element.
    output = replace(x.result(), shape=dims)
    return Model(name, [operand(draw, "bool", shapes[0]), x, like(draw, x, shapes[1])], [output])


def one_hot(draw: Draw) -> Model:
    dims, on = draw.shape(0, 3), data(draw, [])
    inputs = [operand(draw, "i32", dims), constant(draw.integer(1, 4)), on, like(draw, on, [])]
    return Model("ONE_HOT", inputs, [on.result()], "OneHot", {"axis": draw.integer(-1, len(dims))})


def reverse_sequence(draw: Draw) -> Model:
    dims = draw.shape(2, empty=0)
    sequence, batch = draw.permutation(len(dims))[:2]
    lengths = index(draw, draw.tensor("i32", [dims[batch]], 0, dims[sequence]))
    return moved(
        "REVERSE_SEQUENCE", data(draw, dims), lengths, table="ReverseSequence", seqDim=sequence, batchDim=batch
    )


def diagonal(name: str, draw: Draw) -> Model:
    dims = draw.shape(2, 3, empty=0)
    x = operand(draw, draw.choice(TYPES[:-1]), dims)
    return moved(name, x, *([like(draw, x, [*dims[:-2], min(dims[-2:])])] if name == "MATRIX_SET_DIAG" else []))


def make_range(draw: Draw) -> Model:
    dtype, step = draw.choice(("f32", "i32", "i64")), draw.choice((1, 2.5, -1, -3))
    start = draw.uniform(-5, 5)
    inputs = [constant(value, dtype) for value in (start, start + step * draw.uniform(0, 9), step)]
    return Model("RANGE", inputs, [Tensor(dtype)])


def fill(draw: Draw) -> Model:
    value = data(draw, [])
    return Model("FILL", [index(draw, draw.shape()), value], [value.result()])


def where(draw: Draw) -> Model:
    return Model("WHERE", [operand(draw, draw.choice(("bool", "f32", "i32")), draw.shape(1), 1)], [Tensor("i64")])


def measure(name: str, draw: Draw) -> Model:
    x = data(draw, draw.shape())
    if name == "SHAPE":
        dtype = draw.choice(("i32", "i64"))
        return Model(name, [x], [Tensor(dtype)], "Shape", {"outType": type_number(dtype)})
    return Model(name, [x], [x.result() if name == "ZEROS_LIKE" else Tensor("i32")])


def broadcast_args(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    return Model(
        "BROADCAST_ARGS", [constant([1, *draw.broadcastable(dims)][-len(dims) :]), constant(dims)], [Tensor("i32")]
    )


BY_AXES = "BROADCAST_TO DILATE EXPAND_DIMS REVERSE_V2 SQUEEZE TILE TRANSPOSE"
BLOCKS = "BATCH_TO_SPACE_ND DEPTH_TO_SPACE SPACE_TO_BATCH_ND SPACE_TO_DEPTH"

MODELS: dict[str, ModelGenerator] = {
    **{name: partial(by_axes, name) for name in BY_AXES.split()},
    **{name: partial(blocks, name) for name in BLOCKS.split()},
    **{name: partial(by_positions, name) for name in ("GATHER_ND", "SCATTER_ND", "SPARSE_TO_DENSE")},
    **{name: partial(diagonal, name) for name in ("MATRIX_DIAG", "MATRIX_SET_DIAG")},
    **{name: partial(join, name) for name in ("CONCATENATION", "PACK")},
    **{name: partial(pad, name) for name in ("MIRROR_PAD", "PAD", "PADV2")},
    **{name: partial(select, name) for name in ("SELECT", "SELECT_V2")},
    **{name: partial(split, name) for name in ("SPLIT", "SPLIT_V", "UNPACK")},
    **{name: partial(measure, name) for name in ("RANK", "SHAPE", "ZEROS_LIKE")},
    "BROADCAST_ARGS": broadcast_args,
    "DYNAMIC_UPDATE_SLICE": dynamic_update_slice,
    "FILL": fill,
    "GATHER": gather,
    "ONE_HOT": one_hot,
    "RANGE": make_range,
    "RESHAPE": reshape,
    "REVERSE_SEQUENCE": reverse_sequence,
    "SLICE": plain_slice,
    "STRIDED_SLICE": strided_slice,
    "WHERE": where,
}
