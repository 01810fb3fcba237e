"""Each engine at the precision asked for, and otherwise with its best settings for latency."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Run = Callable[[Array], Any]


def load_module(name: str) -> Any:
    """Imports an engine or tool, with its usage reports off."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return importlib.import_module(name)


def open_lamina(lamina: Any, folder: Path, threads: int, precision: str) -> Run:
    original = folder / "load.json"  # where the peers' file is an export of another format
    files = json.loads(original.read_text()) if original.exists() else {}
    model = lamina.load(
        **{"path": folder / "model.onnx"} | files, threads=threads, precision=precision
    )
    source = model.inputs[0].name
    return lambda pictures: next(iter(model.run({source: pictures}).values()))


def open_openvino(openvino: Any, folder: Path, threads: int, precision: str) -> Run:
    settings = {
        # Unasked, it would pick bfloat16 where the CPU has it. An int8 file needs no hint.
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
    }
    core = openvino.Core()
    model = core.compile_model(folder / "model.onnx", "CPU", settings)
    if model.get_property("INFERENCE_NUM_THREADS") < threads:
        settings["ENABLE_HYPER_THREADING"] = True
        model = core.compile_model(folder / "model.onnx", "CPU", settings)
    request = model.create_infer_request()
    return lambda pictures: request.infer([pictures], share_inputs=True, share_outputs=True)[0]


def open_onnxruntime(runtime: Any, folder: Path, threads: int, precision: str) -> Run:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(
        folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    source = session.get_inputs()[0].name
    return lambda pictures: session.run(None, {source: pictures})[0]


def open_ncnn(ncnn: Any, folder: Path, threads: int, precision: str) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    for option in dir(net.opt):
        if option.startswith(("use_fp16", "use_bf16")):
            setattr(net.opt, option, precision == "bf16" and "bf16" in option)
    stem = folder / "model.ncnn"
    if net.load_param(f"{stem}.param") != 0 or net.load_model(f"{stem}.bin") != 0:
        raise RuntimeError("it cannot load the converted model")

    def run_one(picture: Array) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(picture))
            return np.array(extractor.extract("out0")[1])

    return lambda pictures: [run_one(picture) for picture in pictures]


def open_mnn(mnn: Any, folder: Path, threads: int, precision: str) -> Run:
    interpreter = mnn.Interpreter(str(folder / "model.mnn"))
    session = interpreter.createSession(
        {"backend": "CPU", "numThread": threads, "precision": "high"}
    )
    source = interpreter.getSessionInput(session)
    result = interpreter.getSessionOutput(session)
    layout = (mnn.Halide_Type_Float, mnn.Tensor_DimensionType_Caffe)
    host_source = mnn.Tensor(source.getShape(), *layout)
    host_result = mnn.Tensor(result.getShape(), *layout)

    def run(pictures: Array) -> Any:
        host_source.getNumpyData()[...] = pictures
        source.copyFrom(host_source)
        interpreter.runSession(session)
        result.copyToHostTensor(host_result)
        return host_result.getNumpyData()

    return run


@dataclass(frozen=True)
class Engine:
    title: str
    module: str
    file_format: str
    open: Callable[[Any, Path, int, str], Run]
    precisions: tuple[str, ...] = ("f32", "bf16", "int8")


ENGINES = {
    "lamina": Engine("Lamina", "lamina", "onnx", open_lamina),
    "openvino": Engine("OpenVINO", "openvino", "onnx", open_openvino),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", "onnx", open_onnxruntime, ("f32", "int8")),
    "ncnn": Engine("ncnn", "ncnn", "ncnn", open_ncnn, ("f32", "bf16")),
    "mnn": Engine("MNN", "MNN", "mnn", open_mnn, ("f32",)),
}
