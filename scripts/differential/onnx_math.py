"""ONNX's elementwise operators, reductions, products and transforms."""

from functools import partial

import numpy as np

from .case import DTYPES, Case
from .draw import Draw, Generator
from .onnx_op import FLOATS, NUMBERS, Attributes, floats, ints, operator, type_number

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish Neg Reciprocal Relu
Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh com.microsoft.Gelu"""
PARAMETERS = {
    "Celu": "alpha",
    "Elu": "alpha",
    "HardSigmoid": "alpha beta",
    "LeakyRelu": "alpha",
    "Selu": "alpha gamma",
    "Shrink": "bias lambd",
    "ThresholdedRelu": "alpha",
    "com.microsoft.QuickGelu": "alpha",
}
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul PRelu Sub Sum"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
EQUATIONS = ("ij,jk", "bij,bjk->bki", "ii->i", "...ij->...ji", "ij,jk,kl->il", "i,i", "...i,...i->...")


def unary(name: str, draw: Draw) -> Case:
    attributes: Attributes = {key: draw.uniform(0.1, 2) for key in PARAMETERS.get(name, "").split() if draw.chance()}
    # ONNX Runtime shrinks doubles in single precision.
    data = draw.tensor("f32" if name == "Shrink" else draw.choice(FLOATS), draw.shape(), -2, 2, 0.3 * (name == "IsNaN"))
    return operator(name, [data], slack=4, **attributes)


def binary(name: str, dtypes: tuple[str, ...], draw: Draw) -> Case:
    dtype, shape = draw.choice(dtypes), draw.shape()
    right = draw.tensor(dtype, draw.broadcastable(shape), 1 if name == "Div" else -4)
    return operator(name, [draw.tensor(dtype, shape), right])


def recent(name: str, arity: int, draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    return operator(name, [draw.tensor("f32", shape, -0.9) for _ in range(arity)], version=29, by_specification=True)


def modulo(draw: Draw) -> Case:
    dtype, shape = draw.choice(NUMBERS), draw.shape()
    divisor = draw.tensor(dtype, shape, 1, 4) * draw.choice((1, -1))
    return operator("Mod", [draw.tensor(dtype, shape, -9, 9), divisor], fmod=int(dtype[0] == "f" or draw.chance()))


def power(draw: Draw) -> Case:
    shape = draw.shape()
    return operator("Pow", [draw.tensor(draw.choice(FLOATS), shape, 0.1), draw.tensor(draw.choice(NUMBERS), shape)])


def shift(draw: Draw) -> Case:
    shape = draw.shape()
    inputs = [draw.tensor("u8", shape, 0, 255), draw.tensor("u8", shape, 0, 7)]
    return operator("BitShift", inputs, direction=draw.choice(("LEFT", "RIGHT")))


def clip(draw: Draw) -> Case:
    data = draw.tensor("f32", draw.shape())
    if draw.chance():
        return operator("Clip", [data], version=10, min=-1.0, max=draw.uniform(0, 2))
    return operator("Clip", [data, *(draw.tensor("f32", []) if draw.chance(0.8) else None for _ in range(2))])


def where(draw: Draw) -> Case:
    shape = draw.shape()
    return operator("Where", [draw.tensor(dtype, draw.broadcastable(shape)) for dtype in ("bool", "f32", "f32")])


def with_bias(name: str, draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    return operator(name, [draw.tensor("f32", shape), draw.tensor("f32", shape[-1:])])


def cast(name: str, draw: Draw) -> Case:
    choices = (*NUMBERS, "bool", "i8", "string")
    data = draw.tensor(draw.choice(NUMBERS), draw.shape(), -99, 99)
    target = np.zeros([0], DTYPES[draw.choice(choices)])
    if name == "CastLike":
        return operator(name, [data, target])
    return operator(name, [data], to=type_number(target))


def reduction(name: str, draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    data = draw.tensor(draw.choice(("f32", "f64")), shape, 0.1 if "Log" in name else -2, 2)
    axes, keep = draw.axes(len(shape)), draw.integer(0, 1)
    if draw.chance():
        return operator(name, [data], version=11, axes=axes or None, keepdims=keep, slack=8)
    return operator(name, [data, ints(axes)], keepdims=keep, noop_with_empty_axes=int(draw.chance(0.2)), slack=8)


def arg_extreme(name: str, draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    flags: Attributes = {key: draw.integer(0, 1) for key in ("keepdims", "select_last_index")}
    return operator(name, [draw.tensor("i32", shape, 0, 2)], axis=draw.axis(len(shape)), **flags)


def running(name: str, draw: Draw) -> Case:
    shape = draw.shape(1)
    inputs = [draw.tensor("f32", shape, -1.5, 1.5), ints(draw.axis(len(shape)))]
    return operator(name, inputs, version=26, exclusive=draw.integer(0, 1), reverse=draw.integer(0, 1), slack=4)


def top_k(draw: Draw) -> Case:
    shape = draw.shape(1, empty=0)
    axis = draw.axis(len(shape))
    inputs = [draw.tensor(draw.choice(("f32", "i64")), shape), ints([draw.integer(1, shape[axis])])]
    return operator("TopK", inputs, outputs=2, axis=axis, largest=draw.integer(0, 1))


def matmul(draw: Draw) -> Case:
    dtype, batch = draw.choice(("f32", "f64", "i32")), draw.shape(0, 2, empty=0)
    rows, depth, columns = (draw.integer(1, 9) for _ in range(3))
    left = [depth] if draw.chance(0.2) else [*draw.broadcastable(batch), rows, depth]
    right = [depth] if draw.chance(0.2) else [*draw.broadcastable(batch), depth, columns]
    return operator("MatMul", [draw.tensor(dtype, left), draw.tensor(dtype, right)], slack=4)


def gemm(name: str, draw: Draw) -> Case:
    rows, depth, columns = (draw.integer(1, 9) for _ in range(3))
    left, right = draw.tensor("f32", [rows, depth]), draw.tensor("f32", [depth, columns])
    flip_left, flip_right = draw.integer(0, 1), draw.integer(0, 1)
    inputs = [left.T.copy() if flip_left else left, right.T.copy() if flip_right else right]
    attributes: Attributes = {"transA": flip_left, "transB": flip_right, "alpha": draw.uniform(0.5, 2)}
    if name.endswith("Gemm"):
        inputs.append(draw.tensor("f32", draw.broadcastable([rows, columns])))
        attributes["beta"] = draw.uniform(0.5, 2)
    if name.endswith("FusedGemm"):
        attributes |= {"activation": "LeakyRelu", "activation_alpha": 0.2}
    return operator(name, inputs, slack=4, **attributes)


def batch_transposed(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [2, 3, 2]), draw.tensor("f32", [2, 3, 2])]
    flags: Attributes = {key: draw.integer(0, 1) for key in ("transA", "transB")}
    return operator("com.microsoft.FusedMatMul", inputs, transBatchA=1, transBatchB=1, **flags)


def grouped(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [2, 3]), draw.tensor("f32", [2, 3, 2]), draw.tensor("i64", [2, 2], 0, 1)]
    return operator("GroupedMatMul", [*inputs, draw.tensor("f32", [2, 2])], version=29, by_specification=True)


def einsum(draw: Draw) -> Case:
    equation = draw.choice(EQUATIONS)
    sizes = {label: draw.integer(1, 4) for label in "bijkl."}
    terms = equation.split("->")[0].replace("...", ".").split(",")
    inputs = [draw.tensor("f32", [sizes[label] for label in term]) for term in terms]
    return operator("Einsum", inputs, equation=equation, slack=8)


def fourier(draw: Draw) -> Case:
    parts = draw.integer(1, 2)
    data = draw.tensor("f32", [1, draw.integer(2, 9), draw.integer(2, 4), parts])
    length, axis = ints(draw.integer(2, 9)) if draw.chance() else None, draw.integer(1, 2)
    flags: Attributes = {"onesided": 1} if parts == 1 and draw.chance() else {"inverse": draw.integer(0, 1)}
    if draw.chance():
        return operator("DFT", [data, length], version=17, axis=axis, slack=20, **flags)
    return operator("DFT", [data, length, ints(axis)], slack=20, **flags)


def short_time(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [1, draw.integer(6, 20), 1]), ints(draw.integer(1, 3)), draw.tensor("f32", [4])]
    return operator("STFT", inputs, onesided=draw.integer(0, 1), slack=20)


def mel_weights(draw: Draw) -> Case:
    sizes = [ints(draw.integer(2, 9)), ints(draw.choice((8, 16, 64))), ints(8000)]
    return operator("MelWeightMatrix", [*sizes, floats(draw.uniform(0, 300)), floats(draw.uniform(2000, 3900))])


def window(name: str, draw: Draw) -> Case:
    return operator(name, [ints(draw.integer(3, 12))], periodic=draw.integer(0, 1))


def infinite(draw: Draw) -> Case:
    flags: Attributes = {key: draw.integer(0, 1) for key in ("detect_positive", "detect_negative")}
    return operator("IsInf", [draw.tensor("f32", draw.shape(), special=0.8)], **flags)


GENERATORS: dict[str, Generator] = {
    **{name: partial(unary, name) for name in (*UNARY.split(), *PARAMETERS)},
    **{name: partial(binary, name, NUMBERS) for name in BINARY.split()},
    **{name: partial(binary, name, ("bool",)) for name in ("And", "Or", "Xor")},
    **{f"Bitwise{name}": partial(binary, f"Bitwise{name}", ("i32", "u8")) for name in ("And", "Or", "Xor")},
    **{name: partial(recent, name, 1) for name in ("Expm1", "Log1p", "LogCumSumExp", "Swish")},
    **{name: partial(recent, name, 2) for name in ("GeGLU", "SwiGLU")},
    **{name: partial(with_bias, f"com.microsoft.{name}") for name in ("BiasGelu", "FastGelu")},
    **{name: partial(cast, name) for name in ("Cast", "CastLike")},
    **{f"Reduce{name}": partial(reduction, f"Reduce{name}") for name in REDUCTIONS.split()},
    **{name: partial(arg_extreme, name) for name in ("ArgMax", "ArgMin")},
    **{name: partial(running, name) for name in ("CumProd", "CumSum")},
    **{name: partial(gemm, name) for name in ("Gemm", "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul")},
    **{name: partial(window, name) for name in ("BlackmanWindow", "HammingWindow", "HannWindow")},
    "BitCast": lambda draw: operator("BitCast", [draw.tensor("f32", draw.shape())], version=26, to=6),
    "BitShift": shift,
    "BitwiseNot": lambda draw: operator("BitwiseNot", [draw.tensor("i32", draw.shape())]),
    "Clip": clip,
    "DFT": fourier,
    "Det": lambda draw: operator("Det", [draw.tensor("f32", [2, 3, 3])], slack=20),
    "Einsum": einsum,
    "FusedMatMul-batches": batch_transposed,
    "Gelu": lambda draw: operator("Gelu", [draw.tensor("f32", [5])], approximate=draw.choice(("none", "tanh"))),
    "GroupedMatMul": grouped,
    "IsInf": infinite,
    "MatMul": matmul,
    "MelWeightMatrix": mel_weights,
    "Mod": modulo,
    "Not": lambda draw: operator("Not", [draw.tensor("bool", draw.shape())]),
    "Pow": power,
    "STFT": short_time,
    "TopK": top_k,
    "Where": where,
}
