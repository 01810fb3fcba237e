"""Small ONNX models through the whole engine, with its fusions, against known answers."""

import numpy as np
import pytest

import lamina

onnx = pytest.importorskip("onnx")
torch = pytest.importorskip("torch")
node = onnx.helper.make_node


def save(path, nodes, shape, **constants):
    value = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [value("x", onnx.TensorProto.FLOAT, shape)],
        [value("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(np.asarray(data), name) for name, data in constants.items()],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)]), path)
    return path


@pytest.fixture
def run(tmp_path):
    def run(nodes, x, **constants):
        x = np.asarray(x, np.float32)
        return lamina.load(save(tmp_path / "m.onnx", nodes, x.shape, **constants)).run({"x": x})[
            "y"
        ]

    return run


def test_zero_padding_before_a_max_pool_is_not_fused_away(run):
    nodes = [
        node("Pad", ["x", "pads"], ["p"]),
        node("MaxPool", ["p"], ["y"], kernel_shape=[2, 2], strides=[2, 2]),
    ]
    y = run(nodes, -np.ones((1, 1, 2, 2)), pads=[0, 0, 1, 1, 0, 0, 1, 1])
    assert y.tolist() == [[[[0, 0], [0, 0]]]]


def test_random_pools_match_pytorch(run):
    random = np.random.default_rng(0)
    for _ in range(150):
        kernel, strides = random.integers(1, 5, (2, 2)).tolist()
        pads = [int(random.integers(size // 2 + 1)) for size in kernel]
        ceil, count, is_max = (random.random(3) < 0.6).tolist()
        x = torch.tensor(random.normal(size=(2, 3, *random.integers(4, 10, 2))), dtype=torch.float)
        window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": ceil}
        if is_max:
            pool = node("MaxPool", ["x"], ["y"], **window)
            expected = torch.nn.functional.max_pool2d(x, kernel, strides, pads, ceil_mode=ceil)
        else:
            pool = node("AveragePool", ["x"], ["y"], count_include_pad=count, **window)
            expected = torch.nn.functional.avg_pool2d(x, kernel, strides, pads, ceil, count)
        np.testing.assert_allclose(run([pool], x.numpy()), expected, atol=1e-6, err_msg=str(pool))


@pytest.mark.parametrize(
    ("dims", "stride", "words"),
    [
        ([1000, 1000, 1, 1], 1, "tensor 'w'"),
        ([2**32, 2**32, 1, 1], 1, "tensor 'w'"),
        ([1, 1, 1, 1], 0, "layer 'conv'"),
    ],
)
def test_inspect_names_what_is_malformed(tmp_path, cli, dims, stride, words):
    conv = node("Conv", ["x", "w"], ["y"], "conv", strides=[stride, stride])
    path = save(tmp_path / "m.onnx", [conv], [1, 1, 4, 4], w=np.float32(1))
    model = onnx.load(path)
    model.graph.initializer[0].dims.extend(dims)
    onnx.save(model, path)
    assert words in cli("inspect", path, status=2).stderr


class Blocks(torch.nn.Module):
    """The less common pieces of timm's convolutional networks, at any input size."""

    def __init__(self):
        super().__init__()
        layers = pytest.importorskip("timm.layers")
        response = pytest.importorskip("timm.layers.grn")
        self.steps = torch.nn.Sequential(
            layers.ScaledStdConv2dSame(3, 32, 3, stride=2),
            layers.GroupNormAct(32, 4),
            layers.StdConv2d(32, 160, 3),
            layers.BlurPool2d(160),
            layers.EcaModule(160),
            layers.SplitAttn(160, 32, radix=2),
            response.GlobalResponseNorm(32, channels_last=False),
            layers.LayerNorm2d(32),
            layers.SelectiveKernel(32, 32),
            layers.GlobalContext(32),
            layers.EvoNorm2dS0(32, groups=4),
            torch.nn.InstanceNorm2d(32, affine=True),
        )
        for parameter in self.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)

    def forward(self, x):
        return self.steps(x)


@pytest.mark.filterwarnings("ignore")
def test_timm_blocks_match_pytorch(tmp_path):
    torch.manual_seed(0)
    blocks = Blocks().eval()
    path = tmp_path / "m.onnx"
    free = {"x": {0: "batch", 2: "height", 3: "width"}}
    example = (torch.zeros(2, 3, 32, 32),)
    torch.onnx.export(blocks, example, path, input_names=["x"], dynamic_axes=free, dynamo=False)
    x = torch.randn(3, 3, 37, 28)
    expected = blocks(x).detach().numpy()
    (actual,) = lamina.load(path).run({"x": x.numpy()}).values()
    assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)
