"""Other people's Caffe and TensorFlow models, exported and run by ONNX Runtime."""

import numpy as np
import pytest
from quantizable import assert_same, export, run_runtime, seeded

import lamina


def pixels(shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize(
    ("model", "weights", "shape"),
    [
        ("lenet_mnist/lenet.prototxt", "lenet_iter_10000.caffemodel", (5, 1, 28, 28)),
        ("mtcnn/det1.prototxt", "det1.caffemodel", (2, 3, 37, 50)),
        ("mtcnn/det2.prototxt", "det2.caffemodel", (3, 3, 24, 24)),
        ("ultraface/slim-320.prototxt", "slim-320.caffemodel", (2, 3, 240, 320)),
        ("wechat_qrcode/detect.prototxt", "detect.caffemodel", (2, 1, 384, 384)),
    ],
)
def test_trained_caffe_models(cli, tmp_path, shared_data, model, weights, shape):
    source, out = shared_data / "caffe/trained" / model, tmp_path / "b.onnx"
    options = ["--weights", source.parent / weights]
    export(cli, source, out, *options, *(["--free", "size"] if "det1" in model else []))
    assert_same(cli, source, out, seeded(*shape), *options)


def test_a_detector_is_quantized(cli, tmp_path, shared_data):
    source, out = shared_data / "caffe/trained/wechat_qrcode/detect.prototxt", tmp_path / "b.onnx"
    np.save(tmp_path / "sample.npy", pixels((1, 384, 384)))
    done = export(cli, source, out, "--quantize", "int8", "--calibrate", tmp_path)
    assert "int8" in done.stdout
    assert run_runtime(out, {"data": pixels((2, 1, 384, 384))})[0].shape[-1] == 7


def test_caffe_without_weights_is_refused(cli, tmp_path, shared_data):
    source = shared_data / "caffe/nets/lenet/lenet.prototxt"
    assert "--weights" in cli("optimize", source, "-o", tmp_path / "b.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("model", "name", "shape", "options"),
    [
        ("espcn/ESPCN_x2.pb", "IteratorGetNext", (2, 45, 60, 1), []),
        ("fsrcnn/FSRCNN_x2.pb", "IteratorGetNext", (1, 45, 60, 1), []),
        ("fsrcnn/FSRCNN-small_x2.pb", "IteratorGetNext", (2, 45, 60, 1), []),
        ("kws/CNN_S.pb", "Mfcc", (1, 49, 10), ["--shape", "Mfcc=1x49x10"]),
        ("kws/DS_CNN_S.pb", "Mfcc", (1, 49, 10), ["--shape", "Mfcc=1x49x10"]),
        ("opencv_face_detector/opencv_face_detector_uint8.pb", "data", (1, 300, 300, 3), []),
    ],
)
def test_trained_tensorflow_models(cli, tmp_path, shared_data, model, name, shape, options):
    source, out = shared_data / "tf" / model, tmp_path / "b.onnx"
    export(cli, source, out, "--inputs", name, *options)
    assert_same(cli, source, out, pixels(shape), "--inputs", name)
    # Noise drives ESPCN's sums into the hundreds, where Winograd's rounding would pass 1e-4.
    assert_same(cli, source, out, seeded(*shape), "--inputs", name, "--algorithms", "direct")


def layer_cases(folder):
    """Each model, with a shape for its input where it states none."""
    for file in sorted(folder.glob("tf/*.pb")):
        case = file.name.rsplit("_", 1)[0]
        if case != "defun_dropout":  # which calls a function that the file lacks
            x = np.load(file.with_name(f"{case}_in.npy"))
            is_nchw = x.ndim == 4 and case != "conv_pool_nchw"
            yield file, (x.transpose(0, 2, 3, 1) if is_nchw else x).shape
    for file in sorted(folder.glob("caffe/*.prototxt")):
        yield file, (4, 5)


def test_layer_cases(cli, tmp_path, shared_data, subtests):
    out = tmp_path / "b.onnx"
    for source, shape in layer_cases(shared_data / "layer-tests"):
        with subtests.test(source.name):
            ports = lamina.load(source).inputs
            unstated = [port.name for port in ports if port.shape == (None,) * 4]
            export(
                cli,
                source,
                out,
                *(f"--shape={name}={'x'.join(map(str, shape))}" for name in unstated),
            )
            feed = {}
            for port in ports:
                sizes = shape if None in port.shape and port.dtype != bool else port.shape
                feed[port.name] = np.array(False) if port.dtype == bool else pixels(sizes)
            expected = lamina.load(source, threads=1).run(feed).values()
            for got, want in zip(run_runtime(out, feed), expected, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
