"""The `arith` and `math` dialects, against MLIR's own folding of constants."""

from functools import partial

import numpy as np

from .case import DTYPES, Array, Case, Skip
from .draw import Draw, Generator
from .stablehlo_case import function_text, generic_text, tensor_type, type_of

SIZE = 4


def folded(body: str, inputs: list[Array], result: str) -> Array:
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir, passmanager

    constants = [
        f"%arg{index} = arith.constant dense<{str(array.tolist()).lower()}> : {type_of(array)}"
        for index, array in enumerate(inputs)
    ]
    with mlir.make_ir_context():
        module = ir.Module.parse(function_text([], "\n".join([*constants, body]), [tensor_type(result, [SIZE])]))
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        *_, last, _ = module.body.operations[0].body.blocks[0].operations
        if last.operation.name != "arith.constant":
            raise Skip
        values = last.attributes["value"]
        return np.array([values[index] for index in range(SIZE)]).astype(DTYPES[result])


def standard_case(operation: str, dtypes: str, result: str, low: float, high: float, draw: Draw) -> Case:
    inputs = [draw.tensor(dtype, [SIZE], low, high) for dtype in dtypes.split()]
    if ".sh" in operation:
        inputs[1] = draw.tensor("i32", [SIZE], 0, 9)
    attributes = f"{{predicate = {draw.integer(0, 9)}}}" if operation == "arith.cmpi" else ""
    results = [tensor_type(result, [SIZE])]
    body = generic_text(operation, attributes, inputs, results)
    feeds = {f"%arg{index}": array for index, array in enumerate(inputs)}
    text = function_text(inputs, body, results)
    return Case(body, text.encode(), feeds, [folded(body, inputs, result)], ".mlir")


def family(prefix: str, names: str, dtypes: str, result: str, low: float = -9, high: float = 9) -> dict[str, Generator]:
    return {prefix + name: partial(standard_case, prefix + name, dtypes, result, low, high) for name in names.split()}


GENERATORS: dict[str, Generator] = {
    **family("arith.", "addf subf mulf divf remf maximumf minimumf", "f32 f32", "f32"),
    **family("arith.", "negf", "f32", "f32"),
    **family("arith.", "addi subi muli divsi divui floordivsi remsi remui maxsi maxui minsi minui", "i32 i32", "i32"),
    **family("arith.", "andi ori xori shli shrsi shrui", "i32 i32", "i32", -99, 99),
    **family("arith.", "cmpi", "i32 i32", "bool"),
    **family("arith.", "select", "bool f32 f32", "f32"),
    **family("arith.", "extf", "f32", "f64"),
    **family("arith.", "fptosi bitcast", "f32", "i32"),
    **family("arith.", "extsi extui", "i8", "i32"),
    **family("arith.", "trunci", "i32", "i8", -999, 999),
    **family("arith.", "sitofp uitofp", "i8", "f32"),
    **family("math.", "absf ceil floor round roundeven sin cos tan tanh erf exp expm1", "f32", "f32", -3, 3),
    **family("math.", "log log1p sqrt rsqrt", "f32", "f32", 0.1, 9),
    **family("math.", "atan2 powf", "f32 f32", "f32", 0.1, 3),
    **family("math.", "absi", "i32", "i32"),
}
