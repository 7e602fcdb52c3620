"""A tflite model of one operator: how it is described, written as a flatbuffer, and run by LiteRT."""

import math
import multiprocessing
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from .case import DTYPES, Array, Skip
from .draw import Draw

T = TypeVar("T")

# In the order of the schema's numbers.
TYPES = "f32 f16 i32 u8 i64 string bool i16 c64 i8 f64 c128 u64 resource variant u32 u16 i4 bf16 i2"
QUANTIZED = ("i8", "i8", "u8", "i16")
KERNEL_SETS = ("default", "reference")
REFERENCE_SECONDS = 20
# Where the interpreter has no first version.
VERSIONS = {"BROADCAST_TO": 2}


def type_number(dtype: str) -> int:
    return TYPES.split().index(dtype)


@dataclass
class Tensor:
    """An output if it has no data; else a constant, a variable, or an input that is fed."""

    dtype: str
    data: Array | None = None
    scales: Sequence[float] = ()
    zero_point: int = 0
    axis: int = 0
    role: str = "input"
    shape: Sequence[int] | None = None
    # The scales of blocks along the last axis, which are a tensor of their own.
    block_scales: "Tensor | None" = None

    @property
    def scale(self) -> float:
        return float(np.float32(self.scales[0]))

    def result(self) -> "Tensor":
        """An output of the same type and scale."""
        return replace(self, data=None, role="input")

    def constant(self) -> "Tensor":
        return replace(self, role="constant")


@dataclass
class Model:
    operator: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    # The name of the options table without its ending. A custom operator has none.
    table: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    intermediates: Sequence[Tensor] = ()
    slack: float = 1.0
    # The subgraphs from index 1 on.
    callees: Sequence["Model"] = ()
    # The reference kernels lack it, and the optimized ones stand in for them.
    optimized: bool = False

    def describe(self) -> str:
        def one(tensor: Tensor | None) -> str:
            if tensor is None:
                return "-"
            shape = "" if tensor.data is None else list(tensor.data.shape)
            return f"{tensor.dtype}{shape}" + (f"~{len(tensor.scales)}" if tensor.scales else "")

        inputs, outputs = (" ".join(map(one, tensors)) for tensors in (self.inputs, self.outputs))
        return f"{self.operator} {inputs} -> {outputs} {self.options}"

    def feeds(self) -> list[Array]:
        return [t.data for t in self.inputs if t and t.role == "input" and t.data is not None]


ModelGenerator = Callable[[Draw], Model]


def limits(dtype: str) -> tuple[int, int]:
    bits = int(dtype[1:])
    return (0, 2**bits - 1) if dtype[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def result(draw: Draw, dtype: str, reach: float = 4) -> Tensor:
    """An output that, if its type is a quantized one, spans about `reach` on either side of zero."""
    if dtype not in QUANTIZED:
        return Tensor(dtype)
    least, greatest = limits(dtype)
    zero_point = 0 if dtype == "i16" else draw.integer(least, greatest)
    scale = draw.uniform(1, 3) * reach / (greatest - least)
    # Scales that are far apart take other shifts, and often other kernels.
    if draw.chance(0.25):
        scale *= 2 ** draw.uniform(-4, 4)
    # Powers of two make halves frequent, where the roundings differ.
    return Tensor(dtype, None, [2.0 ** round(math.log2(scale)) if draw.chance(0.25) else scale], zero_point)


def operand(draw: Draw, dtype: str, shape: Sequence[int], reach: float = 4) -> Tensor:
    low, high = limits(dtype) if dtype in QUANTIZED else (-reach, reach)
    return replace(result(draw, dtype, reach), data=draw.tensor(dtype, shape, low, high))


def like(draw: Draw, tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Other values with the type and scale of `tensor`."""
    return replace(tensor, data=operand(draw, tensor.dtype, shape).data)


def constant(values: object, dtype: str = "i32") -> Tensor:
    return Tensor(dtype, np.array(values, DTYPES[dtype]), role="constant")


def _buffer(tensor: Tensor) -> Array | None:
    if tensor.role != "constant" or tensor.data is None:
        return None
    if tensor.dtype in ("i4", "i2"):
        values = tensor.data.astype(np.int8).reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(values, axis=1, count=int(tensor.dtype[1]), bitorder="little")
        return np.packbits(bits.ravel(), bitorder="little")
    return np.frombuffer(tensor.data.tobytes(), np.uint8)


def _tensor_table(tensor: Tensor, index: int, buffer: int) -> Any:
    shape = tensor.shape if tensor.data is None else tensor.data.shape
    table = schema.TensorT(list(shape or ()), type_number(tensor.dtype), buffer, f"t{index}")
    table.hasRank, table.isVariable = shape is not None, tensor.role == "variable"
    if tensor.scales:
        zero_points = [tensor.zero_point] * len(tensor.scales)
        table.quantization = schema.QuantizationParametersT(scale=list(tensor.scales), zeroPoint=zero_points)
        table.quantization.quantizedDimension = tensor.axis
    return table


def _tensor_tables(tensors: Sequence[Tensor], buffers: list[Any]) -> list[Any]:
    """One for each of `tensors`, and after them one for each set of block scales."""
    tables: list[Any] = []

    def add(tensor: Tensor) -> int:
        tables.append(_tensor_table(tensor, len(tables), len(buffers)))
        buffers.append(schema.BufferT(_buffer(tensor)))
        return len(tables) - 1

    for tensor, index in [(tensor, add(tensor)) for tensor in tensors]:
        if (scales := tensor.block_scales) and scales.data is not None and tensor.data is not None:
            details = schema.BlockwiseQuantizationT(add(scales), -1, tensor.data.size // scales.data.size)
            kind = schema.QuantizationDetails.BlockwiseQuantization
            tables[index].quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
    return tables


def _subgraph(model: Model, name: str, codes: list[Any], buffers: list[Any]) -> Any:
    tensors = [tensor for tensor in (*model.inputs, *model.outputs, *model.intermediates) if tensor]
    numbers = iter(range(len(tensors)))
    inputs, outputs, intermediates = (
        [next(numbers) if tensor else -1 for tensor in group]
        for group in (model.inputs, model.outputs, model.intermediates)
    )
    operator = schema.OperatorT(len(codes), inputs, outputs, intermediates=intermediates or None)
    builtin = getattr(schema.BuiltinOperator, model.operator, schema.BuiltinOperator.CUSTOM)
    code = schema.OperatorCodeT(min(builtin, 127), version=VERSIONS.get(model.operator, 1), builtinCode=builtin)
    codes.append(code)
    if builtin == schema.BuiltinOperator.CUSTOM:
        code.customCode, operator.customOptions = model.operator, list(flexbuffers.Dumps(model.options))
    elif model.table:
        table = f"{model.table}Options"
        options = getattr(schema, f"{table}T")(**model.options)
        if hasattr(schema.BuiltinOptions, table):
            operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, table), options
        else:
            operator.builtinOptions2Type, operator.builtinOptions2 = getattr(schema.BuiltinOptions2, table), options
    fed = [index for index in inputs if index >= 0 and tensors[index].role == "input"]
    return schema.SubGraphT(_tensor_tables(tensors, buffers), fed, outputs, [operator], name)


def flatbuffer(model: Model) -> bytes:
    codes: list[Any] = []
    buffers = [schema.BufferT()]
    subgraphs = [_subgraph(model, "main", codes, buffers)]
    subgraphs += [_subgraph(callee, f"callee{index}", codes, buffers) for index, callee in enumerate(model.callees)]
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, codes, subgraphs, buffers=buffers).Pack(builder), b"TFL3")
    return bytes(builder.Output())


def isolated(work: Callable[[], T]) -> T:
    """Runs `work` in a child process, because the references abort on some operands. Any failure skips the case."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def report() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sender.send(work())

    child = context.Process(target=report)
    child.start()
    sender.close()
    try:
        if not receiver.poll(REFERENCE_SECONDS):
            raise Skip
        answer: T = receiver.recv()
    except EOFError:
        raise Skip from None
    finally:
        child.kill()
        child.join()
    return answer


def _interpret(model: Model, resolver: OpResolverType) -> list[Array]:
    interpreter = Interpreter(model_content=flatbuffer(model), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, feed in zip(interpreter.get_input_details(), model.feeds(), strict=True):
        interpreter.set_tensor(details["index"], feed)
    interpreter.invoke()
    return [np.asarray(interpreter.get_tensor(details["index"])) for details in interpreter.get_output_details()]


def _with_shapes(model: Model, arrays: Sequence[Array]) -> Model:
    outputs = [replace(tensor, shape=array.shape) for tensor, array in zip(model.outputs, arrays, strict=True)]
    return replace(model, outputs=outputs)


def results(model: Model, kernels: str) -> list[Array]:
    if kernels == "reference" and not model.optimized:
        return _interpret(model, OpResolverType.BUILTIN_REF)
    built_in = _interpret(model, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    # XNNPACK needs the outputs' shapes in the file.
    return built_in if kernels == "reference" else _interpret(_with_shapes(model, built_in), OpResolverType.AUTO)


def solve(model: Model, kernels: str) -> tuple[bytes, list[Array]]:
    """The file, with its outputs' shapes filled in, and the results of one of `KERNEL_SETS`."""
    expected = isolated(lambda: results(model, kernels))
    return flatbuffer(_with_shapes(model, expected)), expected
