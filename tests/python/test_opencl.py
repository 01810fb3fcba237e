"""The command and the module on an OpenCL device, which is PoCL where there is no GPU."""

import json
import os

import numpy as np
import onnx
import pytest

import lamina


@pytest.fixture(scope="module")
def model(cli, tmp_path_factory):
    if "opencl" not in cli("devices").stdout:
        pytest.skip("there is no OpenCL device")
    network = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[1, 4, 6, 6] x) => (float[1, 8, 4, 4] y) { y = Conv(x, w) }""")
    weights = np.random.default_rng(0).standard_normal((8, 4, 3, 3), np.float32)
    network.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path_factory.mktemp("opencl") / "net.onnx"
    onnx.save(network, path)
    return path


def test_outputs_and_gradients_match_the_cpu(model):
    random = np.random.default_rng(1)
    x = {"x": random.standard_normal((1, 4, 6, 6), np.float32)}
    dy = {"y": random.standard_normal((1, 8, 4, 4), np.float32)}
    cpu, gpu = (lamina.load(model, device=device) for device in ("cpu", "opencl"))
    expected, actual = (each.run(x) | each.gradients(x, dy) for each in (cpu, gpu))
    assert actual.keys() == {"x", "w", "y"}
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-4)


def test_a_backward_profile_has_rows_for_copies_and_gaps(cli, model):
    done = cli("profile", model, "--device", "opencl", "--backward", "--runs", "2", "--json")
    rows = json.loads(done.stdout)["layers"]
    assert {"copy to device", "copy from device", "gaps"} <= {row["name"] for row in rows}
    assert [row["direction"] for row in rows if row["type"] == "Conv"] == ["forward", "backward"]


def test_says_which_devices_and_precisions_there_are(cli, model):
    arguments = ("profile", model, "--device", "opencl")
    missing = cli(*arguments, status=2, env=os.environ | {"LAMINA_OPENCL_DEVICE": "abacus"})
    assert "is 'abacus', expected a part of '" in missing.stderr
    assert "'f32', 'f16' and 'bf16'" in cli(*arguments, "--precision", "tf32", status=2).stderr
