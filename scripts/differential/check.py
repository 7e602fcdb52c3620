"""Runs one case through tensorscope and judges the result."""

import json
import subprocess
from enum import StrEnum
from pathlib import Path

import numpy as np

from .case import TOLERANCES, Array, Case, dtype_name, from_json, to_json

TIMEOUT_SECONDS = 60
REFUSAL_STATUS = 2


class Verdict(StrEnum):
    AGREE = "agree"
    REFUSED = "refused"
    WRONG = "wrong"
    CRASH = "crash"
    SKIPPED = "skipped"


def _agreement(got: Array, expected: Array, case: Case) -> Array:
    name = dtype_name(expected)
    if name in ("bool", "string"):
        return np.asarray(got == expected.astype(got.dtype))
    if name[0] in "iu":
        return np.asarray(abs(got.astype(object) - expected.astype(object)) <= case.int_tolerance, bool)
    tolerance, wide = TOLERANCES.get(name, 0.0) * case.slack, np.complex128 if name[0] == "c" else np.float64
    with np.errstate(all="ignore"):
        return np.asarray(np.isclose(got.astype(wide), expected.astype(wide), tolerance, tolerance, equal_nan=True))


def difference(got: Array, expected: Array, case: Case) -> str | None:
    """The first way in which `got` falls short."""
    types = [f"{dtype_name(array)}{list(array.shape)}" for array in (got, expected)]
    if types[0] != types[1]:
        return f"{types[0]}, expected {types[1]}"
    wrong = np.flatnonzero(~_agreement(got, expected, case))
    if wrong.size == 0:
        return None
    first = wrong[0]
    return f"{wrong.size} of {got.size} differ; element {first} is {got.flat[first]}, expected {expected.flat[first]}"


def write_case(case: Case, binary: Path, folder: Path) -> list[str]:
    """Saves the model and its feeds, and gives the command that runs them."""
    folder.mkdir(parents=True, exist_ok=True)
    model, feeds = folder / f"model{case.suffix}", folder / "feeds.json"
    model.write_bytes(case.model)
    feeds.write_text(json.dumps({name: to_json(np.asarray(value)) for name, value in case.feeds.items()}))
    command = [str(binary), "run", str(model), "--json", *case.flags, *(f"--fetch={name}" for name in case.fetch)]
    return command + ([f"--feeds={feeds}"] if case.feeds else []) + ([f"--graph={case.graph}"] if case.graph else [])


def judge(case: Case, command: list[str]) -> tuple[Verdict, str]:
    try:
        result = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return Verdict.CRASH, f"no result after {TIMEOUT_SECONDS} s"
    message = " ".join(result.stderr.decode(errors="replace").split())
    if result.returncode not in (0, REFUSAL_STATUS) or "panicked" in message:
        return Verdict.CRASH, f"exit status {result.returncode}: {message}"
    if result.returncode == REFUSAL_STATUS:
        return (Verdict.AGREE, "") if case.expected is None else (Verdict.REFUSED, message)
    if case.expected is None:
        return Verdict.WRONG, "the reference refuses this input, but a result was given"
    outputs = json.loads(result.stdout)["outputs"]
    if len(outputs) != len(case.expected):
        return Verdict.WRONG, f"{len(outputs)} outputs, expected {len(case.expected)}"
    for position, (output, expected) in enumerate(zip(outputs, case.expected, strict=True)):
        if fault := difference(from_json(output), np.asarray(expected), case):
            return Verdict.WRONG, f"output {position}: {fault}"
    return Verdict.AGREE, ""


def judge_shapes(case: Case, binary: Path, folder: Path) -> tuple[Verdict, str]:
    """What is inferred of the results' shapes must be true of the reference's, and raise no warning."""
    if case.shaped_model is None or case.expected is None:
        return Verdict.AGREE, ""
    model = folder / "shaped.pb"
    model.write_bytes(case.shaped_model)
    result = subprocess.run([binary, "inspect", model, "--json"], capture_output=True, check=False)
    if result.returncode != 0:
        return Verdict.CRASH, f"inspect's exit status is {result.returncode}"
    report = json.loads(result.stdout)
    if report["diagnostics"]:
        return Verdict.WRONG, report["diagnostics"][0]["message"]
    nodes = {node["name"]: node for node in report["graphs"][0]["nodes"]}
    for fetch, expected in zip(case.fetch, case.expected, strict=True):
        name, position = fetch.split(":")
        inferred, sizes = nodes[name]["outputs"][int(position)]["shape"], np.shape(expected)
        if inferred is not None and (
            len(inferred) != len(sizes) or any(a not in (None, b) for a, b in zip(inferred, sizes, strict=True))
        ):
            return Verdict.WRONG, f"output {position}: inferred {inferred}, expected {list(sizes)}"
    return Verdict.AGREE, ""
