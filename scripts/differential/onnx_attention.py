"""Attention, as ONNX and as ONNX Runtime spell it."""

import numpy as np
import onnx

from .case import Array, Case
from .draw import Draw, Generator
from .onnx_op import Attributes, floats, ints, operator


def tensors(draw: Draw, *shapes: list[int]) -> list[Array | None]:
    return [draw.tensor("f32", shape, -1, 1) for shape in shapes]


def attention(draw: Draw) -> Case:
    shared, past = draw.integer(1, 2), draw.integer(0, 2)
    inputs = tensors(draw, [1, 2, 4], [1, 2, 2 * shared], [1, 2, 3 * shared], [2, 2 + past])
    if past:
        inputs += tensors(draw, [1, shared, past, 2], [1, shared, past, 3])
    attributes: Attributes = {"is_causal": draw.integer(0, 1), "softcap": draw.choice((0.0, 0.5))}
    return operator("Attention", inputs, outputs=3 if past else 1, q_num_heads=2, kv_num_heads=shared, **attributes)


def flexible(draw: Draw) -> Case:
    doubled = onnx.parser.parse_graph("double (float[B,H,L,S] x) => (float[B,H,L,S] y) { y = Add(x, x) }")
    inputs = tensors(draw, [1, 2, 2, 2], [1, 1, 3, 2], [1, 1, 3, 2])
    return operator("ai.onnx.preview.FlexAttention", inputs, score_mod=doubled, by_specification=True)


def linear(draw: Draw) -> Case:
    inputs = tensors(draw, [1, 3, 4], [1, 3, 2], [1, 3, 2], [1, 1, 2, 2], [1, 3, draw.integer(1, 2)], [1, 3, 1])
    heads = {"q_num_heads": 2, "kv_num_heads": 1}
    return operator("LinearAttention", inputs, version=27, outputs=2, by_specification=True, **heads)


def rotary(draw: Draw) -> Case:
    inputs = [*tensors(draw, [1, 2, 8], [3, 1], [3, 1]), draw.tensor("i64", [1, 2], 0, 2)]
    return operator("RotaryEmbedding", inputs, num_heads=2, rotary_embedding_dim=2, interleaved=draw.integer(0, 1))


def rotary_from_offset(draw: Draw) -> Case:
    data, cosines, sines = tensors(draw, draw.choice(([1, 2, 8], [1, 2, 2, 4])), [4, 2], [4, 2])
    positions = ints([1]) if draw.chance() else draw.tensor("i64", [1, 2], 0, 3)
    return operator("com.microsoft.RotaryEmbedding", [data, positions, cosines, sines], interleaved=draw.integer(0, 1))


def key_mask(draw: Draw, keys: int) -> Array | None:
    flags = np.concatenate([np.ones([2, 1], np.int32), draw.tensor("i32", [2, keys - 1], 0, 1)], 1)
    return draw.choice((None, flags, draw.tensor("i32", [2], 1, keys)))


def projected(draw: Draw) -> Case:
    past = draw.integer(0, 1)
    inputs = [*tensors(draw, [2, 2, 2], [2, 6], [6]), key_mask(draw, 2 + past)]
    inputs += tensors(draw, [2, 2, 2, past, 1]) if past else [None, *tensors(draw, [1, 2, 2, 2])]
    return operator("com.microsoft.Attention", inputs, outputs=1 + past, num_heads=2, unidirectional=draw.integer(0, 1))


def quantized(draw: Draw) -> Case:
    integers = [draw.tensor("u8", [2, 2, 2], 0, 99), draw.tensor("i8", [2, 6], -60, 60), draw.tensor("f32", [6])]
    inputs = [*integers, floats(0.02), floats(0.01), key_mask(draw, 2), np.array(50, "u1"), np.array(0, "i1")]
    return operator("com.microsoft.QAttention", inputs, num_heads=2, slack=4)


def multi_head(draw: Draw) -> Case:
    past = draw.integer(0, 1)
    inputs = [*tensors(draw, [2, 2, 2], [2, 2, 2], [2, 2, 2], [6]), key_mask(draw, 2 + past), None]
    inputs += tensors(draw, [2, 2, past, 1], [2, 2, past, 1]) if past else []
    attributes: Attributes = {"num_heads": 2, "unidirectional": draw.integer(0, 1)}
    return operator("com.microsoft.MultiHeadAttention", inputs, outputs=3 if past else 1, **attributes)


def grouped(draw: Draw) -> Case:
    steps, past = draw.choice(((1, 2), (3, 0)))
    rotates = draw.chance(0.3)
    size = 16 if rotates else 8
    inputs = tensors(draw, [1, steps, 2 * size], *[[1, steps, size]] * 2, *[[1, 1, past, size]] * 2)
    inputs += [np.array([2], np.int32), np.array(3, np.int32), *tensors(draw, *[[3, 8]] * 2 * rotates)]
    attributes: Attributes = {"do_rotary": int(rotates), "local_window_size": draw.choice((-1, 2))}
    return operator("com.microsoft.GroupQueryAttention", inputs, outputs=3, num_heads=2, kv_num_heads=1, **attributes)


GENERATORS: dict[str, Generator] = {
    "Attention": attention,
    "FlexAttention": flexible,
    "GroupQueryAttention": grouped,
    "LinearAttention": linear,
    "MultiHeadAttention": multi_head,
    "QAttention": quantized,
    "RotaryEmbedding": rotary,
    "com.microsoft.Attention": projected,
    "com.microsoft.RotaryEmbedding": rotary_from_offset,
}
