"""Models of TFLite's elementwise operators, conversions and reductions."""

from dataclasses import replace
from functools import partial

import numpy as np

from .case import Skip
from .draw import Draw
from .tflite_model import QUANTIZED, Model, ModelGenerator, Tensor, constant, limits, operand, result, type_number

REAL = ("f32", *QUANTIZED)
NUMBERS = (*REAL, "i32", "i64")
# Enough values that a factor which is off in its last bit changes some result.
MANY = (3, 50, 40)


def shape(draw: Draw, dtype: str, least_rank: int = 0) -> list[int]:
    return list(MANY) if dtype in QUANTIZED and draw.chance(0.6) else draw.shape(least_rank)


def with_unusual(draw: Draw, tensor: Tensor) -> Tensor:
    """Now and then, floats of which some are infinite or NaN."""
    if tensor.dtype != "f32" or tensor.data is None or draw.chance():
        return tensor
    return replace(tensor, data=draw.tensor("f32", tensor.data.shape, special=0.6))


def fixed(dtype: str, scale: float, zero_point: int) -> Tensor:
    """An output whose scale the operator prescribes."""
    return Tensor(dtype, None, [scale], zero_point) if dtype in QUANTIZED else Tensor(dtype)


def probability(dtype: str) -> Tensor:
    return fixed(dtype, 2**-15, 0) if dtype == "i16" else fixed(dtype, 2**-8, -128 * (dtype == "i8"))


def unit(dtype: str) -> Tensor:
    return fixed(dtype, 2**-15, 0) if dtype == "i16" else fixed(dtype, 2**-7, 128 * (dtype == "u8"))


def unary(name: str, types: tuple[str, ...], draw: Draw) -> Model:
    dtype = draw.choice(types)
    x, y = operand(draw, dtype, shape(draw, dtype)), result(draw, dtype)
    if name in ("LOG", "SQRT", "RSQRT") and x.data is not None:
        # XNNPACK's reciprocal root of 0 is infinity on some processors and NaN on others.
        x.data = np.maximum(x.data, 0.01 if name == "RSQRT" and dtype == "f32" else x.zero_point)
    if name in ("LOGISTIC", "TANH"):
        y = probability(dtype) if name == "LOGISTIC" else unit(dtype)
        x.scales = [2.0 ** -draw.integer(11, 12)] if dtype == "i16" and draw.chance(0.3) else x.scales
    if name == "LEAKY_RELU":
        return Model(name, [x], [y], "LeakyRelu", {"alpha": draw.uniform(-0.5, 1.5)})
    if name == "GELU":
        return Model(name, [x], [y], "Gelu", {"approximate": draw.chance()})
    return Model(name, [x], [y])


def normalization(name: str, draw: Draw) -> Model:
    dtype = draw.choice(REAL)
    x = operand(draw, dtype, shape(draw, dtype, 1), draw.choice((1, 4, 30)))
    if name == "SOFTMAX":
        y = fixed("i16", 2**-16, -32768) if dtype == "i8" and draw.chance(0.3) else probability(dtype)
        return Model(name, [x], [y], "Softmax", {"beta": draw.choice((1.0, draw.uniform(0.1, 2)))})
    if name == "LOG_SOFTMAX":
        return Model(name, [x], [fixed(dtype, 1 / 16, 255 if dtype == "u8" else 127)])
    return Model(name, [x], [unit(dtype)], "L2Norm")


def pair(draw: Draw, dtype: str) -> list[Tensor]:
    whole = shape(draw, dtype)
    shapes = [whole, draw.broadcastable(whole)]
    return [operand(draw, dtype, shapes[index]) for index in draw.permutation(2)]


def binary(name: str, types: tuple[str, ...], draw: Draw) -> Model:
    dtype = draw.choice(types)
    (x, y), z = pair(draw, dtype), result(draw, dtype, 8)
    assert y.data is not None
    if name == "ATAN2" and x.data is not None and x.data.shape != y.data.shape:
        raise Skip  # The reference does not broadcast.
    if "DIV" in name or name == "FLOOR_MOD":
        y.data = np.where(y.data == y.zero_point, y.zero_point ^ 1, y.data).astype(y.data.dtype)
    if name == "DIV" and dtype in QUANTIZED and x.data is not None:
        # A small dividend or factor makes the reference shift by more than a word.
        z.scales = [min(z.scale, x.scale / y.scale)]
        x.data = np.where(abs(x.data.astype(int) - x.zero_point) < 32, x.zero_point ^ 64, x.data).astype(x.data.dtype)
    if name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"):
        x, y = with_unusual(draw, x), with_unusual(draw, y)
    if name in ("ADD", "SUB", "MUL") and dtype in ("i8", "u8") and draw.chance(0.15):
        # XNNPACK declines a scale that is this far from the others.
        x.scales = [x.scale / 4000]
    if name in ("MAXIMUM", "MINIMUM"):
        y, z = replace(x, data=y.data), x.result()
    if name in ("ADD", "SUB") and dtype == "i16" and draw.chance(0.3):
        x.scales, y.scales, z.scales = [2**-12], [2.0 ** -draw.integer(12, 14)], [2**-12]
    if name in ("ADD", "SUB", "MUL", "DIV"):
        return Model(name, [x, y], [z], name.title(), {"fusedActivationFunction": draw.choice((0, 0, 1, 2, 3, 4))})
    return Model(name, [x, y], [z])


def comparison(name: str, draw: Draw) -> Model:
    return Model(name, pair(draw, draw.choice(NUMBERS)), [Tensor("bool")])


def prelu(draw: Draw) -> Model:
    dtype = draw.choice(REAL)
    whole = shape(draw, dtype, 1)
    slopes = operand(draw, "i8" if dtype == "i16" else dtype, draw.broadcastable(whole), 1)
    return Model("PRELU", [operand(draw, dtype, whole), slopes], [result(draw, dtype)])


def conversion(name: str, sources: tuple[str, ...], targets: tuple[str, ...], draw: Draw) -> Model:
    source, target = draw.choice(sources), draw.choice(targets)
    return Model(name, [operand(draw, source, shape(draw, source))], [result(draw, target)])


def cast(draw: Draw) -> Model:
    types = ("f32", "f16", "f64", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "bool", "c64")
    source = draw.choice(types)
    x = with_unusual(draw, Tensor(source, draw.tensor(source, draw.shape(), 0, 100)))
    return Model("CAST", [x], [Tensor(draw.choice(types))])


def fake_quant(draw: Draw) -> Model:
    options = {"min": draw.uniform(-4, 1), "max": draw.uniform(1.5, 4), "numBits": draw.integer(2, 16)}
    return Model("FAKE_QUANT", [operand(draw, "f32", draw.shape())], [Tensor("f32")], "FakeQuant", options)


def reduction(name: str, types: tuple[str, ...], draw: Draw) -> Model:
    dtype = draw.choice(types)
    dims = draw.shape(1, 3, 3) if name == "REDUCE_PROD" else shape(draw, dtype, 1)
    x = operand(draw, dtype, dims, 1.5 if name == "REDUCE_PROD" else 4)
    y = x.result() if name in ("REDUCE_MAX", "REDUCE_MIN") or draw.chance(0.2) else result(draw, dtype)
    axes = draw.axes(len(dims))
    axes += axes[: draw.chance(0.2)]
    # Along a longer axis, what XNNPACK makes of a NaN depends on the width of the processor's vectors.
    if len(axes) == 1 and dims[axes[0]] <= 4:
        x = with_unusual(draw, x)
    return Model(name, [x, constant(axes)], [y], "Reducer", {"keepDims": draw.chance()})


def arg_extreme(name: str, draw: Draw) -> Model:
    dims, index = draw.shape(1, empty=0), draw.choice(("i32", "i64"))
    x = with_unusual(draw, operand(draw, draw.choice(("f32", "f32", *NUMBERS, "bool")), dims))
    inputs = [x, constant([draw.axis(len(dims))])]
    return Model(name, inputs, [Tensor(index)], name.title().replace("_", ""), {"outputType": type_number(index)})


def add_n(draw: Draw) -> Model:
    dtype, dims = draw.choice(("f32", "i32")), draw.shape(1, empty=0)
    return Model("ADD_N", [operand(draw, dtype, dims) for _ in range(draw.integer(2, 4))], [Tensor(dtype)])


def bitcast(draw: Draw) -> Model:
    x = operand(draw, draw.choice(("f32", "i32")), draw.shape(1, empty=0))
    return Model("BITCAST", [x], [Tensor(draw.choice(("u32", "u16", "u8")))])


def local_response_normalization(draw: Draw) -> Model:
    x = operand(draw, "f32", draw.shape(4, 4, empty=0))
    options = {"radius": draw.integer(1, 3), "bias": 1.5, "alpha": draw.uniform(0.1, 1), "beta": draw.uniform(0.3, 1)}
    # The reference kernel drops the last element of the window.
    return Model(
        "LOCAL_RESPONSE_NORMALIZATION", [x], [x.result()], "LocalResponseNormalization", options, optimized=True
    )


def cumsum(draw: Draw) -> Model:
    dims = draw.shape(1)
    x = operand(draw, draw.choice(("f32", "i32", "i64")), dims)
    options = {"exclusive": draw.chance(), "reverse": draw.chance()}
    return Model("CUMSUM", [x, constant(draw.axis(len(dims)))], [x.result()], "Cumsum", options)


def segment(name: str, draw: Draw) -> Model:
    dims, count = draw.shape(1, empty=0), draw.integer(1, 5)
    x = operand(draw, draw.choice(("f32", "i32")), dims, 2)
    if name == "SEGMENT_SUM":
        return Model(name, [x, constant(np.cumsum([0, *draw.tensor("i32", [dims[0] - 1], 0, 1)]))], [x.result()])
    ids = draw.tensor("i32", dims[: draw.integer(1, len(dims))], -1, count - 1)
    return Model(name, [x, constant(ids), constant(count)], [x.result()])


def top_k(draw: Draw) -> Model:
    dims = draw.shape(1, empty=0)
    x = operand(draw, draw.choice(NUMBERS), dims)
    outputs = [x.result(), Tensor(draw.choice(("i32", "i16")))]
    return Model("TOPK_V2", [x, constant(draw.integer(1, dims[-1]))], outputs)


def unique(draw: Draw) -> Model:
    x, index = operand(draw, draw.choice(NUMBERS), [draw.integer(1, 30)]), draw.choice(("i32", "i64"))
    return Model("UNIQUE", [x], [x.result(), Tensor(index)], "Unique", {"idxOutType": type_number(index)})


def bucketize(draw: Draw) -> Model:
    x = operand(draw, draw.choice(("f32", "f64", "i32", "i64")), draw.shape())
    boundaries = sorted(draw.integer(-8, 8) / 2 for _ in range(draw.integer(1, 5)))
    return Model("BUCKETIZE", [x], [Tensor("i32")], "Bucketize", {"boundaries": boundaries})


def bitwise(name: str, draw: Draw) -> Model:
    dtype, dims = draw.choice(("i8", "u8", "i16", "u16", "i32", "u32")), draw.shape()
    x = Tensor(dtype, draw.tensor(dtype, dims, *limits(dtype)))
    return Model(name, [x, Tensor(dtype, draw.tensor(dtype, draw.broadcastable(dims), -2, 40))], [x.result()])


def reduce_window(draw: Draw) -> Model:
    dims, dtype = draw.shape(1, 3, 7, empty=0), draw.choice(("f32", "i32"))
    window = [constant(draw.tensor("i64", [len(dims)], 1, 2), "i64") for _ in range(3)]
    inputs = [operand(draw, dtype, dims, 2), operand(draw, dtype, [], 2).constant(), *window]
    return Model("REDUCE_WINDOW", inputs, [Tensor(dtype)], "ReduceWindow", {"reduceFunction": draw.integer(1, 4)})


def rfft(draw: Draw) -> Model:
    lengths = constant([2 ** draw.integer(0, 3), 2 ** draw.integer(1, 4)])
    return Model("RFFT2D", [operand(draw, "f32", draw.shape(2, 3, 9, empty=0), 1), lengths], [Tensor("c64")])


def random(name: str, draw: Draw) -> Model:
    seeds = {"seed": draw.integer(1, 1000), "seed2": draw.integer(-9, 9)}
    if name == "MULTINOMIAL":
        inputs = [operand(draw, "f32", draw.shape(2, 2, empty=0)), constant(draw.integer(1, 9))]
        return Model(name, inputs, [Tensor(draw.choice(("i32", "i64")))], "Random", seeds)
    # The reference writes normal values in pairs.
    return Model(name, [constant([*draw.shape(0, 2, empty=0), 2])], [Tensor("f32")], "Random", seeds)


ACTIVATIONS = "ELU GELU HARD_SWISH LEAKY_RELU LOGISTIC RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 TANH"
FUNCTIONS = "ABS CEIL COS EXP FLOOR LOG NEG ROUND RSQRT SIGN SIN SQRT SQUARE"
ARITHMETIC = "ADD DIV MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
SEGMENTS = "SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM"

MODELS: dict[str, ModelGenerator] = {
    **{name: partial(unary, name, REAL) for name in ACTIVATIONS.split()},
    **{name: partial(unary, name, ("f32", "f32", "i8", "i16", "i32")) for name in FUNCTIONS.split()},
    **{name: partial(normalization, name) for name in ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")},
    **{name: partial(binary, name, NUMBERS) for name in ARITHMETIC.split()},
    **{name: partial(binary, name, ("f32", "i32")) for name in ("ATAN2", "FLOOR_DIV", "FLOOR_MOD", "POW")},
    **{name: partial(binary, name, ("bool",)) for name in ("LOGICAL_AND", "LOGICAL_OR")},
    **{name: partial(bitwise, name) for name in ("BITWISE_XOR", "RIGHT_SHIFT")},
    **{name: partial(comparison, name) for name in COMPARISONS.split()},
    **{name: partial(reduction, name, NUMBERS) for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")},
    **{name: partial(reduction, name, ("bool",)) for name in ("REDUCE_ALL", "REDUCE_ANY")},
    **{name: partial(arg_extreme, name) for name in ("ARG_MAX", "ARG_MIN")},
    **{name: partial(segment, name) for name in SEGMENTS.split()},
    **{name: partial(conversion, name, ("c64",), ("f32",)) for name in ("REAL", "IMAG", "COMPLEX_ABS")},
    **{name: partial(random, name) for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")},
    "ADD_N": add_n,
    "BITCAST": bitcast,
    "BUCKETIZE": bucketize,
    "CAST": cast,
    "CUMSUM": cumsum,
    "DEQUANTIZE": partial(conversion, "DEQUANTIZE", ("f16", *QUANTIZED), ("f32",)),
    "FAKE_QUANT": fake_quant,
    "LOCAL_RESPONSE_NORMALIZATION": local_response_normalization,
    "LOGICAL_NOT": partial(unary, "LOGICAL_NOT", ("bool",)),
    "PRELU": prelu,
    "QUANTIZE": partial(conversion, "QUANTIZE", REAL, QUANTIZED),
    "REDUCE_WINDOW": reduce_window,
    "RFFT2D": rfft,
    "TOPK_V2": top_k,
    "UNIQUE": unique,
}
