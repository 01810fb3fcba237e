"""`lamina train`, with solvers and on folders of pictures."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from training_sets import CLASSES, body, data_layer, layer, write_pictures, write_solver

import lamina

SGD = "base_lr: 0.01 momentum: 0.9 lr_policy: 'fixed' weight_decay: 0.001 "
ADAM = "type: 'Adam' base_lr: 0.002 momentum: 0.9 lr_policy: 'inv' gamma: 0.01 power: 1 "
AUGMENT = "mean_value: 110 crop_size: 10 mirror: true"
PROBE = np.random.default_rng(0).standard_normal((3, 3, 10, 10), np.float32)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "pictures"
    write_pictures(folder)
    return folder


@pytest.fixture
def solver(pictures, tmp_path):
    """Writes a solver whose network shuffles, crops, mirrors and drops out."""

    def write(settings, name="run", batch=4, **layers):
        listing = pictures.with_suffix(".txt")
        net = data_layer(listing, "TRAIN", batch, True, AUGMENT)
        net += data_layer(listing, "TEST", 6, transform="mean_value: 110 crop_size: 10")
        return write_solver(tmp_path / name, net + body(dropout=True, **layers), settings)

    return write


@pytest.fixture(scope="module")
def train(cli):
    def run(*arguments, threads=1):
        return json.loads(cli("train", *arguments, "--threads", threads, "--json").stdout)

    return run


def refusal(cli, *arguments):
    return cli("train", *arguments, "--threads", 1, status=2).stderr


def scores(snapshot):
    return lamina.load(snapshot, outputs=["scores"]).run({"data": PROBE})["scores"]


def top_lines(cli, snapshot, folder):
    """What `run`, with no options, says of a picture of each class."""
    return [cli("run", snapshot, folder / name / "0.png", "--top", 1).stdout for name in CLASSES]


def test_a_solver_learns_and_its_snapshot_runs_alone(cli, train, solver, tmp_path):
    path = solver(SGD + "max_iter: 40 snapshot: 25 display: 10 test_iter: 6 test_interval: 20")
    result = train(path)
    assert result["test"]["accuracy"] == 1
    assert [iteration for iteration, _ in result["losses"]] == [10, 20, 30, 40]
    assert sorted(file.name for file in path.parent.glob("*.caffemodel")) == [
        "model_iter_25.caffemodel",
        "model_iter_40.caffemodel",
    ]
    write_pictures(tmp_path / "new", count=1, side=31, seed=1)
    for label, name in enumerate(CLASSES):
        report = cli(
            "run",
            path.with_name("model_iter_40.caffemodel"),
            tmp_path / "new" / name / "0.png",
            "--json",
        )
        assert re.search(r'"(?:class|index)": ?(\d+)', report.stdout)[1] == str(label)


def test_an_onnx_snapshot_has_the_caffe_one_s_outputs(train, solver, tmp_path):
    path = solver(SGD + "max_iter: 5")
    as_caffe, as_onnx = train(path), train(path, "-o", tmp_path / "new/model.onnx")
    assert as_onnx["snapshot"].endswith("new/model_iter_5.onnx")
    first, second = (lamina.load(x["snapshot"]).run({"data": PROBE}) for x in (as_caffe, as_onnx))
    np.testing.assert_allclose(first["prob"], second["prob"], atol=1e-5)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_resumed_run_ends_with_the_same_weights(command, train, solver, how):
    settings = ADAM + "iter_size: 2 display: 1 max_iter: 1000000 snapshot: 7"
    broken, whole = solver(settings, "broken"), solver(settings, "whole")
    arguments = [command, "train", broken, "--threads", "2"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"iteration 10/"))
        process.send_signal(how)
        output, _ = process.communicate()
    last = max(int(file.stem.split("_")[-1]) for file in broken.parent.glob("*.solverstate"))
    if how != signal.SIGKILL:
        assert process.returncode == 0
        assert f"Stopped after {last} of" in output.decode()
    length = ["--iterations", last + 9]
    train(broken, *length, "--resume", threads=2)
    train(whole, *length, threads=2)
    name = f"model_iter_{last + 9}.caffemodel"
    assert (broken.parent / name).read_bytes() == (whole.parent / name).read_bytes()


def test_an_interrupt_saves_though_the_log_s_reader_is_gone(command, solver):
    path = solver(SGD + "max_iter: 1000000 display: 1")
    arguments = [command, "train", path, "--threads", "1"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        next(line for line in process.stderr if line.startswith(b"iteration"))
        process.stderr.close()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert list(path.parent.glob("*.caffemodel"))


def test_resuming_finishes_a_snapshot_that_was_cut_short(train, solver):
    path = solver(SGD + "max_iter: 3")
    train(path)
    model = path.parent / "model_iter_3.caffemodel"
    weights = model.read_bytes()
    model.unlink()
    assert train(path, "--resume")["iteration"] == 3
    assert model.read_bytes() == weights


def test_nothing_is_overwritten_unasked(cli, train, solver):
    path = solver(SGD + "max_iter: 4 snapshot: 2")
    train(path)
    model, state = path.parent / "model_iter_4.caffemodel", path.parent / "model_iter_2.solverstate"
    weights = model.read_bytes()
    assert "--resume, --overwrite" in refusal(cli, path, "--seed", 1)
    assert "model_iter_4" in refusal(cli, path, "--resume", state, "--rate", 0.02)
    assert model.read_bytes() == weights
    train(path, "--resume", state, "--rate", 0.02, "--overwrite")
    assert model.read_bytes() != weights


def test_resuming_never_continues_a_run_that_was_overwritten(train, solver):
    path = solver(SGD + "max_iter: 6")
    train(path, "--seed", 1)
    train(path, "--overwrite", "--iterations", 2)
    assert (path.parent / "model_iter_6.caffemodel").exists()
    resumed, whole = train(path, "--overwrite", "--resume"), train(solver(SGD + "max_iter: 6", "b"))
    assert np.array_equal(scores(resumed["snapshot"]), scores(whole["snapshot"]))


def test_resuming_a_finished_run_elsewhere_writes_its_snapshot(train, solver, tmp_path):
    path = solver(SGD + "max_iter: 2")
    first = train(path)
    second = train(path, "--resume", path.with_name("model_iter_2.solverstate"), "-o", tmp_path)
    assert np.array_equal(scores(first["snapshot"]), scores(second["snapshot"]))


def test_a_state_of_another_run_is_refused(cli, train, solver):
    path = solver(SGD + "max_iter: 1")
    train(path)
    state = path.parent / "model_iter_1.solverstate"
    other = solver(ADAM + "max_iter: 2", "other")
    assert "it is of SGD" in refusal(cli, other, "--resume", state)
    other = solver(SGD + "max_iter: 2", "other", batch_norm=False)
    assert "tensors, expected" in refusal(cli, other, "--resume", state)
    state.write_bytes(state.read_bytes()[:-200])
    assert f"cannot resume from {state}" in refusal(cli, path, "--resume")


@pytest.fixture
def mpirun(command):
    if not shutil.which("mpirun") or not (command.parents[1] / "lib/liblamina_mpi.so").exists():
        pytest.skip("Open MPI is absent")
    launch = ["mpirun", "-n", "2", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none"]
    for name, value in [
        ("pml", "ob1"),
        ("btl", "self,vader"),
        ("oob_tcp_if_include", "lo"),
        ("plm", "isolated"),
        ("mpi_yield_when_idle", "1"),
    ]:
        launch += ["--mca", name, value]

    def run(*arguments):
        line = [*launch, command, "train", *map(str, arguments), "--threads", "1", "--json"]
        return subprocess.run(line, capture_output=True, encoding="utf-8", timeout=120)

    return run


def test_two_ranks_match_one_at_twice_the_batch(mpirun, train, solver):
    settings = SGD + "max_iter: 12 iter_size: 2 clip_gradients: 4 test_iter: 5 test_interval: 6"
    one = train(solver(settings, "one", batch=8, batch_norm=False))
    pair = solver(settings, "two", batch=4, batch_norm=False)
    assert mpirun(pair, "--iterations", 5).returncode == 0
    done = mpirun(pair, "--resume")
    assert done.returncode == 0, done.stderr
    two = json.loads(done.stdout)
    assert two["loss"] == pytest.approx(one["loss"], rel=1e-4)
    assert two["test"] == pytest.approx(one["test"], rel=1e-4)
    np.testing.assert_allclose(scores(two["snapshot"]), scores(one["snapshot"]), atol=1e-4)


def test_a_fault_in_one_rank_ends_both(mpirun, solver):
    path = solver(SGD + "max_iter: 3")
    (path.parent / "model_iter_3.caffemodel").touch()
    done = mpirun(path)
    assert done.returncode == 2
    assert "--overwrite" in done.stderr


def test_a_nan_names_the_first_layer_that_gave_one(cli, pictures, tmp_path):
    fillers = "inner_product_param { num_output: 3 weight_filler { type: 'xavier' } }"
    net = data_layer(pictures.with_suffix(".txt"), "TRAIN", 4)
    net += layer("first", "InnerProduct", "data", fillers) + layer("culprit", "Log", "first")
    net += layer("rectify", "ReLU", "culprit") + layer("last", "InnerProduct", "rectify", fillers)
    net += layer("loss", "SoftmaxWithLoss", "last label")
    message = refusal(cli, write_solver(tmp_path, net, SGD + "max_iter: 5 snapshot: 1"))
    assert "the loss is NaN in iteration 1: layer 'culprit' (Log) is the first" in message
    assert not list(tmp_path.glob("model*"))


def test_a_run_that_diverges_saves_no_ruined_weights(cli, solver):
    path = solver(SGD + "max_iter: 200 snapshot: 1", batch_norm=False)
    assert re.search(r"layer '\w+' .*lower learning rate", refusal(cli, path, "--rate", 1e12))
    for state in path.parent.glob("*.prototxt"):
        if state.name.startswith("model"):
            model = lamina.load(state, outputs=["conv1"])
            assert np.isfinite(model.run({"data": PROBE * 1e-30})["conv1"]).all()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (SGD, "max_iter is 0"),
        (SGD + "max_iter: 1 type: 'Adamax'", "'Adamax', expected one of SGD, Nesterov"),
        (SGD + "max_iter: 1 type: 'AdaGrad'", "AdaGrad takes none"),
        (SGD + "max_iter: 1 warmup_iter: 5", "line 2: the field 'warmup_iter' is unknown"),
        (SGD + "max_iter: 1 iter_size: 0", "iter_size is 0"),
        ("base_lr: 0,01 lr_policy: 'fixed' max_iter: 1", "line 2"),
        ("base_lr: 1 lr_policy: 'step' max_iter: 1", "stepsize is 0"),
        ("base_lr: 1 max_iter: 1", "lr_policy is ''"),
    ],
)
def test_a_bad_solver_is_refused_by_field(cli, solver, settings, expected):
    message = refusal(cli, solver(settings))
    assert "solver.prototxt" in message
    assert expected in message


def test_the_wrong_kind_of_file_gets_advice(cli, solver):
    path = solver(SGD + "max_iter: 1")
    assert "--data DIR" in refusal(cli, path.with_name("net.prototxt"))
    assert "--data DIR" in refusal(cli, "zoo:alexnet")
    assert "--freeze is for fine-tuning" in refusal(cli, path, "--freeze", "all")


def test_lists_are_read_as_people_save_them(cli, train, pictures, tmp_path):
    clean = pictures.with_suffix(".txt").read_text("utf-8")
    listing = tmp_path / "list.txt"
    path = write_solver(tmp_path, data_layer(listing, "TRAIN", 4) + body(), SGD + "max_iter: 3")
    losses = []
    for text in (clean, "\ufeff" + re.sub(r" (\d)\n", r" \t\1 \r\n\r\n", clean)):
        listing.write_bytes(text.encode())
        losses.append(train(path, "--overwrite")["loss"])
    assert losses[0] == losses[1]
    for line, expected in [
        (f"{pictures}/blue/0.png 3", "blue/0.png: the label is 3, expected 0 to 2"),
        (f"{pictures}/blue/0.png 1.5", "is not a path, a space and a whole number"),
        ("missing.png 0", "missing.png"),
    ]:
        listing.write_text(clean + line, "utf-8")
        assert expected in refusal(cli, path, "--overwrite")


def test_the_older_syntax_trains_alike(train, pictures, tmp_path):
    data = f"image_data_param {{ source: '{pictures}.txt' batch_size: 4 }}"
    dense = "inner_product_param { num_output: 3 weight_filler { type: 'xavier' } }"
    text = f"""
        layer {{ name: 'data' type: 'ImageData' top: 'data' top: 'label' {data} }}
        layer {{ name: 'a' type: 'InnerProduct' bottom: 'data' top: 'a' {dense}
                 param {{ lr_mult: 1e-5 decay_mult: 3 }} }}
        layer {{ name: 'loss' type: 'SoftmaxWithLoss' bottom: 'a' bottom: 'label' }}"""
    old = text
    for new, replacement in [
        ("layer ", "layers "),
        ("'ImageData'", "IMAGE_DATA"),
        ("'InnerProduct'", "INNER_PRODUCT"),
        ("'SoftmaxWithLoss'", "SOFTMAX_LOSS"),
        ("param { lr_mult: 1e-5 decay_mult: 3 }", "blobs_lr: 1e-5 weight_decay: 3"),
    ]:
        old = old.replace(new, replacement)
    for name, net in [("new", text), ("old", old)]:
        train(write_solver(tmp_path / name, net, SGD + "max_iter: 4"))
    first, second = (tmp_path / name / "model_iter_4.caffemodel" for name in ("new", "old"))
    assert first.read_bytes() == second.read_bytes()


def test_a_terminal_gets_a_bar(command, solver):
    reader, writer = pty.openpty()
    arguments = [command, "train", solver(SGD + "max_iter: 3"), "--threads", "1"]
    subprocess.run(arguments, stderr=writer, stdout=subprocess.DEVNULL, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(writer)
    assert re.search(r"\r\[#+ *\] \d/3  loss [\d.]+  [\d.,]+ pictures/s  \d+:\d\d left", shown)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """An ONNX model with batch norm, 7 classes and a batch of 1."""
    random = np.random.default_rng(1)
    weights = {
        "filters": random.normal(0, 0.3, (8, 3, 3, 3)),
        **{name: random.uniform(0.5, 1.5, 8) for name in ("scale", "variance")},
        **{name: random.normal(0, 0.1, 8) for name in ("shift", "mean")},
        "matrix": random.normal(0, 1, (7, 8)),
    }
    norm = ["c", "scale", "shift", "mean", "variance"]
    nodes = [
        helper.make_node("Conv", ["data", "filters"], ["c"], "conv"),
        helper.make_node("BatchNormalization", norm, ["n"], "norm"),
        helper.make_node("Relu", ["n"], ["r"], "relu"),
        helper.make_node("GlobalAveragePool", ["r"], ["p"], "pool"),
        helper.make_node("Flatten", ["p"], ["f"], "flatten"),
        helper.make_node("Gemm", ["f", "matrix"], ["s"], "fc", transB=1),
        helper.make_node("Softmax", ["s"], ["y"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("data", onnx.TensorProto.FLOAT, [1, 3, 10, 10])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 7])],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()],
    )
    path = tmp_path_factory.mktemp("model") / "small.onnx"
    onnx.save(helper.make_model(graph), path)
    return path


def test_fine_tuning_needs_only_the_pictures(cli, train, classifier, pictures, tmp_path):
    result = train(classifier, "--data", pictures, "-o", tmp_path)
    assert result["test"]["accuracy"] == 1
    assert result["snapshot"] == str(tmp_path / "model_iter_100.onnx")
    write_pictures(tmp_path / "new", count=1, side=40, seed=1)
    for name, text in zip(CLASSES, top_lines(cli, result["snapshot"], tmp_path / "new")):
        assert name in text.splitlines()[-1]
    onnx.checker.check_model(result["snapshot"], full_check=True)
    assert lamina.load(result["snapshot"]).run({"data": PROBE})["prob"].shape == (3, 3)


def test_validation_scores_each_picture_once(cli, train, classifier, pictures, tmp_path):
    held = tmp_path / "held"
    write_pictures(held, count=2, seed=2)
    shutil.rmtree(held / "blue")
    (held / "grün/0.png").rename(held / "red one/green.png")
    options = ["--validation", held, "--batch", 3, "--iterations", 60, "--rate", 0.02]
    result = train(classifier, "--data", pictures, *options, "-o", tmp_path)
    assert result["test"]["accuracy"] == 0.75
    (held / "grün").rename(held / "pink")
    assert "pink is not a class" in refusal(cli, classifier, "--data", pictures, *options)


def test_fine_tuning_resumes_exactly(cli, train, classifier, pictures, tmp_path):
    options = [classifier, "--data", pictures, "--iterations", 8, "--snapshot-every", 4]
    train(*options, "-o", tmp_path / "a/")
    state = tmp_path / "a_iter_4.solverstate"
    train(*options, "-o", tmp_path / "b", "--resume", state)
    first, second = (lamina.load(tmp_path / f"{x}_iter_8.onnx").run({"data": PROBE}) for x in "ab")
    assert np.array_equal(first["prob"], second["prob"])
    assert "with seed 0" in refusal(cli, *options, "--resume", state, "--seed", 1)
    other = shutil.copytree(pictures, tmp_path / "other")
    (other / "blue").rename(other / "azure")
    assert "classes blue" in refusal(cli, classifier, "--data", other, "--resume", state)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_model_with_a_built_in_batch_is_fine_tuned(train, classifier, pictures, tmp_path, batch):
    """PyTorch exports a flattening so, unless it is told of a free batch."""
    model = onnx.load(classifier)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    model.graph.initializer.append(numpy_helper.from_array(np.array([batch, 8]), "rows"))
    model.graph.node[4].CopyFrom(helper.make_node("Reshape", ["p", "rows"], ["f"], "flatten"))
    onnx.save(model, tmp_path / "fixed.onnx")
    options = ["--data", pictures, "--iterations", 5]
    fixed = train(tmp_path / "fixed.onnx", *options, "-o", tmp_path / "fixed")
    free = train(classifier, *options, "-o", tmp_path / "free")
    assert fixed["test"] == pytest.approx(free["test"], rel=1e-5)
    first, second = (lamina.load(x["snapshot"]).run({"data": PROBE[:batch]}) for x in (fixed, free))
    np.testing.assert_allclose(first["prob"], second["prob"], rtol=1e-5)


def test_fine_tuning_keeps_standardised_weights(train, pictures, tmp_path):
    """As in NFNet, where the exporter also gives equal constants one name."""
    source = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[n, 3, 10, 10] data) => (float[n, 2] y)
        <float[1, 2, 3] w = {1, 2, 4, 9, 7, 3}, float[2] ones = {1, 1}, float[2] zeros = {0, 0},
         int64[4] shape = {2, 3, 1, 1}, float[2, 2] matrix = {1, 2, 3, 4}> {
            rows, mean, var = BatchNormalization<training_mode = 1>(w, ones, zeros, zeros, ones)
            filters = Reshape(rows, shape)  c = Conv(data, filters)  p = GlobalAveragePool(c)
            f = Flatten(p)  y = Gemm(f, matrix)
        }"""
    model = onnx.parser.parse_model(source)
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, tmp_path / "net.onnx")
    options = ["--data", pictures, "--freeze", "all", "--iterations", 3, "-o", tmp_path]
    tuned = train(tmp_path / "net.onnx", *options)["snapshot"]
    old, new = (
        lamina.load(path, outputs=["c"]).run({"data": PROBE})["c"]
        for path in (tmp_path / "net.onnx", tuned)
    )
    np.testing.assert_allclose(new, old, atol=1e-5)


def test_a_train_val_file_is_fine_tuned_and_may_be_frozen(cli, train, solver, pictures, tmp_path):
    path = solver(SGD + "max_iter: 2")
    start = train(path)["snapshot"]
    weights = start.replace(".prototxt", ".caffemodel")
    path.with_name("model_iter_2.preprocess.json").unlink()
    options = [path.with_name("net.prototxt"), "--weights", weights, "--data", pictures]
    options += ["--iterations", 30, "--batch", 4]

    def changed(freeze):
        tuned = train(*options, "--freeze", freeze, "-o", tmp_path / freeze)["snapshot"]
        names = ["pool1", "sum"]
        old, new = (lamina.load(x, outputs=names).run({"data": PROBE}) for x in (start, tuned))
        assert CLASSES[1] in top_lines(cli, tuned, pictures)[1].splitlines()[-1]
        return [name for name in names if not np.array_equal(old[name], new[name])]

    assert changed("conv1") == ["pool1", "sum"]
    assert changed("pool1") == ["sum"]
    assert changed("all") == []
    assert json.loads((tmp_path / "all_iter_30.preprocess.json").read_text())["resize"] == [11, 11]
    assert "'pool9'" in refusal(cli, *options, "--freeze", "pool9")


def test_a_network_without_weights_learns_from_the_start(cli, train, pictures, tmp_path):
    def conv(name, bottom, outputs, side):
        settings = f"convolution_param {{ num_output: {outputs} kernel_size: {side} }}"
        return layer(name, "Convolution", bottom, settings)

    net = tmp_path / "deploy.prototxt"
    net.write_text(
        "input: 'data' input_dim: [1, 3, 10, 10]\n"
        + conv("conv", "data", 8, 3)
        + layer("norm", "BatchNorm", "conv", "batch_norm_param { use_global_stats: true }")
        + layer("relu", "ReLU", "norm")
        + conv("classes", "relu", 9, 1)
        + layer("pool", "Pooling", "classes", "pooling_param { pool: AVE global_pooling: true }")
        + layer("prob", "Softmax", "pool")
    )
    result = train(net, "--data", pictures, "--solver", "sgd", "--rate", 0.1, "-o", tmp_path)
    assert result["test"]["accuracy"] == 1
    assert CLASSES[0] in top_lines(cli, result["snapshot"], pictures)[0].splitlines()[-1]
    assert "classifier" in refusal(cli, net, "--data", pictures, "--outputs", "relu")


def test_bad_folders_are_refused_before_training(cli, classifier, pictures, tmp_path):
    data = shutil.copytree(pictures, tmp_path / "set/train")
    options = ["--iterations", 1, "-o", tmp_path / "model"]
    assert f"give --data {data}" in refusal(cli, classifier, "--data", data.parent, *options)
    assert "no sub-folder" in refusal(cli, classifier, "--data", data / "blue", *options)
    (data / "blue/._0.png").write_text("hidden")
    (data / "blue/notes.txt").write_text("no picture")
    (data / "blue/cut.png").write_bytes((data / "blue/0.png").read_bytes()[:100])
    Image.new("RGB", (8, 8)).save(data / "red one/old.bmp")
    message = refusal(cli, classifier, "--data", data, "--validation-share", 0, *options)
    assert "passing over 1 file" in message
    assert all(x in message for x in ("2 pictures cannot be used", "blue/cut.png", "old.bmp"))
    assert not list(tmp_path.glob("model*"))
