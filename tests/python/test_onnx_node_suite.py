"""ONNX's own node tests. A case may be refused, but none may give a wrong result.

The cases feed shapes, axes and thresholds at run time, where models hold them as constants. So each
also runs with every input but the first as a constant, and passes if either form does.
"""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import lamina

onnx = pytest.importorskip("onnx")

DOCS = Path(__file__).parents[2] / "docs" / "onnx.md"


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def agrees(case, actual, expected):
    if not isinstance(expected, np.ndarray) or actual.shape != expected.shape:
        return False
    is_bfloat16 = expected.dtype.name == "bfloat16"  # which comes back as float32
    if actual.dtype != (np.float32 if is_bfloat16 else expected.dtype):
        return False
    if actual.dtype.kind != "f":
        return np.array_equal(actual, expected)
    rtol = max(case.rtol, 2**-6) if is_bfloat16 else case.rtol  # as ONNX's own runner has it
    return np.allclose(actual, expected.astype(actual.dtype), rtol, case.atol, equal_nan=True)


def outcome(case, fed, path):
    """Runs the case with its first `fed` inputs given at run time."""
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    names = [value.name for value in model.graph.input]
    for name, value in list(zip(names, inputs))[fed:]:
        if isinstance(value, np.ndarray):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    path.unlink(missing_ok=True)
    onnx.save(model, path)
    try:
        results = lamina.load(path, threads=1).run(dict(zip(names[:fed], inputs)))
    except lamina.Error:
        return "refused"
    pairs = zip(model.graph.output, outputs, strict=True)
    right = all(agrees(case, results[port.name], expected) for port, expected in pairs)
    return "passed" if right else "wrong"


def verdict(case, path):
    count = len(case.model.graph.input)
    outcomes = {outcome(case, fed, path) for fed in {count, min(count, 1)}}
    return next(name for name in ("wrong", "passed", "refused") if name in outcomes)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    path = tmp_path_factory.mktemp("nodes") / "case.onnx"
    return {case.name: verdict(case, path) for case in cases}


def test_no_case_is_wrong(verdicts):
    print(f"\nonnx {onnx.__version__}: {dict(Counter(verdicts.values()))}")
    assert [name for name, result in verdicts.items() if result == "wrong"] == []


def test_the_docs_have_the_counts(verdicts):
    row = re.search(r"^\| ([\d.]+) \| (\d+) \| (\d+) \| (\d+) \|$", DOCS.read_text(), re.MULTILINE)
    if row[1] != onnx.__version__:
        pytest.skip(f"the docs count the cases of onnx {row[1]}")
    counts = Counter(verdicts.values())
    assert [counts["passed"], counts["refused"], counts["wrong"]] == [*map(int, row.groups()[1:])]
