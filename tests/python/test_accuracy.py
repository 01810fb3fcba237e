"""The fast convolutions against float64, on inputs and weights that strain them.

The layers are large enough for the planner to choose Winograd's algorithm and, on a CPU that gains
from it, the mixed product.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

import lamina

TOLERANCE = 1e-4  # relative L2 error of each image
FILTERS = 64


@dataclass(frozen=True)
class Layer:
    """A convolution without padding, or a Gemm if it has no window."""

    channels: int
    window: tuple = ()
    size: int = 0
    stride: int = 1
    dilation: int = 1
    groups: int = 1

    def save(self, path, shape, weights, bias):
        if self.window:
            options = {"strides": [self.stride] * 2, "dilations": [self.dilation] * 2}
            node = helper.make_node("Conv", ["x", "w", "b"], ["y"], group=self.groups, **options)
        else:
            node = helper.make_node("Gemm", ["x", "w", "b"], ["y"], transB=1)
        graph = helper.make_graph(
            [node],
            "layer",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
            [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")],
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)

    def exact(self, x, weights, bias):
        x, weights = x.astype(np.float64), weights.astype(np.float64)
        if not self.window:
            return x @ weights.T + bias
        extent = [(taps - 1) * self.dilation + 1 for taps in self.window]
        windows = sliding_window_view(x, extent, axis=(2, 3))
        windows = windows[:, :, :: self.stride, :: self.stride, :: self.dilation, :: self.dilation]
        groups = zip(np.split(windows, self.groups, 1), np.split(weights, self.groups), strict=True)
        sums = [np.tensordot(part, filters, ([1, 4, 5], [1, 2, 3])) for part, filters in groups]
        return np.moveaxis(np.concatenate(sums, axis=3) + bias, 3, 1)


LAYERS = {
    "1x1": Layer(128, (1, 1), 14),
    "3x3": Layer(64, (3, 3), 16),
    "5x5": Layer(32, (5, 5), 16),
    "1x7": Layer(64, (1, 7), 18),
    "7x1": Layer(64, (7, 1), 18),
    "stem": Layer(3, (7, 7), 69, stride=2),
    "strided": Layer(64, (3, 3), 29, stride=2),
    "grouped": Layer(64, (3, 3), 16, groups=2),
    "dilated": Layer(64, (3, 3), 18, dilation=2),
    "gemm": Layer(1024),
}


class Case:
    """A layer with normally distributed operands, for a test to change."""

    def __init__(self, layer, batch, path):
        self.layer = layer
        self.path = path
        self.random = np.random.default_rng(0)
        picture = (layer.size,) * len(layer.window)
        self.x = self.random.normal(size=(batch, layer.channels, *picture))
        self.w = self.random.normal(size=(FILTERS, layer.channels // layer.groups, *layer.window))
        self.bias = np.zeros(FILTERS)

    def spread(self, count):
        """Scales that differ by up to a million, in no order."""
        return self.random.permutation(np.logspace(-3, 3, count))

    def scale_inputs(self, scales):
        self.x = np.einsum("nc...,c->nc...", self.x, scales)

    def scale_weights(self, scales):
        """`scales` has one entry for each input channel."""
        groups = self.layer.groups
        by_filter = np.repeat(scales.reshape(groups, -1), FILTERS // groups, axis=0)
        self.w = np.einsum("fc...,fc->fc...", self.w, by_filter)

    def operands(self):
        return [array.astype(np.float32) for array in (self.x, self.w, self.bias)]

    def load(self):
        x, weights, bias = self.operands()
        self.layer.save(self.path, x.shape, weights, bias)
        return lamina.load(self.path, threads=2)

    def results(self):
        """Lamina's and the exact one."""
        operands = self.operands()
        return self.load().run({"x": operands[0]})["y"], self.layer.exact(*operands)


@pytest.fixture(params=[1, 16], ids="batch{}".format)
def batch(request):
    return request.param


@pytest.fixture(params=LAYERS)
def case(request, batch, tmp_path):
    return Case(LAYERS[request.param], batch, tmp_path / "layer.onnx")


def assert_each_close(actual, exact):
    """Compares each entry of the first axis on its own."""
    errors = [
        np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
        for got, wanted in zip(actual, exact, strict=True)
    ]
    assert np.max(errors) < TOLERANCE


@pytest.mark.parametrize("case", ["3x3", "5x5", "1x7", "7x1", "grouped", "dilated"], indirect=True)
@pytest.mark.parametrize("batch", [16])
def test_the_layers_do_use_winograd(case):
    layers = case.load().profile(runs=1).to_dict()["layers"]
    assert any(layer["kernel"].startswith("winograd") for layer in layers)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_inputs_of_any_scale(case, scale):
    case.x *= scale
    assert_each_close(*case.results())


@pytest.mark.parametrize(("inputs", "weights"), [(1, 0), (0, 1), (1, -1)])
def test_input_channels_of_different_scales(case, inputs, weights):
    scales = case.spread(case.layer.channels)
    case.scale_inputs(scales**inputs)
    case.scale_weights(scales**weights)
    assert_each_close(*case.results())


@pytest.mark.parametrize("batch", [16])
def test_quiet_filters_are_as_accurate_as_loud_ones(case):
    scales = case.spread(FILTERS)
    case.w = np.einsum("f...,f->f...", case.w, scales)
    actual, exact = case.results()
    assert_each_close(actual, exact)
    assert_each_close(actual.swapaxes(0, 1), exact.swapaxes(0, 1))


@pytest.mark.parametrize("batch", [16])
def test_images_of_different_scales(case):
    case.x = np.einsum("n...,n->n...", case.x, case.spread(len(case.x)) ** 2)
    assert_each_close(*case.results())


@pytest.mark.parametrize("batch", [16])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_stays_in_its_image(case, value):
    case.x[5, 0] = value
    with np.errstate(invalid="ignore"):
        actual, exact = case.results()
    assert not np.isfinite(actual[5][~np.isfinite(exact[5])]).any()
    assert_each_close(np.delete(actual, 5, axis=0), np.delete(exact, 5, axis=0))


def test_zeros_give_exactly_the_bias(case):
    case.x[:] = 0
    case.bias = case.spread(FILTERS)
    np.testing.assert_array_equal(*case.results())


def test_a_bias_that_cancels_an_offset(case):
    case.x += 10
    case.bias = -10 * case.w.reshape(FILTERS, -1).sum(axis=1)
    assert_each_close(*case.results())


def test_sparse_inputs(case):
    case.x *= case.random.random(case.x.shape) < 0.02
    assert_each_close(*case.results())


def test_one_hot_inputs(case):
    case.x[:] = 0
    for image in case.x:
        image.flat[case.random.integers(image.size)] = 1
    assert_each_close(*case.results())


def test_pruned_weights(case):
    case.w *= case.random.random(case.w.shape) < 0.1
    case.scale_inputs(case.spread(case.layer.channels))
    assert_each_close(*case.results())


def test_constant_weights(case):
    case.w[:] = 0.37
    case.x = np.abs(case.x)
    assert_each_close(*case.results())
