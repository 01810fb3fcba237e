"""The ops and networks of detection, segmentation and super-resolution, against their sources."""

import itertools

import numpy as np
import pytest

import lamina

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
node = onnx.helper.make_node
nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have many


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def save(tmp_path):
    paths = (tmp_path / f"{number}.onnx" for number in itertools.count())

    def save(nodes, inputs, **constants):
        """The outputs are those of the last node."""
        element = onnx.helper.np_dtype_to_tensor_dtype
        value = onnx.helper.make_tensor_value_info
        graph = onnx.helper.make_graph(
            nodes,
            "test",
            [value(name, element(data.dtype), data.shape) for name, data in inputs.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in nodes[-1].output],
            [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
        )
        opsets = [onnx.helper.make_opsetid("", 19)]
        path = next(paths)
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path

    return save


def check(path, inputs, devices=("cpu", "reference")):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options)
    expected = dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs)))
    for device in devices:
        actual = lamina.load(path, device=device, threads=2).run(inputs)
        assert set(actual) == set(expected)
        for name, values in expected.items():
            tolerance = 1e-4 * np.abs(values).max(initial=0) if values.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[name], values, 0, tolerance, strict=True)
    return expected


def floats(random, *shape):
    return random.random(shape, np.float32)


def suppression(output="kept", **attributes):
    inputs = ["boxes", "scores", "most", "overlap", "least"]
    return node("NonMaxSuppression", inputs, [output], **attributes)


def limits(most=9, overlap=0.4, least=0.3):
    return {"most": [most], "overlap": np.float32([overlap]), "least": np.float32([least])}


def test_random_suppression(save, random):
    for _ in range(40):
        images, classes, count = random.integers(1, [3, 4, 90])
        inputs = {
            "boxes": floats(random, images, count, 4),
            "scores": floats(random, images, classes, count).round(1),  # with many ties
        }
        rule = limits(random.choice([0, 1, 5, 2**62]), random.random(), 1.2 * random.random())
        check(save([suppression(center_point_box=int(random.integers(2)))], inputs, **rule), inputs)


def test_a_list_keeps_its_true_length_through_later_layers(save, random):
    inputs = {"boxes": floats(random, 1, 30, 4), "scores": floats(random, 1, 2, 30)}
    nodes = [
        suppression(),
        node("Gather", ["kept", "ends"], ["places"], axis=1),
        node("GatherND", ["boxes", "places"], ["corners"]),
        node("GatherND", ["scores", "kept"], ["score"]),
        node("Unsqueeze", ["score", "one"], ["column"]),
        node("Concat", ["corners", "column"], ["rows"], axis=1),
        node("Slice", ["rows", "zero", "five"], ["head"]),
        node("Mul", ["head", "scale"], ["scaled"]),
        node("Transpose", ["scaled"], ["y"]),
    ]
    numbers = {"ends": [0, 2], "zero": [0], "one": [1], "five": [5], "scale": floats(random, 5)}
    lengths = set()
    for least in (0.1, 0.95, 1):
        path = save(nodes, inputs, **limits(least=least), **numbers)
        lengths.add(check(path, inputs)["y"].shape[1])
    assert len(lengths) == 3
    assert [(port.name, tuple(port.shape)) for port in lamina.load(path).outputs] == [
        ("y", (5, None))
    ]


@pytest.mark.parametrize(
    "reader",
    [
        node("Shape", ["kept"], ["y"]),
        node("Size", ["kept"], ["y"]),
        node("ReduceMax", ["kept"], ["y"]),
        node("Reshape", ["kept", "last"], ["y"]),
        node("Concat", ["kept", "kept"], ["y"], axis=0),
        node("Add", ["kept", "full"], ["y"]),
        node("Gather", ["kept", "pair"], ["y"]),
        node("Slice", ["kept", "zero", "last"], ["y"]),
        node("Pad", ["kept", "crop"], ["y"]),
    ],
    ids=lambda reader: reader.op_type,
)
def test_spare_rows_never_reach_a_result(save, random, reader):
    inputs = {"boxes": floats(random, 1, 30, 4), "scores": floats(random, 1, 1, 30)}
    numbers = {"zero": [0], "last": [-1], "pair": [0, 1], "crop": [0, 0, -1, 0]}
    path = save([suppression(), reader], inputs, full=np.ones((9, 3), int), **limits(), **numbers)
    with pytest.raises(lamina.Error, match=rf"\({reader.op_type}\).*depends on the data"):
        lamina.load(path).run(inputs)


def test_suppression_of_constants_is_trimmed_too(save, random):
    constants = {"boxes": floats(random, 1, 9, 4), "scores": floats(random, 1, 1, 9)}
    assert len(check(save([suppression()], {}, **constants, **limits()), {})["kept"]) < 9


def test_random_top_k(save, random):
    for _ in range(30):
        shape = random.integers(1, 9, random.integers(1, 5))
        inputs = {"x": floats(random, *shape).round(1)}
        axis, flag = int(random.integers(len(shape))), int(random.integers(2))
        top = node("TopK", ["x", "k"], ["values", "indices"], axis=axis, largest=flag)
        check(save([top], inputs, k=[random.integers(1, shape[axis] + 1)]), inputs)
        best = node("ArgMax", ["x"], ["y"], axis=axis, select_last_index=flag)
        check(save([best], inputs), inputs)


def random_regions(random):
    starts = 14 * floats(random, 12, 2) - 3
    inputs = {
        "x": floats(random, 2, random.integers(1, 40), 7, 9) - 0.5,
        "regions": np.hstack([starts, starts + 14 * floats(random, 12, 2)]),
        "images": random.integers(2, size=12),
    }
    return inputs, [int(size) for size in random.integers(1, 5, 2)]


def test_random_regions(save, random):
    for mode, points in itertools.product(["half_pixel", "output_half_pixel"], [0, 1, 3]):
        inputs, size = random_regions(random)
        settings = {"output_height": size[0], "output_width": size[1], "sampling_ratio": points}
        settings |= {"coordinate_transformation_mode": mode, "spatial_scale": 0.5}
        check(save([node("RoiAlign", list(inputs), ["y"], **settings)], inputs), inputs)

        inputs["regions"] = np.insert(inputs["regions"], 0, inputs.pop("images"), axis=1)
        pool = node("MaxRoiPool", list(inputs), ["y"], pooled_shape=size, spatial_scale=0.5)
        check(save([pool], inputs), inputs)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("images", 2, "image 2"), ("regions", np.nan, "edge at nan"), ("regions", 1e8, "bins of")],
)
def test_impossible_regions_are_refused(save, random, name, value, words):
    inputs, _ = random_regions(random)
    inputs[name].flat[-1] = value
    with pytest.raises(lamina.Error, match=words):
        lamina.load(save([node("RoiAlign", list(inputs), ["y"])], inputs)).run(inputs)


def test_random_filters(save, random):
    for mode, antialias, outside in [("cubic", 0, 0), ("cubic", 1, 1), ("linear", 1, 0)] * 4:
        inputs = {"x": floats(random, 1, 2, *random.integers(2, 12, 2))}
        settings = {"mode": mode, "antialias": antialias, "exclude_outside": outside}
        resize = node("Resize", ["x", "", "", "size"], ["y"], **settings)
        check(save([resize], inputs, size=[1, 2, *random.integers(2, 20, 2)]), inputs)


def test_random_transposed_convolutions(save, random):
    for padding in [{"pads": [1, 0, 0, 2]}, {"output_padding": [1, 0]}, {"output_shape": [8, 12]}]:
        for settings in (padding, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}):
            inputs = {"x": floats(random, 2, 4, 4, 4)}
            layer = node("ConvTranspose", [*"xwb"], ["y"], strides=[2, 3], group=2, **settings)
            check(save([layer], inputs, w=floats(random, 4, 3, 3, 4), b=floats(random, 6)), inputs)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.low = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 16, 3, padding=1)
        self.up, self.last = nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(16, 4, 1)

    def forward(self, x):
        skip = self.first(x).relu()
        x = self.up(self.low(nn.functional.max_pool2d(skip, 2)).relu())
        x = nn.functional.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
        scores = self.last(torch.cat([skip, x], 1))
        return scores, scores.argmax(1)


class Enlarger(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.PixelUnshuffle(1), nn.Conv2d(3, 8, 3, padding=1), nn.PReLU(8), nn.Conv2d(8, 12, 1)
        )

    def forward(self, x):
        base = nn.functional.interpolate(x, scale_factor=2, mode="bicubic")
        return (nn.functional.pixel_shuffle(self.body(x), 2) + base).clamp(0, 1)


class Yolo(nn.Module):
    """A head that decodes in place, picks the best cells and suppresses overlaps."""

    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 7, 4, 4)

    def forward(self, x):
        y = (8 * self.head(x)).sigmoid().permute(0, 2, 3, 1).contiguous()
        grid = torch.meshgrid(torch.arange(y.shape[1]), torch.arange(y.shape[2]), indexing="ij")
        y[..., :2] = (2 * y[..., :2] + torch.stack(grid[::-1], 2)) * 4
        y[..., 2:4] = (2 * y[..., 2:4] + 2) ** 2
        y = y.view(-1, 7)
        scores, classes = y[:, 4:].max(1)
        scores, best = scores.topk(30)
        y = y.gather(0, best[:, None].repeat(1, 7))
        boxes = torch.cat([y[:, :2] - y[:, 2:4], y[:, :2] + y[:, 2:4]], 1)
        kept = torchvision.ops.nms(boxes, scores, 0.3)[:20]
        return boxes[kept], scores[kept], classes[best][kept]


class SsdHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.ssd = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
            weights=None, weights_backbone=None, num_classes=3
        )

    def forward(self, x):
        return tuple(self.ssd.head(list(self.ssd.backbone(x).values())).values())


@pytest.mark.parametrize(
    ("network", "dynamo"),
    [*itertools.product([UNet, Enlarger, Yolo], [False, True]), (SsdHeads, False)],
)
def test_networks_from_pytorch(tmp_path, random, network, dynamo):
    torch.manual_seed(1)
    x = floats(random, 1, 3, 33, 38)
    path = tmp_path / "model.onnx"
    example = (torch.from_numpy(x),)
    torch.onnx.export(
        network().eval(), example, path, input_names=["x"], dynamo=dynamo, verbose=False
    )
    check(path, {"x": x}, ["cpu"])
