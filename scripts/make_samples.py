"""Writes the built-in samples to assets/samples: a text pipeline, and a classifier trained on drawn shapes.

The classifier is saved as a GraphDef, as float and int8 tflite, and as a tflite with one planted fault.
loop.mlir is its own source; it is only checked here with TensorFlow's parser.
"""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Floats = NDArray[np.float32]
Weights = dict[str, Any]

SAMPLES = Path(__file__).resolve().parent.parent / "assets" / "samples"
LABELS = ["circle", "ring", "square", "triangle", "cross", "star"]
SIDE = 32
STEPS = 1200
BATCH = 32
FILTERS = {
    "block1": (3, 3, 3, 12),
    "block2": (3, 3, 12, 24),
    "block3": (3, 3, 24, 32),
    "block4/depthwise": (3, 3, 32, 1),
    "block4/pointwise": (1, 1, 32, 32),
}
FAULTY_FILTER = "block4/pointwise/filter"


def review(text: str, stars: float | None, tags: list[str]) -> bytes:
    example = tf.train.Example()
    features = example.features.feature
    features["text"].bytes_list.value.append(text.encode())
    features["tags"].bytes_list.value.extend(tag.encode() for tag in tags)
    if stars is not None:
        features["stars"].float_list.value.append(stars)
    return bytes(example.SerializeToString(deterministic=True))


def text_graph() -> Any:
    """Parses reviews, cleans and splits their text, and looks each word up in a vocabulary."""
    reviews = [
        review("Great coffee, great view!", 5.0, ["coffee", "view"]),
        review("Très bon café.", 4.5, ["coffee"]),
        review("Чай cold, service SLOW", None, []),
    ]
    words = ["", "great", "coffee", "view", "très", "bon", "café", "чай", "καφές", "cold", "slow", "no\u00a0sugar"]
    moods = [0.0, 1.0, 0.0, 0.25, 0.25, 0.75, 0.0, 0.0, 0.0, -0.5, -1.0, 0.0]
    with tf.Graph().as_default() as graph:
        examples = tf.compat.v1.placeholder_with_default(tf.constant(reviews, name="reviews"), [None], name="examples")
        with tf.name_scope("parse"):
            specification = {
                "text": tf.io.FixedLenFeature([], tf.string, default_value=""),
                "stars": tf.io.FixedLenFeature([], tf.float32, default_value=3.0),
                "tags": tf.io.VarLenFeature(tf.string),
            }
            features = tf.io.parse_example(examples, specification, name="features")
        with tf.name_scope("clean"):
            lower = tf.strings.lower(features["text"], encoding="utf-8", name="lower")
            plain = tf.strings.regex_replace(lower, r"[.,!?¡¿]", "", name="drop_punctuation")
            tokens = tf.raw_ops.StringSplitV2(input=plain, sep=" ", name="split")
        with tf.name_scope("lookup"):
            column = tf.expand_dims(tokens.values, 1, name="column")
            matches = tf.equal(column, tf.constant(words, name="vocabulary"), name="matches")
            ids = tf.argmax(tf.cast(matches, tf.int32, name="as_numbers"), axis=1, name="ids")
            scores = tf.gather(tf.constant(moods, name="moods"), ids, name="scores")
            rows = tf.gather(tokens.indices, 0, axis=1, name="rows")
        with tf.name_scope("hash"):
            salt = tf.constant(b"\xff\x00\xfe", name="salt")
            salted = tf.strings.join([salt, features["tags"].values], separator="·", name="salted")
        tf.identity(tokens.values, name="words")
        tf.math.segment_sum(scores, rows, name="mood")
        tf.multiply(features["stars"], 0.2, name="rating")
        tf.strings.to_hash_bucket_fast(salted, 1000, name="tag_buckets")
    outputs = ["words", "mood", "rating", "tag_buckets"]
    with tf.compat.v1.Session(graph=graph) as session:
        print(session.run({name: f"{name}:0" for name in outputs}))
    return tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), outputs)


def outline(label: str) -> list[tuple[float, float]]:
    """The corners of a shape of radius 1."""
    if label == "cross":
        arm = [(0.95, -0.3), (0.95, 0.3), (0.3, 0.3)]
        turned = [complex(x, y) * 1j**quarter for quarter in range(4) for x, y in arm]
        return [(point.real, point.imag) for point in turned]
    radii = {"square": [1.0] * 4, "triangle": [1.05] * 3, "star": [1.05, 0.45] * 5}.get(label, [0.85] * 40)
    angles = np.linspace(0, 2 * math.pi, len(radii), endpoint=False)
    return [(radius * math.sin(angle), -radius * math.cos(angle)) for radius, angle in zip(radii, angles, strict=True)]


def draw(label: str, ink: tuple[int, ...], paper: tuple[int, ...], turn: complex, centre: complex) -> Image.Image:
    """`turn` holds the shape's size and angle, and `centre` its place, both in shares of the picture's side."""
    side = 4 * SIDE
    picture = Image.new("RGB", (side, side), paper)
    for scale, colour in [(1.0, ink), (0.55, paper)][: 2 if label == "ring" else 1]:
        points = [(centre + turn * scale * complex(x, y)) * side for x, y in outline(label)]
        ImageDraw.Draw(picture).polygon([(point.real, point.imag) for point in points], fill=colour)
    return picture


def as_input(picture: Image.Image) -> Floats:
    return np.asarray(picture.reduce(picture.width // SIDE), np.float32) / np.float32(255)


def random_shapes(random: np.random.Generator, count: int) -> tuple[Floats, NDArray[np.int64]]:
    classes = random.integers(len(LABELS), size=count)
    pictures = []
    for index in classes:
        ink = random.permutation([random.integers(200, 256), random.integers(90, 256), random.integers(30, 256)])
        paper = random.integers(0, 90, size=3)
        turn = random.uniform(0.27, 0.43) * np.exp(1j * random.uniform(0, 2 * math.pi))
        centre = complex(*random.uniform(0.42, 0.58, size=2))
        pictures.append(as_input(draw(LABELS[index], tuple(ink.tolist()), tuple(paper.tolist()), turn, centre)))
    return np.stack(pictures), classes


def logits(images: Any, weights: Weights, moments: Weights) -> Any:
    """A layer whose mean and variance are not in `moments` takes them from the batch, and adds them."""

    def layer(x: Any, name: str) -> Any:
        with tf.name_scope(name):
            kernel, scale, offset = (
                tf.convert_to_tensor(weights[f"{name}/{part}"], name=part) for part in ("filter", "scale", "offset")
            )
            convolve = tf.nn.depthwise_conv2d if name.endswith("depthwise") else tf.nn.conv2d
            x = convolve(x, kernel, [1, 1, 1, 1], "SAME")
            known = moments.get(name, (None, None))
            x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                x, scale, offset, *known, is_training=name not in moments, name="norm"
            )
            moments.setdefault(name, (mean, variance))
            return tf.nn.relu6(x)

    x = tf.nn.max_pool2d(layer(images, "block1"), 2, 2, "VALID", name="block1/pool")
    x = tf.nn.max_pool2d(layer(x, "block2"), 2, 2, "VALID", name="block2/pool")
    x = layer(x, "block3")
    x = tf.add(x, layer(layer(x, "block4/depthwise"), "block4/pointwise"), name="block4/add")
    with tf.name_scope("head"):
        x = tf.matmul(tf.reduce_mean(x, [1, 2]), tf.convert_to_tensor(weights["head/weights"], name="weights"))
        return tf.nn.bias_add(x, tf.convert_to_tensor(weights["head/bias"], name="bias"))


def train(random: np.random.Generator, images: Floats, classes: NDArray[np.int64]) -> tuple[Weights, Weights]:
    initial: Weights = {"head/weights": random.normal(0, 0.2, (32, len(LABELS))), "head/bias": np.zeros(len(LABELS))}
    for name, shape in FILTERS.items():
        channels = shape[2] if name.endswith("depthwise") else shape[3]
        initial[f"{name}/filter"] = random.normal(0, math.sqrt(2 / math.prod(shape[:3])), shape)
        initial[f"{name}/scale"], initial[f"{name}/offset"] = np.ones(channels), np.zeros(channels)
    variables = {name: tf.Variable(value, dtype=tf.float32) for name, value in initial.items()}
    optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(0.01, STEPS))

    def step(batch: Any, wanted: Any) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits(batch, variables, {})))
        optimizer.apply(tape.gradient(loss, list(variables.values())), list(variables.values()))

    compiled_step = tf.function(step)
    for _ in range(STEPS):
        chosen = random.integers(len(images), size=BATCH)
        compiled_step(images[chosen], classes[chosen])
    moments: Weights = {}
    logits(images[:1000], variables, moments)
    weights = {name: variable.numpy() for name, variable in variables.items()}
    return weights, {name: (mean.numpy(), variance.numpy()) for name, (mean, variance) in moments.items()}


def classifier_graph(weights: Weights, moments: Weights) -> Any:
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, [1, SIDE, SIDE, 3], name="image")
        tf.nn.softmax(logits(image, weights, moments), name="probabilities")
    return graph


def convert(graph: Any, calibration: Floats | None = None) -> bytes:
    """To tflite, in int8 if there are pictures to calibrate with."""
    inputs, outputs = [graph.get_tensor_by_name("image:0")], [graph.get_tensor_by_name("probabilities:0")]
    converter = tf.compat.v1.lite.TFLiteConverter(graph.as_graph_def(), inputs, outputs)
    if calibration is not None:

        def batches() -> Iterator[list[Floats]]:
            return ([picture[None]] for picture in calibration)

        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = batches
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return with_metadata(converter.convert())


def normalization_metadata(mean: float, deviation: float) -> bytes:
    """A `ModelMetadata` flatbuffer that says only how the first input is normalized. Fields go by their numbers."""
    builder = flatbuffers.Builder()
    means, deviations = (builder.CreateNumpyVector(np.array([value], np.float32)) for value in (mean, deviation))
    builder.StartObject(2)
    builder.PrependUOffsetTRelativeSlot(0, means, 0)
    builder.PrependUOffsetTRelativeSlot(1, deviations, 0)
    options = builder.EndObject()
    builder.StartObject(2)
    builder.PrependUint8Slot(0, 1, 0)
    builder.PrependUOffsetTRelativeSlot(1, options, 0)
    table = builder.EndObject()
    # From the inside out, each is a list of one: process_units, input_tensor_metadata and subgraph_metadata.
    for field in (4, 2, 3):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(table)
        members = builder.EndVector()
        builder.StartObject(field + 1)
        builder.PrependUOffsetTRelativeSlot(field, members, 0)
        table = builder.EndObject()
    builder.Finish(table, b"M001")
    return bytes(builder.Output())


def with_metadata(converted: bytes) -> bytes:
    """Declares that pictures go from 0 to 1. The labels follow the model as a zip archive."""
    root = schema.ModelT.InitFromPackedBuf(converted)
    root.metadata.append(schema.MetadataT(name="TFLITE_METADATA", buffer=len(root.buffers)))
    root.buffers.append(schema.BufferT(data=np.frombuffer(normalization_metadata(0.0, 255.0), np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    model = io.BytesIO(builder.Output())
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "".join(f"{label}\n" for label in LABELS))
    return model.getvalue()


def classify(model: bytes, images: Floats) -> NDArray[np.int64]:
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    given, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    scale, zero_point = given["quantization"]
    fed = np.clip(np.round(images / scale) + zero_point, -128, 127) if scale else images
    classes = []
    for image in fed:
        interpreter.set_tensor(given["index"], image[None].astype(given["dtype"]))
        interpreter.invoke()
        classes.append(interpreter.get_tensor(result["index"]).argmax())
    return np.array(classes)


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.mlir.experimental.run_pass_pipeline((SAMPLES / "loop.mlir").read_text(), "")
    (SAMPLES / "text.pbtxt").write_text(str(text_graph()), encoding="utf-8")

    random = np.random.default_rng(1)
    images, classes = random_shapes(random, 6000)
    weights, moments = train(random, images, classes)
    graph = classifier_graph(weights, moments)
    (SAMPLES / "shapes.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    picture = draw("triangle", (255, 196, 48), (24, 36, 80), complex(0.38, 0.06), complex(0.5, 0.52))
    picture.reduce(2).save(SAMPLES / "triangle.png", optimize=True)

    # The fault: a square filter whose input and output channels are swapped, which no shape check can notice.
    faulty = weights | {FAULTY_FILTER: weights[FAULTY_FILTER].swapaxes(2, 3)}
    unseen_images, unseen_classes = random_shapes(random, 1000)
    for name, model in {
        "shapes_float.tflite": convert(graph),
        "shapes_int8.tflite": convert(graph, images[:200]),
        "shapes_faulty.tflite": convert(classifier_graph(faulty, moments)),
    }.items():
        (SAMPLES / name).write_bytes(model)
        accuracy = np.mean(classify(model, unseen_images) == unseen_classes)
        seen = LABELS[classify(model, as_input(picture)[None])[0]]
        print(f"{name}: {accuracy:.1%} of 1000 new shapes right; triangle.png is a {seen}")


if __name__ == "__main__":
    main()
