import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import onnx
import pytest
from small_models import colour_classifier, difference, identity, save_onnx

import lamina

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model(tmp_path):
    return lamina.load(difference(tmp_path))


def test_inputs_and_outputs_are_described(model):
    assert [(i.name, i.shape, i.dtype) for i in model.inputs + model.outputs] == [
        (name, (None, 3), np.float32) for name in "aby"
    ]
    assert repr(model.outputs[0]) == "TensorInfo(name='y', shape=(None, 3), dtype=float32)"


def test_options_reach_the_model(tmp_path):
    path = colour_classifier(tmp_path)
    assert lamina.load(path, batch=4).outputs[0].shape == (4, 3)
    assert lamina.load(str(path), shapes={"x": (2, 3, 5, 7)}).inputs[0].shape == (2, 3, 5, 7)
    cut = lamina.load(path, outputs=["pooled"], threads=1, algorithms="direct")
    assert [output.name for output in cut.outputs] == ["pooled"]


@pytest.mark.parametrize(
    "array",
    [
        X,
        np.asfortranarray(X),
        X[::-1, ::-1],
        np.arange(12, dtype=np.float32).reshape(2, 6)[:, ::2],
        np.broadcast_to(X[0], (2, 3)),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
    ],
    ids=["plain", "fortran", "reversed", "strided", "broadcast", "unaligned"],
)
def test_any_layout_is_read(model, array):
    outputs = model.run(MappingProxyType({"a": array, "b": np.ones((2, 3), np.float32)}))
    np.testing.assert_array_equal(outputs["y"], array - 1, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?"])
def test_outputs_have_their_own_memory(tmp_path, dtype):
    model = lamina.load(identity(tmp_path, [2, 3], dtype))
    given = X.astype(dtype)
    first = model.run({"x": given})["y"]
    given[:] = 1
    model.run({"x": given})
    del model
    np.testing.assert_array_equal(first, X.astype(dtype), strict=True)
    assert first.flags.writeable


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"a": X.astype(np.float64), "b": X}, "'a' is float64, expected float32"),
        ({"a": X.astype(np.complex64), "b": X}, "complex64"),
        ({"a": X.astype(">f4"), "b": X}, ">f4"),
        ({"a": X.astype(object), "b": X}, "object"),
        ({"a": X.tolist(), "b": X}, "input 'a': expected an array, got list"),
        ({"a": None, "b": X}, "got NoneType"),
        ({"a": X}, "'b' is missing"),
        ({"a": X, "b": X, "c": X}, "no input 'c'"),
        ({"a": X.T, "b": X}, "3x2"),
        ({0: X}, "name, got 0"),
        (X, "expected a dict"),
    ],
)
def test_bad_inputs_name_their_cause(model, inputs, cause):
    with pytest.raises(lamina.Error, match=re.escape(cause)):
        model.run(inputs)
    assert not model.run({"a": X, "b": X})["y"].any()


def test_bad_loads_name_their_cause(tmp_path):
    with pytest.raises(lamina.Error, match="absent.onnx"):
        lamina.load(tmp_path / "absent.onnx")
    with pytest.raises(lamina.Error, match=r"\\xff"):
        lamina.load(tmp_path / "\udcff.onnx")
    with pytest.raises(lamina.Error, match="threads is 0"):
        lamina.load(difference(tmp_path), threads=0)


def test_threads_share_a_model(model):
    def is_right(seed):
        a, b = np.random.default_rng(seed).random((2, 1 + seed % 5, 3), np.float32)
        return np.array_equal(model.run({"a": a, "b": b})["y"], a - b)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))


def test_profile(model, tmp_path):
    profile = model.profile({"a": X, "b": X}, runs=3)
    record = profile.to_dict()
    assert record["format"] == "lamina-profile"
    assert [(row["type"], row["shapes"], row["repetitions"]) for row in record["layers"]] == [
        ("Sub", [[2, 3]], 3)
    ]
    assert "Sub" in repr(profile)
    assert "<table" in profile._repr_html_()
    profile.save(tmp_path / "profile.json")
    assert json.loads((tmp_path / "profile.json").read_text()) == record
    with pytest.raises(lamina.Error, match="xyz"):
        profile.save(tmp_path / "profile.xyz")
    with pytest.raises(lamina.Error, match="runs"):
        model.profile(runs=0)


def test_ctrl_c_stops_a_profile():
    script = """
import signal, lamina
model = lamina.load("zoo:mobilenet_v2")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
model.profile(runs=10_000)
"""
    package = Path(lamina.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=package, capture_output=True, timeout=60
    )
    assert b"KeyboardInterrupt" in done.stderr


def test_outputs_keep_the_models_order(cli, tmp_path):
    names = ["z", "a", "m"]
    path = identity(tmp_path, [2, 3], outputs=names)
    assert list(lamina.load(path).run({"x": X})) == names
    np.save(tmp_path / "x.npy", X)
    (result,) = json.loads(cli("run", path, tmp_path / "x.npy", "--json").stdout)["results"]
    assert [output["name"] for output in result["outputs"]] == names


def test_a_bfloat16_output_becomes_float32(cli, tmp_path):
    cast = onnx.helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.BFLOAT16)
    path = save_onnx(tmp_path / "cast.onnx", [cast], {"x": [2, 3]}, ["y"])
    model = lamina.load(path)
    assert model.outputs[0].dtype == np.float32
    np.testing.assert_array_equal(model.run({"x": X + 1e-4 * X})["y"], X, strict=True)
    np.save(tmp_path / "x.npy", X)
    cli("run", path, tmp_path / "x.npy", "--save", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X, strict=True)


def test_a_batch_that_the_model_would_merge_is_refused(tmp_path):
    nodes = [
        onnx.helper.make_node("Constant", [], ["shape"], value_ints=[1, -1]),
        onnx.helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    model = lamina.load(save_onnx(tmp_path / "flat.onnx", nodes, {"x": [1, 3]}, ["y"]))
    assert model.run({"x": X[:1]})["y"].shape == (1, 3)
    with pytest.raises(
        lamina.Error, match="'y' would be 1x6, since the model fixes the batch at 1"
    ):
        model.run({"x": X})
    assert lamina.load(identity(tmp_path, [1, 3])).run({"x": X})["y"].shape == (2, 3)
