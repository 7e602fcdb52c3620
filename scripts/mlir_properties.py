"""Write the table of properties for the MLIR bytecode reader, from the headers of the installed TensorFlow.

Bytecode stores an operation's own attributes in a fixed order and without their names. The table holds facts only:
those names, in that order. properties.rs, which lies beside the table, describes its lines.
"""

import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "crates/formats/src/mlir/bytecode/properties.txt"
DIALECTS = (
    *("vhlo", "stablehlo", "chlo", "builtin", "func", "arith", "math", "complex", "index", "cf", "scf", "affine"),
    *("tensor", "memref", "linalg", "vector", "shape", "bufferization", "ml_program"),
)

# What earlier releases wrote, and the constants of dialects whose headers TensorFlow does not ship.
OTHER_LAYOUTS = (
    "func.call arg_attrs? callee res_attrs?",
    "func.call callee",
    "func.func arg_attrs? function_type res_attrs? sym_name sym_visibility?",
    "stablehlo.dot_general dot_dimension_numbers precision_config?",
    "tf.Const value",
    "tfl.pseudo_const value",
    "tfl.pseudo_qconst qtype value",
    "tosa.const values",
)

OPERATION = re.compile(r'^class (\w+) : public ::mlir::Op<.*?StringLiteral\("([^"]+)"\)', re.MULTILINE | re.DOTALL)
READER = re.compile(r"LogicalResult (\w+)::readProperties\(.*?\n\}\n", re.DOTALL)
READ = re.compile(r"(?:propStorage = prop\.(\w+);.*?)?\b(read[A-Z]\w*)\((?:prop\.(\w+))?", re.DOTALL)


def fields(reader: str, declaration: str) -> list[str] | None:
    """The fields that a generated function reads, or None if one has an encoding of its own."""
    names = []
    for sizes, function, attribute in READ.findall(reader.partition("\n")[2].replace("readProp", "")):
        if attribute:
            names.append(attribute + ("?" if function == "readOptionalAttribute" else ""))
        elif function == "readAttribute":
            names.append(f"{sizes}<6")
        elif function == "readSparseArray":
            length = re.findall(rf"using {sizes}Ty = std::array<int32_t, (\d+)>", declaration)[0]
            names.append(f"{sizes}*{length}")
        else:
            return None
    return names


def layouts(source: Path) -> Iterator[str]:
    header = Path(str(source).replace(".cpp.inc", ".h.inc")).read_text()
    spellings = dict(OPERATION.findall(header))
    for reader in READER.finditer(source.read_text()):
        spelling = spellings.get(reader[1], "")
        if spelling.partition(".")[0] not in DIALECTS:
            continue
        declaration = header[header.index(f"class {reader[1]}GenericAdaptorBase") :]
        if names := fields(reader[0], declaration):
            yield " ".join([spelling, *names])


def main() -> None:
    package = importlib.util.find_spec("tensorflow")
    if package is None or package.origin is None:
        raise SystemExit("TensorFlow is not installed")
    sources = (Path(package.origin).parent / "include/external").rglob("*Ops.cpp.inc")
    lines = {line for source in sources for line in layouts(source)}
    TABLE.write_text("".join(f"{line}\n" for line in sorted(lines.union(OTHER_LAYOUTS))))


if __name__ == "__main__":
    main()
