"""TensorFlow's reductions, scans, orderings, segments and counts."""

from collections.abc import Sequence

import numpy as np

from .case import Array
from .draw import COMPLEX, FLOATS, INDICES, INTEGERS, REALS, Draw, Generator
from .tf_op import Arguments, DrawArguments, family, tf_dtype

# Totals of 16-bit floats are in `tf_corners`.
WIDE = ("f32", "f32", "f32", "f64", *INTEGERS, *COMPLEX)
WIDE_REALS = ("f32", "f32", "f64", "i32", "i64")


def reduction(dtypes: Sequence[str], bound: float = 4, special: float = 0) -> DrawArguments:
    def arguments(draw: Draw) -> Arguments:
        tensor = draw.tensor(draw.choice(dtypes), draw.shape(), -bound, bound, draw.choice((0, special)))
        axes = draw.axes(tensor.ndim)
        return {"input": tensor, "axis": draw.index(axes + axes[: draw.chance(0.05)]), "keep_dims": draw.chance()}

    return arguments


def scan(dtypes: Sequence[str]) -> DrawArguments:
    def arguments(draw: Draw) -> Arguments:
        tensor = draw.tensor(draw.choice(dtypes), draw.shape(1), -2, 2)
        axis = draw.index(draw.axis(tensor.ndim))
        return {"x": tensor, "axis": axis, "exclusive": draw.chance(), "reverse": draw.chance()}

    return arguments


def arg_extreme(draw: Draw) -> Arguments:
    tensor = draw.tensor(draw.choice((*REALS, "bool")), draw.shape(1), special=draw.choice((0, 0.2)))
    output_type = tf_dtype(draw.choice(INDICES))
    return {"input": tensor, "dimension": np.int32(draw.axis(tensor.ndim)), "output_type": output_type}


def top_k(draw: Draw) -> Arguments:
    tensor = draw.tensor(draw.choice(REALS), draw.shape(1))
    count = draw.integer(0, tensor.shape[-1] + draw.chance(0.1))
    return {"input": tensor, "k": np.int32(count), "index_type": tf_dtype(draw.choice(INDICES))}


def nth_element(draw: Draw) -> Arguments:
    tensor = draw.tensor(draw.choice(REALS), draw.shape(1))
    return {"input": tensor, "n": np.int32(draw.integer(0, tensor.shape[-1])), "reverse": draw.chance()}


def in_top_k(draw: Draw) -> Arguments:
    scores = np.round(draw.tensor("f32", [draw.integer(0, 6), 5], special=0.05))
    targets = draw.tensor(draw.choice(INDICES), [len(scores)], -1, 5)
    return {"predictions": scores, "targets": targets, "k": np.array(draw.integer(0, 5), targets.dtype)}


def search_sorted(draw: Draw) -> Arguments:
    dtype, rows = draw.choice(REALS), draw.integer(1, 3)
    return {
        "sorted_inputs": np.sort(draw.tensor(dtype, [rows, draw.integer(1, 8)])),
        "values": draw.tensor(dtype, [rows, draw.integer(0, 5)], special=0.3),
        "out_type": tf_dtype(draw.choice(INDICES)),
    }


def bucketize(draw: Draw) -> Arguments:
    boundaries = sorted(draw.integer(-6, 6) / 2 for _ in range(draw.integer(1, 5)))
    return {"input": draw.tensor(draw.choice(WIDE_REALS), draw.shape(), special=0.3), "boundaries": boundaries}


def ascending_ids(draw: Draw, count: int) -> Array:
    return np.sort(draw.tensor(draw.choice(INDICES), [count], 0, 5))


def sorted_segments(draw: Draw) -> Arguments:
    data = draw.tensor(draw.choice(WIDE), draw.shape(1, 3), -2, 2)
    return {"data": data, "segment_ids": ascending_ids(draw, len(data))}


def unsorted_segments(draw: Draw) -> Arguments:
    data, count = draw.tensor(draw.choice(WIDE), draw.shape(1, 3, empty=0), -2, 2), draw.integer(1, 5)
    ids = draw.tensor(draw.choice(INDICES), data.shape[: draw.integer(1, data.ndim)], -1, count - draw.chance(0.9))
    return {"data": data, "segment_ids": ids, "num_segments": draw.index(count)}


def sparse_segments(draw: Draw) -> Arguments:
    data, count = draw.tensor(draw.choice(FLOATS), draw.shape(1, 3, empty=0), 0, 2), draw.integer(0, 8)
    indices = draw.tensor(draw.choice(INDICES), [count], 0, len(data) - draw.chance(0.9))
    return {"data": data, "indices": indices, "segment_ids": ascending_ids(draw, count)}


def counted(draw: Draw, values: Array) -> Arguments:
    binary = draw.chance(0.3)
    weights = draw.tensor(draw.choice(WIDE_REALS), values.shape if not binary and draw.chance() else [0])
    return {"size": np.array(draw.integer(0, 6), values.dtype), "weights": weights, "binary_output": binary}


def bincount(draw: Draw) -> Arguments:
    values = draw.tensor("i32", draw.shape(), -draw.chance(0.1), 6)
    return {"arr": values} | {key: value for key, value in counted(draw, values).items() if key != "binary_output"}


def dense_bincount(draw: Draw) -> Arguments:
    values = draw.tensor(draw.choice(INDICES), draw.shape(1, 2), 0, 6)
    return {"input": values} | counted(draw, values)


def ragged_bincount(draw: Draw) -> Arguments:
    splits = np.cumsum([0, *(draw.integer(0, 3) for _ in range(draw.integer(1, 4)))])
    values = draw.tensor(draw.choice(INDICES), [splits[-1]], 0, 6)
    return {"splits": splits, "values": values} | counted(draw, values)


def histogram(draw: Draw) -> Arguments:
    values = draw.tensor(draw.choice(WIDE_REALS), draw.shape())
    bounds = np.array([draw.integer(-3, 0), draw.integer(1, 4)], values.dtype)
    return {"values": values, "value_range": bounds, "nbins": np.int32(draw.integer(1, 7))}


GENERATORS: dict[str, Generator] = {
    **family("Sum Mean", reduction(WIDE), 4),
    **family("Prod", reduction(WIDE, 1.5)),
    **family("EuclideanNorm", reduction(("f32", "f64", "i32", "c64"))),
    **family("Max Min", reduction(REALS, special=0.1), 0),
    **family("All Any", reduction(["bool"])),
    **family("Cumsum Cumprod", scan(WIDE)),
    **family("CumulativeLogsumexp", scan(("f32", "f64"))),
    **family("ArgMax ArgMin", arg_extreme),
    **family("TopKV2", top_k, 0),
    **family("NthElement", nth_element, 0),
    **family("InTopKV2", in_top_k),
    **family("LowerBound UpperBound", search_sorted),
    **family("Bucketize", bucketize),
    **family("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean", sorted_segments),
    **family("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin", unsorted_segments),
    **family("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", sparse_segments),
    **family(
        "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
        lambda draw: sparse_segments(draw) | {"num_segments": np.int32(draw.integer(5, 8))},
    ),
    **family("Bincount", bincount),
    **family("DenseBincount", dense_bincount),
    **family("RaggedBincount", ragged_bincount),
    **family("HistogramFixedWidth", histogram),
}
