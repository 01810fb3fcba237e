"""Trains in Lamina and in the real Caffe, whose prefix, with bin/python, LAMINA_CAFFE names."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from training_sets import body, data_layer, layer, write_pictures, write_solver

import lamina

CAFFE = os.environ.get("LAMINA_CAFFE")
pytestmark = pytest.mark.skipif(not CAFFE, reason="LAMINA_CAFFE does not name a Caffe prefix")

# With the default delta, adaptive rules make a whole step of a gradient that is just rounding.
SOLVERS = {
    "sgd": "momentum: 0.9 base_lr: 0.01 lr_policy: 'inv' gamma: 0.1 power: 0.75",
    "nesterov": "type: 'Nesterov' momentum: 0.9 base_lr: 0.01 lr_policy: 'step' stepsize: 3 "
    "gamma: 0.5",
    "adagrad": "type: 'AdaGrad' base_lr: 0.01 lr_policy: 'exp' gamma: 0.9 delta: 1e-4",
    "rmsprop": "type: 'RMSProp' rms_decay: 0.9 base_lr: 0.002 lr_policy: 'poly' power: 2 "
    "delta: 1e-4",
    "adadelta": "solver_type: ADADELTA momentum: 0.95 base_lr: 1 lr_policy: 'fixed' delta: 1e-6",
    "adam": "type: 'Adam' momentum: 0.9 momentum2: 0.99 base_lr: 0.003 lr_policy: 'multistep' "
    "stepvalue: [3, 7] gamma: 0.5 delta: 1e-4",
    "accumulated": "momentum: 0.9 base_lr: 0.02 lr_policy: 'sigmoid' gamma: -0.5 stepsize: 5 "
    "iter_size: 3 clip_gradients: 6 regularization_type: 'L1'",
    "lmdb": "momentum: 0.9 base_lr: 0.01 lr_policy: 'fixed'",
    "encoded": "momentum: 0.9 base_lr: 0.01 lr_policy: 'fixed'",
    "regression": "momentum: 0.9 base_lr: 0.001 lr_policy: 'fixed'",
}


def tool(name, *arguments):
    subprocess.run([f"{CAFFE}/bin/{name}", *map(str, arguments)], check=True, capture_output=True)


def in_caffe(folder, jobs):
    (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
    tool("python", Path(__file__).with_name("caffe_training.py"), folder / "jobs.json")


def definition(name, root, listing):
    if name == "lmdb":
        tool("convert_imageset", "", listing, root / "raw")
        tool("compute_image_mean", root / "raw", root / "mean.binaryproto")
        mean = f"mean_file: '{root}/mean.binaryproto'"
        return data_layer(root / "raw", "TRAIN", 5, transform=mean) + body()
    if name == "encoded":
        tool("convert_imageset", "--encoded", "--gray", "", listing, root / "png")
        return data_layer(root / "png", "TRAIN", 5, transform="mean_value: 100") + body()
    if name == "regression":
        settings = "inner_product_param { num_output: 1 weight_filler { type: 'msra' } }"
        guess = layer("guess", "InnerProduct", "data", settings)
        return data_layer(listing, "TRAIN", 5) + guess + layer("l2", "EuclideanLoss", "guess label")
    return data_layer(listing, "TRAIN", 5) + body()


@pytest.fixture(scope="module")
def trained(cli, tmp_path_factory):
    """A folder for each solver, after ten steps in both from the same weights."""
    root = tmp_path_factory.mktemp("solvers")
    listing = write_pictures(root / "pictures")
    first, second = [], []
    for name, settings in SOLVERS.items():
        folder = root / name
        net, start = folder / "net.prototxt", folder / "start.caffemodel"
        settings += " weight_decay: 0.01 max_iter: 10"
        solver = write_solver(folder, definition(name, root, listing), settings)
        first += [("start", net, start), ("train", solver, start, 10, folder / "caffe.npz")]
        first += [("read", net, start, folder / "start.npz")]
        second += [("read", net, folder / "model_iter_10.caffemodel", folder / "lamina.npz")]
    in_caffe(root, first)
    for name in SOLVERS:
        solver, start = root / name / "solver.prototxt", root / name / "start.caffemodel"
        cli("train", solver, "--weights", start, "--threads", 2)
    in_caffe(root, second)
    return root


def assert_same_steps(start, ours, theirs):
    assert set(ours) == set(theirs)
    for name in theirs:
        moved = np.abs(theirs[name] - start[name]).max()
        assert np.abs(ours[name] - theirs[name]).max() <= 1e-3 * moved, name
        assert (moved == 0) == (name == "conv2[1]"), name


@pytest.mark.parametrize("name", SOLVERS)
def test_ten_steps_give_caffes_weights(trained, name):
    assert_same_steps(*(np.load(trained / name / f"{x}.npz") for x in ("start", "lamina", "caffe")))


def test_caffe_resumes_from_our_state(cli, trained, tmp_path):
    # Caffe reads from the first picture again, so each batch is the whole set.
    net = data_layer(write_pictures(tmp_path / "pictures", count=2), "TRAIN", 6) + body()
    solver = write_solver(tmp_path, net, SOLVERS["adam"] + " max_iter: 10 snapshot: 5")
    cli("train", solver, "--weights", trained / "adam/start.caffemodel", "--threads", 1)
    ours, theirs = tmp_path / "lamina.npz", tmp_path / "caffe.npz"
    in_caffe(
        tmp_path,
        [
            ("train", solver, tmp_path / "model_iter_5.solverstate", 5, theirs),
            ("read", tmp_path / "net.prototxt", tmp_path / "model_iter_10.caffemodel", ours),
        ],
    )
    assert_same_steps(np.load(trained / "adam/start.npz"), np.load(ours), np.load(theirs))


def test_caffe_runs_our_snapshots_with_our_outputs(cli, trained, tmp_path):
    solved, tuned = trained / "sgd/model_iter_10", tmp_path / "model_iter_5"
    options = ["--data", trained / "pictures", "--iterations", 5, "--threads", 1]
    cli("train", f"{solved}.prototxt", *options, "-o", tmp_path)
    data = np.random.default_rng(0).standard_normal((1, 3, 12, 12), np.float32)
    np.save(tmp_path / "data.npy", data)
    jobs = [
        ("run", f"{stem}.prototxt", f"{stem}.caffemodel", tmp_path / "data.npy", f"{stem}.npz")
        for stem in (solved, tuned)
    ]
    in_caffe(tmp_path, jobs)
    for stem in (solved, tuned):
        ours = lamina.load(f"{stem}.prototxt").run({"data": data})["prob"]
        assert np.ptp(ours) > 0.01
        np.testing.assert_allclose(ours, np.load(f"{stem}.npz")["prob"], atol=1e-5)
