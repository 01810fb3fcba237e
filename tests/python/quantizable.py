"""Small float networks with weights, and the two engines that run them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Net:
    """Builds an ONNX model whose input is "x"."""

    def __init__(self, shape=("n", 3, 16, 16)):
        self.shape, self.nodes, self.constants = shape, [], []
        self.random = np.random.default_rng(1)

    def weights(self, values, dtype=np.float32):
        name = f"w{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def integers(self, *values):
        return self.weights(values, np.int64)

    def op(self, op, *inputs, name=None, **attributes):
        name = name or f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name + "_out"], name, **attributes))
        return name + "_out"

    def trained(self, *shape):
        gain = np.sqrt(2 / np.prod(shape[1:]))
        weights = self.weights(self.random.standard_normal(shape) * gain)
        return weights, self.weights(self.random.standard_normal(shape[0]) * 0.1)

    def conv(self, x, depth, channels, size, stride=1, same=False, name=None):
        padding = {"auto_pad": "SAME_UPPER"} if same else {"pads": [size // 2] * 4}
        weights = self.trained(channels, depth, size, size)
        return self.op("Conv", x, *weights, name=name, strides=[stride] * 2, **padding)

    def save(self, path, *outputs):
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)]
        ports = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, ports, self.constants)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def residual_net(path, width=16):
    """A stem, a residual block, an inception block and a classifier."""
    net = Net()
    y = net.op("Relu", net.conv("x", 3, width, 3))
    y = net.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    branch = net.conv(net.op("Relu", net.conv(y, width, width, 3)), width, width, 1)
    y = net.op("Relu", net.op("Add", branch, y))
    smooth = net.op("AveragePool", y, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    parts = [net.conv(y, width, width, 3), net.conv(smooth, width, width, 1)]
    y = net.op("Concat", *(net.op("Relu", part) for part in parts), axis=1)
    y = net.op("Flatten", net.op("GlobalAveragePool", y))
    return net.save(path, net.op("Gemm", y, *net.trained(10, 2 * width), transB=1))


def run_runtime(path, inputs):
    """Without fusion, which would saturate int8 sums on some processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def run_lamina(cli, path, folder, inputs, *options):
    arguments = []
    for index, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input{index}.npy", array)
        arguments.append(f"{name}={folder}/input{index}.npy")
    done = cli(
        "run", path, *arguments, "--save", folder / "out", "--json", "--threads", 1, *options
    )
    return [np.load(output["file"]) for output in json.loads(done.stdout)["results"][0]["outputs"]]


def relative_error(got, expected):
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def seeded(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def export(cli, source, out, *options):
    done = cli("optimize", source, "-o", out, "--threads", 1, *options)
    onnx.checker.check_model(out, full_check=True)
    assert {node.domain for node in onnx.load(out).graph.node} <= {""}
    return done


def assert_same(cli, source, out, x, *options):
    """ONNX Runtime gives for the copy what Lamina gives for the original."""
    name = onnx.load(out).graph.input[0].name
    expected = run_lamina(cli, source, out.parent, {name: x}, *options)
    for got, want in zip(run_runtime(out, {name: x}), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * np.abs(want).max())
