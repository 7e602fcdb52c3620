"""Makes a case of one TensorFlow operator, as a GraphDef or in the `tf` dialect."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from .case import DTYPES, Array, Case, Skip, dtype_name
from .draw import Draw, Generator

DIALECT_SHARE = 0.15
KNOWN_SHARE = 0.85
NEED_SHAPES = ("SpaceToBatchND", "BatchToSpaceND")
NO_KERNEL = re.compile(r"Could not find device|No registered|not in the list of allowed values|Value for attr")

# An operator's inputs and attributes, as `tf.raw_ops` takes them. NumPy values, also in lists, become feeds.
Arguments = dict[str, Any]
DrawArguments = Callable[[Draw], Arguments]


def tf_dtype(name: str) -> Any:
    return tf.string if name == "string" else tf.as_dtype(DTYPES[name])


def map_arrays(value: Any, convert: Callable[[Array], Any]) -> Any:
    if isinstance(value, list):
        return [map_arrays(item, convert) for item in value]
    return convert(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _apply(op: str, arguments: Arguments, convert: Callable[[Array], Any]) -> list[Any]:
    converted = {key: map_arrays(value, convert) for key, value in arguments.items()}
    return list(tf.nest.flatten(getattr(tf.raw_ops, op)(**converted)))


def _describe(array: Array) -> str:
    values = str(array.flatten().tolist()) if array.size <= 8 else ""
    return f"{dtype_name(array)}{list(array.shape)}{values}"


def _graph_def(op: str, arguments: Arguments) -> tuple[bytes, list[str], list[str]]:
    names: list[str] = []

    def placeholder(array: Array) -> Any:
        names.append(f"input{len(names)}")
        # Open shapes let bad input through to the kernel, but a few operators cannot be built with them.
        shape = array.shape if op in NEED_SHAPES else None
        return tf.compat.v1.placeholder(tf_dtype(dtype_name(array)), shape, names[-1])

    with tf.Graph().as_default() as graph:
        outputs = _apply(op, arguments, placeholder)
    return graph.as_graph_def().SerializeToString(), names, [output.name for output in outputs]


def _with_shapes(draw: Draw, model: bytes, feeds: dict[str, Array]) -> bytes:
    graph = tf.compat.v1.GraphDef.FromString(model)
    for node in graph.node:
        if (array := feeds.get(node.name)) is None:
            continue
        if dtype_name(array) in ("i32", "i64") and draw.chance(KNOWN_SHARE):
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
        else:
            sizes = [size if draw.chance(KNOWN_SHARE) else None for size in array.shape]
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(sizes).as_proto())
    return bytes(graph.SerializeToString())


def _dialect(op: str, arguments: Arguments, arrays: list[Array]) -> bytes:
    def body(*inputs: Any) -> list[Any]:
        remaining = iter(inputs)
        return _apply(op, arguments, lambda _: next(remaining))

    specs = [tf.TensorSpec(array.shape, tf_dtype(dtype_name(array))) for array in arrays]
    function = tf.function(body, autograph=False).get_concrete_function(*specs)
    return str(tf.mlir.experimental.convert_function(function, "tf-standard-pipeline")).encode()


def op_case(
    draw: Draw, op: str, arguments: Arguments, slack: float = 1.0, dialect_share: float = DIALECT_SHARE
) -> Case:
    arrays: list[Array] = []

    def constant(array: Array) -> Any:
        arrays.append(array)
        return tf.constant(array, tf_dtype(dtype_name(array)))

    description = " ".join(f"{key}={map_arrays(value, _describe)}" for key, value in arguments.items())
    expected: list[Array] | None = None
    try:
        results = _apply(op, arguments, constant)
        expected = [np.array(result.numpy(), result.dtype.as_numpy_dtype) for result in results]
    except tf.errors.OpError as error:
        if isinstance(error, tf.errors.UnimplementedError) or NO_KERNEL.search(error.message):
            raise Skip from error
        description += f" ({error.message.split('}}')[-1].strip()[:120]})"
    try:
        if expected is not None and draw.chance(dialect_share):
            feeds = {f"%arg{position}": array for position, array in enumerate(arrays)}
            return Case(
                f"{description} (dialect)", _dialect(op, arguments, arrays), feeds, expected, ".mlir", slack=slack
            )
        model, names, fetch = _graph_def(op, arguments)
    except (ValueError, TypeError, tf.errors.OpError) as error:
        raise Skip from error
    feeds = dict(zip(names, arrays, strict=True))
    shaped = _with_shapes(draw, model, feeds)
    return Case(description, model, feeds, expected, fetch=fetch, slack=slack, shaped_model=shaped)


def family(ops: str, draw_arguments: DrawArguments, slack: float = 1.0) -> dict[str, Generator]:
    """A generator for each of the operators in `ops`, which spaces separate."""

    def generate(op: str, draw: Draw) -> Case:
        return op_case(draw, op, draw_arguments(draw), slack)

    return {op: partial(generate, op) for op in ops.split()}
