"""Writes a target's first inputs, mostly the cases of the tests, and its dictionary.

usage: seeds.py TARGET FOLDER
"""

import gzip
import hashlib
import io
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"  # may be absent
MAX_BYTES = 8192

Seeds = Iterator[bytes | str]


def test_module(name: str) -> Any:
    sys.path.append(str(ROOT / "tests" / "python"))
    sys.modules["lamina"] = ModuleType("lamina")  # their cases need no build
    return import_module(name)


def field(number: int, payload: bytes) -> bytes:
    tag = number << 3 | 2
    return (
        bytes([tag] if tag < 128 else [tag & 127 | 128, tag >> 7]) + bytes([len(payload)]) + payload
    )


def blob(*shape: int) -> bytes:
    return field(7, field(1, bytes(shape))) + field(5, np.ones(shape, "f4").tobytes())


def caffe() -> Seeds:
    sets = test_module("training_sets")
    data = "input: 'data' input_shape { dim: [2, 4, 9, 8] }\n"
    for kind, settings in test_module("test_caffe_parity").STOCK_LAYERS:
        yield data + sets.layer("y", kind, "data", settings).replace("{ ", "{\n")
    feed = sets.data_layer(Path("list.txt"), "TRAIN", 2) + sets.data_layer(
        Path("list.txt"), "TEST", 1
    )
    yield feed + sets.body(dropout=True)
    yield feed + sets.layer("y", "Scale", "data") + sets.layer("z", "SoftmaxWithLoss", "y label")
    yield from (path.read_text() for path in (ROOT / "fuzz" / "caffe").iterdir())
    for path in SHARED.glob("**/*.prototxt"):
        text = b"#\n" + path.read_bytes()
        yield re.sub(rb'\bnet: ".*"', b'net: "trained.prototxt"', text)
        if path.with_suffix(".caffemodel").exists():
            yield text + b"\0" + path.with_suffix(".caffemodel").read_bytes()


def graphs() -> Seeds:
    onnx = import_module("onnx")
    for path in (ROOT / "fuzz" / "onnx").iterdir():
        yield onnx.parser.parse_model(path.read_text()).SerializeToString()
    suite = test_module("test_onnx_node_suite")
    for case in import_module("onnx.backend.test.case.node").collect_testcases():
        graph = case.model.graph
        for port, value in list(zip(graph.input, map(suite.as_array, case.data_sets[0][0])))[1:]:
            if isinstance(value, np.ndarray):
                graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
        yield case.model.SerializeToString()
    reference = test_module("tensorflow_reference")
    for index, function in enumerate(test_module("test_tensorflow_ops").OPS.values()):
        graph = reference.trace(function, reference.SHAPE)
        yield graph.SerializeToString()
        if index % 4 == 0:
            yield str(graph)
    yield from (path.read_bytes() for path in SHARED.glob("layer-tests/tf/*.pb*"))


def shortened(value: Any, items: int) -> Any:
    if isinstance(value, dict):
        return {key: shortened(item, items) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item, items) for item in value[:: 1 + len(value) // items]]
    return value


def profiles() -> Seeds:
    tests = ROOT / "tests" / "profile"
    yield from re.findall(r'R"\((.*?)\)"', (tests / "reading_test.cpp").read_text(), re.DOTALL)
    yield gzip.compress((tests / "version_1.json").read_bytes(), mtime=0)
    for path in [tests / "version_1.json", *SHARED.glob("logs/*/*"), *SHARED.glob("samples/*")]:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        try:
            for items in 1, 3, 10, 30:
                yield json.dumps(shortened(json.loads(text), items))
        except ValueError:
            yield from (text[:MAX_BYTES], text[-MAX_BYTES:], text[:2000] + text[-2000:])


def written(write: Callable[..., None], *arguments: Any, **options: Any) -> bytes:
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def small_files() -> Seeds:
    for turn, mode in enumerate(["RGB", "L", "CMYK", "RGB", "RGB", "L", "RGB", "RGB"], 1):
        picture = Image.radial_gradient("L").resize((9, 7)).convert(mode)
        (exif := Image.Exif())[0x112] = turn
        yield written(picture.save, "JPEG", exif=exif, progressive=turn % 2 == 0)
        yield written(picture.convert("RGB").save, "WEBP", exif=exif, lossless=turn % 2 == 0)
        yield written(picture.convert("P" if turn % 2 else "RGBA").save, "PNG", exif=exif)
    for dtype in "<f4", ">i8", "?", "<f2":
        yield written(np.save, np.ones((2, 3), dtype))
        yield written(np.save, np.ones((2, 3, 1), dtype, "F"))
    yield from ("\ufeffn01440764 tench\r\n\ngrün\n", "a b.png 1\nc.jpg\t22\n")
    scaling = {"mean": [0.5] * 3, "std": [0.2] * 3, "interpolation": "bicubic"}
    yield json.dumps({"pretrained_cfg": scaling | {"input_size": [3, 8, 8], "crop_pct": 0.9}})
    yield json.dumps({"size": {"shortest_edge": 8}, "crop_pct": 0.9, "do_center_crop": False})
    yield json.dumps({"size": {"height": 8, "width": 8}, "image_mean": 1, "image_std": [1, 2, 3]})
    stored = {"resize": [2, 2], "crop": [2, 2], "scale": 1, "mean_shape": [1, 3, 2, 2]}
    stored |= dict.fromkeys(["keep_aspect", "crop_rounds_to_even", "bgr"], False)
    for has_mean in False, True:
        yield json.dumps(scaling | stored | {"mean_picture": has_mean, "mean_values": [1] * 12})
    yield blob(1, 3, 2, 2)
    yield b"\x08\x03\x10\x02\x18\x02" + field(4, bytes(12))
    yield field(3, blob(3)) + field(1000, blob(3)) + field(1001, b"SGD on a solver's network")


TARGETS = {
    "caffe": (caffe, ["formats/caffe", "train/caffe"]),
    "graphs": (graphs, ["formats/onnx/rules", "formats/tensorflow"]),
    "profiles": (profiles, ["profile/readers"]),
    "small_files": (small_files, ["image"]),
}


def words(folder: Path) -> Iterator[str]:
    """The readers' short strings, and their schemas' fields as lines of text."""
    for path in folder.rglob("*.cpp"):
        yield from re.findall(r'"([\w.:#%\[\]() -]{2,32})"', path.read_text(), re.ASCII)
    for path in folder.glob("*.proto"):
        for kind, name in re.findall(r"(?:optional|repeated) (\S+) (\w+)", path.read_text()):
            yield f" {name}: 1 " if kind.islower() else f" {name} {{ }} "


def main(target: str, folder: Path) -> None:
    seeds, sources = TARGETS[target]
    for seed in seeds():
        content = seed.encode() if isinstance(seed, str) else seed
        if len(content) <= MAX_BYTES:
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)
    entries = {f'"{word}"\n' for source in sources for word in words(ROOT / "src" / source)}
    folder.with_suffix(".dict").write_text("".join(sorted(entries)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1], Path(sys.argv[2]))
