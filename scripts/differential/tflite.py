"""TFLite operators in a flatbuffer, against LiteRT's default interpreter."""

from functools import partial

from . import tflite_elementwise, tflite_layers, tflite_movement, tflite_recurrent, tflite_stablehlo
from .case import Case
from .draw import Draw, Generator
from .tflite_model import ModelGenerator, solve

MODELS = tflite_elementwise.MODELS | tflite_layers.MODELS | tflite_movement.MODELS | tflite_recurrent.MODELS
# These need more than one operator and its operands, so only a flatbuffer holds them.
FLATBUFFER_MODELS = tflite_layers.BLOCKWISE | tflite_stablehlo.MODELS


def flatbuffer_case(kernels: str, generator: ModelGenerator, draw: Draw) -> Case:
    model = generator(draw)
    file, expected = solve(model, kernels)
    present = [tensor for tensor in model.inputs if tensor]
    names = [f"#{index}" for index, tensor in enumerate(present) if tensor.role == "input"]
    feeds = dict(zip(names, model.feeds(), strict=True))
    return Case(model.describe(), file, feeds, expected, ".tflite", slack=model.slack, flags=[f"--kernels={kernels}"])


GENERATORS: dict[str, Generator] = {
    name: partial(flatbuffer_case, "default", generator) for name, generator in (MODELS | FLATBUFFER_MODELS).items()
}
