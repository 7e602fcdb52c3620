"""TensorFlow's calls, branches and loops: as functions, and as the frames of version 1."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from .draw import Draw, Generator
from .tf_program import Program, define, program_case, programs

FLOAT = tf.float32


def calls(program: Program, draw: Draw) -> list[Any]:
    gradient = define("slope", lambda x, upstream: tf.cos(x) * upstream, "f32", "f32")
    sine = define("sine", lambda x: tf.sin(x), "f32", grad_func=gradient)
    x = program.feed(draw.tensor("f32", [1, 2]))
    batching = {"num_batch_threads": 1, "max_batch_size": 1, "batch_timeout_micros": 0}
    return [
        program.op("PartitionedCall", args=[x], Tout=[FLOAT], f=sine),
        program.op("StatefulPartitionedCall", args=[x], Tout=[FLOAT], f=sine),
        program.op("BatchFunction", in_tensors=[x], captured_tensors=[], Tout=[FLOAT], f=sine, **batching),
        program.op("SymbolicGradient", input=[x, draw.tensor("f32", [1, 2])], Tout=[FLOAT], f=sine),
    ]


def branches(program: Program, draw: Draw) -> list[Any]:
    sine, negate = define("sine", lambda x: tf.sin(x), "f32"), define("negate", lambda x: -x, "f32")
    common = {"input": [program.feed(draw.tensor("f32", [2]))], "Tout": [FLOAT]}
    choice = draw.integer(0, 1)
    results = [program.op("DeviceIndex", device_names=["GPU", "CPU"])]
    for op, index in (("", choice), ("Stateless", 1 - choice)):
        results += [
            program.op(f"{op}If", cond=np.int32(index), then_branch=sine, else_branch=negate, **common),
            program.op(f"{op}Case", branch_index=np.int32(5 * index), branches=[sine, negate], **common),
        ]
    return results


def loops(program: Program, draw: Draw) -> list[Any]:
    is_small, grow = define("small", lambda x: x < 50, "f32"), define("grow", lambda x: x * x, "f32")
    add_index = define("add", lambda index, x: x + tf.cast(index, FLOAT), "i32", "f32")
    start = [program.feed(draw.tensor("f32", [], 1.5, 4))]
    bounds = {"start": np.int32(draw.integer(3, 6)), "limit": np.int32(-1), "delta": np.int32(-2)}
    results = [program.op(op, input=start, cond=is_small, body=grow) for op in ("While", "StatelessWhile")]
    return [*results, program.op("For", input=start, body=add_index, **bounds)]


def effects(program: Program, draw: Draw) -> list[Any]:
    x = program.feed(draw.tensor("f32", [2]))
    program.op("Assert", condition=program.op("ToBool", input=x), data=[x])
    program.op("PrintV2", input=np.array(b"", object), end="")
    program.op("NoOp")
    program.op("ControlTrigger")
    # Nothing may read the elements of a `FakeParam`.
    shape = program.op("Shape", input=program.op("FakeParam", dtype=FLOAT, shape=[2, 3]))
    default = program.op("PlaceholderWithDefault", input=x, shape=None)
    return [shape, program.op("Print", input=default, data=[x], first_n=0)]


def frame(prefix: str, program: Program, draw: Draw) -> list[Any]:
    """Squares a number while it is small. With the prefix `Ref` the number is a variable, changed in place."""
    start = program.feed(draw.tensor("f32", [], 1.5, 4))
    if prefix:
        start = tf.raw_ops.Assign(ref=tf.raw_ops.VariableV2(dtype=FLOAT, shape=[]), value=start)
    limit = tf.raw_ops.Enter(data=program.feed(np.array(50, np.float32)), frame_name="f", is_constant=True)
    entered = getattr(tf.raw_ops, f"{prefix}Enter")(data=start, frame_name="f")
    merged, _ = getattr(tf.raw_ops, f"{prefix}Merge")(inputs=[entered, entered])
    condition = tf.raw_ops.LoopCond(input=tf.less(merged, limit))
    done, current = getattr(tf.raw_ops, f"{prefix}Switch")(data=merged, pred=condition)
    squared = tf.raw_ops.Assign(ref=current, value=tf.square(current)) if prefix else tf.square(current)
    merged.op._update_input(1, getattr(tf.raw_ops, f"{prefix}NextIteration")(data=squared))
    return [tf.identity(getattr(tf.raw_ops, f"{prefix}Exit")(data=done))]


def many_way_switch(program: Program, draw: Draw) -> list[Any]:
    data, index = draw.tensor("f32", [2]), np.int32(draw.integer(0, 2))
    ways = program.op("_SwitchN", data=data, output_index=index, num_outs=3)
    return list(tf.raw_ops.Merge(inputs=[tf.sin(ways[0]), tf.cos(ways[1]), -ways[2]]))


GENERATORS: dict[str, Generator] = {
    **programs(calls, branches, loops, effects, many_way_switch),
    "frame": partial(program_case, partial(frame, "")),
    "reference_frame": partial(program_case, partial(frame, "Ref")),
}
