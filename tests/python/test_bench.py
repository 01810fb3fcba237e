"""The benchmark's bookkeeping. Nothing here depends on a speed."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import report
from conftest import BUILD, ROOT

onnx = pytest.importorskip("onnx")


def test_ratio_is_to_the_best_peer_that_agrees():
    def row(model, ours, **others):
        results = {"lamina": report.Result({"run_ms": ours}), **others}
        return report.Row(model, 1, 2, results)

    peers = {
        "openvino": report.Result({"run_ms": [8]}),
        "ncnn": report.Result({"run_ms": [9]}),
        "mnn": report.Result({"run_ms": [1]}, problem="disagrees"),
    }
    text = report.markdown([row("a", [1, 2, 50], **peers), row("b", [8], **peers)], ["run_ms"], {})
    assert "| a | 2.00 | 8.00 | 9.00 | left out | 4.00x |" in text
    assert "**2.00x**" in text
    assert "- MNN on a: disagrees" in text


def test_compares_a_file_and_fails_on_disagreement(tmp_path):
    source = """<ir_version: 8, opset_import: ["" : 17]>
        net (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Sigmoid(x) }"""
    onnx.save(onnx.parser.parse_model(source), tmp_path / "net.onnx")

    def compare(*options):
        fixed = "net.onnx@9 --batch 2 --engines lamina,onnxruntime --rounds 2 --seconds 0 --json"
        done = subprocess.run(
            [sys.executable, ROOT / "bench/compare.py", *fixed.split(), "--cache=cache", *options],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
            stdout=subprocess.PIPE,
        )
        return done.returncode, json.loads(done.stdout)["rows"][0]["results"]["lamina"]

    status, result = compare()
    assert (status, len(result["samples"]["run_ms"])) == (0, 2)
    status, result = compare("--startup")
    assert (status, len(result["samples"]["peak_mb"])) == (0, 2)

    (expected,) = tmp_path.glob("cache/*/onnx/expected.npy")
    assert np.load(expected).shape == (2, 3, 9, 9)
    np.save(expected, np.load(expected) * 1.01)
    status, result = compare()
    assert status == 1
    assert "disagrees" in result["problem"]
