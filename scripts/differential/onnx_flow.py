"""ONNX's branches, loops, functions, sequences and optionals, in its text syntax."""

from functools import partial

import numpy as np

from .case import Case
from .draw import Draw, Generator
from .onnx_op import ints, program

HEAD = "main (float[3,2] x, int64 n, bool c)"
SUMS = "body = b (float[2] s, float[2] v) => (float[2] t, float[2] u) { t = Add(s, v) u = Mul(t, v) }"

PROGRAMS = {
    "If": """(float[3,2] y) {
        y = If <then_branch = t () => (float[3,2] a) { a = Neg(x) },
                else_branch = e () => (float[3,2] b) { b = Mul(x, x) }> (c) }""",
    "Loop": """(float[3,2] y, float[N,3,2] z) {
        y, z = Loop <body = b (int64 i, bool go, float[3,2] s) => (bool on, float[3,2] t, float[3,2] u) {
            two = Constant <value_int = 2> () on = Less(i, two) t = Add(s, x) u = Neg(t) }> (n, c, x) }""",
    "Scan": f"""(float[2] y, float[2,3] z) {{
        s = Constant <value_floats = [1.0, 2.0]> ()
        y, z = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1], {SUMS}> (s, x) }}""",
    "Sequence": """(float[M,2] y, float[3,2] z, int64 l) {
        e = SequenceEmpty() s = SequenceInsert(e, x) m = Neg(x) t = SequenceInsert(s, m)
        u = SequenceConstruct(x, m, m, x, m) v = SequenceErase(u, n) y = ConcatFromSequence <axis = 0> (v)
        z = SequenceAt(v, n) l = SequenceLength(t) }""",
    "SequenceMap": """(float[A,B] y) {
        s = SplitToSequence <keepdims = 0> (x)
        t = SequenceMap <body = b (float[2] v) => (float[2] w) { w = Mul(v, v) }> (s)
        y = ConcatFromSequence <axis = 1, new_axis = 1> (t) }""",
    "Optional": """(float[3,2] y, bool h, bool g) {
        o = Optional(x) y = OptionalGetElement(o) h = OptionalHasElement(o) g = OptionalHasElement() }""",
    "function": """(float[3,2] y) { h = local.Leak <slope = 0.5> (x) y = local.Leak <slope = 0.1> (h) }
        <domain: "local", opset_import: ["": 23]>
        Leak <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }""",
}


def case(text: str, draw: Draw) -> Case:
    return program(f"{HEAD} => {text}", [draw.tensor("f32", [3, 2]), ints(draw.integer(0, 3)), np.array(draw.chance())])


def batched_scan(draw: Draw) -> Case:
    text = f"""main (float[2,2] s0, float[2,3,2] x) => (float[2,2] y, float[2,3,2] z) {{
        y, z = Scan <num_scan_inputs = 1, {SUMS}> ("", s0, x) }}"""
    return program(text, [draw.tensor("f32", [2, 2]), draw.tensor("f32", [2, 3, 2])], 8)


GENERATORS: dict[str, Generator] = {name: partial(case, text) for name, text in PROGRAMS.items()}
GENERATORS["Scan-8"] = batched_scan
