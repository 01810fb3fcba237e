"""Model.gradients against PyTorch and the real Caffe, and `profile --backward`."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lamina

CAFFE = os.environ.get("LAMINA_CAFFE")

SMALL = """
input: "data" input_shape { dim: [2, 3, 8, 8] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
        inner_product_param { num_output: 5 } }
"""


def errors(actual, expected):
    assert {name: values.shape for name, values in actual.items()} == {
        name: values.shape for name, values in expected.items()
    }
    return {
        name: np.linalg.norm(actual[name] - values) / np.linalg.norm(values)
        for name, values in expected.items()
    }


def assert_close(actual, expected, tolerance):
    found = errors(actual, expected)
    worst = max(found, key=found.get)
    print(f"\n{len(found)} gradients: median {np.median(list(found.values())):.1e}", end="")
    print(f", worst {found[worst]:.1e} in {worst}")
    assert all(error < tolerance for error in found.values()), worst


def clear_kinks(torch, network, x):
    """Moves each batch norm's shift a little, so that rounding cannot flip the ReLU after it."""
    norms = []

    def move(_, inputs):
        shifts = torch.linspace(-0.02, 0.02, 16)
        moved = inputs[0].transpose(0, 1).flatten(1) + shifts[:, None, None]
        best = shifts[((moved - 3).abs() - 3).abs().amin(2).argmax(0)]  # the farthest from 0 and 6
        norms[-1].bias += best
        return inputs[0] + best[:, None, None]

    hooks = []
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(lambda norm, _: norms.append(norm)))
        elif isinstance(layer, torch.nn.ReLU | torch.nn.ReLU6):
            hooks.append(layer.register_forward_pre_hook(move))
    network(x)
    for hook in hooks:
        hook.remove()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2"])
def test_networks_match_pytorch(name, tmp_path):
    torch = pytest.importorskip("torch")
    network = pytest.importorskip("networks").seeded(name, 64)
    x, dy = torch.randn(2, 3, 64, 64), torch.randn(2, 1000)
    clear_kinks(torch, network, x)
    options = {"input_names": ["input"], "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(network, (x,), tmp_path / "model.onnx", **options)
    model = lamina.load(tmp_path / "model.onnx", threads=1)
    actual = model.gradients({"input": x.numpy()}, {model.outputs[0].name: dy.numpy()})

    sources = {"input": x.double(), **dict(network.double().named_parameters())}
    for source in sources.values():
        source.requires_grad_()
    network(sources["input"]).backward(dy.double())
    assert_close(actual, {name: source.grad.numpy() for name, source in sources.items()}, 1e-4)


@pytest.mark.skipif(not CAFFE, reason="LAMINA_CAFFE does not name a Caffe prefix")
def test_googlenet_matches_caffe(shared_data, tmp_path):
    """The weights leave rounding no branch to decide, so both engines add up the same terms."""
    definition = (shared_data / "caffe/nets/googlenet/deploy.prototxt").read_text()
    path = tmp_path / "googlenet.prototxt"
    path.write_text("force_backward: true\n" + definition)
    script = Path(__file__).with_name("caffe_reference.py")
    arguments = [Path(CAFFE, "bin", "python"), script, path, tmp_path, "1x3x224x224"]
    caffe = subprocess.run(arguments, capture_output=True, text=True)
    assert caffe.returncode == 0, caffe.stderr[-2000:]
    inputs, given, expected = (
        dict(np.load(tmp_path / f"{name}.npz"))
        for name in ("inputs", "output_gradients", "gradients")
    )
    model = lamina.load(path, tmp_path / "random.caffemodel", outputs=list(given), threads=1)
    assert_close(model.gradients(inputs, given), expected, 1e-4)


@pytest.fixture
def shared_weights(tmp_path):
    """y = x w' + x w' and z = x x, where the importer folds the transposition of w."""
    onnx = pytest.importorskip("onnx")
    source = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[n, 2] x) => (float[n, 3] y, float[n, 2] z) <float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
            t = Transpose(w)  a = MatMul(x, t)  b = Gemm<transB = 1>(x, w)
            y = Add(a, b)  z = Mul(x, x)
        }"""
    onnx.save(onnx.parser.parse_model(source), tmp_path / "net.onnx")
    return lamina.load(tmp_path / "net.onnx", threads=1)


def test_gradients_have_the_names_and_layout_of_the_file(shared_weights):
    x = np.array([[1, 10]], np.float32)
    gradients = shared_weights.gradients({"x": x}, {"y": np.array([[1, 0, 2]], np.float32)})
    assert gradients["w"].tolist() == [[2, 20], [0, 0], [4, 40]]
    assert gradients["x"].tolist() == [[22, 28]]
    gradients = shared_weights.gradients({"x": x}, {"z": np.ones((1, 2), np.float32)})
    assert gradients["x"].tolist() == [[2, 20]]
    assert not gradients["w"].any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "no output's gradient is given"),
        ({"q": np.ones((1, 3), np.float32)}, "no output 'q'; it has 'y', 'z'"),
        ({"y": np.ones((2, 3), np.float32)}, "'y gradient' is float32 2x3, expected float32 1x3"),
        ({"y": np.ones((1, 3))}, "'y gradient' is float64"),
    ],
)
def test_wrong_output_gradients_are_named(shared_weights, given, message):
    with pytest.raises(lamina.Error, match=message):
        shared_weights.gradients({"x": np.ones((1, 2), np.float32)}, given)


def backward_rows(cli, *arguments):
    done = cli("profile", *arguments, "--backward", "--runs", 1, "--threads", 1, "--json")
    return json.loads(done.stdout)["layers"]


def test_profile_has_a_row_each_way(cli, tmp_path):
    path = tmp_path / "small.prototxt"
    path.write_text(SMALL)
    names = ["conv", "norm", "scale", "relu", "drop", "fc"]
    rows = [row for row in backward_rows(cli, path, "--no-fuse") if row["name"] != "input"]
    assert [row["name"] for row in rows] == names + names[::-1]
    assert [row["direction"] for row in rows] == ["forward"] * 6 + ["backward"] * 6
    assert all(row["flops"] > 0 and row["kernel"] != "reference" for row in rows)
    assert rows[0]["flops"] == 2 * 2 * 64 * 4 * 27
    assert rows[0]["held_bytes"] == 2 * 4 * 64 * 4  # its output, for the batch norm
    assert 2 <= rows[6]["flops"] / rows[5]["flops"] < 2.01  # for the weights and for the data

    fused = backward_rows(cli, path)
    assert [row["name"] for row in fused] == [
        "conv",
        "norm",
        "drop",
        "fc",
        "fc",
        "drop",
        "norm",
        "conv",
    ]
    assert fused[-2]["source_layers"] == ["norm", "scale", "relu"]


@pytest.mark.parametrize(("sample", "model"), [("000", "resnet152"), ("001", "googlenet")])
def test_profile_covers_the_layers_of_published_logs(cli, shared_data, sample, model):
    (log,) = shared_data.glob(f"samples/{sample}_*.txt")
    listed = re.findall(r"^\d+: (\S+) (forward|backward) ", log.read_text(), re.MULTILINE)
    computing = {
        row for row in listed if not row[0].endswith("_split") and row[0] not in ("data", "input")
    }
    rows = backward_rows(cli, f"zoo:{model}", "--no-fuse", "--batch", 1)
    assert len(computing) > 250
    assert computing <= {(row["name"], row["direction"]) for row in rows}
