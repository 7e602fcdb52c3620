"""Prints small cases with the reference's results, one a line, for the unit tests of the operators.

cd scripts
python -m differential.record tf > ../crates/engine/src/runtime/ops/tf/cases.jsonl
python -m differential.record onnx > ../crates/engine/src/runtime/ops/onnx/cases.jsonl
python -m differential.record stablehlo mlir jax > ../crates/engine/src/runtime/ops/stablehlo/cases.jsonl

An argument is the first word of suites' names, or a whole name, with or without `:PATTERN`. The format of a line is
in `crates/engine/src/runtime/ops/cases.rs`. The draws are fixed, so a file changes only with a generator or a runtime.
"""

import json
import math
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .__main__ import configure_tensorflow, find_generators, suite_names
from .case import Array, Case, Skip, dtype_name, to_json
from .draw import Draw, Generator

T = TypeVar("T")
Entry = dict[str, Any]

MOST_DRAWS = 40
# The search for a case ends at the first that has at most this many characters.
SHORT_LINE = 700
# A longer case is kept only for an operator that has no other.
LONG_LINE = 2000


class SmallDraw(Draw):
    """Draws few elements with few digits, mostly of `f32`, and none of the rare choices."""

    def integer(self, least: int, greatest: int) -> int:
        return super().integer(least, least + 4 if 0 <= least < greatest - 4 < 99 else greatest)

    def uniform(self, low: float, high: float) -> float:
        return float(f"{super().uniform(low, high):.2g}")

    def chance(self, probability: float = 0.5) -> bool:
        return probability > 0.7 or (probability > 0.3 and super().chance(probability))

    def choice(self, options: Sequence[T]) -> T:
        usual = [option for option in options if isinstance(option, str) and option == "f32"]
        return usual[0] if usual and self.chance(0.7) else options[Draw.integer(self, 0, len(options) - 1)]

    def shape(self, least_rank: int = 0, greatest_rank: int = 4, largest: int = 4, empty: float = 0) -> list[int]:
        rank = min(greatest_rank, self.integer(max(least_rank, 1), max(least_rank, 2)))
        return [self.integer(min(2, largest), min(3, largest)) for _ in range(rank)]

    def tensor(self, dtype: str, shape: Sequence[int], low: float = -4, high: float = 4, special: float = 0) -> Array:
        values = super().tensor(dtype, shape, low, high, special)
        if values.dtype.kind not in "fc":
            return values
        digits = max(0, 2 - math.floor(math.log10(max(high - low, 0.01))))
        return np.asarray(values.astype(complex if dtype[0] == "c" else float).round(digits)).astype(values.dtype)


def shortest(value: Any, dtype: np.dtype[Any]) -> Any:
    """A JSON element with no more digits than its type needs."""
    if isinstance(value, list):
        return [shortest(part, dtype) for part in value]
    if isinstance(value, float) and dtype not in (np.float64, np.complex128):
        return float(str(np.float16(value) if dtype == np.float16 else np.float32(value)))
    return value


def row(array: Array) -> list[Any]:
    values = [shortest(value, array.dtype) for value in to_json(array)["values"]]
    if dtype_name(array) == "string":
        texts = [text if isinstance(text, bytes) else text.encode() for text in array.flat]
        values = [text.decode() if text.isascii() else value for text, value in zip(texts, values, strict=True)]
    return [dtype_name(array), list(array.shape), values]


def line(entry: Entry) -> str:
    return json.dumps(entry, separators=(",", ":"))


def to_entry(case: Case) -> tuple[Entry, set[str]]:
    """The case as a line holds it, and the operators in it."""
    if case.suffix == ".pb":
        from .tf_record import graph_entry

        entry, operators = graph_entry(case, row)
    elif case.suffix == ".onnx":
        from .onnx_op import model_entry

        entry, operators = model_entry(case, row)
    else:
        # Attributes of the module, of results and of LAPACK's memory layout have no bearing on values.
        text = re.sub(r' attributes \{mhlo.num[^}]*\}| \{jax.result_info = "[^"]*"\}', "", case.model.decode())
        text = re.sub(r", (operand_layouts|mhlo.frontend_attributes) = .*\} : ", "} : ", text)
        entry = {"model": re.sub(r"\n\s*", "\n", text).strip(), "inputs": list(map(row, case.feeds.values()))}
        entry["outputs"] = list(map(row, case.expected or ()))
        operators = set(re.findall(r"\b(?:stablehlo|[cm]hlo|arith|math)\.\w+|(?<=custom_call @)[\w.]+", text))
        operators = {re.sub("^lapack_.", "", operator) for operator in operators}
    return entry | ({} if case.slack == 1 else {"slack": round(case.slack, 1)}), operators


def is_telling(case: Case) -> bool:
    """Its results differ from one another and from the first input, so that a wrong adapter is unlikely to pass."""
    results = [np.asarray(result) for result in case.expected or ()]
    elements = [str(element) for result in results for element in result.flat]
    first = [str(element) for array in list(case.feeds.values())[:1] for element in array.flat]
    return len(set(elements) - {"nan"}) > 1 and elements != first


def drawn_cases(name: str, generator: Generator) -> Iterator[Case]:
    causes = []
    for number in range(MOST_DRAWS):
        try:
            case = generator(SmallDraw([zlib.crc32(name.encode()), number]))
        except Skip as skip:
            causes.append(skip.__cause__)
            continue
        if case.expected is not None:
            yield case
    if len(causes) == MOST_DRAWS:
        print(f"{name}: the reference ran none of its cases: {causes[0]}", file=sys.stderr)


def best_entries(name: str, generator: Generator, covered: set[str]) -> Iterator[Entry]:
    """The generator's best case, and the best of those that add operators to `covered`."""
    best: dict[frozenset[str], tuple[tuple[bool, int], Entry]] = {}
    repeats = 0
    for case in drawn_cases(name, generator):
        entry, operators = to_entry(case)
        key, rank = frozenset(operators), (not is_telling(case), len(line(entry)))
        repeats = repeats + 1 if key in best else 0
        if key not in best or rank < best[key][0]:
            best[key] = rank, entry
        is_good = len(best) == 1 and "op" in entry and best[key][0] <= (False, SHORT_LINE)
        if is_good or repeats >= (12 if "op" in entry else 2):
            break
    for place, (key, ((_, length), entry)) in enumerate(sorted(best.items(), key=lambda item: item[1][0])):
        if not key <= covered or (place == 0 and length <= LONG_LINE):
            covered |= key
            yield entry


def main() -> None:
    configure_tensorflow()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    covered: set[str] = set()
    for selection in sys.argv[1:]:
        start, _, patterns = selection.partition(":")
        for suite in suite_names():
            if suite == start or suite.startswith(f"{start}_"):
                for name, generator in find_generators(f"{suite}:{patterns}").items():
                    for entry in best_entries(name, generator, covered):
                        print(line(entry), flush=True)


if __name__ == "__main__":
    main()
