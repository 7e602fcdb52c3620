"""One model with its feeds and the reference's results, and tensors in tensorscope's JSON form."""

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "string": np.dtype(object),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
    **{
        "f" + name.removeprefix("float").replace("_", ""): np.dtype(getattr(ml_dtypes, name))
        for name in dir(ml_dtypes)
        if name.startswith("float")
    },
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}

# Relative and absolute: what a few roundings in that type explain.
TOLERANCES = {"f64": 1e-9, "c128": 1e-9, "f32": 2e-5, "c64": 2e-5, "f16": 4e-3, "bf16": 3e-2}


class Skip(Exception):
    """The reference cannot run what was drawn, so there is nothing to compare with."""


@dataclass
class Case:
    description: str
    model: bytes
    feeds: dict[str, Array]
    # None if the reference refuses this input, which tensorscope must then do too.
    expected: Sequence[Array] | None
    suffix: str = ".pb"
    # Without these, the graph's own outputs.
    fetch: Sequence[str] = ()
    graph: str | None = None
    # Further arguments of `tensorscope run`.
    flags: Sequence[str] = ()
    # Multiplies the tolerance of each float type; 0 asks for equal values.
    slack: float = 1.0
    int_tolerance: int = 0
    # The same GraphDef with some shapes and integers filled in, from which the results' shapes are to be inferred.
    shaped_model: bytes | None = None


def dtype_name(array: Array) -> str:
    return "string" if array.dtype.kind in "SU" else NAMES[array.dtype]


def _float_to_json(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def _string_to_json(value: bytes | str) -> dict[str, str]:
    return {"base64": base64.b64encode(value.encode() if isinstance(value, str) else value).decode()}


def to_json(array: Array) -> dict[str, Any]:
    name = dtype_name(array)
    encoders: dict[str, Callable[[Any], Any]] = {
        "bool": bool,
        "string": _string_to_json,
        "i": int,
        "u": int,
        "c": lambda value: [_float_to_json(float(value.real)), _float_to_json(float(value.imag))],
    }
    encode = encoders.get(name) or encoders.get(name[0]) or (lambda value: _float_to_json(float(value)))
    return {"dtype": name, "shape": list(array.shape), "values": [encode(value) for value in array.flat]}


def from_json(tensor: dict[str, Any]) -> Array:
    name, values = tensor["dtype"], tensor["values"]
    if name == "string":
        values = [base64.b64decode(value["base64"]) if isinstance(value, dict) else value.encode() for value in values]
    elif name[0] == "c":
        values = [complex(float(real), float(imaginary)) for real, imaginary in values]
    elif name[0] == "f" or name == "bf16":
        values = [float(value) for value in values]
    return np.array(values, DTYPES[name]).reshape(tensor["shape"])
