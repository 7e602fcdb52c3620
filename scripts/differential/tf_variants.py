"""TensorFlow's earlier, later and fused forms of the operators in the other suites."""

from typing import Any

import numpy as np
import tensorflow as tf

from . import tf_array, tf_nn, tf_nn_image, tf_reduce, tf_sparse
from .draw import Draw, Generator
from .tf_op import Arguments, DrawArguments, family
from .tf_program import Program, graph_only, programs


def without(draw_arguments: DrawArguments, *dropped: str) -> DrawArguments:
    return lambda draw: {key: value for key, value in draw_arguments(draw).items() if key not in dropped}


def passed(name: str, **attributes: Any) -> DrawArguments:
    return lambda draw: {name: draw.tensor("f32", draw.shape()), **attributes}


def in_top_k(draw: Draw) -> Arguments:
    return tf_reduce.in_top_k(draw) | {"k": draw.integer(1, 3)}


def set_diagonal(draw: Draw) -> Arguments:
    shape = draw.shape(2)
    return {"input": draw.tensor("f32", shape), "diagonal": draw.tensor("f32", [*shape[:-2], min(shape[-2:])])}


def disjoint_stitch(draw: Draw) -> Arguments:
    order = draw.index(draw.permutation(4), "i32")
    return {"indices": [order[:1], order[1:]], "data": [draw.tensor("f32", [rows, 2]) for rows in (1, 3)]}


def add_at(draw: Draw) -> Arguments:
    indices = draw.tensor("i32", [3, 1], 0, 2)
    return {"input": draw.tensor("f32", [3, 2]), "indices": indices, "updates": draw.tensor("f32", [3, 2])}


def strided_slice_gradient(draw: Draw) -> Arguments:
    arguments = tf_array.strided_slice_update(draw)
    shape = arguments.pop("input").shape
    del arguments["value"]
    rows = len(range(shape[0])[arguments["begin"][0] :: arguments["strides"][0]])
    return arguments | {"shape": draw.index(shape, "i32"), "dy": draw.tensor("f32", [rows, *shape[1:]])}


def space_to_batch(draw: Draw) -> Arguments:
    return {"input": draw.tensor("f32", [1, 3, 2, 1]), "paddings": draw.index([[1, 0], [0, 2]]), "block_size": 2}


def batch_to_space(draw: Draw) -> Arguments:
    return {"input": draw.tensor("f32", [4, 2, 1, 1]), "crops": draw.index([[1, 0], [0, 0]]), "block_size": 2}


def concat_offset(draw: Draw) -> Arguments:
    return {"concat_dim": np.int32(1), "shape": [draw.index([2, draw.integer(1, 5)], "i32") for _ in range(3)]}


def fill_ragged_rows(draw: Draw) -> Arguments:
    values = {"values": draw.tensor("f32", [3]), "default_value": draw.tensor("f32", [])}
    return {"value_rowids": np.sort(draw.tensor("i64", [3], 0, 3)), "nrows": np.int64(4), **values}


def sparse_bincount(draw: Draw) -> Arguments:
    arguments = tf_sparse.sparse(draw, ("indices", "values", "dense_shape"), "i64", draw.shape(1, 2, empty=0))
    values = np.abs(arguments["values"])
    return arguments | {"values": values} | tf_reduce.counted(draw, values)


def three_tensors(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"inputs": [draw.tensor("f32", shape) for _ in range(3)], "shape": shape}


def gradient_by_operands(draw: Draw) -> Arguments:
    """These forms take the forward convolution's operands, in place of their sizes."""
    arguments = tf_nn.convolution("Conv3D", draw)
    result = tf_nn.forward("Conv3D", arguments)
    return arguments | {"out_backprop": draw.tensor("f32", result.shape, -1, 1).astype(result.dtype)}


def any_rank_convolution(draw: Draw) -> Arguments:
    arguments = tf_nn.convolution(draw.choice(("Conv2DGradient", "Conv3D")), draw)
    return arguments | {"data_format": "CHANNELS_LAST"}


def fused_convolution(draw: Draw) -> Arguments:
    arguments = tf_nn.convolution("Conv2DGradient", draw)
    bias = draw.tensor("f32", arguments["filter"].shape[-1:]).astype(arguments["filter"].dtype)
    fused = ["BiasAdd", draw.choice(("Relu", "Relu6", "Elu", "LeakyRelu"))]
    return arguments | {"args": [bias], "host_args": [], "num_args": 1, "fused_ops": fused}


def float_matrices(draw: Draw) -> Arguments:
    return {"a": draw.tensor("f32", [2, 3]), "b": draw.tensor("f32", [2, 3]), "transpose_b": True}


def fused_product(draw: Draw) -> Arguments:
    fused = ["BiasAdd", draw.choice(("Relu", "Relu6", "Elu", "LeakyRelu"))]
    return float_matrices(draw) | {"args": [draw.tensor("f32", [2])], "fused_ops": fused}


def global_batch_norm(draw: Draw) -> Arguments:
    parameters = {key: draw.tensor("f32", [2], 0.5, 2) for key in ("m", "v", "beta", "gamma")}
    settings = {"variance_epsilon": 0.125, "scale_after_normalization": draw.chance()}
    return {"t": draw.tensor("f32", [1, 2, 1, 2]), **parameters, **settings}


def max_pool_gradient(draw: Draw) -> Arguments:
    values, window = tf_nn.image(draw, "f32", 1), tf_nn.window(draw)
    result = tf_nn.forward("MaxPool", {"input": values, **window})
    window |= {key: draw.index(window[key], "i32") for key in ("ksize", "strides")}
    return {"orig_input": values, "orig_output": result, "grad": draw.tensor("f32", result.shape), **window}


def quantized_reshape(program: Program, draw: Draw) -> list[Any]:
    stored = tf.bitcast(program.feed(draw.tensor("u8", [2, 3], 0, 255)), tf.quint8)
    bounds = {"input_min": draw.tensor("f32", [], -4, 0), "input_max": draw.tensor("f32", [], 1, 4)}
    return [program.op("QuantizedReshape", tensor=stored, shape=draw.index([3, -1]), **bounds)]


def parallel_concat(program: Program, draw: Draw) -> list[Any]:
    rows = [tf.ensure_shape(program.feed(draw.tensor("f32", [1, 3])), [1, 3]) for _ in range(2)]
    return [program.op("ParallelConcat", values=rows, shape=[2, 3])]


GENERATORS: dict[str, Generator] = {
    **family("GuaranteeConst PreventGradient DebugGradientIdentity", passed("input"), 0),
    **family("CheckNumericsV2", passed("tensor", message="m"), 0),
    **family("EnsureShape", passed("input", shape=[None, None]), 0),
    **family("ShapeN", lambda draw: {"input": [draw.tensor("f32", draw.shape()) for _ in range(2)]}),
    **family("Empty", lambda draw: {"shape": draw.index(draw.shape(), "i32"), "dtype": tf.float32, "init": True}),
    **family("MatrixSetDiag", set_diagonal, 0),
    **family("ParallelDynamicStitch", disjoint_stitch, 0),
    **family("ScatterNdNonAliasingAdd", add_at),
    **family("StridedSliceGrad", strided_slice_gradient, 0),
    **family("SpaceToBatch", space_to_batch, 0),
    **family("BatchToSpace", batch_to_space, 0),
    **family("ConcatOffset", concat_offset),
    **family("RaggedFillEmptyRows", fill_ragged_rows, 0),
    **family("SparseBincount", sparse_bincount),
    **family("InTopK", in_top_k),
    **family("ImageProjectiveTransformV2", without(tf_nn_image.project, "fill_value")),
    **family("BiasAddV1", without(tf_nn.bias_add, "data_format")),
    **family("SparseMatMul", float_matrices),
    **family("MaxPoolGradV2", max_pool_gradient),
    **graph_only("Copy CopyHost", passed("input")),
    **graph_only("AccumulateNV2", three_tensors),
    **graph_only("QuantizeAndDequantize", passed("input", num_bits=4)),
    **graph_only("BatchNormWithGlobalNormalization", global_batch_norm),
    **graph_only("Conv", any_rank_convolution),
    **graph_only("Conv3DBackpropInput Conv3DBackpropFilter", gradient_by_operands),
    **graph_only("_FusedConv2D", fused_convolution),
    **graph_only("_FusedMatMul", fused_product),
    **programs(quantized_reshape, parallel_concat),
}
