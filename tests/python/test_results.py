"""`lamina show`, `lamina compare` and sweeps."""

import gzip
import itertools
import json
import os
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import ROOT

NET = """
input: "data" input_shape { dim: 1 dim: 3 dim: 16 dim: 16 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 8 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { kernel_size: 2 } }
"""
PICTURE = torch.ones(1, 3, 64, 64)


@pytest.fixture
def show(cli):
    return lambda path: json.loads(cli("show", path, "--json").stdout)


@pytest.fixture
def net(tmp_path):
    (tmp_path / "net.prototxt").write_text(NET)
    return tmp_path / "net.prototxt"


@pytest.fixture(scope="module")
def module():
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 32, 3))


@pytest.fixture(scope="module")
def exported(module, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "net.onnx"
    torch.onnx.export(module, (PICTURE,), path, input_names=["x"], dynamo=False)
    return path


def sample(shared_data, number):
    (path,) = shared_data.glob(f"samples/{number}_*")
    return path


@pytest.mark.parametrize(
    ("number", "rows", "note"),
    [
        ("000", 1000, "cut off at 1000 rows"),
        ("001", 304, "under 0.1 ms"),
        ("002", 514, "sums over 223 runs"),
        ("003", 245, "927285328 bytes"),
        ("004", 42, "sum of the rows"),
    ],
)
def test_reads_the_samples(show, shared_data, number, rows, note):
    record = show(sample(shared_data, number))
    assert len(record["layers"]) == rows
    assert note in " ".join(record["notes"])


def test_reads_every_log_and_keeps_no_names(cli, show, shared_data, tmp_path):
    logs = sorted(shared_data.glob("logs/*/*"))
    assert logs
    for log in logs:
        cli("show", log, "-o", tmp_path / "record.json")
        text = (tmp_path / "record.json").read_text()
        assert json.loads(text)["total"]["layers_ms"] > 0, log
        assert not re.search(r"/home/|/tmp/|username|host_name", text), log
        assert show(tmp_path / "record.json") == json.loads(text), log


def test_matches_every_convolution_of_another_engine(cli, shared_data, tmp_path):
    cli("profile", "zoo:googlenet", "--runs", 1, "--threads", 1, "-o", tmp_path / "ours.json")
    done = cli("compare", sample(shared_data, "001"), tmp_path / "ours.json", "--json")
    groups = [g for g in json.loads(done.stdout)["layers"] if "ratio" in g["results"][1]]
    layers = json.loads(cli("inspect", "zoo:googlenet", "--json").stdout)["layers"]
    convolutions = {layer["name"] for layer in layers if layer["type"] == "Convolution"}
    assert len(convolutions) == 57
    assert convolutions <= {name for group in groups for name in group["source_layers"]}


def test_reads_onnx_runtime_back_to_its_total(cli, show, exported, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options)
    for _ in range(4):
        session.run(None, {"x": PICTURE.numpy()})
    path = tmp_path / session.end_profiling()
    events = json.loads(path.read_text())

    total = show(path)["total"]
    for field, ending in ("time_ms", "model_run"), ("layers_ms", "_kernel_time"):
        microseconds = sum(event["dur"] for event in events if event["name"].endswith(ending))
        assert total[field] == pytest.approx(microseconds / 4000)

    cli("profile", exported, "--runs", 1, "--threads", 1, "-o", tmp_path / "ours.json")
    groups = json.loads(cli("compare", tmp_path / "ours.json", path, "--json").stdout)["layers"]
    assert [g["type"] for g in groups[:2] if g["results"][1]["rows"]] == ["Conv", "MaxPool"]


@pytest.mark.parametrize("steps", [None, 3])
def test_reads_pytorch_back_to_its_total(show, module, tmp_path, steps):
    schedule = steps and torch.profiler.schedule(wait=0, warmup=1, active=steps, repeat=1)
    with torch.profiler.profile(schedule=schedule, record_shapes=True) as profiler:
        for _ in range(steps + 1 if steps else 1):
            with torch.profiler.record_function("training"):
                module(PICTURE).sum().backward()
            profiler.step()
    profiler.export_chrome_trace(str(tmp_path / "trace.json.gz"))

    record = show(tmp_path / "trace.json.gz")
    expected_ms = profiler.key_averages().self_cpu_time_total / 1000 / (steps or 1)
    assert record["total"]["time_ms"] == pytest.approx(expected_ms, rel=1e-4)
    rows = {row["name"]: row for row in record["layers"]}
    assert rows["ConvolutionBackward0 #2"]["direction"] == "backward"
    assert rows["aten::conv2d #2"]["repetitions"] == (steps or 1)
    assert "aten::conv2d #3" not in rows
    assert "aten::convolution #1" not in rows


def test_names_pytorch_rows_after_their_modules(show, module, tmp_path):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1)
    with torch.profiler.profile(schedule=schedule, with_stack=True) as profiler:
        for _ in range(3):
            module(PICTURE).sum()
            profiler.step()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    assert [row["name"] for row in show(tmp_path / "trace.json")["layers"]] == [
        "Conv2d_0/aten::conv2d #1",
        "ReLU_0/aten::relu #1",
        "MaxPool2d_0/aten::max_pool2d #1",
        "Conv2d_1/aten::conv2d #1",
        "aten::sum #1",
    ]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_reads_openvino_back_to_its_total(show, exported, tmp_path, form):
    program = "from openvino.tools.benchmark.main import main; main()"
    options = "-niter 2 -nireq 1 -nthreads 1 -hint none -pc -report_type detailed_counters"
    options += " -json_stats" * (form == "json")
    printed = subprocess.check_output(
        [sys.executable, "-c", program, "-m", exported, *options.split()],
        cwd=tmp_path,
        text=True,
        env=os.environ | {"CI": "true"},  # which turns its telemetry off
    )
    (tmp_path / "printed.log").write_text(printed)

    expected_ms = float(re.search(r"Total time: +(\S+) milli", printed)[1])
    for name in "printed.log", f"benchmark_detailed_counters_report.{form}":
        total = show(tmp_path / name)["total"]
        assert total["time_ms"] == pytest.approx(expected_ms, abs=1e-3)
        assert total["layers_ms"] == pytest.approx(expected_ms, abs=1e-2)


def test_gate_exits_1_and_names_the_layer(cli, tmp_path):
    for name, slow in ("before", 1), ("after", 2):
        rows = [{"name": f"conv{i}", "time_ms": slow if i == 7 else 1} for i in range(30)]
        record = {"format": "lamina-profile", "version": 1, "layers": rows}
        (tmp_path / name).write_text(json.dumps(record))

    def gate(*arguments, status):
        return cli("compare", *arguments, cwd=tmp_path, status=status)

    assert "Passed" in gate("before", "before", "--fail-above", "5%", status=0).stdout
    failed = gate("before", "after", "--fail-above", "5%", "-o", "out.md", status=1)
    assert "conv7 takes 2.00 times as long in after" in failed.stdout
    assert "**Regression:** conv7" in (tmp_path / "out.md").read_text()
    assert "such as 5%" in gate("before", "after", "--fail-above", "5", status=2).stderr


def test_sweeps_every_combination(cli, show, net, tmp_path):
    files = "-o", tmp_path / "sweep.json", "-o", tmp_path / "sweep.csv"
    cli("profile", net, "--batch", "1,3", "--threads", "1,2", "--runs", 1, *files)
    records = json.loads((tmp_path / "sweep.json").read_text())
    set_ups = [(r["settings"]["threads"], r["settings"]["batch"]) for r in records]
    assert set_ups == [(1, 1), (1, 3), (2, 1), (2, 3)]
    assert len(list(tmp_path.glob("sweep.?.csv"))) == 4
    assert show(f"{tmp_path}/sweep.json#4") == records[3]
    assert "from #1 to #4" in cli("show", f"{tmp_path}/sweep.json#5", status=2).stderr
    comparison = json.loads(cli("compare", tmp_path / "sweep.json", "--json").stdout)
    assert {"field": "Threads", "values": ["1", "1", "2", "2"]} in comparison["differences"]
    assert "set-up" not in cli("profile", net, "--precision", "f32,f7", status=2).stderr


def test_trace_lays_the_rows_end_to_end(cli, net, tmp_path):
    done = cli("profile", net, "--runs", 3, "--json", "-o", tmp_path / "p.trace.json")
    events = json.loads((tmp_path / "p.trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    rows = json.loads(done.stdout)["layers"]
    assert [event["name"] for event in slices] == [row["name"] for row in rows]
    ends = np.cumsum([row["time_ms"] for row in rows]) * 1000
    np.testing.assert_allclose([event["ts"] + event["dur"] for event in slices], ends, atol=0.01)


def test_slices_never_overlap_once_cut_to_nanoseconds(cli, tmp_path):
    times = np.random.default_rng(0).uniform(0, 0.01, 300)
    rows = [{"name": "conv", "time_ms": ms} for ms in times]
    record = json.dumps({"format": "lamina-profile", "version": 1, "layers": rows})
    cli("show", "-", "-o", tmp_path / "p.trace.json", input=record)
    events = json.loads((tmp_path / "p.trace.json").read_text())["traceEvents"]
    slices = [(int(e["ts"] * 1000), int(e["dur"] * 1000)) for e in events if e["ph"] == "X"]
    assert len(slices) == 300
    assert all(ts + dur <= later for (ts, dur), (later, _) in itertools.pairwise(slices))


def test_reads_standard_input_and_pipes(cli, show, tmp_path):
    original = ROOT / "tests/profile/version_1.json"
    for name in "-", "/dev/stdin", "/dev/stdin#1":
        piped = cli("show", name, "--json", input=original.read_text())
        assert json.loads(piped.stdout) == show(original)
    assert "standard input: the file is empty" in cli("show", "-", input="", status=2).stderr
    copy = tmp_path / "copy.json"
    copy.write_text(original.read_text())
    with copy.open() as file:
        assert "also an input" in cli("show", "-", "-o", copy, stdin=file, status=2).stderr


def test_reads_gzip_and_never_saves_over_its_input(cli, show, tmp_path):
    original = ROOT / "tests/profile/version_1.json"
    text = original.read_bytes()
    packed = gzip.compress(text[:100]) + gzip.compress(text[100:])
    (tmp_path / "log.json").write_bytes(packed)
    assert show(tmp_path / "log.json") == show(original)
    refused = cli("show", "log.json", "-o", "./log.json", cwd=tmp_path, status=2)
    assert "also an input" in refused.stderr
    assert (tmp_path / "log.json").read_bytes() == packed
