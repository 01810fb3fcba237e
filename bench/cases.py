"""A network at one size and batch, and its files for each engine, made once and cached."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from engines import load_module


class UnavailableError(Exception):
    """Says, in a few words, why an engine or a case cannot be measured."""


@dataclass(frozen=True)
class Case:
    model: str  # a torchvision name or the path of an .onnx file
    size: int | None
    batch: int
    cache: Path

    @classmethod
    def parse(cls, text: str, batch: int, cache: Path) -> "Case":
        model, _, size = text.rpartition("@")
        if model and size.isdecimal():
            return cls(model, int(size), batch, cache)
        return cls(text, None, batch, cache)

    @property
    def is_file(self) -> bool:
        return self.model.endswith(".onnx")

    @property
    def label(self) -> str:
        return Path(self.model).name + (f"@{self.size}" if self.size else "")

    @property
    def folder(self) -> Path:
        name = f"{self.label}-batch{self.batch}"
        if self.is_file:
            source = Path(self.model).resolve()
            version = f"{source} {source.stat().st_mtime_ns}"
            name += "-" + hashlib.sha256(version.encode()).hexdigest()[:8]
        return self.cache.resolve() / name

    def source(self) -> Path:
        """The folder with model.onnx, input.npy and expected.npy."""
        return cached(self.folder / "onnx", self._write_source)

    def files(self, file_format: str, precision: str) -> Path:
        """The folder with the model in an engine's format."""
        if file_format == "ncnn":  # it takes a batch one picture at a time
            single = replace(self, batch=1)
            return cached(single.folder / "ncnn", lambda out: to_ncnn(single.source(), out))
        if file_format == "mnn":
            return cached(self.folder / "mnn", lambda out: to_mnn(self.source(), out))
        if precision == "int8":
            return cached(self.folder / "int8", lambda out: to_int8(self.source(), out))
        return self.source()

    def _write_source(self, out: Path) -> None:
        path = out / "model.onnx"
        if self.is_file:
            copy_with_fixed_shape(Path(self.model), self.batch, self.size, path)
        else:
            usual_size = 299 if self.model == "inception_v3" else 224
            load_module("networks").export(self.model, self.batch, self.size or usual_size, path)
        write_example(path, out)


def cached(folder: Path, write: Callable[[Path], None]) -> Path:
    """Makes the folder whole or not at all, so that an interrupted run leaves nothing wrong."""
    if not folder.exists():
        print(f"preparing {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / folder.name
            draft.mkdir()
            write(draft)
            draft.rename(folder)
    return folder


def copy_with_fixed_shape(source: Path, batch: int, size: int | None, path: Path) -> None:
    onnx = load_module("onnx")
    model = onnx.load(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or len(inputs[0].type.tensor_type.shape.dim) != 4:
        raise UnavailableError("expected one input of four dimensions")
    dims = inputs[0].type.tensor_type.shape.dim
    for axis, (dim, wanted) in enumerate(zip(dims, (batch, None, size, size), strict=True)):
        if dim.dim_value <= 0:
            dim.dim_value = wanted or (3 if axis == 1 else 224)
        elif wanted not in (None, dim.dim_value):
            raise UnavailableError(f"the file fixes axis {axis} at {dim.dim_value}, not {wanted}")
    del model.graph.output[1:]
    onnx.save(model, path)


def write_example(model: Path, out: Path) -> None:
    """The expected output is ONNX Runtime's with every rewrite of the graph turned off."""
    runtime = load_module("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    port = session.get_inputs()[0]
    pictures = np.random.default_rng(0).standard_normal(port.shape, dtype=np.float32)
    np.save(out / "input.npy", pictures)
    np.save(out / "expected.npy", session.run(None, {port.name: pictures})[0])


def convert(code: str, arguments: list[str], result: Path) -> None:
    """Runs a converter in a process of its own, since some end the process when they fail."""
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(
        command, cwd=result.parent, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0 or not result.exists():
        lines = (done.stdout + done.stderr).strip().splitlines() or [f"status {done.returncode}"]
        raise UnavailableError(f"cannot convert: {lines[-1]}")


def to_int8(source: Path, out: Path) -> None:
    """Calibrates on noise that the options turn into the standard normal values of input.npy."""
    random = np.random.default_rng(1)
    size = np.load(source / "input.npy").shape[2:]
    with tempfile.TemporaryDirectory() as pictures:
        for index in range(4):
            noise = random.normal(128, 32, (*size, 3)).clip(0, 255).astype(np.uint8)
            load_module("PIL.Image").fromarray(noise).save(Path(pictures) / f"{index}.png")
        arguments = ["lamina", "optimize", str(source / "model.onnx"), "-o", "model.onnx"]
        arguments += ["--quantize", "int8", "--calibrate", pictures]
        arguments += ["--preprocess", "raw", "--mean", "128", "--std", "32"]
        convert(
            "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])", arguments, out / "model.onnx"
        )


def to_ncnn(source: Path, out: Path) -> None:
    (out / "model.onnx").symlink_to(source / "model.onnx")
    convert("import pnnx; pnnx.pnnx()", ["model.onnx", "fp16=0"], out / "model.ncnn.param")
    for file in out.iterdir():
        if not file.name.startswith("model.ncnn."):
            file.unlink()


def to_mnn(source: Path, out: Path) -> None:
    # The mnnconvert command wraps this call, and also uploads a report of each use.
    code = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    arguments = ["-f", "ONNX", "--modelFile", str(source / "model.onnx"), "--MNNModel", "model.mnn"]
    convert(code, arguments, out / "model.mnn")
