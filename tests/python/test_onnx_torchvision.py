"""torchvision's networks, through both of PyTorch's exporters, against PyTorch."""

import numpy as np
import pytest

import lamina

torch = pytest.importorskip("torch")
networks = pytest.importorskip("networks")

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have many


def export(network, size, path, opset, free):
    """An opset of None stands for the dynamo exporter."""
    example = (torch.zeros(2, 3, size, size),)
    if opset is None:
        axes = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
        options = {"dynamo": True, "dynamic_shapes": (axes,) if free else None}
    else:
        axes = {"x": {0: "batch", 2: "height", 3: "width"}}
        options = {"dynamo": False, "opset_version": opset, "dynamic_axes": axes if free else None}
    torch.onnx.export(network, example, path, input_names=["x"], verbose=False, **options)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "size", "opset", "free"),
    [
        ("alexnet", 160, None, True),
        ("convnext_tiny", 64, 17, False),
        ("densenet121", 64, 9, False),
        ("efficientnet_b0", 96, 13, True),
        ("googlenet", 97, 17, True),
        ("inception_v3", 139, 17, False),
        ("lraspp_mobilenet_v3_large", 96, 14, True),
        ("mobilenet_v2", 96, 7, False),
        ("regnet_y_400mf", 96, 20, False),
        ("resnet50", 96, 17, True),
        ("resnet18", 96, None, False),
        ("shufflenet_v2_x0_5", 96, None, True),
        ("squeezenet1_1", 97, None, True),
    ],
)
def test_matches_pytorch(tmp_path, name, size, opset, free):
    network = networks.seeded(name, size)
    path = tmp_path / "model.onnx"
    export(network, size, path, opset, free)
    model = lamina.load(path)
    for shape in [(2, 3, size, size)] + [(3, 3, size + 13, size - 6)] * free:
        pictures = torch.randn(shape)
        with torch.no_grad():
            expected = network(pictures).numpy()
        assert relative_error(expected[0], expected[1]) > 1e-2, "the input hardly matters"
        (actual,) = model.run({"x": pictures.numpy()}).values()
        assert actual.shape == expected.shape
        assert max(map(relative_error, actual, expected)) < 1e-4
    for file in tmp_path.iterdir():
        file.unlink()
