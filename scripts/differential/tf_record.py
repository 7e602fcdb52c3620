"""Writes a case's GraphDef in the form of a recorded line: as one operator if it has one, and else as text."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.framework import op_def_registry

from .case import NAMES, Array, Case

Row = Callable[[Array], list[Any]]


def attribute(kind: str, value: Any, row: Row) -> Any:
    """`kind` is the name of the field of `AttrValue` that holds `value`."""
    match kind:
        case "list":
            return [attribute(field.name, item, row) for field, items in value.ListFields() for item in items]
        case "s":
            return value.decode()
        case "f":
            return float(str(np.float32(value)))
        case "type":
            # A quantized type is a record of one integer.
            dtype = np.dtype(tf.as_dtype(value).as_numpy_dtype)
            return {"dtype": NAMES[dtype[0] if dtype.fields else dtype]}
        case "shape":
            return {"shape": None if value.unknown_rank else [axis.size for axis in value.dim]}
        case "tensor":
            return {"tensor": row(tf.make_ndarray(value))}
        case _:
            return value


def strip_attributes(node: Any) -> None:
    """Leaves out annotations and defaults, so that the adapters' own defaults are tested."""
    definition = op_def_registry.get(node.op)
    defaults = {attr.name: attr.default_value for attr in definition.attr} if definition else {}
    for key in list(node.attr):
        if key.startswith("_") or (node.attr[key].WhichOneof("value") and node.attr[key] == defaults.get(key)):
            del node.attr[key]
    node.ClearField("experimental_type")


def operator_entry(node: Any, operands: dict[str, Array], case: Case, row: Row) -> dict[str, Any]:
    # The inputs say what their types and their number are.
    arguments = op_def_registry.get(node.op).input_arg
    implied = {name for argument in arguments for name in (argument.type_attr, argument.number_attr)}
    # Where several lists follow each other, only their lengths tell them apart.
    if sum(bool(argument.number_attr) for argument in arguments) > 1:
        implied -= {argument.number_attr for argument in arguments}
    attrs = {}
    for key in sorted(set(node.attr) - implied):
        kind = node.attr[key].WhichOneof("value")
        attrs[key] = attribute(kind, getattr(node.attr[key], kind), row)
    inputs = [row(operands[name]) for name in node.input]
    return {"op": node.op, "attrs": attrs, "inputs": inputs, "outputs": list(map(row, case.expected or ()))}


def graph_entry(case: Case, row: Row) -> tuple[dict[str, Any], set[str]]:
    graph = tf.compat.v1.GraphDef.FromString(case.model)
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    for node in nodes:
        strip_attributes(node)
    operands = dict(case.feeds)
    for node in graph.node[:-1]:
        if node.op == "Const":
            operands[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        # This is how stored integers are fed to a quantized operator.
        if node.op == "Bitcast" and node.input[0] in operands:
            operands[node.name] = operands[node.input[0]]
    if len(operands) == len(graph.node) - 1 and not graph.library.function:
        return operator_entry(graph.node[-1], operands, case, row), {graph.node[-1].op}
    graph.ClearField("versions")
    text = re.sub(r" ?([{}]) ?|(:) ", r"\1\2", text_format.MessageToString(graph, as_one_line=True)).replace('"', "'")
    entry = {"model": text, "feed": list(case.feeds), "inputs": list(map(row, case.feeds.values()))}
    entry |= {"fetch": list(case.fetch), "outputs": list(map(row, case.expected or ()))}
    return entry, {node.op for node in nodes}
