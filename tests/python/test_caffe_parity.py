"""Compares Lamina with the real Caffe, whose prefix, with bin/python, LAMINA_CAFFE names."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lamina

CAFFE = os.environ.get("LAMINA_CAFFE")
pytestmark = pytest.mark.skipif(not CAFFE, reason="LAMINA_CAFFE does not name a Caffe prefix")

TRAINED = [
    ("mtcnn/det1", "mtcnn/det1", "1x3x57x84"),
    ("mtcnn/det2", "mtcnn/det2", "5x3x24x24"),
    ("lenet_mnist/lenet", "lenet_mnist/lenet_iter_10000", "4x1x28x28"),
]

DEFINITIONS = [
    ("alexnet/deploy", "2x3x227x227"),
    ("alexnet/train_val", "2x3x227x227"),
    ("cifar10_quick/cifar10_quick", "3x3x32x32"),
    ("cifar10_quick/cifar10_quick_train_test", "3x3x32x32"),
    ("deepdetect_resnet_50/deploy", "1x3x224x224"),
    ("deepdetect_resnet_50/resnet_50", "1x3x224x224"),
    ("fcn8s/deploy", "1x3x30x41"),
    ("googlenet/deploy", "2x3x224x224"),
    ("googlenet/train_val", "2x3x224x224"),
    ("inception_v3/deploy_inception-v3", "1x3x299x299"),
    ("lenet/lenet", "3x1x28x28"),
    ("lenet/lenet_train_test", "3x1x28x28"),
    ("mobilenet/mobilenet_deploy", "2x3x224x224"),
    ("resnet/ResNet-50-deploy", "1x3x224x224"),
    ("resnet/ResNet-152-deploy", "1x3x224x224"),
    ("squeezenet_v1.1/deploy", "2x3x227x227"),
    ("squeezenet_v1.1/train_val", "2x3x227x227"),
    ("vgg16_v1/deploy", "1x3x224x224"),
]

STOCK_LAYERS = [
    ("AbsVal", ""),
    ("ArgMax", "argmax_param { top_k: 3 }"),
    ("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"),
    ("ArgMax", "argmax_param { axis: 1 }"),
    ("ArgMax", "argmax_param { axis: -2 top_k: 4 out_max_val: true }"),
    ("BNLL", ""),
    ("BatchNorm", "batch_norm_param { use_global_stats: false }"),
    ("Bias", "bias_param { axis: 2 num_axes: -1 }"),
    ("Concat", "bottom: 'data' concat_param { axis: -1 }"),
    ("Convolution", "convolution_param { num_output: 6 group: 2 kernel_size: [3, 2] dilation: 2 }"),
    ("Deconvolution", "convolution_param { num_output: 6 group: 2 kernel_size: 4 stride: [2, 3] }"),
    ("Deconvolution", "convolution_param { num_output: 3 kernel_size: 3 pad: 1 dilation: 2 }"),
    ("ELU", "elu_param { alpha: 0.3 }"),
    ("Eltwise", "bottom: 'data' eltwise_param { coeff: [0.5, -2] }"),
    ("Exp", "exp_param { base: 3 scale: 0.5 shift: 1 }"),
    ("Flatten", "flatten_param { end_axis: 2 }"),
    ("Im2col", "convolution_param { kernel_size: [3, 2] stride: 2 pad: 1 dilation: [1, 3] }"),
    ("InnerProduct", "inner_product_param { num_output: 5 axis: 2 transpose: true }"),
    ("LRN", "lrn_param { local_size: 3 k: 2 }"),
    ("LRN", "lrn_param { local_size: 3 k: 2 norm_region: WITHIN_CHANNEL }"),
    ("Log", "log_param { base: 3 scale: 0.5 shift: 9 }"),
    ("MVN", "mvn_param { eps: 0.1 across_channels: true }"),
    ("PReLU", "prelu_param { channel_shared: true }"),
    ("Power", "power_param { power: 3 scale: 0.5 shift: 1 }"),
    ("Reduction", ""),
    ("Reduction", "reduction_param { operation: ASUM axis: 1 coeff: -2 }"),
    ("Reduction", "reduction_param { operation: SUMSQ axis: -1 }"),
    ("Reduction", "reduction_param { operation: MEAN axis: 2 }"),
    ("Reshape", "reshape_param { axis: 1 num_axes: 2 shape { dim: [0, -1, 1] } }"),
    ("SPP", "spp_param { pyramid_height: 1 }"),
    ("SPP", "spp_param { pyramid_height: 3 pool: AVE }"),
    ("Scale", "scale_param { num_axes: 2 bias_term: true }"),
    ("Sigmoid", ""),
    ("TanH", ""),
    ("Threshold", "threshold_param { threshold: 0.3 }"),
    ("Tile", "tile_param { axis: 2 tiles: 3 }"),
]


@pytest.fixture
def check(cli, tmp_path):
    """Runs a definition in both engines, and compares outputs, logits and the memory figure."""

    def compare(prototxt, shape, weights=None):
        script = Path(__file__).with_name("caffe_reference.py")
        arguments = [Path(CAFFE, "bin", "python"), script, prototxt, tmp_path, shape]
        caffe = subprocess.run(
            arguments + ([weights] if weights else []), capture_output=True, text=True
        )
        assert caffe.returncode == 0, caffe.stderr[-2000:]
        inputs = dict(np.load(tmp_path / "inputs.npz"))
        expected = dict(np.load(tmp_path / "outputs.npz"))
        random_weights = tmp_path / "random.caffemodel"
        model = lamina.load(prototxt, weights or random_weights, outputs=list(expected))
        actual = model.run(inputs)
        random_weights.unlink(missing_ok=True)

        errors = {}
        for name, values in expected.items():
            assert actual[name].shape == values.shape, name
            size = np.linalg.norm(values.astype(np.float64))
            errors[name] = np.linalg.norm(actual[name] - values) / (size or 1)
        print(f"\n{prototxt.parent.name}/{prototxt.name}: error {max(errors.values()):.1e}")
        assert all(error < 1e-4 for error in errors.values()), errors

        report = json.loads(cli("inspect", tmp_path / "net.prototxt", "--json").stdout)
        logged = re.findall(r"Memory required for data: (\d+)", caffe.stderr)
        assert report["caffe_data_bytes"] == int(logged[-1])

    return compare


def side_by_side(folder, layers):
    """Writes a network whose layers all read the input, so that each is an output."""
    text = "input: 'data' input_shape { dim: [2, 4, 11, 14] }\n"
    for index, (kind, settings) in enumerate(layers):
        name = f"'{kind}{index}'"
        text += f"layer {{ name: {name} type: '{kind}' bottom: 'data' top: {name} {settings} }}\n"
    path = folder / "layers.prototxt"
    path.write_text(text)
    return path


@pytest.mark.parametrize(("definition", "weights", "shape"), TRAINED)
def test_trained_networks(check, shared_data, definition, weights, shape):
    folder = shared_data / "caffe" / "trained"
    check(folder / f"{definition}.prototxt", shape, folder / f"{weights}.caffemodel")


@pytest.mark.parametrize(("definition", "shape"), DEFINITIONS)
def test_classifier_definitions(check, shared_data, definition, shape):
    check(shared_data / "caffe" / "nets" / f"{definition}.prototxt", shape)


def test_stock_layers(check, tmp_path):
    check(side_by_side(tmp_path, STOCK_LAYERS), "2x4x11x14")


def test_layers_that_take_indices(check, tmp_path):
    path = tmp_path / "indices.prototxt"
    path.write_text("""
        input: 'data' input_shape { dim: [6, 3] }
        layer { name: 'signs' type: 'Threshold' bottom: 'data' top: 'signs' }
        layer { name: 'tied' type: 'ArgMax' bottom: 'signs' top: 'tied' argmax_param { top_k: 2 } }
        layer { name: 'sums' type: 'Reduction' bottom: 'signs' top: 'sums'
                reduction_param { axis: 1 } }
        layer { name: 'rows' type: 'BatchReindex' bottom: 'data' bottom: 'sums' top: 'rows' }
        layer { name: 'words' type: 'Embed' bottom: 'sums' top: 'words'
                embed_param { input_dim: 4 num_output: 5 } }
        layer { name: 'free' type: 'Parameter' top: 'free'
                parameter_param { shape { dim: [2, 3] } } }
    """)
    check(path, "6x3")


def test_random_pooling_windows(check, tmp_path):
    seeded = random.Random(1)
    layers = []
    for _ in range(100):
        settings = f"pool: {seeded.choice(['MAX', 'AVE'])}"
        for axis in "hw":
            kernel = seeded.randint(1, 6)
            stride, pad = seeded.randint(1, kernel), seeded.randrange(kernel)
            settings += f" kernel_{axis}: {kernel} stride_{axis}: {stride} pad_{axis}: {pad}"
        layers.append(("Pooling", f"pooling_param {{ {settings} }}"))
    check(side_by_side(tmp_path, layers), "2x4x11x14")
