"""Trains and runs in the real Caffe. It is started by Caffe's own Python, which may be 3.6.

usage: caffe_training.py JOBS.json

A job is the name of a function here, and its arguments.
"""

import json
import sys
from pathlib import Path

import caffe
import numpy as np


def save_blobs(net, path):
    np.savez(
        path,
        **{
            f"{name}[{index}]": blob.data
            for name, blobs in net.params.items()
            for index, blob in enumerate(blobs)
        },
    )


def start(net, weights):
    """Saves what the fillers give."""
    caffe.set_random_seed(1)
    caffe.Net(net, caffe.TRAIN).save(weights)


def train(solver, weights, steps, result):
    """Takes steps from a .caffemodel or a .solverstate."""
    solver = caffe.get_solver(solver)
    if weights.endswith(".solverstate"):
        solver.restore(weights)
    else:
        solver.net.copy_from(weights)
    solver.step(steps)
    save_blobs(solver.net, result)


def read(net, weights, result):
    save_blobs(caffe.Net(net, caffe.TRAIN, weights=weights), result)


def run(net, weights, data, result):
    outputs = caffe.Net(net, caffe.TEST, weights=weights).forward(data=np.load(data))
    np.savez(result, **outputs)


if __name__ == "__main__":
    for job, *arguments in json.loads(Path(sys.argv[1]).read_text()):
        globals()[job](*arguments)
