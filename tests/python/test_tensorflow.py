"""Whole graphs against TensorFlow itself: Keras models, plans, gradients and pictures."""

import numpy as np
import onnx
import pytest
import tensorflow_reference as reference
from PIL import Image
from tensorflow_reference import SHAPE, assert_close, conv, noise, statistics, tf, weights
from training_sets import write_pictures

import lamina

raw = tf.raw_ops
v1 = tf.compat.v1


def keras_model(size=(None, 24, 20, 3)):
    """The blocks of the usual classifiers and segmenters."""
    layers = tf.keras.layers
    x = picture = layers.Input(batch_shape=size)
    x = layers.Conv2D(8, 3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(layers.Rescaling(0.5)(x)))
    x = skip = layers.ReLU(6.0)(layers.BatchNormalization()(x))
    x = layers.Activation("swish")(
        layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x))
    )
    gate = layers.Reshape((1, 1, 8))(layers.GlobalAveragePooling2D()(x))
    x = x * layers.Conv2D(8, 1, activation="sigmoid")(layers.Conv2D(2, 1, activation="relu")(gate))
    x = layers.ReLU()(layers.Conv2D(8, 3, padding="same", dilation_rate=2)(x) + skip)
    x = layers.Conv2D(8, 3, padding="same", groups=2)(x)
    x = layers.PReLU(shared_axes=[1, 2])(layers.SeparableConv2D(8, 3, padding="same")(x))
    x = x + layers.Dense(8)(layers.Dense(16, activation="gelu")(layers.LayerNormalization()(x)))
    low = layers.Conv2DTranspose(4, 3, 2, padding="same")(layers.MaxPooling2D()(x))
    x = layers.Concatenate()([x, low, layers.UpSampling2D()(layers.AveragePooling2D(2)(x))])
    x = layers.Dropout(0.5)(layers.Flatten()(layers.Cropping2D(1)(x)))
    model = tf.keras.Model(picture, layers.Dense(5)(x))
    model.set_weights(
        [
            abs(noise(*w.shape, seed=i)) + 0.5
            if "variance" in w.path
            else noise(*w.shape, seed=i) / 3
            for i, w in enumerate(model.weights)
        ]
    )
    return model


@pytest.mark.parametrize("file", ["keras.pb", "keras.pbtxt"])
def test_keras_model(file, tmp_path):
    keras = keras_model()
    graph = reference.freeze(keras)
    model = lamina.load(reference.save(graph, tmp_path / file), threads=1)
    assert [each.name for each in model.inputs + model.outputs] == ["x", "Identity"]
    for batch in (1, 3):
        x = noise(batch, 24, 20, 3)
        assert_close(model.run({"x": x})["Identity"], keras(x).numpy())
    kernels = [row["kernel"] for row in model.profile(runs=1).to_dict()["layers"]]
    assert not [kernel for kernel in kernels if "reference" in kernel]
    assert any("layer norm" in kernel for kernel in kernels)
    assert any("resize" in kernel for kernel in kernels)


def test_a_graph_plans_like_its_onnx_twin(tmp_path):
    def network(x):
        x = conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), padding="VALID")
        x = tf.nn.relu(v1.nn.fused_batch_norm(x, *statistics(), is_training=False)[0])
        x = tf.nn.relu(tf.nn.bias_add(conv(x), weights(4)) + x)
        x = tf.concat([conv(x, 3, 1), conv(x, 5, 1), tf.nn.max_pool2d(x, 3, 1, "SAME")], 3)
        return tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ weights(12, 7))

    twin = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        twin (float[2, 9, 8, 4] x) => (float[2, 7] y) {
            picture = Transpose<perm = [0, 3, 1, 2]>(x)
            a = Conv<pads = [1, 1, 1, 1]>(picture, w)
            b = BatchNormalization(a, v, v, v, v)
            c = Relu(b)
            d = Conv<pads = [1, 1, 1, 1]>(c, w, v)
            e = Add(d, c)
            f = Relu(e)
            g = Conv(f, three)
            h = Conv(f, five)
            i = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(f)
            j = Concat<axis = 1>(g, h, i)
            k = GlobalAveragePool(j)
            l = Flatten(k)
            m = Gemm(l, dense)
            y = Softmax(m)
        }""")
    shapes = {
        "w": (4, 4, 3, 3),
        "v": (4,),
        "three": (3, 4, 1, 1),
        "five": (5, 4, 1, 1),
        "dense": (12, 7),
    }
    twin.graph.initializer.extend(
        onnx.numpy_helper.from_array(abs(noise(*shape)), name) for name, shape in shapes.items()
    )
    onnx.save(twin, tmp_path / "twin.onnx")
    reference.save(reference.trace(network, SHAPE), tmp_path / "graph.pb")
    ours, twins = (
        lamina.load(tmp_path / file, threads=1).profile(runs=1).to_dict()["layers"]
        for file in ("graph.pb", "twin.onnx")
    )
    for key in ("kernel", "flops", "allocated_bytes"):
        assert [row[key] for row in ours] == [row[key] for row in twins]
    assert [(row["name"], row["shapes"]) for row in ours[2:4]] == [
        ("Conv2D_2", [[2, 9, 8, 3], [2, 9, 8, 5]]),
        ("MaxPool2d", [[2, 9, 8, 4]]),
    ]


def test_gradients_reach_the_constants_in_their_own_layout(tmp_path):
    def network(x):
        y = tf.nn.conv2d(x, tf.constant(noise(3, 2, 4, 5), name="filter"), 2, "SAME")
        return tf.tanh(tf.nn.bias_add(y, tf.constant(noise(5), name="bias")) / 4)

    def gradients(x):
        y = network(x)
        sources = [x, *(x.graph.get_tensor_by_name(f"{name}:0") for name in ("filter", "bias"))]
        for name, gradient in zip(("x", "filter", "bias"), tf.gradients(y, sources, dy)):
            tf.identity(gradient, f"d{name}")
        return y

    feed, dy = {"x": noise(*SHAPE)}, noise(2, 5, 4, 5)
    expected = reference.run(reference.trace(gradients, SHAPE), feed, ["dx", "dfilter", "dbias"])
    model = lamina.load(reference.save(reference.trace(network, SHAPE), tmp_path / "net.pb"))
    actual = model.gradients(feed, {"y": dy})
    for name, gradient in expected.items():
        assert_close(actual[name[1:]], gradient)


def test_a_spelt_out_batch_norm_keeps_its_statistics(cli, tmp_path):
    """Trained like a weight, the small variance would fall below 0 within a few steps."""
    values = {
        "mean": noise(4),
        "variance": [1e-4, 1e-4, 90, 90],
        "shift": noise(4),
        "scale": [1] * 4,
    }

    def network(x):
        norm = [tf.constant(value, tf.float32, name=name) for name, value in values.items()]
        y = tf.nn.batch_normalization(reference.conv(x), *norm, 1e-3)
        return tf.reduce_mean(tf.tanh(y), (1, 2)) @ reference.weights(4, 5)

    path = reference.save(reference.trace(network, (1, 10, 10, 3)), tmp_path / "net.pb")
    gradients = lamina.load(path).gradients({"x": noise(1, 10, 10, 3)}, {"y": noise(1, 5)})
    assert values.keys() & gradients.keys() == {"shift", "scale"}
    write_pictures(tmp_path / "pictures")
    cli("train", path, "--data", tmp_path / "pictures", "-o", tmp_path, "--threads", 1)
    report = cli("run", tmp_path / "model_iter_100.onnx", tmp_path / "pictures/blue/0.png")
    assert "blue" in report.stdout.splitlines()[-3]


def test_a_graph_that_decodes_pictures_takes_them_as_they_are(cli, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    with tf.Graph().as_default() as graph:
        decoded = raw.DecodeJpeg(contents=tf.constant(b"", name="DecodeJpeg/contents"), channels=3)
        batch = tf.expand_dims(tf.cast(decoded, tf.float32), 0)
        x = tf.multiply(raw.ResizeBilinear(images=batch, size=[16, 16]) - 128, 1 / 128, "Mul")
        tf.reduce_mean(conv(x, 6), [1, 2], name="scores")
    path = reference.save(graph.as_graph_def(), tmp_path / "graph.pb")
    expected = reference.run(graph.as_graph_def(), {"DecodeJpeg": pixels}, ["scores"])["scores"]

    cli("run", path, tmp_path / "picture.png", "--save", tmp_path / "out")
    [saved] = (tmp_path / "out").rglob("*.npy")
    assert_close(np.load(saved), expected)
    assert_close(
        lamina.load(path, inputs=["DecodeJpeg:0"]).run({"DecodeJpeg": pixels})["scores"], expected
    )
    assert lamina.load(path, inputs=["Mul"]).inputs[0].shape == (1, 16, 16, 3)


def test_pictures_arrive_as_nhwc_in_an_input_of_no_shape(cli, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    graph = reference.trace(
        lambda x: tf.reduce_mean(tf.nn.conv2d(x - 117, weights(3, 3, 3, 6), 1, "SAME"), [1, 2]),
        None,
    )
    path = reference.save(graph, tmp_path / "graph.pb")
    cli("run", path, tmp_path / "picture.png", "--preprocess", "raw", "--save", tmp_path / "out")
    [saved] = (tmp_path / "out").rglob("*.npy")
    assert_close(np.load(saved), reference.run(graph, {"x": pixels[None]}, ["y"])["y"])
