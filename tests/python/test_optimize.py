"""`lamina optimize`, checked by ONNX's checker and by ONNX Runtime."""

import json
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from quantizable import (
    Net,
    assert_same,
    export,
    relative_error,
    residual_net,
    run_lamina,
    run_runtime,
    seeded,
)


def dimensions(path):
    shape = onnx.load(path).graph.input[0].type.tensor_type.shape
    return [dim.dim_param or dim.dim_value for dim in shape.dim]


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    (folder / "more").mkdir(parents=True)
    (folder / "notes.txt").write_text("not a picture")
    for index in range(9):
        pixels = np.random.default_rng(index).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(folder / ("more" if index % 2 else "") / f"{index}.png")
    return folder


def test_batch_norm_is_folded_and_names_stay(cli, tmp_path):
    net = Net()
    y = net.conv("x", 3, 8, 3, name="conv1")
    y = net.op("BatchNormalization", y, *(net.weights(np.abs(seeded(8)) + k) for k in range(4)))
    y = net.op("Relu", net.op("Dropout", y), name="relu1")
    net.op("Sigmoid", y, name="unused")
    source, out = net.save(tmp_path / "a.onnx", y), tmp_path / "b.onnx"
    export(cli, source, out)
    nodes = [(node.name, node.op_type) for node in onnx.load(out).graph.node]
    assert nodes == [("conv1", "Conv"), ("relu1", "Relu")]
    assert_same(cli, source, out, seeded(5, 3, 16, 16))


def resized(net, **attributes):
    return net.op("Resize", "x", "", net.weights([1, 1, 2, 3]), **attributes)


def like_the_input(net):
    small = net.op("AveragePool", "x", kernel_shape=[2, 2], strides=[2, 2])
    options = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return net.op("Resize", small, "", "", net.op("Shape", "x"), **options)


def cropped(net):
    large = net.op("ConvTranspose", "x", net.weights(seeded(3, 3, 4, 4)), strides=[2, 2])
    ends = net.op("Add", net.op("Shape", "x", start=2), net.integers(1, 1))
    return net.op("Slice", large, net.integers(1, 1), ends, net.integers(2, 3))


def flattened(net):
    rows = net.op("Reshape", net.op("Transpose", "x", perm=[0, 2, 3, 1]), net.integers(0, -1, 3))
    return net.op("MatMul", rows, net.weights(seeded(3, 5)))


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
FREE_SIZE = {
    "same": lambda net: net.conv(net.conv("x", 3, 4, 3, stride=2, same=True), 4, 4, 5, 2, True),
    "ceil": lambda net: net.op("MaxPool", "x", ceil_mode=1, **WINDOW),
    "counted": lambda net: net.op(
        "AveragePool", "x", ceil_mode=1, count_include_pad=1, pads=[1] * 4, **WINDOW
    ),
    "same_pool": lambda net: net.op("AveragePool", "x", auto_pad="SAME_UPPER", **WINDOW),
    "nearest": resized,
    "linear": lambda net: resized(net, mode="linear"),
    "sizes": like_the_input,
    "crop": cropped,
    "flatten": flattened,
    "shuffle": lambda net: net.op("DepthToSpace", net.conv("x", 3, 8, 1), blocksize=2),
    "reverse": lambda net: net.op("Slice", "x", *map(net.integers, (-2, -(2**40), 3, -1))),
    "reflect": lambda net: net.op("Pad", "x", net.integers(0, 0, 1, 2, 0, 0, 3, 0), mode="reflect"),
    "global": lambda net: net.op("Mul", "x", net.op("Sigmoid", net.op("GlobalMaxPool", "x"))),
    "instance": lambda net: net.op(
        "InstanceNormalization", "x", net.weights(seeded(3)), net.weights(seeded(3))
    ),
}


@pytest.mark.parametrize("name", FREE_SIZE)
def test_free_axes_stay_free(cli, tmp_path, name):
    net = Net(["n", 3, "h", "w"])
    source, out = net.save(tmp_path / "a.onnx", FREE_SIZE[name](net)), tmp_path / "b.onnx"
    export(cli, source, out)
    assert dimensions(out) == ["batch", 3, "height", "width"]
    for shape in [(1, 3, 12, 17), (4, 3, 23, 14)]:
        assert_same(cli, source, out, seeded(*shape))


def test_an_input_of_no_shape_gets_its_channels(cli, tmp_path):
    net = Net(None)
    source, out = net.save(tmp_path / "a.onnx", net.conv("x", 5, 2, 3)), tmp_path / "b.onnx"
    export(cli, source, out)
    assert dimensions(out) == ["batch", 5, "height", "width"]


def test_every_activation(cli, tmp_path):
    net = Net()
    ops = "Elu Erf Exp HardSigmoid HardSwish LeakyRelu Softplus Tanh Floor Ceil Round Neg Selu Sign"
    outputs = [net.op(op, "x") for op in ops.split()]
    outputs += [net.op(op, net.op("Abs", "x")) for op in ("Log", "Sqrt", "Reciprocal")]
    outputs.append(net.op("Mul", "x", net.op("Sigmoid", "x")))
    outputs.append(net.op("Mul", "x", net.op("Tanh", net.op("Softplus", "x"))))
    outputs.append(net.op("LayerNormalization", "x", net.weights(seeded(16))))
    outputs.append(net.op("LogSoftmax", net.op("LRN", "x", size=3), axis=1))
    source, out = net.save(tmp_path / "a.onnx", *outputs, "x"), tmp_path / "b.onnx"
    export(cli, source, out)
    x = {"x": seeded(3, 3, 16, 16)}
    for got, want in zip(run_runtime(out, x), run_runtime(source, x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_a_size_that_cannot_stay_free_is_refused(cli, tmp_path):
    net = Net(["n", 3, "h", "w"])
    width = net.op("Cast", net.op("Shape", "x", start=3), to=onnx.TensorProto.FLOAT)
    source = net.save(tmp_path / "a.onnx", net.op("Mul", "x", width))
    out = tmp_path / "b.onnx"
    assert "--shape" in cli("optimize", source, "-o", out, status=2).stderr
    assert list(tmp_path.iterdir()) == [source]
    export(cli, source, out, "--shape", "x=1x3x8x9", "--free", "batch")
    assert dimensions(out) == ["batch", 3, 8, 9]


def test_the_model_is_not_overwritten_unasked(cli, tmp_path):
    source = residual_net(tmp_path / "a.onnx")
    before = source.read_bytes()
    (tmp_path / "link.onnx").symlink_to(source)
    for out in (source, tmp_path / "link.onnx"):
        assert "--overwrite" in cli("optimize", source, "-o", out, status=2).stderr
    assert source.read_bytes() == before
    export(cli, source, source, "--overwrite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--quantize", "int8"], "needs --calibrate"),
        (["--max-error", "1%"], "need --quantize"),
        (["--quantize", "int8", "--calibrate", "."], "has no JPEG"),
        (["--quantize", "int8", "--calibrate", "absent"], "cannot read the folder"),
        (["--quantize", "weights", "--max-error", "5"], "such as 2%"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, options, message):
    source = residual_net(tmp_path / "a.onnx")
    done = cli("optimize", source, "-o", "b.onnx", *options, status=2, cwd=tmp_path)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == [source]


def test_more_than_two_gigabytes_is_refused(cli, tmp_path):
    net = Net([1, 30000])
    ones = numpy_helper.from_array(np.ones(1, np.float32))
    weights = net.op("ConstantOfShape", net.integers(30000, 30000), value=ones)
    source = net.save(tmp_path / "a.onnx", net.op("MatMul", "x", weights))
    assert "at most 2 GB" in cli("optimize", source, "-o", tmp_path / "b.onnx", status=2).stderr


def test_labels_and_preprocessing_reach_run(cli, tmp_path, pictures):
    source, first, second = (
        residual_net(tmp_path / "a.onnx"),
        tmp_path / "b.onnx",
        tmp_path / "c.onnx",
    )
    labels = tmp_path / "names.txt"
    labels.write_text("\n".join(f'größe "{index}"' for index in range(10)), encoding="utf-8")
    options = ["--labels", labels, "--preprocess", "imagenet", "--channels", "bgr"]
    export(cli, source, first, *options)
    export(cli, first, second)

    def classes(*arguments):
        lines = cli("run", *arguments, pictures / "0.png").stdout.splitlines()
        return [line for line in lines if "größe" in line]

    assert classes(second) == classes(source, *options) != []


def test_weight_modes(cli, tmp_path):
    source = residual_net(tmp_path / "a.onnx", width=64)
    x = {"x": seeded(2, 3, 16, 16)}
    paths = {mode: tmp_path / f"{mode}.onnx" for mode in ("weights", "weights-rounded")}
    for mode, path in paths.items():
        export(cli, source, path, "--quantize", mode)
        got = run_runtime(path, x)[0]
        assert 0 < relative_error(got, run_runtime(source, x)[0]) < 0.03
        assert relative_error(run_lamina(cli, path, tmp_path, x)[0], got) < 1e-5
    size = source.stat().st_size
    assert paths["weights"].stat().st_size < 0.28 * size
    assert len(zlib.compress(paths["weights-rounded"].read_bytes())) < 0.4 * size
    for tensor in onnx.load(paths["weights-rounded"]).graph.initializer:
        assert len(tensor.dims) < 2 or len(np.unique(numpy_helper.to_array(tensor))) <= 256


def quantize(cli, source, out, pictures, *options):
    calibration = ["--quantize", "int8", "--calibrate", pictures, "--preprocess", "unit"]
    return export(cli, source, out, *calibration, *options)


def test_int8_stays_in_integers_in_both_engines(cli, tmp_path, pictures):
    source, out = residual_net(tmp_path / "a.onnx"), tmp_path / "b.onnx"
    quantize(cli, source, out, pictures)
    x = {"x": np.random.default_rng(0).random((3, 3, 16, 16), np.float32)}
    got = run_lamina(cli, out, tmp_path, x)[0]
    assert relative_error(got, run_runtime(source, x)[0]) < 0.04
    assert relative_error(got, run_runtime(out, x)[0]) < 0.01

    profile = json.loads(cli("profile", out, "--float", source, "--runs", 1, "--json").stdout)
    first, *rest = profile["layers"]
    assert first["kernel"] == "quantize"
    assert all("int8" in row["kernel"] and 0 < row["error"] < 0.05 for row in rest), rest
    assert len(rest) == 9  # five convolutions, three pools and the classifier

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(out, options)
    ops = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert ops.count("QuantizeLinear") == 1
    assert "DequantizeLinear" not in ops


def test_max_error_keeps_the_sensitive_layer_in_float(cli, tmp_path, pictures):
    """One channel is far larger than the rest, and the next layer needs only the small ones."""
    net = Net()
    first, second = seeded(8, 3, 1, 1), seeded(8, 8, 1, 1)
    first[0] *= 300
    second[:, 0] = 0
    y = net.op("Conv", "x", net.weights(first), name="widen")
    y = net.op("Conv", y, net.weights(second), name="sensitive")
    y = net.conv(net.op("Relu", y), 8, 8, 3)
    source, out = net.save(tmp_path / "a.onnx", y), tmp_path / "b.onnx"
    assert "--max-error" in quantize(cli, source, out, pictures).stderr
    lines = quantize(cli, source, out, pictures, "--max-error", "3%").stdout.splitlines()
    assert ["In", "float32", "sensitive"] in [line.split() for line in lines]
    x = {"x": np.random.default_rng(0).random((2, 3, 16, 16), np.float32)}
    assert relative_error(run_runtime(out, x)[0], run_runtime(source, x)[0]) < 0.03


@pytest.mark.parametrize(("precision", "most"), [("bf16", 0.02), ("int8", 0.1)])
def test_a_profile_at_lower_precision_has_errors(cli, tmp_path, precision, most):
    arguments = ["profile", residual_net(tmp_path / "a.onnx"), "--runs", 1]
    rows = json.loads(cli(*arguments, "--precision", precision, "--json").stdout)["layers"]
    assert 0 < rows[-1]["error"] < most
    assert "Error" in cli(*arguments, "--precision", precision).stdout
    assert not any("error" in row for row in json.loads(cli(*arguments, "--json").stdout)["layers"])


SSD = """
input: "data" input_shape {{ dim: 1 dim: 20 dim: 6 dim: 6 }}
layer {{ name: "parts" type: "Slice" bottom: "data" top: "offsets" top: "scores"
        slice_param {{ slice_point: {offsets} }} }}
layer {{ name: "loc" type: "Flatten" bottom: "offsets" top: "loc" }}
layer {{ name: "conf" type: "Flatten" bottom: "scores" top: "conf" }}
layer {{ name: "priors" type: "PriorBox" bottom: "data" bottom: "data" top: "priors"
        prior_box_param {{ min_size: 3 variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2 }} }}
layer {{ name: "boxes" type: "DetectionOutput" bottom: "loc" bottom: "conf" bottom: "priors"
        top: "boxes" detection_output_param {{ num_classes: {classes} share_location: {shared}
        nms_param {{ nms_threshold: 0.3 top_k: 12 }} keep_top_k: {kept} code_type: {coding}
        confidence_threshold: {threshold} }} }}
"""


def ssd(folder, classes=16, coding="CENTER_SIZE", kept=20, threshold=0.5):
    shared = str(classes == 16).lower()
    text = SSD.format(offsets=20 - classes, **locals())
    (folder / "ssd.prototxt").write_text(text)
    return folder / "ssd.prototxt"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"classes": 4, "coding": "CORNER", "kept": -1},
        {"coding": "CORNER_SIZE"},
        {"threshold": 9},
    ],
)
def test_ssd_boxes(cli, tmp_path, settings):
    source, out = ssd(tmp_path, **settings), tmp_path / "b.onnx"
    export(cli, source, out)
    x = seeded(3, 20, 6, 6)
    assert_same(cli, source, out, x)
    assert_same(cli, out, out, x)


def test_edited_boxes_are_not_taken_for_the_original(cli, tmp_path):
    out = tmp_path / "b.onnx"
    export(cli, ssd(tmp_path), out)
    model = onnx.load(out)
    suppression = next(node for node in model.graph.node if node.op_type == "NonMaxSuppression")
    overlap = next(one for one in model.graph.initializer if one.name == suppression.input[3])
    overlap.CopyFrom(helper.make_tensor(overlap.name, overlap.data_type, [1], [0.9]))
    onnx.save(model, out)
    cli("inspect", out, status=2)


@pytest.mark.parametrize("item", [(3, 10, 14), (1, 3, 10, 14)])
def test_a_free_size_is_calibrated_at_that_of_the_tensors(cli, tmp_path, item):
    net = Net(("n", 3, "h", "w"))
    source = net.save(tmp_path / "a.onnx", net.conv(net.conv("x", 3, 8, 3), 8, 8, 3))
    np.save(tmp_path / "item.npy", seeded(*item))
    out = tmp_path / "b.onnx"
    export(cli, source, out, "--quantize", "int8", "--calibrate", tmp_path)
    x = {"x": seeded(2, 3, 9, 7)}
    assert relative_error(run_runtime(out, x)[0], run_runtime(source, x)[0]) < 0.1


def test_a_built_in_tensorflow_graph_frees_its_height_and_width(cli, tmp_path):
    out = tmp_path / "b.onnx"
    export(cli, "zoo:inception5h", out, "--outputs", "conv2d0", "--free", "size")
    assert run_runtime(out, {"input": seeded(2, 20, 30, 3)})[0].shape == (2, 10, 15, 64)
