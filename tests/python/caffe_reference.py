"""Runs a network in the real Caffe. It is started by Caffe's own Python, which may be 3.6.

usage: caffe_reference.py PROTOTXT FOLDER SHAPE [CAFFEMODEL]

FOLDER receives inputs.npz, outputs.npz and, if no weights were given, random.caffemodel. If the
definition has force_backward, it also receives the logits' gradients in output_gradients.npz, and
those of the input and the blobs in gradients.npz. The random weights are then clear of ties.
"""

import itertools
import sys
from pathlib import Path

import caffe
import numpy as np
from caffe.proto import caffe_pb2
from google.protobuf import text_format

random = np.random.RandomState(1)

MARGIN = 1e-4  # of activations with a deviation near 1, and far above their rounding errors


def without_databases(prototxt, shape, path):
    """Copies the definition to `path`, with an Input in place of each data layer."""
    definition = text_format.Merge(Path(prototxt).read_text(), caffe_pb2.NetParameter())
    for layer in definition.layer:
        if layer.type in ("Data", "MemoryData"):
            layer.type = "Input"
            batch = layer.data_param.batch_size or layer.memory_data_param.batch_size
            layer.input_param.shape.add().dim.extend([batch, *shape[1:]])
            layer.input_param.shape.add().dim.append(batch)
    Path(path).write_text(str(definition))
    return definition


def fill(blob, low, high):
    blob.data[...] = random.uniform(low, high, blob.data.shape)


def randomise(net):
    """Gives each layer random blobs, scaled so that its output has a deviation near 1."""
    for index, (name, layer) in enumerate(zip(net._layer_names, net.layers)):
        blobs = list(layer.blobs)
        weighted = layer.type in ("Convolution", "Deconvolution", "InnerProduct")
        for blob in blobs:
            fill(blob, -0.5, 0.5)
        if layer.type == "BatchNorm":
            fill(blobs[1], 2, 4)
            blobs[2].data[...] = 3
        elif layer.type == "Scale" and blobs:
            fill(blobs[0], 0.5, 1.5)
        net._forward(index, index)
        if weighted:
            top = net.blobs[net.top_names[name][0]]
            deviation = top.data.std()
            for blob in [*blobs, top]:
                blob.data[...] /= deviation


def near_maxima(data, maxima, pooling):
    """The channels where a maximum barely wins. Equal values are zeros, or copies of one value."""
    size, stride, pad = pooling.kernel_size, pooling.stride, pooling.pad
    padded = np.pad(data, [(0, 0), (0, 0), (pad, size), (pad, size)], "constant")
    height, width = maxima.shape[2:]
    near = np.zeros(maxima.shape, bool)
    for top, left in itertools.product(range(size), repeat=2):
        gaps = maxima - padded[..., top::stride, left::stride][..., :height, :width]
        near |= (gaps > 0) & (gaps < MARGIN)
    return near.any((0, 2, 3))


def clear_ties(net, definition):
    """Shuffles filters until no ReLU or maximum is so near a tie that rounding could decide it."""
    poolings = {layer.name: layer.pooling_param for layer in definition.layer}
    filters = {}  # for each channel of a blob, the layer and filter that it comes from
    index = 0
    while index < len(net.layers):
        name, kind = net._layer_names[index], net.layers[index].type
        bottoms, tops = net.bottom_names[name], net.top_names[name]
        near = []
        if kind == "ReLU":
            near = (abs(net.blobs[bottoms[0]].data) < MARGIN).any((0, 2, 3))
        net._forward(index, index)
        if kind == "Pooling" and poolings[name].pool == caffe_pb2.PoolingParameter.MAX:
            near = near_maxima(net.blobs[bottoms[0]].data, net.blobs[tops[0]].data, poolings[name])
        if kind == "Convolution":
            sources = [(index, channel) for channel in range(net.blobs[tops[0]].channels)]
        else:
            sources = [source for bottom in bottoms for source in filters[bottom]]
        filters.update(dict.fromkeys(tops, sources))
        index += 1
        for layer, channel in itertools.compress(sources, near):
            random.shuffle(net.layers[layer].blobs[0].data[channel].reshape(-1))
            index = min(index, layer)


def save_gradients(net, logits, folder):
    given = random.standard_normal(net.blobs[logits].data.shape).astype(np.float32)
    net.blobs[logits].diff[...] = given
    net.backward(start=logits)  # the layer has the name of its top
    gradients = {net.inputs[0]: net.blobs[net.inputs[0]].diff}
    for name, blobs in net.params.items():
        gradients.update({f"{name}[{index}]": blob.diff for index, blob in enumerate(blobs)})
    np.savez(f"{folder}/output_gradients.npz", **{logits: given})
    np.savez(f"{folder}/gradients.npz", **gradients)


def main(prototxt, folder, shape, weights=None):
    shape = [int(size) for size in shape.split("x")]
    definition = without_databases(prototxt, shape, f"{folder}/net.prototxt")
    net = caffe.Net(f"{folder}/net.prototxt", caffe.TEST)
    inputs = {net.inputs[0]: random.standard_normal(shape).astype(np.float32)}
    if "label" in net.inputs:
        inputs["label"] = np.ones(shape[0], np.float32)
    for name, values in inputs.items():
        net.blobs[name].reshape(*values.shape)
        net.blobs[name].data[...] = values
    net.reshape()
    if weights:
        net.copy_from(weights)
    else:
        randomise(net)
        if definition.force_backward:
            clear_ties(net, definition)
        net.save(f"{folder}/random.caffemodel")

    logits = [
        net.bottom_names[name][0]
        for name, layer in zip(net._layer_names, net.layers)
        if layer.type in ("Softmax", "SoftmaxWithLoss")
    ]
    if "label" in net.outputs:
        del inputs["label"]
    elif "label" in inputs:
        # One right answer, so that the accuracy is not simply 0.
        inputs["label"][0] = net.blobs[logits[-1]].data[0].argmax()
    net.forward(**{name: inputs.get(name, net.blobs[name].data) for name in net.inputs})

    # A blob with several readers reaches them through a Split, under another name.
    sources = {
        top: net.bottom_names[name][0]
        for name, layer in zip(net._layer_names, net.layers)
        if layer.type == "Split"
        for top in net.top_names[name]
    }
    names = {sources.get(name, name) for name in logits} | set(net.outputs) - {"label"}
    np.savez(f"{folder}/inputs.npz", **inputs)
    np.savez(f"{folder}/outputs.npz", **{name: net.blobs[name].data for name in names})
    if definition.force_backward:
        save_gradients(net, logits[-1], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
