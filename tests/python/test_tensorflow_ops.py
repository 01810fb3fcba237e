"""Single ops against TensorFlow itself."""

import numpy as np
import pytest
import tensorflow_reference as reference
from tensorflow_reference import SHAPE, assert_close, conv, noise, statistics, tf, weights

import lamina

raw = tf.raw_ops
v1 = tf.compat.v1


def dequantized(dtype, shape=(3, 3, 4, 5), low=-0.7, high=1.1, **options):
    limits = np.iinfo({tf.quint8: "u1", tf.qint8: "i1"}[dtype])
    levels = np.random.default_rng(0).integers(limits.min, limits.max + 1, shape, limits.dtype)
    return raw.Dequantize(
        input=tf.constant(levels, dtype), min_range=low, max_range=high, **options
    )


def in_blocks(x, paddings, crops, between=lambda y: y):
    spread = tf.space_to_batch(x, [2, 3], paddings)
    return tf.batch_to_space(between(conv(spread, kernel=2, padding="VALID")), [2, 3], crops)


def prelu_by_abs(x):
    return tf.nn.relu(x) + weights(4) * (x - abs(x)) * 0.5


def in_phase(x, phase):
    condition = v1.placeholder_with_default(phase, [])
    off, on = raw.Switch(data=x, pred=condition)
    return raw.Merge(inputs=[tf.nn.relu(off), tf.tanh(on)]).output


def halves(x):
    return tf.split(tf.function(conv, autograph=False)(x) + x, 2, 3)


def resize(op, size, **options):
    return lambda x: op(images=x, size=size, **options)


OPS = {
    "activations": lambda x: tf.stack(
        [f(x) for f in (abs, tf.math.ceil, tf.nn.elu, tf.math.erf, tf.math.erfc, tf.floor)]
        + [f(x) for f in (tf.negative, tf.nn.relu6, tf.round, tf.nn.selu, tf.sigmoid, tf.sign)]
        + [f(x) for f in (tf.nn.softplus, tf.nn.softsign, tf.tanh, tf.nn.leaky_relu, tf.nn.gelu)]
    ),
    "powers": lambda x: tf.stack(
        [f(abs(x) + 1) for f in (tf.math.rsqrt, tf.sqrt, tf.math.log, tf.math.reciprocal)]
        + [tf.exp(-abs(x)), tf.square(x / 8), (abs(x) + 1) ** 0.3]
    ),
    "broadcasts": lambda x: tf.add_n(
        [
            x * weights(4),
            x - weights(8, 1),
            weights(9, 1, 4) + x,
            tf.maximum(x, weights(2, 1, 1, 1)),
        ]
    ),
    "floor division": lambda x: (
        x // 3.0 + x % 3.0 + tf.cast(tf.cast(x, tf.int32) // -2, tf.float32)
    ),
    "comparisons": lambda x: tf.stack(
        [(x < 1) & (x >= -2), (x > 3) | ~(x <= 0), tf.not_equal(x, 0)]
    ),
    "select": lambda x: v1.where([True, False], x, -x) + tf.where(x > 0, x, weights(4)),
    "clip": lambda x: raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0),
    "clip with crossed bounds": lambda x: raw.ClipByValue(
        t=x, clip_value_min=2.0, clip_value_max=1.0
    ),
    "relu6 in parts": lambda x: tf.maximum(tf.minimum(tf.nn.relu(x), 6.0), 0.0),
    "leaky relu in parts": lambda x: tf.maximum(0.1 * x, x) + tf.maximum(x, x * 1.5),
    "prelu by abs": prelu_by_abs,
    "prelu by relu": lambda x: tf.nn.relu(x) - weights(9, 8, 4) * tf.nn.relu(-x),
    "prelu by minimum": lambda x: weights(4) * tf.minimum(0.0, x) + tf.nn.relu(x),
    "softmax": lambda x: tf.nn.softmax(x) + tf.nn.log_softmax(x) / 30,
    "mean": lambda x: tf.reduce_mean(x, [1, 2]),
    "reductions": lambda x: (
        tf.reduce_max(x, -1, True) + tf.reduce_sum(x, [0, 1], True) + tf.reduce_min(x)
    ),
    "reduction of nothing": lambda x: tf.reduce_prod(x, []),
    "argmax": lambda x: tf.argmax(x, 3, tf.int32) - tf.argmin(x, -1, tf.int32),
    "conv, strided": lambda x: conv(x, 5, 4, [2, 3]),
    "conv, dilated": lambda x: conv(x, dilations=[2, 3]),
    "conv, explicit padding": lambda x: conv(x, padding=[[0, 0], [1, 2], [3, 0], [0, 0]]),
    "conv, grouped": lambda x: tf.nn.conv2d(x, weights(3, 3, 2, 6), 1, "SAME"),
    "conv, many weights": lambda x: conv(conv(x, 37), 21),
    "conv, run-time filter": lambda x: tf.nn.conv2d(x, tf.reshape(x, [3, 3, 4, 16]), 1, "VALID"),
    "conv, padded first": lambda x: conv(
        tf.pad(x, [[0, 0], [0, 1], [2, 1], [0, 0]]), padding="VALID"
    ),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 2, 4, 3), [1, 2, 2, 1], "SAME"),
    "atrous": lambda x: tf.nn.atrous_conv2d(x, weights(3, 3, 4, 5), 3, "SAME"),
    "atrous, cropped past the padding": lambda x: in_blocks(x, [[1, 0], [0, 1]], [[2, 1], [1, 2]]),
    "blocks around two ops": lambda x: in_blocks(x, [[1, 0], [0, 1]], [[0, 1], [1, 0]], tf.nn.relu),
    "transposed, same": lambda x: tf.nn.conv2d_transpose(x, weights(3, 4, 5, 4), [2, 17, 16, 5], 2),
    "transposed, valid": lambda x: tf.nn.conv2d_transpose(
        x, weights(2, 3, 5, 4), [2, 28, 26, 5], 3, "VALID"
    ),
    "transposed, small kernel": lambda x: tf.nn.conv2d_transpose(
        x, weights(1, 1, 5, 4), [2, 18, 16, 5], 2
    ),
    # TensorFlow gives every item of a batch the result of the first in these two.
    "fused pad": lambda x: raw.FusedPadConv2D(
        input=x[:1],
        paddings=[[0, 0], [1, 2], [2, 1], [0, 0]],
        filter=weights(3, 3, 4, 2),
        mode="REFLECT",
        strides=[1, 1, 1, 1],
        padding="VALID",
    ),
    "fused resize": lambda x: raw.FusedResizeAndPadConv2D(
        input=x[:1],
        size=[12, 13],
        paddings=[[0, 0], [1, 1], [1, 1], [0, 0]],
        filter=weights(3, 3, 4, 2),
        mode="SYMMETRIC",
        strides=[1, 1, 1, 1],
        padding="VALID",
    ),
    "pools": lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME") + tf.nn.avg_pool2d(x, [2, 3], 2, "SAME"),
    "lrn": lambda x: tf.nn.lrn(x, 1, 2.0, 0.1, 0.75) + tf.nn.lrn(x),
    "batch norm": lambda x: v1.nn.fused_batch_norm(x, *statistics(), is_training=False)[0],
    "batch norm, training": lambda x: v1.nn.fused_batch_norm(x, *statistics()[:2])[0],
    "layer norm": lambda x: tf.nn.batch_normalization(
        x, *tf.nn.moments(x, [3], keepdims=True), *statistics()[:2], 1e-3
    ),
    "repeats": lambda x: tf.repeat(tf.repeat(x, 3, 1), 2, 2),
    "tensordot": lambda x: tf.tensordot(x, weights(4, 5), 1),
    "matmul": lambda x: tf.matmul(tf.reshape(x, [2, -1]), weights(288, 33)),
    "matmul, transposed": lambda x: tf.matmul(x[0, 0], weights(3, 8), True, True),
    "batch matmul": lambda x: tf.matmul(x, x, adjoint_b=True) @ weights(8, 3),
    "blocks of pixels": lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(conv(x, 18), 3), 3),
    "depth to space": lambda x: tf.nn.depth_to_space(conv(x, 8), 2),
    "concat": lambda x: tf.concat([tf.concat([x, x * 2], 1), tf.concat([-x, x], 1)], -1),
    "old concat": lambda x: raw.Concat(concat_dim=2, values=[x, weights(2, 9, 1, 4)]),
    "split": lambda x: tf.split(x, 2, 3)[1] * tf.split(x, [1, -1, 1], -1)[1],
    "unpack": lambda x: tf.stack(tf.unstack(x, axis=3)[::-1], 1),
    "strided slice": lambda x: x[-1, None, 7:1:-2, ..., 1:],
    "empty slice": lambda x: tf.concat([x[:, -20::-1], x[:, 5:2], x[:, 20::-3]], 1),
    "slice": lambda x: tf.slice(x, [1, 2, 0, 1], [1, -1, 5, 2]),
    "gather": lambda x: tf.reverse(tf.gather(x, [2, 0, 2], axis=3), [1, -1]),
    "pad": lambda x: tf.pad(x, [[1, 0], [0, 2], [1, 1], [0, 3]], constant_values=2.5),
    "reflect": lambda x: tf.pad(x, [[0, 0], [3, 2], [1, 4], [0, 0]], "REFLECT"),
    "symmetric": lambda x: tf.pad(x, [[0, 0], [3, 2], [0, 4], [1, 0]], "SYMMETRIC"),
    "tile": lambda x: tf.tile(tf.squeeze(tf.expand_dims(x, -2)), [1, 2, 1, 3]),
    "transposes": lambda x: tf.transpose(tf.transpose(x, [0, 2, 3, 1]) + 1, [0, 3, 1, 2]),
    "shape arithmetic": lambda x: (
        tf.reshape(x, [tf.shape(x)[0], tf.reduce_prod(tf.shape(x)[1:]) // 4, -1])
        + tf.cast(tf.range(tf.rank(x)), tf.float32)
        + tf.fill([tf.size(x) // 8, 1], 2.0)
    ),
    "like": lambda x: raw.ZerosLike(x=x) + raw.OnesLike(x=x) + tf.broadcast_to(x[0], SHAPE),
    "half weights": lambda x: x * tf.cast(tf.constant(noise(4), tf.float16), tf.float32),
    "short constant": lambda x: x * v1.constant([1.0, 2.0], shape=[8, 4]),
    "nested calls": lambda x: tf.function(halves, autograph=False)(x * 2)[1],
    "phase off": lambda x: in_phase(x, False),
    "phase on": lambda x: in_phase(x, True),
    **{
        f"dequantize {mode} {dtype.name}": lambda x, m=mode, t=dtype: tf.nn.conv2d(
            x, dequantized(t, mode=m), 1, "SAME"
        )
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
        for dtype in (tf.quint8, tf.qint8)
    },
    "dequantize by channel": lambda x: (
        x
        * dequantized(
            tf.qint8,
            (8, 4),
            [-1.0, -2, -3, -4],
            [4.0, 3, 2, 1],
            mode="SCALED",
            axis=1,
            narrow_range=True,
        )
    ),
    **{
        f"{op.__name__} {size} {grid}": resize(op, size, **({grid: True} if grid else {}))
        for op in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
        for size in ([18, 13], [1, 5], [369, 328])
        for grid in ("", "align_corners", "half_pixel_centers")
    },
}


@pytest.mark.parametrize("name", OPS)
def test_op(name, tmp_path):
    """Each op alone, and between convolutions, where it works on NCHW."""

    def between_convolutions(x):
        y = OPS[name](conv(x, seed=1))
        is_picture = y.dtype == tf.float32 and y.shape.rank == 4 and y.shape[3] is not None
        return conv(y, 3, 1) if is_picture else y

    feed = {"x": noise(*SHAPE)}
    for function, file in ((OPS[name], "alone.pbtxt"), (between_convolutions, "between.pb")):
        graph = reference.trace(function, SHAPE)
        model = lamina.load(reference.save(graph, tmp_path / file), threads=1)
        assert_close(model.run(feed)["y"], reference.run(graph, feed, ["y"])["y"])


@pytest.mark.parametrize(
    ("ops", "operands", "plain"),
    [
        (["BiasAdd", "Relu6"], 1, lambda y, b: tf.nn.relu6(y + b[0])),
        (["BiasAdd", "LeakyRelu"], 1, lambda y, b: tf.nn.leaky_relu(y + b[0])),
        (
            ["FusedBatchNorm", "Elu"],
            4,
            lambda y, b: tf.nn.elu(
                v1.nn.fused_batch_norm(y, *b, epsilon=1e-4, is_training=False)[0]
            ),
        ),
    ],
)
def test_fused_convolution(ops, operands, plain, tmp_path):
    def with_operands(x):
        y = conv(x)
        for index, value in enumerate(statistics()):
            tf.identity(value, f"operand{index}")
        return y

    graph = reference.trace(with_operands, SHAPE)
    node = next(node for node in graph.node if node.op == "Conv2D")
    node.op = "_FusedConv2D"
    node.input.extend(f"operand{index}" for index in range(operands))
    node.attr["fused_ops"].list.s.extend(op.encode() for op in ops)
    node.attr["num_args"].i = operands
    feed = {"x": noise(*SHAPE)}
    unfused = reference.trace(lambda x: plain(conv(x), statistics()), SHAPE)
    actual = lamina.load(reference.save(graph, tmp_path / "fused.pb")).run(feed)
    assert_close(actual["y"], reference.run(unfused, feed, ["y"])["y"])
