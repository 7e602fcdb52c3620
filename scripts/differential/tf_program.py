"""Makes a case of a small TensorFlow graph, for operators that keep state, call functions or have no eager form."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function, op_def_library, op_def_registry

from .case import Array, Case, Skip, dtype_name
from .draw import Draw, Generator
from .tf_op import DrawArguments, map_arrays, tf_dtype

# The graph must run as it is written.
UNOPTIMIZED = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})


def add_internal(op: str, **arguments: Any) -> Any:
    """Operators whose names begin with `_` have no Python function to supply their defaults."""
    definition = op_def_registry.get(op)
    defaults = {attr.name: None for attr in definition.attr if attr.HasField("default_value")}
    for argument in definition.input_arg:
        defaults.pop(argument.number_attr, None)
    return op_def_library.apply_op(op, **(defaults | arguments))


class Program:
    """A graph whose operators run in the order in which they are added. NumPy values become feeds."""

    def __init__(self) -> None:
        self.feeds: dict[str, Array] = {}
        self.operations: list[Any] = []

    def feed(self, array: Array) -> Any:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return tf.compat.v1.placeholder(tf_dtype(dtype_name(array)), name=name)

    def op(self, op: str, /, **arguments: Any) -> Any:
        arguments = {key: map_arrays(value, self.feed) for key, value in arguments.items()}
        add = getattr(tf.raw_ops, op, partial(add_internal, op))
        name = f"n{len(self.operations)}"
        with tf.control_dependencies(self.operations[-1:]):
            outputs = add(name=name, **arguments)
        self.operations.append(tf.compat.v1.get_default_graph().get_operation_by_name(name))
        return outputs


Build = Callable[[Program, Draw], Sequence[Any]]


def program_case(build: Build, draw: Draw, early: bool = False) -> Case:
    """`build` gives the values to fetch. An `early` graph may hold the operators that TensorFlow has since retired."""
    program = Program()
    with tf.Graph().as_default() as graph:
        if early:
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 1}))
        try:
            fetch = [output.name for output in tf.nest.flatten(build(program, draw))]
            with tf.compat.v1.Session(config=UNOPTIMIZED) as session:
                results = session.run(fetch, {f"{name}:0": value for name, value in program.feeds.items()})
        except (ValueError, tf.errors.OpError) as error:
            raise Skip from error
    expected = [np.array(result, object if isinstance(result, bytes) else None) for result in results]
    description = " ".join(operation.type for operation in program.operations)
    return Case(description, graph.as_graph_def().SerializeToString(), program.feeds, expected, fetch=fetch)


def programs(*builds: Build, early: bool = False) -> dict[str, Generator]:
    return {build.__name__: partial(program_case, build, early=early) for build in builds}


def graph_only(ops: str, draw_arguments: DrawArguments) -> dict[str, Generator]:
    """As `tf_op.family`, for internal and retired operators."""

    def generate(op: str, draw: Draw) -> Case:
        arguments = draw_arguments(draw)
        return program_case(lambda program, _: [program.op(op, **arguments)], draw, early=True)

    return {op: partial(generate, op) for op in ops.split()}


def define(name: str, body: Callable[..., Any], *dtypes: str, **options: Any) -> Any:
    """A function of the graph's library, with arguments of these types."""
    return function.Defun(*map(tf_dtype, dtypes), func_name=name, **options)(body)
