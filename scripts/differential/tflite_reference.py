"""The same flatbuffers, against LiteRT's reference kernels."""

from functools import partial

from .draw import Generator
from .tflite import FLATBUFFER_MODELS, MODELS, flatbuffer_case

GENERATORS: dict[str, Generator] = {
    name: partial(flatbuffer_case, "reference", generator) for name, generator in (MODELS | FLATBUFFER_MODELS).items()
}
