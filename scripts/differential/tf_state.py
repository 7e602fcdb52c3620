"""TensorFlow's variables, lists, tables and queues."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from .case import Array
from .draw import Draw, Generator
from .tf_program import Program, program_case, programs

FLOAT = tf.float32
ROW_UPDATES = ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min")
ELEMENT_UPDATES = ("Update", "Add", "Sub", "Max", "Min")
WORDS = np.array([b"a", b"cat", b"", b"zz"], object)


def floats(draw: Draw, *shape: int) -> Array:
    return draw.tensor("f32", shape)


def ints(values: object) -> Array:
    return np.array(values, np.int32)


def every_other_row(draw: Draw) -> dict[str, Array]:
    return {"begin": ints([0]), "end": ints([3]), "strides": ints([2]), "value": floats(draw, 2, 2)}


def resource_variable(program: Program, draw: Draw) -> list[Any]:
    handle = program.op("VarHandleOp", dtype=FLOAT, shape=[3, 2], shared_name="v")
    results = [program.op("VarIsInitializedOp", resource=handle)]
    for op in ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"):
        program.op(op, resource=handle, value=floats(draw, 3, 2))
    program.op("DisableCopyOnRead", resource=handle)
    program.op("ResourceStridedSliceAssign", ref=handle, **every_other_row(draw))
    results += [
        program.op("_ReadVariablesOp", resources=[handle], dtypes=[FLOAT]),
        program.op("VariableShape", input=handle),
        program.op("ResourceGather", resource=handle, indices=ints([2, 0]), dtype=FLOAT),
        program.op("ResourceGatherNd", resource=handle, indices=ints([[1, 0]]), dtype=FLOAT),
    ]
    program.op("DestroyResourceOp", resource=handle)
    return [*results, program.op("VarIsInitializedOp", resource=handle)]


def resource_scatters(program: Program, draw: Draw) -> list[Any]:
    handle = program.op("VarHandleOp", dtype=FLOAT, shape=[4], shared_name="v")
    program.op("AssignVariableOp", resource=handle, value=floats(draw, 4))
    rows, updates = program.feed(ints([3, 0, 1])), program.feed(floats(draw, 3))
    elements = program.feed(ints([[2], [3], [0]]))
    results = []
    for kind in ROW_UPDATES:
        program.op(f"ResourceScatter{kind}", resource=handle, indices=rows, updates=floats(draw, 3))
        results.append(program.op("ReadVariableOp", resource=handle, dtype=FLOAT))
    for kind in ELEMENT_UPDATES:
        updates = program.op("Cos", x=updates)
        program.op(f"ResourceScatterNd{kind}", ref=handle, indices=elements, updates=updates)
        results.append(program.op("ReadVariableOp", resource=handle, dtype=FLOAT))
    return results


def reference_variable(program: Program, draw: Draw) -> list[Any]:
    variable = program.op("Variable", dtype=FLOAT, shape=[3, 2])
    results = [program.op("IsVariableInitialized", ref=variable)]
    for op in ("Assign", "AssignAdd", "AssignSub"):
        program.op(op, ref=variable, value=floats(draw, 3, 2))
    program.op("StridedSliceAssign", ref=variable, **every_other_row(draw))
    return [*results, program.op("RefIdentity", input=variable)]


def reference_scatters(program: Program, draw: Draw) -> list[Any]:
    variable = program.op("VariableV2", dtype=FLOAT, shape=[4])
    program.op("Assign", ref=variable, value=floats(draw, 4))
    rows, elements = program.feed(ints([3, 0, 1])), program.feed(ints([[2], [3], [0]]))
    steps = [(f"Scatter{kind}", rows) for kind in ROW_UPDATES]
    steps += [(f"ScatterNd{kind}", elements) for kind in ELEMENT_UPDATES]
    # Without a copy, each result would show the last update.
    return [
        program.op("DeepCopy", x=program.op(op, ref=variable, indices=indices, updates=floats(draw, 3)))
        for op, indices in steps
    ]


def counters(program: Program, draw: Draw) -> list[Any]:
    variable = program.op("VariableV2", dtype=tf.int32, shape=[])
    program.op("Assign", ref=variable, value=ints(draw.integer(0, 5)))
    handle = program.op("VarHandleOp", dtype=tf.int32, shape=[], shared_name="v")
    program.op("AssignVariableOp", resource=handle, value=ints(draw.integer(0, 5)))
    results = [program.op("CountUpTo", ref=variable, limit=9) for _ in range(2)]
    return results + [program.op("ResourceCountUpTo", resource=handle, limit=9, T=tf.int32) for _ in range(2)]


def random_generator(program: Program, draw: Draw) -> list[Any]:
    handle = program.op("VarHandleOp", dtype=tf.int64, shape=[3], shared_name="v")
    program.op("AssignVariableOp", resource=handle, value=draw.tensor("i64", [3], -99, 99))
    algorithm = program.op("StatelessRandomGetAlg")
    before = program.op("RngReadAndSkip", resource=handle, alg=algorithm, delta=np.uint64(draw.integer(1, 9)))
    return [before, program.op("ReadVariableOp", resource=handle, dtype=tf.int64)]


def growing_list(program: Program, draw: Draw) -> list[Any]:
    shape = program.feed(ints([2]))
    typed = {"element_shape": shape, "element_dtype": FLOAT}
    items = program.op("EmptyTensorList", max_num_elements=ints(-1), **typed)
    for _ in range(2):
        items = program.op("TensorListPushBack", input_handle=items, tensor=floats(draw, 2))
    items, last = program.op("TensorListPopBack", input_handle=items, **typed)
    items = program.op("TensorListResize", input_handle=items, size=ints(3))
    items = program.op("TensorListSetItem", input_handle=items, index=ints(2), item=floats(draw, 2))
    return [
        last,
        program.op("TensorListLength", input_handle=items),
        program.op("TensorListElementShape", input_handle=items, shape_type=tf.int32),
        program.op("TensorListGetItem", input_handle=items, index=ints(draw.integer(0, 2)), **typed),
        program.op("TensorListGather", input_handle=items, indices=ints([2, 0]), **typed),
    ]


def filled_lists(program: Program, draw: Draw) -> list[Any]:
    shape, tensor, indices = program.feed(ints([2])), program.feed(floats(draw, 2, 2)), program.feed(ints([2, 0]))
    typed = {"element_shape": shape, "element_dtype": FLOAT}
    reserved = program.op("TensorListReserve", num_elements=ints(4), **typed)
    lists = [
        program.op("TensorListFromTensor", tensor=tensor, element_shape=shape),
        program.op("TensorListScatter", tensor=tensor, indices=indices, element_shape=shape),
        program.op("TensorListScatterV2", tensor=tensor, indices=indices, element_shape=shape, num_elements=ints(4)),
        program.op("TensorListScatterIntoExistingList", input_handle=reserved, tensor=tensor, indices=indices),
    ]
    results = [program.op("TensorListStack", input_handle=items, **typed) for items in lists]
    results.append(program.op("TensorListConcat", input_handle=lists[0], element_dtype=FLOAT, element_shape=[2]))
    any_length, lengths = program.feed(ints([-1])), program.feed(np.array([1, 2]))
    parts = program.op("TensorListSplit", tensor=floats(draw, 3), element_shape=any_length, lengths=lengths)
    typed["element_shape"] = any_length
    return [*results, program.op("TensorListConcatV2", input_handle=parts, leading_dims=lengths, **typed)]


def tensor_array(version: str, program: Program, draw: Draw) -> list[Any]:
    size, flow = program.feed(ints(3)), program.feed(np.array(0, np.float32))

    def create() -> Any:
        return tf.nest.flatten(program.op(f"TensorArray{version}", size=size, dtype=FLOAT, clear_after_read=False))[0]

    def use(action: str, handle: Any, **arguments: Any) -> Any:
        return program.op(f"TensorArray{action}{version}", handle=handle, flow_in=flow, **arguments)

    rows, parts = create(), create()
    use("Write", rows, index=ints(1), value=floats(draw, 2))
    use("Scatter", rows, indices=ints([2, 0]), value=floats(draw, 2, 2))
    use("Split", parts, value=floats(draw, 4), lengths=np.array([1, 2, 1]))
    results = [use("Read", rows, index=ints(0), dtype=FLOAT), use("Gather", rows, indices=ints([1, 2]), dtype=FLOAT)]
    results.append(use("Concat", parts, dtype=FLOAT))
    program.op(f"TensorArrayClose{version}", handle=parts)
    return [*results, use("Size", rows)]


def fixed_table(create: str, version: str, program: Program, draw: Draw) -> list[Any]:
    table = program.op(create, key_dtype=tf.string, value_dtype=FLOAT)
    program.op(f"InitializeTable{version}", table_handle=table, keys=WORDS[:3], values=floats(draw, 3))
    found = program.op(f"LookupTableFind{version}", table_handle=table, keys=WORDS[1:], default_value=floats(draw))
    return [found, program.op(f"LookupTableSize{version}", table_handle=table)]


def mutable_table(create: str, version: str, program: Program, draw: Draw) -> list[Any]:
    """A table exports its entries in no fixed order, so it does so while it has one."""
    shape = [2] if "OfTensors" in create else []
    table = program.op(create, key_dtype=tf.int64, value_dtype=FLOAT, **({"value_shape": shape} if shape else {}))

    def use(action: str, **arguments: Any) -> Any:
        return program.op(f"LookupTable{action}{version}", table_handle=table, **arguments)

    use("Import", keys=np.array([7]), values=floats(draw, 1, *shape))
    exported = use("Export", Tkeys=tf.int64, Tvalues=FLOAT)
    use("Insert", keys=np.array([3, 7, -1]), values=floats(draw, 3, *shape))
    if version:
        use("Remove", keys=np.array([3]))
    return [exported, use("Find", keys=np.array([7, 3, -1, 0]), default_value=floats(draw, *shape))]


def dense_table(create: str, program: Program, draw: Draw) -> list[Any]:
    """Keys are scalars or pairs. The export shows each entry's bucket, and is imported into a second table."""
    key_shape, value_shape = draw.choice(([], [2])), draw.choice(([], [2]))
    numbers = np.array(draw.permutation(40)[: 7 * (len(key_shape) + 1)]).reshape(7, *key_shape) - 9
    keys = np.char.encode(numbers.astype(str)).astype(object) if draw.chance() else numbers
    markers = {"empty_key": keys[0, ...], "deleted_key": keys[1, ...]}
    settings = {"value_dtype": FLOAT, "value_shape": value_shape, "initial_num_buckets": 4}
    table, copy = (program.op(create, **markers, **settings) for _ in range(2))

    def use(action: str, handle: Any, **arguments: Any) -> Any:
        return program.op(f"LookupTable{action}V2", table_handle=handle, **arguments)

    for part in (keys[2:4], keys[3:6]):
        use("Insert", table, keys=part, values=floats(draw, len(part), *value_shape))
    use("Remove", table, keys=keys[4:5])
    exported = use("Export", table, Tkeys=tf.as_dtype(keys.dtype), Tvalues=FLOAT)
    use("Import", copy, keys=exported[0], values=exported[1])
    return [exported, use("Size", copy), use("Find", copy, keys=keys[2:], default_value=floats(draw, *value_shape))]


def ragged_variants(program: Program, draw: Draw) -> list[Any]:
    splits, values = [np.array([0, 2, 2, 3])], floats(draw, 3)
    rows = program.op("RaggedTensorToVariant", rt_nested_splits=splits, rt_dense_values=values, batched_input=True)
    rows = program.op("Gather", params=rows, indices=ints([2, 0]))
    ranks = {"input_ragged_rank": 0, "output_ragged_rank": 1}
    return [program.op("RaggedTensorFromVariant", encoded_ragged=rows, Tvalues=FLOAT, **ranks)]


def queue(program: Program, draw: Draw) -> list[Any]:
    handle = program.op("FIFOQueueV2", component_types=[FLOAT], shapes=[[2]])
    program.op("QueueEnqueueV2", handle=handle, components=[floats(draw, 2)])
    program.op("QueueEnqueueManyV2", handle=handle, components=[floats(draw, 3, 2)])
    return [
        program.op("QueueDequeueManyV2", handle=handle, n=ints(2), component_types=[FLOAT]),
        program.op("QueueDequeueV2", handle=handle, component_types=[FLOAT]),
        program.op("QueueSizeV2", handle=handle),
    ]


def optional(program: Program, draw: Draw) -> list[Any]:
    some, none = program.op("OptionalFromValue", components=[floats(draw, 2)]), program.op("OptionalNone")
    value = program.op("OptionalGetValue", optional=some, output_types=[FLOAT], output_shapes=[[2]])
    return [value, program.op("OptionalHasValue", optional=some), program.op("OptionalHasValue", optional=none)]


GENERATORS: dict[str, Generator] = {
    **programs(resource_variable, resource_scatters, reference_variable, reference_scatters, counters),
    **programs(random_generator, growing_list, filled_lists, ragged_variants, queue, optional),
    "TensorArrayV2": partial(program_case, partial(tensor_array, "V2"), early=True),
    "TensorArrayV3": partial(program_case, partial(tensor_array, "V3")),
}
for build, kind in (
    (fixed_table, "HashTable"),
    (mutable_table, "MutableHashTable"),
    (mutable_table, "MutableHashTableOfTensors"),
):
    # The first version's handle is a reference, which only the first version of each other operator takes.
    for name, suffix in ((kind, ""), (f"{kind}V2", "V2"), (f"Anonymous{kind}", "V2")):
        GENERATORS[name] = partial(program_case, partial(build, name, suffix))
for name in ("MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"):
    GENERATORS[name] = partial(program_case, partial(dense_table, name))
