"""Writes frozen graphs with TensorFlow, and runs them there."""

import os

import numpy as np
import pytest

# oneDNN's kernels stand in for TensorFlow's own, and round some ops differently.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
tf = pytest.importorskip("tensorflow")

SHAPE = (2, 9, 8, 4)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def weights(*shape, seed=0):
    return tf.constant(noise(*shape, seed=seed))


def conv(x, channels=4, kernel=3, strides=1, padding="SAME", seed=0, **options):
    filters = weights(kernel, kernel, x.shape[3], channels, seed=seed)
    return tf.nn.conv2d(x, filters, strides, padding, **options)


def statistics():
    return [weights(4, seed=1), weights(4, seed=2), weights(4, seed=3), weights(4, seed=4) ** 2]


def trace(function, shape):
    """The graph of `function`, from the input "x" to the output "y"."""
    with tf.Graph().as_default() as graph:
        tf.identity(function(tf.compat.v1.placeholder(tf.float32, shape, "x")), "y")
    return graph.as_graph_def()


def freeze(model):
    """The graph of a Keras model, from the input "x" to the output "Identity"."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = tf.function(lambda x: model(x, training=False), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec(model.input_shape, name="x"))
    return convert_variables_to_constants_v2(concrete).graph.as_graph_def()


def save(graph, path):
    path.write_bytes(str(graph).encode() if path.suffix == ".pbtxt" else graph.SerializeToString())
    return path


def read(path):
    return tf.compat.v1.GraphDef.FromString(path.read_bytes())


def run(graph, feed, outputs):
    def tensor(name):
        return name if ":" in name else f"{name}:0"

    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")
        return session.run(
            {name: tensor(name) for name in outputs},
            {tensor(name): value for name, value in feed.items()},
        )


def assert_close(actual, expected, tolerance=1e-4):
    """Holds every element to `tolerance` of the largest."""
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    scale = np.abs(expected.astype(np.float64)).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
