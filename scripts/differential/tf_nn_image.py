"""TensorFlow's image operators."""

import io
import struct
from functools import partial

import numpy as np
import tensorflow as tf
from PIL import Image

from .case import Array, Case
from .draw import Draw, Generator
from .tf_nn import image, padding, spatial, strides
from .tf_op import Arguments, family, op_case, tf_dtype

PIXELS = ("f32", "f32", "f64", "f16", "u8", "i32")
KERNELS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")


def picture(draw: Draw, dtype: str | None = None) -> Array:
    return image(draw, dtype or draw.choice(PIXELS), draw.integer(1, 4), least=1)


def new_size(draw: Draw) -> Array:
    return draw.tensor("i32", [2], 1, 17)


def resize(draw: Draw, centres: bool = True) -> Arguments:
    flag = draw.choice(("align_corners", "half_pixel_centers") if centres else ("align_corners",))
    return {"images": picture(draw), "size": new_size(draw), flag: draw.chance(0.7)}


def scale_and_translate(draw: Draw) -> Arguments:
    motion = {"scale": draw.tensor("f32", [2], 0.3, 3), "translation": draw.tensor("f32", [2], -2, 2)}
    sampling = {"kernel_type": draw.choice(KERNELS), "antialias": draw.chance()}
    return {"images": picture(draw), "size": new_size(draw), **motion, **sampling}


def project(draw: Draw) -> Arguments:
    images = picture(draw, draw.choice(("f32", "f64")))
    transforms = draw.tensor("f32", [draw.choice((1, len(images))), 8], -1, 1)
    return {
        "images": images,
        "transforms": transforms * np.array([1, 1, 9, 1, 1, 9, 0.02, 0.02], np.float32),
        "output_shape": new_size(draw),
        "fill_value": draw.tensor("f32", []),
        "interpolation": draw.choice(("NEAREST", "BILINEAR")),
        "fill_mode": draw.choice(("CONSTANT", "NEAREST", "REFLECT", "WRAP")),
    }


def crop_and_resize(draw: Draw) -> Arguments:
    images, count = picture(draw), draw.integer(0, 4)
    return {
        "image": images,
        "boxes": draw.tensor("f32", [count, 4], -0.2, 1.2),
        "box_ind": draw.tensor("i32", [count], 0, len(images) - draw.chance(0.9)),
        "crop_size": draw.tensor("i32", [2], 1, 6),
        "method": draw.choice(("bilinear", "nearest")),
        "extrapolation_value": draw.uniform(-1, 1),
    }


def colours(draw: Draw, amount: str | None = None, low: float = 0, high: float = 2) -> Arguments:
    images = draw.tensor("f32", [*draw.shape(2, 3, empty=0), 3], 0, 1)
    images = np.round(images * 2) / 2 if draw.chance(0.3) else images
    return {"images": images} | ({amount: draw.tensor("f32", [], low, high)} if amount else {})


def patches(draw: Draw, rank: int) -> Arguments:
    values = image(draw, draw.choice(PIXELS), draw.integer(1, 3), rank)
    window = {"ksizes": spatial(draw, rank, 3), "strides": strides(draw, rank), **padding(draw, False)}
    return window | ({"images": values, "rates": spatial(draw, 2, 2)} if rank == 2 else {"input": values})


def thresholds(draw: Draw) -> Arguments:
    return {"iou_threshold": draw.tensor("f32", [], 0, 0.6), "score_threshold": draw.tensor("f32", [], -0.2, 0.5)}


def suppression(version: int, draw: Draw) -> Case:
    count = draw.integer(0, 24)
    arguments: Arguments = {
        "boxes": draw.tensor("f32", [count, 4], 0, 1),
        "scores": np.round(draw.tensor("f32", [count], 0, 1), draw.choice((1, 6))),
        "max_output_size": np.int32(draw.integer(0, 12)),
        **thresholds(draw),
    }
    if version < 3:
        del arguments["score_threshold"]
    if version == 1:
        arguments["iou_threshold"] = float(arguments["iou_threshold"])
    if version >= 4:
        arguments["pad_to_max_output_size"] = draw.chance()
    if version == 5:
        arguments["soft_nms_sigma"] = np.float32(draw.choice((0, 0.1, 0.5)))
    return op_case(draw, "NonMaxSuppression" + f"V{version}" * (version > 1), arguments)


def overlaps(draw: Draw) -> Arguments:
    count, limits = draw.integer(0, 9), thresholds(draw)
    limits["overlap_threshold"] = limits.pop("iou_threshold")
    values = {"overlaps": draw.tensor("f32", [count, count], 0, 0.7), "scores": draw.tensor("f32", [count], 0, 1)}
    return {**values, "max_output_size": np.int32(draw.integer(0, 9)), **limits}


def combined_suppression(draw: Draw) -> Arguments:
    batch, count, classes = draw.integer(1, 2), draw.integer(1, 12), draw.integer(1, 3)
    return {
        "boxes": draw.tensor("f32", [batch, count, draw.choice((1, classes)), 4], -0.2, 1.2),
        "scores": draw.tensor("f32", [batch, count, classes], 0, 1),
        "max_output_size_per_class": np.int32(draw.integer(1, 6)),
        "max_total_size": np.int32(draw.integer(1, 16)),
        "pad_per_class": draw.chance(),
        "clip_boxes": draw.chance(),
        **thresholds(draw),
    }


def png(draw: Draw) -> Arguments:
    stored, depth = draw.integer(1, 4), draw.choice(("u8", "u16"))
    encoded = tf.io.encode_png(draw.tensor(depth, [draw.integer(1, 5), draw.integer(1, 5), stored], 0, 65535))
    channels = draw.choice((0, 3, 4) if stored > 2 else (0, 1, 3, 4))
    return {"contents": np.array(encoded.numpy(), object), "channels": channels, "dtype": tf_dtype(depth)}


def jpeg_file(draw: Draw, shape: list[int], subsampled: bool) -> Array:
    options = {"quality": draw.integer(20, 100), "progressive": draw.chance(), "chroma_downsampling": subsampled}
    return np.array(tf.io.encode_jpeg(draw.tensor("u8", shape, 0, 255), **options).numpy(), object)


def cmyk_jpeg(draw: Draw) -> Case:
    height, width, file = draw.integer(1, 20), draw.integer(1, 20), io.BytesIO()
    Image.frombytes("CMYK", (width, height), draw.rng.bytes(4 * height * width)).save(file, "JPEG", optimize=True)
    return op_case(draw, "DecodeJpeg", {"contents": np.array(file.getvalue(), object), "channels": draw.choice((0, 3))})


def jpeg_shape(draw: Draw) -> list[int]:
    return [draw.integer(1, 40), draw.integer(1, 40), draw.choice((1, 3, 3))]


def jpeg(draw: Draw, cropped: bool = False) -> Arguments:
    shape, ratio = jpeg_shape(draw), draw.choice((1, 1, 1, 2, 4, 8))
    height, width = (-(-side // ratio) for side in shape[:2])
    top, left = draw.integer(0, height - 1), draw.integer(0, width - 1)
    window = [top, left, draw.integer(1, height - top), draw.integer(1, width - left + draw.chance(0.1))]
    arguments = {
        "contents": jpeg_file(draw, shape, draw.chance()),
        "channels": draw.choice((0, 1, 3)),
        "ratio": ratio,
        "fancy_upscaling": draw.chance(),
        "dct_method": draw.choice(("", "INTEGER_FAST", "INTEGER_ACCURATE")),
    }
    return arguments | ({"crop_window": draw.index(window, "i32")} if cropped else {})


def bmp(draw: Draw, dtypes: tuple[str, ...] = ()) -> Arguments:
    height, width, stored = draw.integer(1, 5), draw.integer(1, 5), draw.choice((1, 3, 4))
    rows = draw.rng.bytes(height * ((width * stored + 3) // 4 * 4))
    header = struct.pack(
        "<2sI4xIIiiHH24x", b"BM", 54 + len(rows), 54, 40, width, draw.choice((height, -height)), 1, 8 * stored
    )
    arguments = {"contents": np.array(header + rows, object), "channels": draw.choice((0, 3, 4))}
    return arguments | ({"dtype": tf_dtype(draw.choice(dtypes))} if dtypes else {})


def any_picture_file(draw: Draw) -> Arguments:
    dtypes = ("u8", "u16", "f32")
    if draw.chance(0.3):
        contents = jpeg_file(draw, jpeg_shape(draw), draw.chance())
        return {"contents": contents, "channels": draw.choice((0, 1, 3)), "dtype": tf_dtype(draw.choice(dtypes))}
    return bmp(draw, dtypes) if draw.chance() else png(draw) | {"dtype": tf_dtype(draw.choice(dtypes))}


GENERATORS: dict[str, Generator] = {
    "DecodeJpeg-CMYK": cmyk_jpeg,
    **family("ResizeBilinear ResizeBicubic ResizeNearestNeighbor", resize),
    **family("ResizeArea", partial(resize, centres=False)),
    **family("ScaleAndTranslate", scale_and_translate),
    **family("ImageProjectiveTransformV3", project),
    **family("CropAndResize", crop_and_resize),
    **family("RGBToHSV HSVToRGB", colours),
    **family("AdjustHue", partial(colours, amount="delta", low=-1, high=1)),
    **family("AdjustSaturation", partial(colours, amount="scale")),
    **family("AdjustContrastv2", partial(colours, amount="contrast_factor")),
    **family("ExtractImagePatches", partial(patches, rank=2)),
    **family("ExtractVolumePatches", partial(patches, rank=3)),
    **{f"NonMaxSuppressionV{version}": partial(suppression, version) for version in range(1, 6)},
    **family("NonMaxSuppressionWithOverlaps", overlaps),
    **family("CombinedNonMaxSuppression", combined_suppression),
    **family("DecodePng", png),
    **family("DecodeImage", any_picture_file),
    **family("DecodeGif", lambda draw: {"contents": png(draw)["contents"]}),
    **family("DecodeBmp", bmp),
    **family("DecodeJpeg", jpeg),
    **family("DecodeAndCropJpeg", partial(jpeg, cropped=True)),
    **family("ExtractJpegShape", lambda draw: {"contents": jpeg_file(draw, jpeg_shape(draw), True)}),
}
