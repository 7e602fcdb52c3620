"""ONNX's quantized operators. Weights stay small, since some processors saturate sums of two products of bytes."""

from functools import partial
from typing import Any

from .case import Array, Case
from .draw import Draw, Generator
from .onnx_nn import convolution_operands
from .onnx_op import Attributes, operator

BYTES = ("u8", "i8")
SMALL = 60


def scale(draw: Draw, shape: list[int] | None = None) -> Array:
    return draw.tensor("f32", shape or [], 0.02, 0.1)


def parameters(draw: Draw, dtype: str) -> list[Array]:
    return [scale(draw), draw.tensor(dtype, [], -9, 9)]


def operand(draw: Draw, dtype: str, shape: list[int]) -> list[Array]:
    return [draw.tensor(dtype, shape, -SMALL, SMALL), *parameters(draw, dtype)]


def linear(name: str, draw: Draw) -> Case:
    dtype, shape = draw.choice((*BYTES, "i16")), draw.shape(1, 3, empty=0)
    attributes: Attributes = {"axis": draw.axis(len(shape))}
    sizes = draw.choice(([], [shape[attributes["axis"]]]))
    if "." not in name and draw.chance(0.3):
        attributes["block_size"] = 2
        sizes = list(shape)
        sizes[attributes["axis"]] = (sizes[attributes["axis"]] + 1) // 2
    data = draw.tensor(dtype if "Dequantize" in name else "f32", shape, -12, 12)
    return operator(name, [data, scale(draw, sizes), draw.tensor(dtype, sizes)], **attributes)


def convolution(name: str, draw: Draw) -> Case:
    data, weights, attributes = convolution_operands(draw, ("u8", "i8" if name == "QLinearConv" else "u8"), SMALL)
    if name == "ConvInteger":
        return operator(name, [data, weights, draw.tensor("u8", []), draw.tensor("u8", [])], **attributes)
    channels = [len(weights)]
    inputs = [data, *parameters(draw, "u8"), weights, scale(draw, channels) / 9, draw.tensor("i8", channels, 0, 0)]
    return operator(name, [*inputs, *parameters(draw, "u8"), draw.tensor("i32", channels, -99, 99)], **attributes)


def product(name: str, draw: Draw) -> Case:
    a, a_scale, a_zero = operand(draw, "u8", draw.choice(([2, 3], [2, 2, 3])))
    dtype, columns = draw.choice(BYTES), draw.choice(([], [2]))
    b, b_scale, b_zero = operand(draw, dtype, [3, 2])[0], scale(draw, columns) / 9, draw.tensor(dtype, columns)
    bias, result = draw.tensor("f32", [2]), parameters(draw, "u8")
    whole = [a.reshape(-1, 3), a_scale, a_zero, b, b_scale, b_zero, draw.tensor("i32", [2], -99, 99)]
    inputs = {
        "MatMulInteger": [a, b, a_zero, b_zero],
        "QLinearMatMul": [a, a_scale, a_zero, b, b_scale, b_zero, *result],
        "com.microsoft.DynamicQuantizeMatMul": [draw.tensor("f32", a.shape), b, b_scale, b_zero, bias],
        "com.microsoft.MatMulIntegerToFloat": [a, b, a_scale, b_scale, a_zero, b_zero, bias],
        "com.microsoft.QGemm": whole + result * draw.chance(),
    }
    return operator(name, inputs[name])


def elementwise(name: str, arity: int, draw: Draw, **attributes: Any) -> Case:
    dtype = draw.choice(BYTES)
    inputs = [array for _ in range(arity) for array in operand(draw, dtype, [1, 2, 2, 3])]
    result = parameters(draw, dtype)
    inputs = result + inputs if name == "Concat" else inputs + result
    if name == "Where":
        inputs.insert(0, draw.tensor("bool", [1, 2, 2, 3]))
    return operator(f"com.microsoft.QLinear{name}", inputs, steps=1, **attributes)


def softmax(draw: Draw) -> Case:
    result = [draw.tensor("f32", [], 1, 1) / 256, draw.tensor("u8", [], 0, 0)]
    inputs = [*operand(draw, "u8", [2, 2, 3]), *result]
    return operator("com.microsoft.QLinearSoftmax", inputs, steps=1, axis=1, opset=draw.choice((11, 13)))


def block_product(draw: Draw) -> Case:
    bits, depth = draw.choice((2, 4, 4, 8)), draw.choice((16, 20))
    blocks = (depth + 15) // 16
    weights = draw.tensor("u8", [2, blocks, 2 * bits], 0, 255)
    zero_points = draw.tensor("u8", [2, (blocks * bits + 7) // 8], 0, 255) if draw.chance() else None
    inputs = [draw.tensor("f32", [1, depth]), weights, scale(draw, [2, blocks]), zero_points]
    return operator("com.microsoft.MatMulNBits", inputs, K=depth, N=2, bits=bits, block_size=16, slack=20)


def coded_product(draw: Draw) -> Case:
    inputs = [draw.tensor("f32", [1, 16]), draw.tensor("u8", [16], 0, 255), scale(draw, [2])]
    return operator("com.microsoft.MatMulBnb4", inputs, K=16, N=2, block_size=16, quant_type=draw.integer(0, 1))


def embed(draw: Draw) -> Case:
    indices = [draw.tensor("i32", [1, 3], 0, 1) for _ in range(2)]
    tables = [draw.tensor("u8", shape, 0, SMALL) for shape in ([2, 4], [3, 4], [2, 4], [4], [4])]
    inputs = [*indices, *tables, None, *(scale(draw) for _ in tables), *(draw.tensor("u8", []) for _ in tables)]
    return operator("com.microsoft.QEmbedLayerNormalization", inputs, outputs=2, slack=8)


def recurrent(draw: Draw) -> Case:
    weights = [draw.tensor("i8", [1, 2, 8], -SMALL, SMALL) for _ in range(2)]
    sizes = draw.choice(([1], [1, 8]))
    scales = [array for _ in weights for array in (scale(draw, sizes) / 4, draw.tensor("i8", sizes, 0, 0))]
    inputs = [draw.tensor("f32", [3, 1, 2], -1, 1), *weights, draw.tensor("f32", [1, 16], -1, 1), *[None] * 4, *scales]
    return operator("com.microsoft.DynamicQuantizeLSTM", inputs, outputs=3, hidden_size=2)


def gather_blocks(draw: Draw) -> Case:
    bits = draw.choice((4, 8))
    inputs = [draw.tensor("u8", [2, 2 * bits], 0, 255), draw.tensor("i64", [1], -2, 1), scale(draw, [2, 1])]
    return operator("com.microsoft.GatherBlockQuantized", inputs, bits=bits, block_size=16)


LINEAR = ("QuantizeLinear", "DequantizeLinear", "com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear")
FUSED_PRODUCTS = ("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm")

GENERATORS: dict[str, Generator] = {
    **{name: partial(linear, name) for name in LINEAR},
    **{name: partial(convolution, name) for name in ("ConvInteger", "QLinearConv")},
    **{name: partial(product, name) for name in ("MatMulInteger", "QLinearMatMul")},
    **{name: partial(product, f"com.microsoft.{name}") for name in FUSED_PRODUCTS},
    **{f"QLinear{name}": partial(elementwise, name, 1) for name in ("GlobalAveragePool", "LeakyRelu", "Sigmoid")},
    **{f"QLinear{name}": partial(elementwise, name, 2) for name in ("Add", "Mul", "Where")},
    "DynamicQuantizeLinear": lambda draw: operator("DynamicQuantizeLinear", [draw.tensor("f32", [6])], outputs=3),
    "GatherBlockQuantized": gather_blocks,
    "DynamicQuantizeLSTM": recurrent,
    "MatMulBnb4": coded_product,
    "QEmbedLayerNormalization": embed,
    "MatMulNBits": block_product,
    "QLinearAveragePool": partial(elementwise, "AveragePool", 1, kernel_shape=[2, 2]),
    "QLinearConcat": partial(elementwise, "Concat", 2, axis=1),
    "QLinearSoftmax": softmax,
}
