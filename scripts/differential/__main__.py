"""The command line. The exit status is 1 if any case is wrong or crashes."""

import argparse
import fnmatch
import importlib
import json
import os
import pkgutil
import secrets
import shlex
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from . import __doc__ as package_doc
from .case import Skip, to_json
from .check import Verdict, judge, judge_shapes, write_case
from .draw import Draw, Generator


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("differential", None, package_doc, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE[:PATTERN,...]", help="such as tf_math:Floor*,Pow")
    parser.add_argument("--bin", type=Path, required=True, help="the tensorscope executable")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--cases", type=int, default=10, help="cases for each generator")
    parser.add_argument("--show", type=int, default=2, help="failures listed for each generator")
    parser.add_argument("--keep", type=Path, help="a folder for the files of the listed failures")
    return parser.parse_args()


def configure_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # These replace some of TensorFlow's own kernels with ones that differ in the corners.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def suite_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]


def find_generators(selection: str) -> dict[str, Generator]:
    suite, _, patterns = selection.partition(":")
    generators: dict[str, Generator] = getattr(importlib.import_module(f".{suite}", __package__), "GENERATORS", {})
    return {
        f"{suite}:{name}": generator
        for name, generator in generators.items()
        if any(fnmatch.fnmatchcase(name, pattern or "*") for pattern in patterns.split(","))
    }


def run_generator(name: str, generator: Generator, options: argparse.Namespace, scratch: Path) -> Counter[Verdict]:
    counts: Counter[Verdict] = Counter()
    shown = 0
    for number in range(options.cases):
        try:
            case = generator(Draw([options.seed, zlib.crc32(name.encode()), number]))
        except Skip:
            counts[Verdict.SKIPPED] += 1
            continue
        verdict, message = judge(case, write_case(case, options.bin, scratch))
        if verdict == Verdict.AGREE:
            verdict, message = judge_shapes(case, options.bin, scratch)
        counts[verdict] += 1
        if verdict != Verdict.AGREE and shown < options.show:
            shown += 1
            print(f"{verdict:8}{name} #{number}: {case.description}\n        {message}", flush=True)
            if options.keep:
                folder = options.keep / f"{name.replace(':', '-')}-{number}"
                print(f"        {shlex.join(write_case(case, options.bin, folder))}")
                if case.shaped_model:
                    (folder / "shaped.pb").write_bytes(case.shaped_model)
                expected = [to_json(np.asarray(array)) for array in case.expected or ()]
                (folder / "expected.json").write_text(json.dumps(expected))
    if counts[Verdict.SKIPPED] == options.cases:
        print(f"{Verdict.SKIPPED:8}{name}: the reference ran none of its cases")
    return counts


def main() -> int:
    options = parse_arguments()
    configure_tensorflow()
    modules = suite_names()
    total: Counter[Verdict] = Counter()
    print(f"seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for selection in options.suites or modules:
            if selection.partition(":")[0] not in modules:
                sys.exit(f"there is no suite {selection!r}")
            generators = find_generators(selection)
            if options.suites and not generators:
                sys.exit(f"no generator matches {selection!r}")
            counts: Counter[Verdict] = Counter()
            for name, generator in generators.items():
                counts += run_generator(name, generator, options, Path(scratch))
            if generators:
                summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)
                print(f"{selection}: {len(generators)} generators, {summary}", flush=True)
            total += counts
    return int(total[Verdict.WRONG] + total[Verdict.CRASH] > 0)


if __name__ == "__main__":
    sys.exit(main())
