"""One ONNX operator or a small graph as a case, against ONNX Runtime, and how such a case is recorded."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from .case import NAMES, Array, Case, Skip
from .draw import Draw

Attributes = dict[str, Any]

VERSION = 23
IR_VERSION = 11
FLOATS = ("f32", "f32", "f32", "f64", "f16")
NUMBERS = (*FLOATS, "i32", "i64")
ANY = (*NUMBERS, "bool", "u8")
# The integer attributes that hold the number of an element type.
TYPE_KEYS = {"to", "dtype", "output_dtype", "output_datatype"}

onnxruntime.set_default_logger_severity(4)


def ints(values: object) -> Array:
    return np.array(values, np.int64)


def floats(values: object) -> Array:
    return np.array(values, np.float32)


def words(draw: Draw, shape: Sequence[int], choices: Sequence[str] = ("a", "B", "ab", "a b", "c")) -> Array:
    return np.array(draw.rng.choice(choices, shape), object)


def type_number(array: Array) -> int:
    return int(helper.np_dtype_to_tensor_dtype(array.dtype))


def solve(model: Any, feeds: dict[str, Array], by_specification: bool) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        if by_specification:
            results = ReferenceEvaluator(model).run(None, feeds)
        else:
            results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception as error:
        raise Skip from error
    arrays = [np.asarray(result) for result in results]
    return [np.vectorize(str.encode, [object])(array) if array.dtype.kind in "OU" else array for array in arrays]


def operator(
    name: str,
    inputs: Sequence[Array | None],
    *,
    version: int = VERSION,
    outputs: int = 1,
    slack: float = 1,
    steps: int = 0,
    by_specification: bool = False,
    **attributes: Any,
) -> Case:
    """`steps` is how far integers may differ. ONNX's own evaluator stands in for operators that ONNX Runtime lacks."""
    domain, _, kind = name.rpartition(".")
    feeds = {f"x{index}": np.asarray(array) for index, array in enumerate(inputs) if array is not None}
    names = [f"x{index}" if array is not None else "" for index, array in enumerate(inputs)]
    results = [f"node:{index}" for index in range(outputs)]
    node = helper.make_node(kind, names, results, "node", domain=domain, **attributes)
    imports = [helper.make_opsetid("", VERSION if domain else version)]
    if domain:
        imports.append(helper.make_opsetid(domain, 1 if version == VERSION else version))

    def build(stored: Sequence[str]) -> Any:
        fed = [helper.make_tensor_value_info(key, type_number(array), array.shape) for key, array in feeds.items()]
        weights = [numpy_helper.from_array(feeds[key], key) for key in stored]
        graph = helper.make_graph([node], "main", fed, list(map(helper.make_empty_tensor_value_info, results)), weights)
        return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION)

    model = build([])
    shapes = ", ".join(f"{array.dtype}{list(array.shape)}" for array in feeds.values())
    return Case(
        f"{name}-{version}({shapes}) {attributes}"[:600],
        model.SerializeToString(),
        feeds,
        solve(model, feeds, by_specification),
        ".onnx",
        results,
        slack=slack,
        int_tolerance=steps,
        shaped_model=build(list(feeds)[1:]).SerializeToString(),
    )


def program(text: str, inputs: Sequence[Array], version: int = VERSION) -> Case:
    """A graph in ONNX's text syntax."""
    imports = f'"": {version}, "ai.onnx.ml": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: {IR_VERSION}, opset_import: [{imports}]> {text}")
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.input, inputs, strict=True)}
    return Case(" ".join(text.split())[:600], model.SerializeToString(), feeds, solve(model, feeds, False), ".onnx")


def attribute_entry(attribute: Any, row: Callable[[Array], list[Any]]) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, onnx.TensorProto):
            return {"tensor": row(numpy_helper.to_array(value))}
        if isinstance(value, float):
            # JSON has no NaN, but a row does.
            return float(str(np.float32(value))) if np.isfinite(value) else {"tensor": row(floats(value))}
        return value.decode() if isinstance(value, bytes) else value

    if attribute.name in TYPE_KEYS:
        return {"dtype": NAMES[helper.tensor_dtype_to_np_dtype(attribute.i)]}
    return plain(helper.get_attribute_value(attribute))


def model_entry(case: Case, row: Callable[[Array], list[Any]]) -> tuple[dict[str, Any], set[str]]:
    """The case as a line holds it, and the operators in it."""
    model = onnx.load_model_from_string(case.model)
    names = [f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node]
    outputs = list(map(row, case.expected or ()))
    node = model.graph.node[0]
    if len(names) > 1 or any(attribute.HasField("g") for attribute in node.attribute):
        inputs = list(map(row, case.feeds.values()))
        return {"binary": base64.b64encode(case.model).decode(), "inputs": inputs, "outputs": outputs}, set(names)
    entry = {
        "op": names[0],
        "version": next(entry.version for entry in model.opset_import if entry.domain == node.domain),
        "attrs": {attribute.name: attribute_entry(attribute, row) for attribute in node.attribute},
        "inputs": [row(case.feeds[name]) if name else None for name in node.input],
        "outputs": outputs,
    }
    return entry, set(names)
