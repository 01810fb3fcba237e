"""Trains on Fashion-MNIST (Zalando Research, MIT licence), and prints the accuracy on its test set.

    python bench/training_accuracy.py lenet
    python bench/training_accuracy.py fine-tune resnet50.onnx

The pictures come from Debian's package dataset-fashion-mnist. Other options go to `lamina train`.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

DATASET = Path("/usr/share/datasets/fashion-mnist")
COMMAND = Path(__file__).resolve().parents[1] / "build/bin/lamina"
NAMES = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]


def write_pictures(part: str, folder: Path, names: list[str], each: int) -> None:
    """Writes up to `each` pictures of these classes in a folder a class, and Caffe's list."""
    pictures = gzip.decompress((DATASET / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATASET / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(pictures, np.uint8, offset=16).reshape(-1, 28, 28)
    lines = []
    for label, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        chosen = np.frombuffer(labels, np.uint8, offset=8) == NAMES.index(name)
        for index in np.flatnonzero(chosen)[:each]:
            path = folder / name / f"{index}.png"
            Image.fromarray(pixels[index]).save(path, compress_level=0)
            lines.append(f"{path} {label}\n")
    folder.with_suffix(".txt").write_text("".join(lines))


def write_lenet(folder: Path) -> Path:
    """Writes LeNet and a solver, with the settings that Caffe's tutorial has for digits."""

    def data(phase: str, batch: int) -> str:
        source = f"source: '{folder}/{phase.lower()}.txt' batch_size: {batch} is_color: false"
        return (
            f"layer {{ name: 'data' type: 'ImageData' top: 'data' top: 'label' "
            f"include {{ phase: {phase} }} transform_param {{ scale: 0.00390625 }} "
            f"image_data_param {{ {source} shuffle: true }} }}\n"
        )

    def layer(name: str, kind: str, bottom: str, settings: str = "") -> str:
        wires = f"bottom: '{bottom}' top: '{name}'"
        return f"layer {{ name: '{name}' type: '{kind}' {wires} {settings} }}\n"

    def weighted(group: str, shape: str) -> str:
        rates = "param { lr_mult: 1 } param { lr_mult: 2 }"
        return f"{rates} {group} {{ {shape} weight_filler {{ type: 'xavier' }} }}"

    pool = "pooling_param { kernel_size: 2 stride: 2 }"
    layers = [
        data("TRAIN", 64),
        data("TEST", 100),
        layer(
            "conv1",
            "Convolution",
            "data",
            weighted("convolution_param", "num_output: 20 kernel_size: 5"),
        ),
        layer("pool1", "Pooling", "conv1", pool),
        layer(
            "conv2",
            "Convolution",
            "pool1",
            weighted("convolution_param", "num_output: 50 kernel_size: 5"),
        ),
        layer("pool2", "Pooling", "conv2", pool),
        layer("ip1", "InnerProduct", "pool2", weighted("inner_product_param", "num_output: 500")),
        layer("relu1", "ReLU", "ip1"),
        layer("ip2", "InnerProduct", "relu1", weighted("inner_product_param", "num_output: 10")),
        layer("accuracy", "Accuracy", "ip2", "bottom: 'label' include { phase: TEST }"),
        layer("loss", "SoftmaxWithLoss", "ip2", "bottom: 'label'"),
    ]
    (folder / "lenet.prototxt").write_text("".join(layers))
    solver = folder / "solver.prototxt"
    solver.write_text(
        f"net: '{folder}/lenet.prototxt' base_lr: 0.01 momentum: 0.9 weight_decay: 0.0005\n"
        "lr_policy: 'inv' gamma: 0.0001 power: 0.75 max_iter: 10000 display: 1000\n"
        "average_loss: 100 test_iter: 100 test_interval: 2500 test_initialization: false\n"
    )
    return solver


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    runs = parser.add_subparsers(dest="run", required=True)
    runs.add_parser("lenet")
    tuning = runs.add_parser("fine-tune")
    tuning.add_argument("model", help="a trained classifier")
    tuning.add_argument("--classes", nargs=2, choices=NAMES, default=["sandal", "sneaker"])
    options, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.run == "lenet":
            write_pictures("train", folder / "train", NAMES, 6000)
            write_pictures("t10k", folder / "test", NAMES, 1000)
            arguments = [str(write_lenet(folder))]
        else:
            write_pictures("train", folder / "train", options.classes, 400)
            write_pictures("t10k", folder / "test", options.classes, 250)
            arguments = [
                options.model,
                "--data",
                f"{folder}/train",
                "--validation",
                f"{folder}/test",
            ]
            arguments += ["--batch", "4", "--iterations", "200", "--test-every", "200"]
        start = time.monotonic()
        line = [str(COMMAND), "train", *arguments, "-o", name, "--json", *passed_on]
        result = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"{options.run}: accuracy {result['test']['accuracy']:.2%} after {result['iteration']} "
        f"iterations, in {time.monotonic() - start:.0f} s"
    )


if __name__ == "__main__":
    main()
