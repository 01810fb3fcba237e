"""Networks of any depth in all three formats, and other tools' logs of any length."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CHANNELS = 8
SIDE = 16
CLASSES = 10

Array = NDArray[np.float32]


@dataclass
class Layer:
    name: str
    op: str  # conv, relu, add, concat or mean
    inputs: list[str]
    weights: Array | None = None  # out, in, height, width


class Network:
    """A small picture goes through a first convolution, the body, a mean and a 1x1 classifier."""

    def __init__(self, body: Callable[["Network", str, int], str], layers: int) -> None:
        self.layers: list[Layer] = []
        self.random = np.random.default_rng(0)
        self.width = CHANNELS  # of what the body gives
        last = body(self, self.conv("data", 3, CHANNELS, noise=0.2), layers - 3)
        self.conv(self.add("mean", last), self.width, CLASSES, side=1, noise=self.width**-0.5)

    def add(self, op: str, *inputs: str, weights: Array | None = None) -> str:
        self.layers.append(Layer(f"{op}{len(self.layers)}", op, list(inputs), weights))
        return self.layers[-1].name

    def conv(
        self,
        source: str,
        inputs: int = CHANNELS,
        outputs: int = CHANNELS,
        side: int = 3,
        noise: float = 1e-4,
        gain: float = 1,
    ) -> str:
        """Near `gain` times the identity, so that the signal neither fades nor explodes."""
        weights = self.random.standard_normal((outputs, inputs, side, side), np.float32)
        weights *= noise
        weights[:, :, side // 2, side // 2] += gain * np.eye(outputs, inputs, dtype=np.float32)
        return self.add("conv", source, weights=weights)


def chain(network: Network, last: str, layers: int) -> str:
    for _ in range(layers // 2):
        last = network.add("relu", network.conv(last))
    return last


def residual(network: Network, last: str, layers: int) -> str:
    for _ in range(layers // 4):
        branch = network.conv(network.add("relu", network.conv(last)), gain=0)
        last = network.add("add", last, branch)
    return last


def wide(network: Network, first: str, layers: int) -> str:
    branches = [network.add("relu", network.conv(first)) for _ in range(layers // 2)]
    network.width = CHANNELS * len(branches)
    return network.add("concat", *branches)


def heavy(network: Network, last: str, layers: int) -> str:
    """Each layer but the first has 20 MB of weights."""
    last = network.add("mean", last)
    for _ in range(layers):
        last = network.conv(last, network.width, 2236, side=1)
        network.width = 2236
    return last


BODIES = {"chain": chain, "residual": residual, "wide": wide}


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, *parts: int | str | bytes) -> bytes:
    """A field of a protocol buffer: one integer, or the parts of a string or a message."""
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    content = b"".join(part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def write_caffe(network: Network, stem: Path) -> Path:
    kinds = {
        "relu": "type: 'ReLU'",
        "add": "type: 'Eltwise'",
        "concat": "type: 'Concat'",
        "mean": "type: 'Pooling' pooling_param { pool: AVE global_pooling: true }",
    }
    lines = [f"input: 'data' input_shape {{ dim: 1 dim: 3 dim: {SIDE} dim: {SIDE} }}"]
    with stem.with_suffix(".caffemodel").open("wb") as stored:
        for layer in network.layers:
            if layer.weights is None:
                kind = kinds[layer.op]
            else:
                outputs, _, side, _ = layer.weights.shape
                kind = (
                    f"type: 'Convolution' convolution_param {{ num_output: {outputs} "
                    f"kernel_size: {side} pad: {side // 2} bias_term: false }}"
                )
                shape = field(7, field(1, *map(varint, layer.weights.shape)))
                blob = field(7, shape, field(5, layer.weights.tobytes()))
                stored.write(field(100, field(1, layer.name), field(2, "Convolution"), blob))
            bottoms = " ".join(f"bottom: '{name}'" for name in layer.inputs)
            lines.append(f"layer {{ name: '{layer.name}' {bottoms} top: '{layer.name}' {kind} }}")
    path = stem.with_suffix(".prototxt")
    path.write_text("\n".join(lines))
    return path


def write_onnx(network: Network, stem: Path) -> Path:
    kinds = {"relu": "Relu", "add": "Add", "concat": "Concat", "mean": "GlobalAveragePool"}
    model = helper.make_model(onnx.GraphProto(), opset_imports=[helper.make_opsetid("", 17)])
    graph = model.graph
    for layer in network.layers:
        inputs = layer.inputs
        attributes: dict[str, int | list[int]] = {"axis": 1} if layer.op == "concat" else {}
        if layer.weights is not None:
            graph.initializer.append(numpy_helper.from_array(layer.weights, f"{layer.name}.w"))
            inputs = [*inputs, f"{layer.name}.w"]
            attributes = {"pads": [layer.weights.shape[2] // 2] * 4}
        kind = kinds.get(layer.op, "Conv")
        graph.node.append(helper.make_node(kind, inputs, [layer.name], layer.name, **attributes))
    for ports, name, shape in [
        (graph.input, "data", ["batch", 3, SIDE, SIDE]),
        (graph.output, network.layers[-1].name, ["batch", CLASSES, 1, 1]),
    ]:
        ports.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    path = stem.with_suffix(".onnx")
    onnx.save(model, path)
    return path


def tensorflow_nodes(network: Network) -> Iterator[bytes]:
    def node(name: str, op: str, *inputs: str, **attributes: bytes) -> bytes:
        entries = (field(5, field(1, key), field(2, value)) for key, value in attributes.items())
        return field(1, field(1, name), field(2, op), *(field(3, i) for i in inputs), *entries)

    def shape(*sizes: int) -> bytes:
        return b"".join(field(2, field(1, size)) for size in sizes)

    def constant(name: str, values: NDArray[np.float32 | np.int32]) -> bytes:
        dtype = 1 if values.dtype == np.float32 else 3
        tensor = field(1, dtype), field(2, shape(*values.shape)), field(4, values.tobytes())
        return node(name, "Const", dtype=field(6, dtype), value=field(8, *tensor))

    yield node("data", "Placeholder", dtype=field(6, 1), shape=field(7, shape(-1, SIDE, SIDE, 3)))
    yield constant("pixels", np.array([1, 2], np.int32))
    yield constant("channels", np.array(3, np.int32))
    window = {"strides": field(1, field(3, b"\1\1\1\1")), "padding": field(2, "SAME")}
    for layer in network.layers:
        name, inputs = layer.name, layer.inputs
        if layer.weights is not None:
            yield constant(f"{name}/w", layer.weights.transpose(2, 3, 1, 0))
            yield node(name, "Conv2D", *inputs, f"{name}/w", **window)
        elif layer.op == "concat":
            yield node(name, "ConcatV2", *inputs, "channels", N=field(3, len(inputs)))
        elif layer.op == "mean":
            yield node(name, "Mean", *inputs, "pixels", keep_dims=field(5, 1))
        else:
            yield node(name, {"relu": "Relu", "add": "AddV2"}[layer.op], *inputs)


def write_tensorflow(network: Network, stem: Path) -> Path:
    path = stem.with_suffix(".pb")
    with path.open("wb") as file:
        file.writelines(tensorflow_nodes(network))
    return path


FORMATS = {"caffe": write_caffe, "onnx": write_onnx, "tensorflow": write_tensorflow}


def caffe_log(rows: int) -> str:
    lines = ["*** Benchmark begins ***", "Testing for 50 iterations.", "Average time per layer: "]
    for row in range(rows):
        lines.append(f"conv{row // 2}\t{'backward' if row % 2 else 'forward'}: 0.{row + 1} ms.")
    lines.append(f"Average Forward-Backward: {rows} ms.")
    return "".join(f"I0102 03:04:05.678901  42 caffe.cpp:400] {line}\n" for line in lines)


def tensorflow_log(rows: int) -> str:
    lines = [
        "============================== Run Order ==============================",
        "\t[node type]\t[start]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]",
    ]
    lines += [
        f"\tConv2D\t{row}.0\t0.5\t0.{row + 1}\t1%\t1%\t8.0\t1\tconv{row}" for row in range(rows)
    ]
    return "\n".join(lines) + "\n"


def openvino_log(rows: int) -> str:
    lines = ["layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);"]
    lines += [f"conv{row};EXECUTED;Convolution;jit;0.{row + 1};0.5;" for row in range(rows)]
    return "\n".join(lines) + "\n"


def trtexec_log(rows: int) -> str:
    layers = ({"name": f"conv{row} + relu{row}", "averageMs": 1 / (row + 1)} for row in range(rows))
    return json.dumps([{"count": 50}, *layers], indent=1)


def onnxruntime_log(rows: int) -> str:
    """Ten runs."""
    events = []
    for start in range(0, 100 * rows, 10 * rows):
        for row in range(rows):
            event = {"cat": "Node", "name": f"conv{row}_kernel_time", "ts": start + 10 * row}
            events.append(event | {"dur": 9, "args": {"op_name": "Conv", "node_index": str(row)}})
        events.append({"cat": "Session", "name": "model_run", "ts": start, "dur": 10 * rows})
    return json.dumps([event | {"ph": "X", "pid": 1, "tid": 1} for event in events])


def pytorch_log(rows: int) -> str:
    calls = (
        {"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": 10 * row, "dur": time}
        for row in range(rows)
        for name, time in [("aten::conv2d", 9), ("aten::convolution", 8)]
    )
    return json.dumps({"schemaVersion": 1, "traceEvents": list(calls)})


LOGS = {
    "Caffe": caffe_log,
    "TensorFlow": tensorflow_log,
    "OpenVINO": openvino_log,
    "trtexec": trtexec_log,
    "ONNX Runtime": onnxruntime_log,
    "PyTorch": pytorch_log,
}
