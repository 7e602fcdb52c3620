"""Writes assets/samples/shapes.onnx: the classifier of shapes.pb with its channels first, as ONNX has them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper

SAMPLES = Path(__file__).resolve().parent.parent / "assets" / "samples"


class Builder:
    def __init__(self, source: Any) -> None:
        self.source = {node.name: node for node in source.node}
        self.nodes: list[Any] = []
        self.weights = [numpy_helper.from_array(np.array(bound, np.float32), str(bound)) for bound in (0, 6)]

    def constant(self, name: str) -> Any:
        return tf.make_ndarray(self.source[name].attr["value"].tensor)

    def weight(self, name: str, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.ascontiguousarray(array), name.replace("/", ".")))
        return str(self.weights[-1].name)

    def add(self, scope: str, operator: str, inputs: list[str], **attributes: Any) -> str:
        """Named as PyTorch's exporter would name it."""
        name = f"/{scope}/{operator}".replace("//", "/")
        self.nodes.append(helper.make_node(operator, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def layer(self, x: str, name: str) -> str:
        kernel = self.constant(f"{name}/filter")
        is_depthwise = name.endswith("depthwise")
        weights = self.weight(f"{name}/conv/weight", kernel.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1)))
        groups = kernel.shape[2] if is_depthwise else 1
        x = self.add(f"{name}/conv", "Conv", [x, weights], pads=[len(kernel) // 2] * 4, group=groups)
        norm = self.source[f"{name}/norm"]
        parts = zip(("weight", "bias", "running_mean", "running_var"), norm.input[1:], strict=True)
        statistics = [self.weight(f"{name}/norm/{part}", self.constant(source)) for part, source in parts]
        x = self.add(f"{name}/norm", "BatchNormalization", [x, *statistics], epsilon=norm.attr["epsilon"].f)
        return self.add(f"{name}/act", "Clip", [x, "0", "6"])


def main() -> None:
    builder = Builder(tf.compat.v1.GraphDef.FromString((SAMPLES / "shapes.pb").read_bytes()))
    x = builder.add("", "Transpose", ["image"], perm=[0, 3, 1, 2])
    for block in ("block1", "block2"):
        x = builder.add(f"{block}/pool", "MaxPool", [builder.layer(x, block)], kernel_shape=[2, 2], strides=[2, 2])
    x = builder.layer(x, "block3")
    x = builder.add("block4", "Add", [x, builder.layer(builder.layer(x, "block4/depthwise"), "block4/pointwise")])
    x = builder.add("", "ReduceMean", [x], axes=[2, 3], keepdims=0)
    head = [builder.weight(name, builder.constant(name)) for name in ("head/weights", "head/bias")]
    builder.add("", "Softmax", [builder.add("head", "Gemm", [x, *head])])
    builder.nodes[-1].output[0] = "probabilities"

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 32, 32, 3])
    result = helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 6])
    graph = helper.make_graph(builder.nodes, "main", [image], [result], builder.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, SAMPLES / "shapes.onnx")


if __name__ == "__main__":
    main()
