"""Write the bytecode that the MLIR reader's tests compare with the text beside it, using the installed jaxlib."""

import io
from pathlib import Path

from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

FOLDER = Path(__file__).resolve().parent.parent / "crates/formats/src/mlir/bytecode/fixtures"
FORMAT_VERSIONS = range(7)
PORTABLE_VERSIONS = ("0.9.0", "1.17.0")


def parse(name: str) -> ir.Module:
    return ir.Module.parse((FOLDER / name).read_text())


def bytecode(module: ir.Module, version: int) -> bytes:
    out = io.BytesIO()
    module.operation.write_bytecode(out, desired_version=version)
    return out.getvalue()


def portable(name: str, release: str) -> bytes:
    return bytes(stablehlo.serialize_portable_artifact_str((FOLDER / name).read_text(), release))


def main() -> None:
    with mlir.make_ir_context() as context:
        context.allow_unregistered_dialects = True
        for version in FORMAT_VERSIONS:
            (FOLDER / f"builtin-{version}.mlirbc").write_bytes(bytecode(parse("builtin.mlir"), version))
        (FOLDER / "stablehlo.mlirbc").write_bytes(bytecode(parse("stablehlo.mlir"), FORMAT_VERSIONS[-1]))
    for release in PORTABLE_VERSIONS:
        (FOLDER / f"vhlo-{release}.mlirbc").write_bytes(portable("stablehlo.mlir", release))
    (FOLDER / "quantized.mlirbc").write_bytes(portable("quantized.mlir", PORTABLE_VERSIONS[-1]))


if __name__ == "__main__":
    main()
