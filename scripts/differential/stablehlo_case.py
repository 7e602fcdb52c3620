"""Cases whose reference is XLA: a JAX function, or one StableHLO operation written out."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .case import Array, Case, Skip, dtype_name
from .draw import Draw

# Compiling takes most of a case's time, and fusing would change how narrow floats are rounded.
COMPILER_OPTIONS = {"xla_backend_optimization_level": 0, "xla_allow_excess_precision": False}
MLIR_TYPES = {"bool": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}


@functools.cache
def jax() -> Any:
    """Imported on first use, so that other suites do not wait for it."""
    import jax
    from jaxlib.mlir.dialects import stablehlo

    stablehlo.register_stablehlo_passes()
    jax.config.update("jax_enable_x64", True)
    return jax


def _describe(name: str, inputs: Sequence[Array]) -> str:
    return f"{name} of " + ", ".join(f"{dtype_name(array)}{list(array.shape)}" for array in inputs)


def _to_versioned(module: Any) -> bool:
    """Rewrites `module` in the `vhlo` dialect, unless it has operations of others."""
    from jaxlib.mlir import ir, passmanager

    if re.search(r"\b(chlo|mhlo|sdy)\.", str(module)):
        return False
    try:
        passmanager.PassManager.parse("builtin.module(stablehlo-legalize-to-vhlo)", module.context).run(
            module.operation
        )
    except ir.MLIRError as error:
        raise Skip from error
    return True


def _case(draw: Draw, name: str, module: Any, inputs: Sequence[Array], expected: Sequence[Any], slack: float) -> Case:
    if draw.chance(0.3) and _to_versioned(module):
        name = f"versioned {name}"
    text = module.operation.get_asm(print_generic_op_form=draw.chance(0.3), enable_debug_info=draw.chance(0.2))
    # The generic form numbers arguments across all functions. The first function is the main one.
    feeds = dict(zip(re.findall(r"%arg\d+", text), inputs, strict=False))
    results = [np.asarray(result) for result in expected]
    return Case(_describe(name, inputs), text.encode(), feeds, results, suffix=".mlir", slack=slack)


def traced(draw: Draw, name: str, function: Callable[..., Any], *inputs: Array, slack: float = 1) -> Case:
    """The program that JAX makes of `function`."""
    try:
        lowered = jax().jit(function, keep_unused=True).lower(*inputs)
        expected = jax().tree.leaves(lowered.compile(COMPILER_OPTIONS)(*inputs))
    except (TypeError, ValueError, NotImplementedError, IndexError, RuntimeError) as error:
        raise Skip from error
    return _case(draw, name, lowered.compiler_ir(), inputs, expected, slack)


def tensor_type(dtype: str, shape: Sequence[int]) -> str:
    element = MLIR_TYPES.get(dtype) or dtype.replace("u", "ui")
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def type_of(array: Array) -> str:
    return tensor_type(dtype_name(array), array.shape)


def array_attribute(values: Sequence[int]) -> str:
    return f"array<i64: {', '.join(map(str, values))}>" if values else "array<i64>"


def function_text(inputs: Sequence[Array], body: str, results: Sequence[str]) -> str:
    """A `@main` whose `body` reads `%arg0`, `%arg1`, … and defines `%out0`, `%out1`, …."""
    arguments = [f"%arg{index}: {type_of(array)}" for index, array in enumerate(inputs)]
    outputs = ", ".join(f"%out{index}" for index in range(len(results)))
    types = ", ".join(results)
    return f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n{body}\nreturn {outputs} : {types}\n}}"


def generic_text(operation: str, attributes: str, inputs: Sequence[Array], results: Sequence[str]) -> str:
    """One operation on all arguments. `attributes` follows its operands."""
    operands = ", ".join(f"%arg{index}" for index in range(len(inputs)))
    outputs = ", ".join(f"%out{index}" for index in range(len(results)))
    types = f"({', '.join(map(type_of, inputs))}) -> ({', '.join(results)})"
    return f'{outputs} = "{operation}"({operands}) {attributes} : {types}'


def compiled(draw: Draw, name: str, text: str, inputs: Sequence[Array], slack: float = 1) -> Case:
    """The module `text`, as XLA runs it."""
    from jax._src.interpreters import mlir
    from jax.extend import backend
    from jaxlib import xla_client
    from jaxlib.mlir import ir

    arguments = [jax().device_put(array) for array in inputs]
    client = backend.get_backend("cpu")
    try:
        with mlir.make_ir_context():
            module = ir.Module.parse(text)
            # XLA takes the forms with sizes as operands only once those are folded.
            static = mlir.refine_polymorphic_shapes(module) if "dynamic_" in text else module
            devices = xla_client.DeviceList(tuple(client.devices()[:1]))
            expected = client.compile_and_load(static, devices, xla_client.CompileOptions()).execute(arguments)
            return _case(draw, name, module, inputs, expected, slack)
    except (ir.MLIRError, RuntimeError, ValueError) as error:
        raise Skip from error


def written(
    draw: Draw, operation: str, attributes: str, inputs: Sequence[Array], results: Sequence[str], slack: float = 1
) -> Case:
    """One operation in generic form, for what JAX never writes."""
    text = function_text(inputs, generic_text(operation, attributes, inputs, results), results)
    return compiled(draw, f"{operation} {attributes}", text, inputs, slack)
