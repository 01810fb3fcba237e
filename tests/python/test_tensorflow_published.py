"""Other people's TensorFlow graphs, against their stored outputs or TensorFlow itself."""

import numpy as np
import pytest
import tensorflow_reference as reference
from PIL import Image
from tensorflow_reference import assert_close, noise

import lamina

# What is refused, and the message. Each .pbtxt is for OpenCV, which takes the weights from the .pb.
REFUSED = {
    "layer-tests/tf/batch_norm_text_net.pbtxt": "a .pbtxt for OpenCV",
    "layer-tests/tf/keras_relu6_net.pbtxt": "a .pbtxt for OpenCV",
    "tf/opencv_face_detector/opencv_face_detector.pbtxt": "a .pbtxt for OpenCV",
    # An op of OpenCV's own.
    "layer-tests/tf/flatten_net.pbtxt": "unsupported ops: Flatten in 'flatten'",
    # A call of a function that the file lacks, so TensorFlow refuses it too.
    "layer-tests/tf/defun_dropout_net.pb": "Dropout in .*--outputs conv2d/BiasAdd\\.",
    # A loop, and shapes that depend on the data.
    "tf/mtcnn/mtcnn.pb": "unsupported ops: CropAndResize in .* Enter in .* NextIteration in",
    # Audio decoding. The networks behind it run below.
    "tf/kws/CNN_S.pb": "DecodeWav in 'decoded_sample_data'.*--inputs Mfcc$",
    "tf/kws/DS_CNN_S.pb": "DecodeWav in 'decoded_sample_data'.*--inputs Mfcc$",
}


@pytest.mark.parametrize("file", REFUSED)
def test_refused(file, shared_data):
    with pytest.raises(lamina.Error, match=REFUSED[file]):
        lamina.load(shared_data / file)


def test_layer_cases(shared_data, subtests):
    files = sorted((shared_data / "layer-tests/tf").glob("*.pb"))
    assert len(files) > 40
    for file in files:
        if str(file.relative_to(shared_data)) in REFUSED:
            continue
        case = file.name.rsplit("_", 1)[0]
        with subtests.test(case):
            x, y = (np.load(file.with_name(f"{case}_{end}.npy")) for end in ("in", "out"))
            if case != "conv_pool_nchw":  # pictures are stored as NCHW
                x, y = (a.transpose(0, 2, 3, 1) if a.ndim == 4 else a for a in (x, y))
            model = lamina.load(file, threads=1)
            feed = {
                each.name: np.array(False) if each.name == "isTraining" else x.astype(np.float32)
                for each in model.inputs
            }
            [actual] = model.run(feed).values()
            # The stored halves were rounded after every op.
            assert_close(actual, y.astype(np.float32), 2e-3 if case.startswith("fp16") else 1e-4)


def test_text_graph_with_two_inputs(shared_data):
    a, b = noise(2, 3), noise(2, 3, seed=1)
    model = lamina.load(shared_data / "layer-tests/tf/two_inputs_net.pbtxt")
    assert_close(model.run({"first_input": a, "second_input": b})["add"], a + b)


def without_tiny_ranges(path):
    """Weights that are all zero may be quantised up to the least normal float. TensorFlow flushes
    the step between such levels to zero and gives NaN, so it gets a range that it can divide."""
    graph = reference.read(path)
    for node in graph.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            if tensor.tensor_content == np.finfo(np.float32).tiny.tobytes():
                tensor.tensor_content = np.float32(1e-30).tobytes()
    return graph


@pytest.mark.parametrize(
    ("file", "name", "shape"),
    [
        ("espcn/ESPCN_x2.pb", "IteratorGetNext", (1, 45, 60, 1)),
        ("fsrcnn/FSRCNN_x2.pb", "IteratorGetNext", (1, 45, 60, 1)),
        ("fsrcnn/FSRCNN-small_x2.pb", "IteratorGetNext", (2, 45, 60, 1)),
        ("kws/CNN_S.pb", "Mfcc", (1, 49, 10)),
        ("kws/DS_CNN_S.pb", "Mfcc", (1, 49, 10)),
        ("opencv_face_detector/opencv_face_detector_uint8.pb", "data", (1, 300, 300, 3)),
    ],
)
def test_trained_model(file, name, shape, shared_data):
    path = shared_data / "tf" / file
    if name == "Mfcc":
        x = noise(*shape)
    else:
        picture = Image.open(min((shared_data / "imagenet-500").glob("*.jpg")))
        picture = picture.convert("RGB" if shape[3] == 3 else "L").resize(shape[2:0:-1])
        x = np.resize(np.asarray(picture, np.float32), shape)
        x = x - 117 if name == "data" else x / 255
    model = lamina.load(path, inputs=[name], threads=1)
    actual = model.run({name: x})
    for output, expected in reference.run(without_tiny_ranges(path), {name: x}, actual).items():
        assert_close(actual[output], expected)
    rows = model.profile({name: x}, runs=1).to_dict()["layers"]
    assert not [row["name"] for row in rows if "reference" in row["kernel"]]
