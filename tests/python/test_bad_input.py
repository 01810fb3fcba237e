"""Damaged models, scarce memory and full disks, as the command meets them."""

import json
import random
import re
import resource
import struct
import subprocess
import zlib
from collections import Counter

import numpy as np
import onnx
import pytest
from hubs import Hub
from PIL import Image
from records import record
from small_models import identity, save_onnx
from training_sets import body, data_layer, write_pictures, write_solver

MIB = 1 << 20
ONE_THREAD = ("--threads", 1)


@pytest.fixture(scope="module")
def capped(command):
    """Runs `lamina` under limits that are named as prlimit names them. It may not crash or hang."""

    def run(*arguments, **limits):
        options = [f"--{name}={value}" for name, value in ({"cpu": 10} | limits).items()]
        line = ["prlimit", *options, command, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, errors="replace", timeout=120)
        assert done.returncode in (0, 2), f"{line}: {done.stderr}"
        assert done.returncode == 0 or "lamina: " in done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def caffe(cli, tmp_path_factory):
    """A folder with a solver, and the prototxt and caffemodel that it trained."""
    folder = tmp_path_factory.mktemp("caffe")
    net = data_layer(write_pictures(folder / "pictures", count=1), "TRAIN", 2) + body()
    solver = write_solver(folder, net, "base_lr: 0.01 lr_policy: 'fixed' max_iter: 1")
    cli("train", solver, *ONE_THREAD)
    np.save(folder / "input.npy", np.ones((1, 3, 12, 12), np.float32))
    return folder


@pytest.fixture(scope="module")
def tensorflow(cli, tmp_path_factory):
    """A folder with one network as .pb, .pbtxt and .onnx."""
    from tensorflow_reference import conv, save, statistics, tf, trace, weights

    def network(x):
        y = tf.compat.v1.nn.fused_batch_norm(conv(x), *statistics(), is_training=False)[0]
        y = tf.nn.max_pool2d(tf.pad(tf.nn.relu6(y), [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, 2, "SAME")
        y = tf.concat([tf.image.resize(y, (6, 6)), x[:, ::-1, :, 1:]], 3)
        return tf.nn.softmax(tf.reduce_mean(y, [1, 2]) @ weights(5, 3))

    folder = tmp_path_factory.mktemp("tensorflow")
    for name in "net.pb", "net.pbtxt":
        save(trace(network, (1, 6, 6, 2)), folder / name)
    cli("optimize", folder / "net.pb", "-o", folder / "net.onnx", *ONE_THREAD)
    np.save(folder / "input.npy", np.ones((1, 6, 6, 2), np.float32))
    return folder


def damaged(content, chance):
    if chance.random() < 0.25:
        return content[: chance.randrange(len(content))]
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 1, 2, 8])):
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    return content


@pytest.mark.parametrize(
    ("source", "name", "count"),
    [
        ("caffe", "model_iter_1.prototxt", 200),
        ("caffe", "model_iter_1.caffemodel", 150),
        ("tensorflow", "net.onnx", 350),
        ("tensorflow", "net.pb", 200),
        ("tensorflow", "net.pbtxt", 100),
    ],
)
def test_a_thousand_damaged_models_run_or_are_refused(request, capped, source, name, count):
    folder = request.getfixturevalue(source)
    path = folder / name
    whole = path.read_bytes()
    feed = f"{'data' if source == 'caffe' else 'x'}={folder / 'input.npy'}"
    chance = random.Random(name)
    statuses = Counter()
    for index in range(count):
        path.write_bytes(damaged(whole, chance))
        arguments = ("inspect", path) if index % 4 == 0 else ("run", path, feed)
        done = capped(*arguments, *ONE_THREAD, **{"as": 512 * MIB})
        assert "out of memory" not in done.stderr
        statuses[done.returncode] += 1
    path.write_bytes(whole)
    print(f"\n{name}: {statuses[0]} results, {statuses[2]} refusals")
    assert statuses[0] > 0 and statuses[2] > 0


@pytest.mark.parametrize(("limit", "name"), [("as", "ulimit -v"), ("data", "ulimit -d")])
def test_a_model_says_how_much_memory_it_needs(capped, limit, name):
    done = capped("profile", "zoo:vgg16", "--batch", 64, *ONE_THREAD, **{limit: 500_000_000})
    amounts = r"([\d.]+) GB of activations, needs ([\d.]+) GB of memory"
    activations, total = re.search(amounts, done.stderr).groups()
    assert float(total) > float(activations) + 0.5
    assert re.search(rf"but {name} leaves \d+ MB of its 500 MB", done.stderr)


def test_memory_may_run_out_at_any_point(capped, tmp_path):
    report = tmp_path / "report.html"
    report.write_text("earlier")
    for megabytes in range(32, 400, 12):
        arguments = ("profile", "zoo:googlenet", "--runs", 1, "--threads", 2, "-o", report)
        done = capped(*arguments, **{"as": megabytes * MIB})
        if done.returncode == 0:
            break
        assert re.search("ulimit -v leaves|cannot start 2 threads", done.stderr), done.stderr
        assert report.read_text() == "earlier"
    assert megabytes > 32 and done.returncode == 0


def test_huge_padding_takes_no_memory(capped, tmp_path):
    far = 1 << 20
    one = onnx.numpy_helper.from_array(np.ones((2, 3, 3, 3), np.float32))
    nodes = [
        onnx.helper.make_node("Constant", [], ["w"], value=one),
        onnx.helper.make_node("Conv", ["x", "w"], ["y"], pads=[far] * 4, dilations=[far] * 2),
    ]
    model = save_onnx(tmp_path / "padded.onnx", nodes, {"x": [1, 3, 4, 4]}, ["y"])
    np.save(tmp_path / "x.npy", np.ones((1, 3, 4, 4), np.float32))
    done = capped("run", model, f"x={tmp_path}/x.npy", "--save", tmp_path, **{"as": 2048 * MIB})
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.full((1, 2, 4, 4), 3))


def test_each_tensor_may_have_a_file_of_its_own(capped, tmp_path):
    nodes = [onnx.helper.make_node("Add", [f"y{i}", f"w{i}"], [f"y{i + 1}"]) for i in range(99)]
    path = save_onnx(tmp_path / "model.onnx", nodes, {"y0": [2]}, ["y99"])
    model = onnx.load(path)
    ones = np.ones(2, np.float32)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(ones, f"w{i}") for i in range(99))
    onnx.save(
        model, path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    assert capped("inspect", path, nofile="32:256").returncode == 0


def test_too_many_nodes_are_refused_before_they_are_built(capped, tmp_path):
    path = identity(tmp_path)
    model = onnx.load(path)
    model.graph.MergeFromString(b"\x0a\x00" * 1_000_000)
    onnx.save(model, path)
    assert "more than 1000000 nodes" in capped("inspect", path, **{"as": 256 * MIB}).stderr


@pytest.mark.parametrize(
    ("name", "limit"),
    [("labels.txt", 1 << 30), ("preprocessor_config.json", 16 << 20), ("a.prototxt", 2**31 - 1)],
)
def test_huge_text_is_refused_unread(capped, caffe, tmp_path, name, limit):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit + 1)
    model = tmp_path / name if name == "a.prototxt" else identity(tmp_path)
    labels = ["--labels", tmp_path / name, "--preprocess", "imagenet"] * (name == "labels.txt")
    done = capped("run", model, caffe / "pictures/blue/0.png", *labels, *ONE_THREAD, data=256 * MIB)
    assert re.search(rf"{name}: the file has {limit + 1} bytes, expected at most", done.stderr)


def test_a_pictures_text_is_not_unpacked(capped, tmp_path):
    Image.new("RGB", (4, 4)).save(path := tmp_path / "picture.png")
    text = b"zTXt" + b"key\0\0" + zlib.compress(b"a" * 7_000_000)
    chunk = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
    path.write_bytes(path.read_bytes()[:33] + chunk * 990 + path.read_bytes()[33:])
    arguments = "run", identity(tmp_path), path, "--preprocess", "imagenet", *ONE_THREAD
    assert capped(*arguments, cpu=2, data=128 * MIB).returncode == 0


@pytest.mark.parametrize("start", ['{"format": ', '{"traceEvents": [', '{"size": '])
def test_deep_json_overflows_no_stack(capped, caffe, tmp_path, start):
    path = tmp_path / "preprocessor_config.json"
    path.write_text(start + "[" * 200_000 + "]" * 200_000 + "]" * start.count("[") + "}")
    assert capped("show", path).returncode == 2
    assert capped("run", identity(tmp_path), caffe / "pictures/blue/0.png").returncode == 2


WRITERS = [
    "profile {model} --runs 1 --threads 1 -o {out}/a.json",
    "show {record} -o {out}/a.html",
    "compare {record} {record} -o {out}/a.csv",
    "optimize {model} --threads 1 -o {out}/a.onnx",
    "run {model} data={caffe}/input.npy --threads 1 --save {out}",
    "train {caffe}/solver.prototxt --threads 1 --overwrite -o {out}/a",
]


@pytest.mark.parametrize("line", WRITERS, ids=lambda line: line.split()[0])
def test_a_full_disk_leaves_earlier_files_whole(capped, caffe, tmp_path, line):
    (out := tmp_path / "out").mkdir()
    (saved := tmp_path / "record.json").write_text(json.dumps(record()))
    paths = {"model": caffe / "model_iter_1.prototxt", "record": saved, "caffe": caffe, "out": out}
    arguments = [word.format(**paths) for word in line.split()]
    assert capped(*arguments).returncode == 0
    earlier = {path: path.read_bytes() for path in out.iterdir()}
    done = capped(*arguments, fsize=100)
    assert done.returncode == 2
    assert re.search(r"cannot write .*: File too large", done.stderr)
    assert {path: path.read_bytes() for path in out.iterdir()} == earlier


def test_a_hub_outlives_a_full_disk(command, tmp_path):
    with Hub(command, tmp_path / "hub.db") as hub:
        (first,) = hub.push(record(1.0))
        _, most = resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE)
        full = (tmp_path / "hub.db-wal").stat().st_size
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (full, most))
        assert hub.ask("/api/v1/results", "POST", json.dumps(record(2.0)).encode())[0] >= 500
        assert [result["id"] for result in hub.get("results")["results"]] == [first]
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (most, most))
        hub.push(record(2.0))
        assert hub.get("results")["total"] == 2


@pytest.mark.parametrize(
    ("right", "wrong", "field"),
    [
        ("std: 0.1", "stddev: 0.1", "stddev"),
        ("weight_filler", "filler", "filler"),
        ("scale_param {", "scale_param { weight_filler { value: 2 }", "weight_filler"),
        ("param { lr_mult: 0 }", "lr_mult: 0", "lr_mult"),
        ("param { lr_mult: 0 }", "blobs_lr: 0", "blobs_lr"),
        ("scale: 0.02", "shuffle: true", "shuffle"),
    ],
)
def test_training_loses_no_field(cli, caffe, tmp_path, right, wrong, field):
    net = (caffe / "net.prototxt").read_text("utf-8").replace(right, wrong)
    solver = write_solver(tmp_path, net, "base_lr: 0.01 lr_policy: 'fixed' max_iter: 1")
    assert re.search(rf"line \d+: the field '{field}'", cli("train", solver, status=2).stderr)
