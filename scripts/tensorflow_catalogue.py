"""Write src/model/catalogue/tensorflow.tsv from the operator registry of the installed TensorFlow.

The table holds facts only: the names, counts and types of operands and results, attribute defaults and
statefulness. src/model/catalogue/tensorflow.rs describes its columns.
"""

import inspect
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import test_ops

TABLE = Path(__file__).resolve().parent.parent / "src/model/catalogue/tensorflow.tsv"
PREFIXES = {"bfloat": "bf", "float8_": "f8", "float4_": "f4", "float": "f", "complex": "c", "uint": "u", "int": "i"}


def type_name(number: int) -> str:
    """Our name of a DataType. A quantized one is its storage type, a slash and its own name."""
    if number == 0:
        return "?"
    name: str = tf.as_dtype(number).base_dtype.name
    plain = name.removeprefix("q")
    ours = next((short + plain.removeprefix(long) for long, short in PREFIXES.items() if plain.startswith(long)), plain)
    return ours if plain == name else f"{ours}/{name}"


def argument(arg: Any) -> str:
    if arg.type_list_attr:
        return f"{arg.name}:${arg.type_list_attr}..."
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}:{count}{f'${arg.type_attr}' if arg.type_attr else type_name(arg.type)}"


def json_value(kind: str, value: Any) -> object:
    """An attribute's value for JSON; None for the kinds that the table leaves out."""
    match kind:
        case "list":
            return [json_value(field.name, item) for field, items in value.ListFields() for item in items]
        case "s":
            return value.decode()
        case "i" | "b":
            return value
        case "f":
            return float(str(np.float32(value))) if math.isfinite(value) else {"float": str(value)}
        case "type":
            return {"type": type_name(value)}
        case "shape":
            return {"shape": None if value.unknown_rank else [dim.size for dim in value.dim]}
    return None


def row(op: Any) -> str:
    given = ((attr.name, attr.default_value, attr.default_value.WhichOneof("value")) for attr in op.attr)
    values = {name: json_value(kind, getattr(default, kind)) for name, default, kind in given if kind}
    defaults = {name: value for name, value in values.items() if value is not None}
    columns = [
        op.name,
        "stateful" if op.is_stateful else "",
        " ".join(map(argument, op.input_arg)),
        " ".join(map(argument, op.output_arg)),
        json.dumps(defaults, separators=(",", ":")),
    ]
    return "\t".join(columns) + "\n"


def main() -> None:
    registry = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    only_for_tests = {name for name, member in vars(test_ops).items() if inspect.isfunction(member)}
    real = [op for op in registry.op if op.name not in only_for_tests and ">" not in op.name]
    TABLE.write_text("".join(row(op) for op in sorted(real, key=lambda op: op.name)))
    print(f"{len(real)} operators of TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
