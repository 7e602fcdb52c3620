"""StableHLO's and CHLO's elementwise operators and conversions, against XLA."""

import functools
from collections.abc import Sequence

from .case import DTYPES, Case
from .draw import COMPLEX, FLOATS, INTEGERS, NUMBERS, REALS, SIGNED, Draw, Generator
from .stablehlo_case import jax, tensor_type, traced, written

INEXACT = FLOATS + COMPLEX
BITS = (*INTEGERS, "bool")
WIDE_FLOATS = ("f32", "f64")
SMALL_TYPES = ("i4", "u4", "f8e4m3fn", "f8e5m2")


def function(name: str, arity: int, dtypes: Sequence[str], low: float, high: float, special: float, draw: Draw) -> Case:
    dtype, shape, share = draw.choice(dtypes), draw.shape(), draw.choice((0, special))
    inputs = [draw.tensor(dtype, shape, low, high, share) for _ in range(arity)]
    return traced(draw, name, getattr(jax().lax, name), *inputs, slack=4)


def family(
    names: str, arity: int, dtypes: Sequence[str], low: float = -4, high: float = 4, special: float = 0.3
) -> dict[str, Generator]:
    return {name: functools.partial(function, name, arity, dtypes, low, high, special) for name in names.split()}


def compare(draw: Draw) -> Case:
    dtype, shape = draw.choice((*REALS, "bool")), draw.shape()
    name = draw.choice(("eq", "ne", "lt", "le", "gt", "ge"))
    inputs = [draw.tensor(dtype, shape, special=0.6) for _ in range(2)]
    if dtype not in FLOATS or draw.chance():
        return traced(draw, name, getattr(jax().lax, name), *inputs)
    attributes = (
        f"{{comparison_direction = #stablehlo<comparison_direction {name.upper()}>, "
        "compare_type = #stablehlo<comparison_type TOTALORDER>}"
    )
    return written(draw, "stablehlo.compare", attributes, inputs, [tensor_type("bool", shape)])


def convert(draw: Draw) -> Case:
    source, target = (draw.choice((*REALS, "bool", *SMALL_TYPES)) for _ in range(2))
    values = draw.tensor(source, draw.shape(), -300, 300, special=0.3)
    return traced(draw, f"convert to {target}", lambda x: jax().lax.convert_element_type(x, DTYPES[target]), values)


def bitcast(draw: Draw) -> Case:
    source, target = draw.choice((*REALS, "i4", "u4")), draw.choice((*INTEGERS, "i4", "u4"))
    ratio = int(target[1:]) // int(source.lstrip("bfiu"))
    values = draw.tensor(source, draw.shape() + [ratio] * (ratio > 1), -100, 100)
    return traced(draw, f"bitcast to {target}", lambda x: jax().lax.bitcast_convert_type(x, DTYPES[target]), values)


def reduce_precision(draw: Draw) -> Case:
    exponent, mantissa, size = draw.integer(2, 12), draw.integer(0, 25), draw.choice((0.01, 4, 300))
    values = draw.tensor(draw.choice(FLOATS), draw.shape(), -size, size, special=0.2)
    reduced = functools.partial(jax().lax.reduce_precision, exponent_bits=exponent, mantissa_bits=mantissa)
    return traced(draw, f"e{exponent}m{mantissa}", reduced, values, slack=0)


def select(draw: Draw) -> Case:
    dtype, shape = draw.choice((*NUMBERS, "bool")), draw.shape()
    condition = draw.tensor("bool", draw.choice((shape, [])))
    return traced(draw, "select", jax().lax.select, condition, draw.tensor(dtype, shape), draw.tensor(dtype, shape))


def clamp(draw: Draw) -> Case:
    dtype, shape = draw.choice(REALS), draw.shape()
    inputs = [draw.tensor(dtype, part, special=0.2) for part in (draw.choice((shape, [])), shape, [])]
    return written(draw, "stablehlo.clamp", "", inputs, [tensor_type(dtype, shape)])


def rounding(draw: Draw) -> Case:
    method = jax().lax.RoundingMethod(draw.integer(0, 1))
    values = draw.tensor(draw.choice(FLOATS), draw.shape(), special=0.5)
    return traced(draw, method.name, lambda x: jax().lax.round(x, method), values)


GENERATORS: dict[str, Generator] = {
    **family("abs sign", 1, INEXACT + SIGNED),
    **family("neg square", 1, NUMBERS),
    **family("sin cos tan tanh exp expm1 log log1p sqrt rsqrt logistic", 1, INEXACT),
    **family("asin acos atan sinh cosh asinh acosh atanh", 1, INEXACT),
    **family("floor ceil cbrt is_finite erf erfc bessel_i0e bessel_i1e", 1, FLOATS),
    **family("erf_inv", 1, FLOATS, -0.99, 0.99),
    **family("lgamma digamma", 1, FLOATS, 0.1, 9, special=0),
    **family("real imag conj", 1, COMPLEX),
    **family("bitwise_not", 1, BITS),
    **family("population_count clz", 1, INTEGERS, -300, 300),
    **family("add sub mul div max min", 2, NUMBERS, -50, 50),
    **family("rem", 2, REALS, -50, 50),
    **family("pow", 2, INEXACT),
    **family("atan2", 2, FLOATS),
    **family("nextafter", 2, FLOATS, special=0),
    **family("complex", 2, WIDE_FLOATS),
    **family("igamma igammac", 2, WIDE_FLOATS, 0.1, 9, special=0),
    **family("zeta", 2, WIDE_FLOATS, 1.5, 6, special=0),
    **family("bitwise_and bitwise_or bitwise_xor", 2, BITS, -300, 300),
    **family("shift_left shift_right_arithmetic shift_right_logical", 2, INTEGERS, -3, 70),
    **{case.__name__: case for case in (compare, convert, bitcast, reduce_precision, select, clamp, rounding)},
}
