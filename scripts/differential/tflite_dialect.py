"""The same operators in the `tfl` dialect, as TensorFlow's own importer prints them."""

from dataclasses import replace
from functools import partial

from tensorflow.compiler.mlir.lite.python import _pywrap_converter_api as converter

from .case import Case, Skip
from .draw import Draw, Generator
from .tflite import MODELS, flatbuffer_case
from .tflite_model import KERNEL_SETS, ModelGenerator, isolated


def dialect_case(generator: ModelGenerator, draw: Draw) -> Case:
    model = generator(draw)
    # The importer narrows a 64-bit bias, which makes it another model.
    if any(tensor and tensor.dtype == "i64" and tensor.scales for tensor in model.inputs):
        raise Skip
    case = flatbuffer_case(draw.choice(KERNEL_SETS), lambda _: model, draw)
    text = isolated(lambda: str(converter.FlatBufferToMlir(case.model, False)))
    if "func.func" not in text:
        raise Skip
    feeds = {f"%arg{index}": feed for index, feed in enumerate(case.feeds.values())}
    return replace(case, model=text.encode(), feeds=feeds, suffix=".mlir")


GENERATORS: dict[str, Generator] = {name: partial(dialect_case, generator) for name, generator in MODELS.items()}
