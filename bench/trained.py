"""Times the trained models in ../shared/data beside the peers, which run their ONNX exports."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import Case, UnavailableError, write_example
from compare import measure_runs
from engines import load_module
from report import Result, Row, machine, markdown

ROOT = Path(__file__).resolve().parents[1]
ENGINES = ["lamina", "openvino", "onnxruntime"]


@dataclass(frozen=True)
class Model:
    file: str
    shape: str = ""  # NAME=SHAPE, where the file leaves it open or states a toy size
    weights: str = ""
    cut: bool = False  # whether the model is to start at the tensor that `shape` names


MODELS = {
    "lenet": Model(
        "caffe/trained/lenet_mnist/lenet.prototxt", "data=1x1x28x28", "lenet_iter_10000.caffemodel"
    ),
    "mtcnn_det1": Model("caffe/trained/mtcnn/det1.prototxt", "data=1x3x240x320"),
    "mtcnn_det2": Model("caffe/trained/mtcnn/det2.prototxt", "data=32x3x24x24"),
    "ultraface": Model("caffe/trained/ultraface/slim-320.prototxt"),
    "ultraface_onnx": Model("caffe/trained/ultraface/version-slim-320_simplified.onnx"),
    "wechat_qrcode": Model("caffe/trained/wechat_qrcode/detect.prototxt"),
    "espcn": Model("tf/espcn/ESPCN_x2.pb", "IteratorGetNext=1x128x128x1"),
    "fsrcnn": Model("tf/fsrcnn/FSRCNN_x2.pb", "IteratorGetNext=1x128x128x1"),
    "fsrcnn_small": Model("tf/fsrcnn/FSRCNN-small_x2.pb", "IteratorGetNext=1x128x128x1"),
    "kws_cnn": Model("tf/kws/CNN_S.pb", "Mfcc=1x49x10", cut=True),
    "kws_ds_cnn": Model("tf/kws/DS_CNN_S.pb", "Mfcc=1x49x10", cut=True),
    "opencv_face": Model(
        "tf/opencv_face_detector/opencv_face_detector_uint8.pb", "data=1x300x300x3"
    ),
}


def fix_batch(path: Path, batch: int) -> None:
    """An export leaves the batch free where it can, and the peers are quicker with it fixed."""
    onnx = load_module("onnx")
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, path)


@dataclass(frozen=True)
class TrainedCase(Case):
    """Its folder has the peers' export, and load.json, which names the original for Lamina."""

    data: Path
    command: str

    def lamina(self, verb: str, *arguments: str | Path) -> str:
        model = MODELS[self.model]
        line = [self.command, verb, self.data / model.file, *arguments]
        if model.shape:
            line += ["--shape", model.shape]
        if model.weights:
            line += ["--weights", (self.data / model.file).with_name(model.weights)]
        if model.cut:
            line += ["--inputs", model.shape.partition("=")[0]]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise UnavailableError(done.stderr.strip())
        return done.stdout

    def reference_share(self, threads: int, runs: int) -> float:
        """The largest share of a run that one kind of layer spends on the reference kernel."""
        options = ["--threads", str(threads), "--runs", str(runs), "--json"]
        profile = json.loads(self.lamina("profile", *options))
        times: dict[str, float] = {}
        for layer in profile["layers"]:
            if layer.get("kernel") == "reference":
                times[layer["type"]] = times.get(layer["type"], 0) + layer["time_ms"]
        return float(max(times.values(), default=0) / profile["total"]["time_ms"])

    def _write_source(self, out: Path) -> None:
        model = MODELS[self.model]
        self.lamina("optimize", "-o", out / "model.onnx")
        fix_batch(out / "model.onnx", int(model.shape.partition("=")[2].partition("x")[0] or 1))
        write_example(out / "model.onnx", out)
        path = self.data / model.file
        original = {
            "path": str(path),
            "weights": str(path.with_name(model.weights)) if model.weights else None,
            "inputs": [model.shape.partition("=")[0]] if model.cut else None,
        }
        (out / "load.json").write_text(json.dumps(original))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=list(MODELS), help=f"some of {', '.join(MODELS)}")
    add("--data", type=Path, default=ROOT.parent / "shared" / "data")
    built = ROOT / "build" / "bin" / "lamina"
    add("--command", default=built if built.exists() else shutil.which("lamina"), help="lamina")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=3, help="turns for each engine (default: 3)")
    add("--seconds", type=float, default=0.3, help="length of a turn (default: 0.3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"unknown model {min(unknown)}")
    if not arguments.data.is_dir() or not arguments.command:
        parser.error("the models or the lamina command are absent: give --data and --command")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rows, shares = [], {}
    with tempfile.TemporaryDirectory() as cache:
        for name in arguments.models:
            case = TrainedCase(name, None, 1, Path(cache), arguments.data, arguments.command)
            row = Row(name, 1, arguments.threads, {engine: Result() for engine in ENGINES})
            measure_runs(case, row, arguments.rounds, arguments.seconds)
            rows.append(row)
            if row.results["lamina"].problem is None:
                shares[name] = case.reference_share(arguments.threads, 10 * arguments.rounds)
    print(markdown(rows, ["run_ms"], machine(ENGINES)))
    print("\nLargest share of one op on the reference kernel: ", end="")
    print(", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    return int(len(shares) < len(rows))


if __name__ == "__main__":
    sys.exit(main())
