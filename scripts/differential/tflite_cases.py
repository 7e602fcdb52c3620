"""Prints small cases with LiteRT's results, one a line, for the unit tests of the TFLite operators.

cd scripts && python -m differential.tflite_cases > ../crates/engine/src/runtime/ops/tflite/cases.jsonl

A case on which the two sets of kernels agree is printed once, and any other once for each set.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .case import TOLERANCES, Array, Skip
from .draw import Draw
from .record import Entry, line, row
from .tflite import MODELS
from .tflite_model import KERNEL_SETS, TYPES, Model, ModelGenerator, Tensor, isolated, results

DRAWS = 300
# Cases are drawn as near to this many elements as can be.
ELEMENTS = 16
MOST_ELEMENTS = 400
# How many cases of one form are tried in the search for one on which the sets differ.
MOST_TRIES = 25
ENUMS = {
    "padding": "SAME VALID",
    "fused_activation_function": "NONE RELU RELU_N1_TO_1 RELU6 TANH",
    "mode": "REFLECT SYMMETRIC",
    "combiner": "SUM MEAN SQRTN",
    "type": "UNKNOWN SPARSE DENSE",
    "reduce_function": "UNSUPPORTED ADD MUL MINIMUM MAXIMUM",
}

# The results of each set that can run a model.
Results = dict[str, list[Array]]


class NarrowDraw(Draw):
    """Draws sizes from the low end of their ranges."""

    def integer(self, least: int, greatest: int) -> int:
        return super().integer(least, min(greatest, least + 3) if 0 < least < greatest < 100 else greatest)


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


def typed_row(tensor: Tensor, data: Array | None) -> list[Any]:
    quantization = [tensor.scales, tensor.zero_point, tensor.axis] if tensor.scales else []
    return [tensor.dtype, *row(np.zeros(0, np.int8) if data is None else data)[1:], *quantization]


def attributes(model: Model) -> dict[str, Any]:
    attrs = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in model.options.items()}
    attrs |= {key: names.split()[attrs[key]] for key, names in ENUMS.items() if key in attrs}
    attrs |= {key: {"dtype": TYPES.split()[value]} for key, value in attrs.items() if key.endswith("_type")}
    if model.intermediates:
        attrs["intermediates"] = [{"type": typed_row(tensor, None)} for tensor in model.intermediates]
    return attrs


def entry(model: Model, outputs: Sequence[Array]) -> Entry:
    constants = [index for index, tensor in enumerate(model.inputs) if tensor and tensor.role == "constant"]
    case = {
        "op": model.operator,
        "attrs": attributes(model),
        "inputs": [tensor and typed_row(tensor, tensor.data) for tensor in model.inputs],
        "constants": constants,
        "outputs": [typed_row(tensor, data) for tensor, data in zip(model.outputs, outputs, strict=True)],
    }
    return {key: value for key, value in case.items() if value}


def run_both(model: Model) -> Results:
    found = {}
    for kernels in KERNEL_SETS:
        try:
            found[kernels] = results(model, kernels)
        except (RuntimeError, ValueError):
            continue
    return found


def is_close(a: Array, b: Array) -> bool:
    if a.dtype.kind in "fc":
        return bool(np.allclose(a, b, TOLERANCES["f32"] / 4, TOLERANCES["f32"] / 4, equal_nan=True))
    return bool(np.array_equal(a, b))


def differ(found: Results) -> bool:
    return len(found) == 2 and not all(map(is_close, *found.values()))


def best_case(models: Sequence[Model]) -> tuple[Model, Results]:
    """The first on which the sets differ, or else the first that runs."""
    first = None
    for model in models:
        shorten(model)
        found = run_both(model)
        if differ(found):
            return model, found
        if found and first is None:
            first = model, found
    if first is None:
        raise Skip
    return first


def form(model: Model) -> tuple[object, ...]:
    """An operator that only moves elements needs one case, and any other one for each mix of types."""
    first = model.inputs[0]
    rescales = first is not None and any(tensor.scales != first.scales for tensor in model.outputs)
    if not rescales and not model.table.endswith(("2D", "Bilinear", "Connected", "MatMul")):
        return ()
    tensors = [tensor for tensor in (*model.inputs[:2], model.outputs[0]) if tensor]
    return tuple((tensor.dtype, tensor.role) for tensor in tensors if tensor.scales)


def entries(generator: ModelGenerator) -> Iterator[Entry]:
    forms = defaultdict(list)
    models = []
    for number in range(DRAWS):
        with suppress(Skip):
            models.append(generator(NarrowDraw([number])))
    for model in sorted(models, key=lambda model: abs(size(model) - ELEMENTS)):
        if 0 < size(model) <= MOST_ELEMENTS:
            forms[form(model)].append(model)
    for candidates in forms.values():
        try:
            model, found = isolated(partial(best_case, candidates[:MOST_TRIES]))
        except Skip:
            continue
        if len(found) == 2 and not differ(found):
            yield entry(model, found["reference"])
        else:
            yield from ({"kernels": kernels} | entry(model, outputs) for kernels, outputs in found.items())


def main() -> None:
    for generator in MODELS.values():
        for case in entries(generator):
            print(line(case), flush=True)


if __name__ == "__main__":
    main()
