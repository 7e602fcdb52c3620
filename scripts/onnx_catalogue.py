"""Writes the table of ONNX operators from the schemas that the onnx and onnxruntime packages hold.

Usage: python scripts/onnx_catalogue.py > crates/core/src/model/catalogue/onnx.tsv
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

DOMAINS = {"", "ai.onnx.ml", "ai.onnx.preview", "com.microsoft"}
# The attributes that hold the number of an element type, and the numbers that occur as defaults.
TYPE_KEYS = {"dtype", "output_dtype", "output_datatype", "stash_type"}
TYPE_NAMES = {1: "f32", 6: "i32"}


def names(parameters: list[Any]) -> str:
    return " ".join(
        parameter.name.rstrip(".").replace(" ", "_") + ("..." if parameter.option.name == "Variadic" else "")
        for parameter in parameters
    )


def spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(spelled, value))
    if isinstance(value, bytes):
        return value.decode()
    return str(np.float32(value) if isinstance(value, float) else value)


def defaults(schema: Any) -> Iterator[str]:
    for key, attribute in sorted(schema.attributes.items()):
        default = onnx.AttributeProto.FromString(attribute._default_value)
        if default.type:
            value = onnx.helper.get_attribute_value(default)
            text = spelled(TYPE_NAMES.get(value, value) if key in TYPE_KEYS else value)
            if text and " " not in text:
                yield f"{key}={text}"


def main() -> None:
    schemas = {}
    for schema in [*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]:
        if schema.domain in DOMAINS:
            schemas[f"{schema.domain}.{schema.name}".lstrip("."), schema.since_version] = schema
    print("# Written by scripts/onnx_catalogue.py: name, first version, operands, results, defaults.")
    previous = None
    for (name, version), schema in sorted(schemas.items()):
        fields = [names(schema.inputs), names(schema.outputs), " ".join(defaults(schema))]
        if (name, fields) != previous:
            print("\t".join([name, str(version), *fields]).rstrip())
        previous = (name, fields)


if __name__ == "__main__":
    main()
