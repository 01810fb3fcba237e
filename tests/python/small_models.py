"""Tiny models whose outputs show what went in."""

import numpy as np
import onnx
from onnx import helper


def save_onnx(path, nodes, inputs, outputs, dtype=np.float32):
    """`inputs` maps names to shapes, in which a string is a free dimension."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, None) for name in outputs],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def identity(folder, shape=("n", 3, "h", "w"), dtype=np.float32, outputs=("y",)):
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in outputs]
    return save_onnx(folder / "identity.onnx", nodes, {"x": shape}, outputs, dtype)


def difference(folder):
    """y = a - b"""
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"])]
    return save_onnx(folder / "difference.onnx", nodes, {"a": ["n", 3], "b": ["n", 3]}, ["y"])


def colour_classifier(folder, batch="n"):
    """Class 0, 1 or 2 for a red, green or blue picture, as `logits` and as `prob`."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["prob"]),
    ]
    return save_onnx(folder / "colours.onnx", nodes, {"x": [batch, 3, 8, 8]}, ["logits", "prob"])
