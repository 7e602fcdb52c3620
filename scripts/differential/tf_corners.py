"""Where TensorFlow departs from exact arithmetic: subnormal numbers, 16-bit totals, NaN, and results without a value."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from . import tf_nn
from .case import DTYPES, Array, Case
from .draw import Draw, Generator
from .tf_op import Arguments, DrawArguments, family, op_case, tf_dtype


def tiny(draw: Draw, dtype: str) -> Array:
    """Powers of two whose sums and products are exact: subnormal, barely normal, near the root of that, and large."""
    least = -1022 if dtype == "f64" else -126
    exponents = np.array([least - 3, least, least + 1, least // 2 - 1, -least - 4, least - 2])
    return np.asarray(np.ldexp(draw.rng.choice([1.0, -1.0], 6), draw.rng.permutation(exponents)), DTYPES[dtype])


def subnormal(*names: str, **attributes: object) -> DrawArguments:
    def arguments(draw: Draw) -> Arguments:
        dtype = draw.choice(("f32", "f32", "f64"))
        return {name: tiny(draw, dtype) for name in names} | attributes

    return arguments


def outer_product(draw: Draw) -> Arguments:
    values = np.ldexp(np.float32(1), draw.tensor("i32", [2, 3], -66, -60))
    return {"a": values[:1], "b": values[1:], "transpose_a": True}


def narrow_tensor(draw: Draw, shape: Sequence[int], dtypes: Sequence[str] = ("f16",)) -> Array:
    """Large enough for a total to lose its terms' last bits, and now and then to overflow."""
    return draw.tensor(draw.choice(dtypes), shape, 0, draw.choice((4, 3000, 30000)))


def half_reduction(draw: Draw) -> Arguments:
    shape = [draw.choice((2, 3, 9, 17)) for _ in range(draw.integer(1, 3))]
    if draw.chance(0.3):
        shape[0] = draw.integer(30, 200)
    if draw.chance(0.15):
        shape = [2, draw.integer(1500, 5000)]
    return {"input": narrow_tensor(draw, shape), "axis": draw.index(draw.axes(len(shape)) or [-1])}


def narrow_scan(draw: Draw) -> Arguments:
    return {"x": narrow_tensor(draw, [12], ("f16", "bf16")), "axis": np.int32(0), "reverse": draw.chance()}


def narrow_segments(draw: Draw) -> Arguments:
    return {"data": narrow_tensor(draw, [12], ("f16", "bf16")), "segment_ids": np.sort(draw.tensor("i32", [12], 0, 1))}


def half_average(draw: Draw) -> Arguments:
    return {"value": narrow_tensor(draw, [1, 3, 4, 1]), **tf_nn.window(draw)}


def extreme_with_nan(draw: Draw) -> Arguments:
    tensor, updates = draw.tensor("f32", [3]), draw.tensor("f32", [3])
    tensor[0] = updates[1] = np.nan
    return {"tensor": tensor, "indices": draw.index([[0], [1], [2]]), "updates": updates}


def cast_out_of_range(draw: Draw) -> Arguments:
    values = np.array([np.nan, np.inf, -np.inf, 3e9, -1e19, -2.5], DTYPES[draw.choice(("f32", "f64"))])
    return {"x": values, "DstT": tf_dtype(draw.choice(("i32", "i64")))}


def singular_system(draw: Draw) -> Arguments:
    matrix = np.tril(draw.tensor("f32", [3, 3], 1, 2))
    matrix[1, 1] = 0
    return {"matrix": matrix, "rhs": draw.tensor("f32", [3, 2])}


def empty_batch(draw: Draw) -> Case:
    parameters = {key: draw.tensor("f32", [2], 1, 2) for key in ("scale", "offset", "mean", "variance")}
    case = op_case(draw, "FusedBatchNorm", {"x": draw.tensor("f32", [0, 1, 1, 2]), **parameters}, dialect_share=0)
    # The last two outputs are scratch space, which the reference leaves unwritten.
    assert case.expected is not None
    case.expected, case.fetch = case.expected[:3], case.fetch[:3]
    return case


def at_infinity(first: str, second: str, _: Draw) -> Arguments:
    values = np.array([np.inf, -np.inf, 0, 2], np.float32)
    return {first: values[:, None], second: values}


GENERATORS: dict[str, Generator] = {
    **family("Square Sign Ceil Neg Reciprocal", subnormal("x"), 0),
    **family("Relu", subnormal("features"), 0),
    **family("AddV2 Sub Mul RealDiv Greater Equal", subnormal("x", "y"), 0),
    **family("Cast", subnormal("x", DstT=tf_dtype("bool"))),
    **family("Where", subnormal("condition")),
    **family("MatMul", outer_product, 0),
    **family("Softmax", lambda draw: {"logits": np.array([0, draw.uniform(-100, -90)], np.float32)}, 0),
    **family("Sum Mean EuclideanNorm", half_reduction, 0),
    **family("Cumsum", narrow_scan, 0),
    **family("SegmentSum SegmentMean", narrow_segments, 0),
    **family("UnsortedSegmentSum", lambda draw: narrow_segments(draw) | {"num_segments": np.int32(2)}, 0),
    **family("AvgPool", half_average, 0),
    **family("L2Loss", lambda draw: {"t": draw.tensor("f16", [draw.integer(9, 40)], 0, draw.choice((4, 300)))}, 0),
    **family("TensorScatterMax TensorScatterMin", extreme_with_nan, 0),
    "Cast-range": family("Cast", cast_out_of_range)["Cast"],
    **family("MatrixTriangularSolve", singular_system),
    "FusedBatchNorm": empty_batch,
    **family("Zeta", partial(at_infinity, "x", "q")),
    **family("Polygamma", partial(at_infinity, "a", "x")),
}
