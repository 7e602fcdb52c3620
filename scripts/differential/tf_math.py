"""TensorFlow's elementwise operators."""

from collections.abc import Sequence

import numpy as np

from .case import Array
from .draw import ANY, COMPLEX, FLOATS, INDICES, INTEGERS, NUMBERS, REALS, SIGNED, Draw, Generator
from .tf_op import Arguments, DrawArguments, family, tf_dtype

INEXACT = FLOATS + COMPLEX
WIDE_FLOATS = ("f32", "f64")


def specials(draw: Draw) -> float:
    return draw.choice((0, 0.3))


def unary(
    dtypes: Sequence[str], low: float = -4, high: float = 4, name: str = "x", special: bool = True
) -> DrawArguments:
    return lambda draw: {name: draw.tensor(draw.choice(dtypes), draw.shape(), low, high, special * specials(draw))}


def binary(
    dtypes: Sequence[str], low: float = -4, high: float = 4, names: Sequence[str] = "xy", special: bool = True
) -> DrawArguments:
    def arguments(draw: Draw) -> Arguments:
        dtype, shape, share = draw.choice(dtypes), draw.shape(), special * specials(draw)
        return {name: draw.tensor(dtype, draw.broadcastable(shape), low, high, share) for name in names}

    return arguments


def same_shape(dtypes: Sequence[str], *names: str, low: float = -4, high: float = 4) -> DrawArguments:
    def arguments(draw: Draw) -> Arguments:
        dtype, shape = draw.choice(dtypes), draw.shape()
        return {name: draw.tensor(dtype, shape, low, high) for name in names}

    return arguments


def division(draw: Draw) -> Arguments:
    """Leaves out the least integer divided by -1, which stops TensorFlow's process."""
    dtype = draw.choice(NUMBERS)
    arguments = binary([dtype], -50, 50, special=dtype[0] != "i")(draw)
    if draw.chance(0.9) and dtype[0] in "iu":
        arguments["y"] = np.where(arguments["y"] == 0, 3, arguments["y"]).astype(arguments["y"].dtype)
    return arguments


def power(draw: Draw) -> Arguments:
    dtype = draw.choice(INEXACT + SIGNED)
    arguments = binary([dtype], -1 if draw.chance(0.3) else 0, 5, special=dtype[0] != "i")(draw)
    if draw.chance(0.3):
        arguments["y"] = np.array(draw.choice((2, 3)), arguments["y"].dtype)
    return arguments


def equality(draw: Draw) -> Arguments:
    dtype = draw.choice(ANY)
    arguments = binary([dtype], 0, 2)(draw) | {"incompatible_shape_error": draw.chance()}
    return arguments | ({"x": draw.tensor(dtype, [2]), "y": draw.tensor(dtype, [3])} if draw.chance(0.2) else {})


def cast(draw: Draw) -> Arguments:
    """For a float outside a narrow or unsigned type, TensorFlow's result depends on the element's position."""
    source, target = (draw.choice((*NUMBERS, "bool")) for _ in range(2))
    bounded = source[0] not in "iu" and target[0] in "iu" and (target not in INDICES or source[0] == "c")
    low, high = (-100 * (target[0] == "i"), 100) if bounded else (-1000, 1000)
    values = draw.tensor(source, draw.shape(), low, high, 0 if bounded else 0.2)
    return {"x": values, "DstT": tf_dtype(target), "Truncate": draw.chance(0.3)}


def clip(draw: Draw) -> Arguments:
    dtype, shape = draw.choice(REALS), draw.shape()
    low, high = (draw.tensor(dtype, draw.choice((shape, []))) for _ in range(2))
    return {"t": draw.tensor(dtype, shape), "clip_value_min": low, "clip_value_max": high}


def complex_part(draw: Draw) -> Arguments:
    dtype, part = draw.choice((("c64", "f32"), ("c128", "f64")))
    return {"input": draw.tensor(dtype, draw.shape()), "Tout": tf_dtype(part)}


def complex_abs(draw: Draw) -> Arguments:
    arguments = complex_part(draw)
    return {"x": arguments["input"], "Tout": arguments["Tout"]}


def make_complex(draw: Draw) -> Arguments:
    dtype, part = draw.choice((("c64", "f32"), ("c128", "f64")))
    return binary([part], names=("real", "imag"))(draw) | {"Tout": tf_dtype(dtype)}


def polygamma(draw: Draw) -> Arguments:
    arguments = binary(WIDE_FLOATS, 0.1, 6, "ax")(draw)
    return arguments | {"a": np.floor(arguments["a"])}


def incomplete_beta(draw: Draw) -> Arguments:
    arguments = same_shape(WIDE_FLOATS, "a", "b", "x", low=0.1, high=10)(draw)
    return arguments | {"x": arguments["x"] / 10}


def add_n(draw: Draw) -> Arguments:
    dtype, shape = draw.choice(NUMBERS), draw.shape()
    inputs: list[Array] = [draw.tensor(dtype, shape, 0, 4) for _ in range(draw.integer(1, 5))]
    return {"inputs": inputs}


GENERATORS: dict[str, Generator] = {
    **family("Abs Neg Sign Square", unary(NUMBERS), 1),
    **family("Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid", unary(INEXACT)),
    **family("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh", unary(INEXACT, -1.5, 1.5)),
    **family("Floor Ceil Rint IsNan IsInf IsFinite", unary(FLOATS), 0),
    **family("Round", unary(FLOATS + SIGNED), 0),
    # TensorFlow's 64-bit error function of an infinity is NaN, where XLA gives ±1 as we do.
    **family("Erf", lambda draw: draw.choice((unary(FLOATS, special=False), unary(["f32"])))(draw)),
    **family("Erfc Lgamma", unary(FLOATS)),
    **family("Digamma", unary(FLOATS, 0.05, 30)),
    **family("Erfinv Ndtri", unary(WIDE_FLOATS, -0.2, 1)),
    **family("BesselI0 BesselI1 BesselI0e BesselI1e BesselJ0 BesselJ1", unary(WIDE_FLOATS, -50, 50, special=False)),
    **family("BesselK0 BesselK1 BesselK0e BesselK1e BesselY0 BesselY1", unary(WIDE_FLOATS, 0.01, 20, special=False)),
    **family("Relu Relu6", unary(REALS, -8, 8, "features"), 0),
    **family("Elu Selu Softplus Softsign", unary(FLOATS, -20, 20, "features")),
    **family("LeakyRelu", lambda draw: unary(FLOATS, name="features")(draw) | {"alpha": draw.uniform(-1, 2)}),
    **family("LogicalNot", unary(["bool"])),
    **family("Invert PopulationCount", unary(INTEGERS, -999, 999)),
    **family("Conj", unary(COMPLEX, name="input"), 0),
    **family("Real Imag Angle", complex_part),
    **family("ComplexAbs", complex_abs),
    **family("Complex", make_complex, 0),
    **family("Cast", cast, 0),
    **family("Add", binary((*NUMBERS, "string"))),
    **family("AddV2 Sub Mul SquaredDifference", binary(NUMBERS)),
    **family("Maximum Minimum Less LessEqual Greater GreaterEqual", binary(REALS), 0),
    **family("Div RealDiv TruncateDiv FloorDiv Mod TruncateMod FloorMod", division),
    **family("Pow", power),
    **family("Atan2", binary(FLOATS)),
    **family("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", binary(INEXACT)),
    **family("Igamma Igammac", binary(WIDE_FLOATS, 0.1, 12, "ax")),
    **family("Zeta", binary(WIDE_FLOATS, 1.1, 8, "xq")),
    **family("Polygamma", polygamma),
    **family("Betainc", incomplete_beta),
    **family("NextAfter", binary(WIDE_FLOATS, names=("x1", "x2")), 0),
    **family("LogicalAnd LogicalOr", binary(["bool"])),
    **family("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", binary(INTEGERS, -9, 70)),
    **family("Equal NotEqual", equality),
    **family("ApproximateEqual", lambda draw: same_shape(WIDE_FLOATS, "x", "y")(draw) | {"tolerance": 2.0}),
    **family("ClipByValue", clip, 0),
    **family("AddN", add_n),
    **family("ReluGrad Relu6Grad LeakyReluGrad", same_shape(FLOATS, "gradients", "features", high=8)),
    **family("SoftplusGrad SoftsignGrad", same_shape(FLOATS, "gradients", "features")),
    **family("EluGrad SeluGrad", same_shape(FLOATS, "gradients", "outputs", low=-1)),
    **family("SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad", same_shape(FLOATS, "y", "dy")),
}
