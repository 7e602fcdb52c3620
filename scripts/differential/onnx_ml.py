"""ONNX's operators on strings, and those of `ai.onnx.ml`."""

from functools import partial
from typing import Any

import numpy as np
from onnx import numpy_helper

from .case import Array, Case
from .draw import Draw, Generator
from .onnx_op import Attributes, floats, ints, operator, words

TRANSFORMS = ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")
TESTS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT")


def numbers(draw: Draw, count: int, low: float = -1) -> list[float]:
    return [draw.uniform(low, 1) for _ in range(count)]


def ml(name: str, inputs: list[Array], **attributes: Any) -> Case:
    return operator(f"ai.onnx.ml.{name}", inputs, slack=4, **attributes)


def on_samples(name: str, draw: Draw, **attributes: Any) -> Case:
    return ml(name, [draw.tensor("f32", [3, 2], -1, 1)], **attributes)


def normalize(draw: Draw) -> Case:
    attributes: Attributes = {"case_change_action": draw.choice(("NONE", "LOWER", "UPPER")), "locale": "C"}
    return operator("StringNormalizer", [words(draw, [5])], stopwords=["b"], **attributes)


def split(draw: Draw) -> Case:
    attributes: Attributes = {"delimiter": draw.choice((None, "a", " ")), "maxsplit": draw.choice((None, 1))}
    return operator("StringSplit", [words(draw, [3], ("a b c", "ba", "c  a", "b"))], outputs=2, **attributes)


def ngrams(draw: Draw) -> Case:
    return operator(
        "TfIdfVectorizer",
        [draw.tensor("i64", [2, 6], 1, 3)],
        mode=draw.choice(("TF", "IDF", "TFIDF")),
        min_gram_length=draw.integer(1, 2),
        max_gram_length=2,
        max_skip_count=draw.integer(0, 2),
        pool_int64s=[1, 2, 1, 2, 3, 3],
        ngram_counts=[0, 2],
        ngram_indexes=draw.permutation(4),
        weights=numbers(draw, 4, 0),
    )


def encode(draw: Draw) -> Case:
    if draw.chance():
        return ml("LabelEncoder", [words(draw, [4])], classes_strings=["a", "c"])
    return ml("LabelEncoder", [words(draw, [4])], version=2, keys_strings=["a", "c"], values_floats=[0.5, 2.0])


def impute(draw: Draw) -> Case:
    data = np.where(draw.tensor("bool", [3, 2]), np.nan, draw.tensor("f32", [3, 2]))
    return ml("Imputer", [floats(data)], imputed_value_floats=[1.0, 2.0], replaced_value_float=np.nan)


def linear(name: str, draw: Draw) -> Case:
    attributes: Attributes = (
        {"outputs": 2, "classlabels_strings": ["a", "b", "c"]} if "Class" in name else {"targets": 3}
    )
    weights = {"coefficients": numbers(draw, 6), "intercepts": numbers(draw, 3)}
    return on_samples(name, draw, post_transform=draw.choice(TRANSFORMS), **weights, **attributes)


def support_vectors(draw: Draw) -> Case:
    kernel = {"kernel_type": draw.choice(("LINEAR", "POLY", "RBF", "SIGMOID")), "kernel_params": [0.5, 0.2, 2.0]}
    weights = {"support_vectors": numbers(draw, 6), "coefficients": numbers(draw, 3), "rho": [0.3]}
    return on_samples("SVMRegressor", draw, n_supports=3, **kernel, **weights)


def support_vector_classifier(draw: Draw) -> Case:
    classes = draw.integer(2, 3)
    pairs = classes * (classes - 1) // 2
    attributes: Attributes = {
        "classlabels_ints": [4, 5, 6][:classes],
        "vectors_per_class": [2, 1, 1][:classes],
        "support_vectors": numbers(draw, 2 * (classes + 1)),
        "coefficients": numbers(draw, (classes - 1) * (classes + 1)),
        "rho": numbers(draw, pairs),
    }
    if draw.chance():
        attributes |= {"prob_a": numbers(draw, pairs, -3), "prob_b": numbers(draw, pairs)}
    return on_samples("SVMClassifier", draw, outputs=2, kernel_type="RBF", kernel_params=[0.5, 0.0, 3.0], **attributes)


def stumps(draw: Draw, prefix: str, targets: int, least_weight: float) -> dict[str, Any]:
    """Two trees of one test each."""
    return {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_featureids": [0, 0, 0, 1, 0, 0],
        "nodes_modes": [draw.choice(TESTS), "LEAF", "LEAF"] * 2,
        "nodes_values": numbers(draw, 6),
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
        f"{prefix}_treeids": [tree for tree in (0, 0, 1, 1) for _ in range(targets)],
        f"{prefix}_nodeids": [leaf for leaf in (1, 2, 1, 2) for _ in range(targets)],
        f"{prefix}_ids": list(range(targets)) * 4,
        f"{prefix}_weights": [weight / 2 for weight in numbers(draw, 4 * targets, least_weight)],
    }


def tree_regressor(draw: Draw) -> Case:
    aggregate = draw.choice(("SUM", "AVERAGE", "MIN", "MAX"))
    attributes: Attributes = {"n_targets": 2, "aggregate_function": aggregate, "base_values": numbers(draw, 2)}
    return on_samples("TreeEnsembleRegressor", draw, **stumps(draw, "target", 2, -1), **attributes)


def tree_classifier(classes: int, draw: Draw) -> Case:
    transform = draw.choice(TRANSFORMS[:classes])
    attributes = stumps(draw, "class", 1 if classes == 2 else classes, 0 if transform == "NONE" else -1)
    if transform != "NONE":
        attributes["class_weights"][0] = -0.5
    labels = list(range(classes))
    return on_samples(
        "TreeEnsembleClassifier", draw, outputs=2, classlabels_int64s=labels, post_transform=transform, **attributes
    )


def ensemble(draw: Draw) -> Case:
    return on_samples(
        "TreeEnsemble",
        draw,
        version=5,
        n_targets=2,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(draw.tensor("u8", [2], 0, 3)),
        nodes_featureids=[0, 1],
        nodes_splits=numpy_helper.from_array(floats(numbers(draw, 2))),
        nodes_truenodeids=[1, 0],
        nodes_trueleafs=[0, 1],
        nodes_falsenodeids=[2, 1],
        nodes_falseleafs=[1, 1],
        leaf_targetids=[0, 1, 0],
        leaf_weights=numpy_helper.from_array(floats(numbers(draw, 3))),
    )


GENERATORS: dict[str, Generator] = {
    **{name: partial(linear, name) for name in ("LinearClassifier", "LinearRegressor")},
    "ArrayFeatureExtractor": lambda draw: ml("ArrayFeatureExtractor", [draw.tensor("f32", [2, 3]), ints([2, 0])]),
    "Binarizer": partial(on_samples, "Binarizer", threshold=0.2),
    "CategoryMapper": lambda draw: ml("CategoryMapper", [words(draw, [4])], cats_strings=["a"], cats_int64s=[7]),
    "FeatureVectorizer": partial(on_samples, "FeatureVectorizer", inputdimensions=[3]),
    "Imputer": impute,
    "LabelEncoder": encode,
    "Normalizer": lambda draw: on_samples("Normalizer", draw, norm=draw.choice(("MAX", "L1", "L2"))),
    "OneHotEncoder": lambda draw: ml("OneHotEncoder", [words(draw, [4])], cats_strings=["a", "B", "c"]),
    "RegexFullMatch": lambda draw: operator("RegexFullMatch", [words(draw, [5])], pattern="a.*"),
    "SVMClassifier": support_vector_classifier,
    "SVMRegressor": support_vectors,
    "Scaler": partial(on_samples, "Scaler", offset=[0.5, 1.0], scale=[2.0, 3.0]),
    "StringConcat": lambda draw: operator("StringConcat", [words(draw, [2, 2]), words(draw, [2])]),
    "StringNormalizer": normalize,
    "StringSplit": split,
    "TfIdfVectorizer": ngrams,
    "TreeEnsemble": ensemble,
    "TreeEnsembleClassifier": partial(tree_classifier, 3),
    "TreeEnsembleClassifier-binary": partial(tree_classifier, 2),
    "TreeEnsembleRegressor": tree_regressor,
}
