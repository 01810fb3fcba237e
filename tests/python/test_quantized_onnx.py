"""Models from ONNX Runtime's quantiser."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from quantizable import Net, relative_error, residual_net, run_lamina, run_runtime

U8, I8 = QuantType.QUInt8, QuantType.QInt8
X = {"x": np.random.default_rng(0).standard_normal((4, 3, 16, 16), np.float32)}


class Batches(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([X])

    def get_next(self):
        return next(self.batches, None)


def quantized(source, form, activations, weights, per_channel):
    path = source.with_name("int8.onnx")
    quantization.quantize_static(
        source,
        path,
        Batches(),
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
    )
    return path


def gated_net(path):
    net = Net()
    y = net.op("LeakyRelu", net.conv("x", 3, 8, 3, stride=2))
    y = net.op("Mul", y, net.op("Sigmoid", net.op("GlobalAveragePool", y)))
    y = net.op("Conv", y, *net.trained(8, 1, 3, 3), group=8)
    y = net.op("Flatten", net.op("Clip", y, net.weights(-1), net.weights(1)))
    y = net.op("MatMul", y, net.weights(net.random.standard_normal((288, 6)) * 0.1))
    return net.save(path, net.op("Softmax", y))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("activations", "weights"), [(U8, I8), (I8, I8), (U8, U8)])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("make", [residual_net, gated_net])
def test_outputs_agree(cli, tmp_path, make, form, activations, weights, per_channel):
    path = quantized(make(tmp_path / "a.onnx"), form, activations, weights, per_channel)
    # A sum that lies half way may round to either side, which is one step of 255.
    expected = run_runtime(path, X)[0]
    for device in ("cpu", "reference"):
        got = run_lamina(cli, path, tmp_path, X, "--device", device)[0]
        assert relative_error(got, expected) < 0.01
    if weights == I8 and make is residual_net:
        rows = json.loads(cli("profile", path, "--runs", 1, "--json").stdout)["layers"]
        kernels = [row["kernel"] for row in rows]
        assert (kernels[0], kernels[-1]) == ("quantize", "dequantize")
        assert all("int8" in name or name == "requantize" for name in kernels[1:-1]), kernels


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_optimize_keeps_a_model_quantized(cli, tmp_path, form):
    path = quantized(residual_net(tmp_path / "a.onnx", width=64), form, U8, I8, per_channel=True)
    out = tmp_path / "b.onnx"
    cli("optimize", path, "-o", out)
    onnx.checker.check_model(out, full_check=True)
    assert out.stat().st_size < 1.2 * path.stat().st_size
    assert relative_error(run_runtime(out, X)[0], run_runtime(path, X)[0]) < 0.01
    done = cli("optimize", path, "-o", out, "--quantize", "weights", status=2)
    assert "quantised already" in done.stderr


def assert_right_and_quick(cli, path):
    assert relative_error(run_lamina(cli, path, path.parent, X)[0], run_runtime(path, X)[0]) < 0.01
    rows = json.loads(cli("profile", path, "--runs", 1, "--json").stdout)["layers"]
    assert [row["name"] for row in rows if row["kernel"] == "reference"] == []


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("activation", ["HardSwish", "HardSigmoid", "LeakyRelu", "Tanh"])
def test_any_activation_has_a_quick_kernel(cli, tmp_path, form, activation):
    net = Net()
    y = net.op(activation, net.conv("x", 3, 16, 3))
    y = net.op(activation, net.op("Conv", y, *net.trained(16, 1, 3, 3), group=16))
    y = net.op(activation, net.op("Add", net.conv(y, 16, 16, 1), y))
    path = quantized(net.save(tmp_path / "a.onnx", net.conv(y, 16, 8, 1)), form, U8, I8, True)
    assert_right_and_quick(cli, path)


@pytest.mark.parametrize("activations", [U8, I8])
def test_bytes_are_resized(cli, tmp_path, activations):
    net = Net()
    y = net.op("Resize", net.conv("x", 3, 8, 3), "", net.weights([1, 1, 2, 2]))
    source = net.save(tmp_path / "a.onnx", net.conv(y, 8, 8, 1))
    path = quantized(source, QuantFormat.QOperator, activations, I8, True)
    assert_right_and_quick(cli, path)
