"""Prints small cases with LiteRT's results, one a line, for the unit tests of the TFLite operators.

cd scripts && python -m differential.tflite_cases > ../src/runtime/ops/tflite/cases.jsonl
"""

import json
import math
import re
from typing import Any

import numpy as np

from .case import Array, Skip, to_json
from .draw import Draw
from .tflite import MODELS
from .tflite_model import Model, Tensor, solve

DRAWS = 300
# Cases are drawn as near to this many elements as can be.
ELEMENTS = 16
MOST_ELEMENTS = 300
ENUMS = {
    "padding": "SAME VALID",
    "fused_activation_function": "NONE RELU RELU_N1_TO_1 RELU6 TANH",
    "mode": "REFLECT SYMMETRIC",
    "combiner": "SUM MEAN SQRTN",
    "type": "UNKNOWN SPARSE DENSE",
    "reduce_function": "UNSUPPORTED ADD MUL MINIMUM MAXIMUM",
}


def size(model: Model) -> int:
    sizes = [tensor.data.size for tensor in model.inputs if tensor and tensor.data is not None]
    return sum(sizes) if all(sizes) else 0


def shorten(model: Model) -> None:
    """Rounds the numbers that would take many digits to write."""
    for tensor in (*model.inputs, *model.outputs, *model.intermediates):
        if tensor:
            tensor.scales = [scale if math.log2(scale) % 1 == 0 else float(f"{scale:.4g}") for scale in tensor.scales]
            if tensor.dtype == "f32" and tensor.data is not None:
                tensor.data = np.asarray(tensor.data.round(2))


def row(tensor: Tensor, data: Array | None) -> list[Any]:
    """The type, shape and values; then any scales, zero point and axis."""
    data = np.zeros(0, np.int8) if data is None else data
    values = [float(str(value)) for value in data.flat] if tensor.dtype == "f32" else to_json(data)["values"]
    values = [str(value) if isinstance(value, float) and not math.isfinite(value) else value for value in values]
    quantization = [tensor.scales, tensor.zero_point, tensor.axis] if tensor.scales else []
    return [tensor.dtype, data.shape, values, *quantization]


def line(model: Model) -> str:
    shorten(model)
    expected = solve(model)[1]
    attrs = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in model.options.items()}
    attrs |= {key: names.split()[attrs[key]] for key, names in ENUMS.items() if key in attrs}
    inputs = [tensor and row(tensor, tensor.data) for tensor in model.inputs]
    outputs = [row(tensor, data) for tensor, data in zip(model.outputs, expected, strict=True)]
    intermediates = [row(tensor, None) for tensor in model.intermediates]
    return json.dumps([model.operator, attrs, inputs, outputs, intermediates], separators=(",", ":"))


def main() -> None:
    for generator in MODELS.values():
        models = [generator(Draw([number])) for number in range(DRAWS)]
        tried = set()
        for model in sorted(models, key=lambda model: abs(size(model) - ELEMENTS)):
            # An operator that only moves elements needs one case, and any other one for each mix of types.
            computes = any(tensor.scales != first.scales for tensor in model.outputs if (first := model.inputs[0]))
            form = [tensor.dtype for tensor in model.inputs[:2] if tensor and tensor.scales]
            key = tuple(form) if computes or model.table.endswith(("2D", "Bilinear", "Connected")) else ()
            if key not in tried and 0 < size(model) <= MOST_ELEMENTS:
                try:
                    print(line(model))
                    tried.add(key)
                except Skip:
                    if key:
                        tried.add(key)


if __name__ == "__main__":
    main()
