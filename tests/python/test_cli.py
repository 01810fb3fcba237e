"""`lamina profile`, `inspect` and `devices`, and what all commands share."""

import contextlib
import csv
import json
import os
import pty
import re
import resource
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest

INPUT = """
layer { name: "data" type: "Input" top: "data"
        input_param { shape { dim: 1 dim: 3 dim: 8 dim: 8 } } }
"""
NETWORK = (
    INPUT
    + """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "side" type: "Sigmoid" bottom: "conv" top: "side" }
layer { name: "sum" type: "Eltwise" bottom: "conv" bottom: "side" top: "sum" }
layer { name: "drop" type: "Dropout" bottom: "sum" top: "sum" }
layer { name: "prob" type: "Softmax" bottom: "sum" top: "prob" }
"""
)
LAYERS = ["data", "conv", "relu", "side", "sum", "drop", "prob"]
CONV_FLOPS = 2 * 4 * 6 * 6 * 3 * 3 * 3


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("COLUMNS", "")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "net.prototxt"
    path.write_text(NETWORK)
    return path


@pytest.fixture
def record(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--json").stdout)


def by_name(result):
    return {layer["name"]: layer for layer in result["layers"]}


def test_profile_record(record, model):
    result = record("profile", model, "--runs", 7, "--threads", 1)
    assert (result["format"], result["version"]) == ("lamina-profile", 1)
    assert result["settings"]["threads"] == 1
    assert result["settings"]["seeded_inputs"]
    assert result["model"]["seeded_layer_count"] == 1
    assert result["total"]["unprofiled_ms"] > 0
    assert set(result["startup"]) == {"load_ms", "plan_ms", "pack_ms", "first_run_ms"}
    for row in [result["total"], *result["layers"]]:
        assert row["min_ms"] <= row["time_ms"] <= row["max_ms"]
        assert row["repetitions"] == 7
    conv = next(row for row in result["layers"] if row["type"] == "Convolution")
    assert conv["source_layers"] == ["conv", "relu"]
    assert (conv["flops"], conv["shapes"]) == (CONV_FLOPS, [[1, 4, 6, 6]])
    assert conv["ceiling_share"] == pytest.approx(conv["floor_ms"] / conv["time_ms"])
    named = {name for row in result["layers"] for name in row["source_layers"]}
    assert sorted([*named, *result["model"]["free_layers"]]) == sorted(LAYERS)
    assert str(model.parent) not in json.dumps(result)


def test_no_fuse_gives_a_row_for_each_source_layer(record, model):
    result = record("profile", model, "--no-fuse", "--runs", 1)
    assert [row["source_layers"] for row in result["layers"]] == [[name] for name in LAYERS]
    assert by_name(result)["relu"]["time_ms"] > 0
    assert by_name(result)["drop"]["kernel"] == "no step"


def test_rows_of_many_tiny_layers_lie_within_the_wall_time(record, tmp_path):
    layer = 'layer {{ name: "t{}" type: "TanH" bottom: "data" top: "data" }}\n'
    path = tmp_path / "chain.prototxt"
    path.write_text(INPUT + "".join(layer.format(i) for i in range(200)))
    result = record("profile", path, "--no-fuse", "--runs", 1)
    times = [row["time_ms"] for row in result["layers"] if row["type"] == "TanH"]
    assert len(times) == 200
    assert 0 < sum(times) <= result["total"]["time_ms"]


def test_profile_plans_for_the_given_input(record, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 3, 9, 9), np.float32))
    result = record("profile", model, f"data={tmp_path}/x.npy", "--runs", 1)
    assert result["layers"][-1]["shapes"] == [[2, 4, 7, 7]]
    assert (result["settings"]["batch"], result["settings"]["seeded_inputs"]) == (2, False)


def test_saved_forms_agree(cli, model, tmp_path):
    files = "-o", tmp_path / "p.json", "-o", tmp_path / "p.csv"
    printed = cli("profile", *files, model, "--runs", 2, "--json").stdout
    assert (tmp_path / "p.json").read_text() == printed
    with (tmp_path / "p.csv").open(newline="") as file:
        rows = [(row["name"], float(row["time_ms"])) for row in csv.DictReader(file)]
    assert rows == [(row["name"], row["time_ms"]) for row in json.loads(printed)["layers"]]


def test_a_failed_save_keeps_the_old_file(cli, model, tmp_path):
    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    path = tmp_path / "p.json"
    path.write_text("old")
    options = {"preexec_fn": allow_only_small_files, "restore_signals": False}
    done = cli("profile", model, "--runs", 1, "-o", path, status=2, **options)
    assert "cannot write" in done.stderr
    assert path.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [model, path]


def test_too_large_a_plan_is_refused_before_its_inputs_are_made(cli, model):
    def allow_little_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))

    model.write_text(NETWORK.replace("num_output: 4", "num_output: 400"))
    arguments = model, "--batch", 10**8, "--threads", 1
    planned = json.loads(cli("inspect", *arguments, "--json").stdout)["planned_bytes"]
    done = cli("profile", *arguments, status=2, preexec_fn=allow_little_memory)
    assert float(re.search(r"needs ([\d.]+) GB", done.stderr)[1]) > planned / 1e9


def test_table_in_a_pipe(cli, model):
    text = cli("profile", model, "--runs", 1).stdout
    assert max(map(len, text.splitlines())) <= 100
    assert "conv +1" in text
    assert "1x4x6x6" in text
    assert "seeded" in text
    assert "\x1b" not in text
    assert "Scratch" not in text
    assert "Allocated" in cli("profile", model, "--runs", 1, "--memory").stdout
    assert "Fused with" in cli("profile", model, "--runs", 1, "--wide").stdout


def on_terminal(arguments, columns, **environment):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, columns))
    output = b""
    with subprocess.Popen(arguments, stdout=device, env=os.environ | environment):
        os.close(device)
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                output += chunk
    os.close(screen)
    return output.decode()


def test_table_on_a_terminal(command, model):
    arguments = [command, "profile", model, "--runs", "1"]
    assert "\x1b[1m" in on_terminal(arguments, 80)
    plain = on_terminal(arguments, 80, NO_COLOR="1")
    assert "\x1b" not in plain
    assert 60 < max(map(len, plain.splitlines())) <= 80


def test_inspect(cli, record, model):
    result = record("inspect", model)
    layers = by_name(result)
    assert list(layers) == LAYERS
    assert result["parameters"] == layers["conv"]["parameters"] == 4 * 27 + 4
    assert layers["conv"]["flops"] == CONV_FLOPS
    assert result["flops"] == sum(layer["flops"] for layer in layers.values())
    assert layers["sum"]["inputs"] == ["conv", "side"]
    assert [layers[name]["outputs"][0]["in_place"] for name in ("conv", "relu")] == [False, True]
    assert result["planned_bytes"] > 0
    # The input, six layers' outputs, and the two copies of a Split.
    assert result["caffe_data_bytes"] == 4 * (192 + 8 * 144)
    lines = [line.split() for line in cli("inspect", model, "--tensors").stdout.splitlines()]
    assert ["relu", "ReLU", "<-", "conv"] in lines
    assert ["->", "conv", "(in-place)", "1x4x6x6", "144", "1920"] in lines
    assert ["->", "prob", "1x4x6x6", "144", str(result["caffe_data_bytes"])] in lines


def test_inspect_agrees_with_the_log_of_a_real_caffe(cli, shared_data):
    (log,) = (shared_data / "samples").glob("003_*")
    logged = re.findall(r"Memory required for data: (\d+)", log.read_text())
    model = shared_data / "caffe/nets/deepdetect_resnet_50/deploy.prototxt"
    lines = cli("inspect", model, "--batch", 4, "--tensors").stdout.splitlines()
    totals = [line.split()[-1] for line in lines if " -> " in line]
    # Caffe logs once for the data layer's two outputs. The last layers depend on the classes.
    assert totals[1:-2] == logged[: len(totals) - 3]


@pytest.mark.parametrize(
    ("options", "output", "shape"),
    [
        (["--batch", "010"], "prob", [10, 4, 6, 6]),
        (["--shape", "data=2x3x5x12"], "prob", [2, 4, 3, 10]),
        (["--outputs", "side,prob"], "side", [1, 4, 6, 6]),
    ],
)
def test_model_options_may_come_before_the_model(record, model, options, output, shape):
    first = record("inspect", *options, model)["outputs"][0]
    assert (first["name"], first["shape"]) == (output, shape)


def test_devices(cli, record):
    cpu = record("devices")["devices"][0]
    assert cpu["name"] == "cpu"
    assert cpu["threads"] >= 1
    assert cpu["instruction_set"] in cli("devices").stdout


def test_version(cli, record, model):
    engine = record("profile", model, "--runs", 1)["engine"]
    assert cli("--version").stdout == f"lamina {engine['version']}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected a command"),
        ("profile zoo:alexnet --fast", "there is no option '--fast'"),
        ("devices more", "not expected: more"),
        ("profile", "MODEL is required"),
        ("profile absent.onnx", "absent.onnx"),
        ("profile absent.onnx -o p.xlsx", "got '.xlsx'"),
        ("profile absent.onnx -o absent/p.json", "cannot write absent/p.json"),
        ("profile zoo:alexnet --runs 0", "--runs: expected a whole number"),
        ("profile zoo:alexnet --sort size", "got 'size'"),
        ("inspect zoo:alexnet --batch=-1", "got '-1'"),
        ("inspect zoo:alexnet --threads 1.5", "got '1.5'"),
        ("inspect zoo:alexnet --shape 1x3", "expected NAME="),
        ("inspect zoo:alexnet --shape data=1x3x", "--shape: data=1x3x: expected"),
        ("inspect zoo:alexnet --device abacus", "abacus"),
        ("inspect \x1b[2J.onnx", r"\x1b[2J.onnx"),
    ],
)
def test_refusals(cli, arguments, message):
    done = cli(*arguments.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("argument", ["devices", "--help", "--version"])
def test_a_full_disk_is_a_failure(command, argument):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([command, argument], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "cannot write to standard output" in done.stderr
