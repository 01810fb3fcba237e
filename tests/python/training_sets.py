"""Small sets of pictures, and Caffe networks that learn them."""

import numpy as np
from PIL import Image

CLASSES = ["blue", "grün", "red one"]


def write_pictures(folder, count=12, side=12, seed=0):
    """Writes noisy pictures of each class's colour, and Caffe's list of them."""
    random = np.random.default_rng(seed)
    lines = []
    for index in range(count):
        for label, name in enumerate(CLASSES):
            pixels = random.integers(0, 150, (side, side, 3), np.uint8)
            pixels[..., 2 - label] += 100
            path = folder / name / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
            lines.append(f"{path} {label}\n")
    listing = folder.with_suffix(".txt")
    listing.write_text("".join(lines), "utf-8")
    return listing


def layer(name, kind, bottoms, settings="", top=None):
    wires = " ".join(f"bottom: '{bottom}'" for bottom in bottoms.split())
    return f"layer {{ name: '{name}' type: '{kind}' {wires} top: '{top or name}' {settings} }}\n"


def data_layer(source, phase, batch, shuffle=False, transform=""):
    settings = f"source: '{source}' batch_size: {batch}"
    if source.is_dir():
        kind, settings = "Data", f"data_param {{ {settings} backend: LMDB }}"
    else:
        kind, settings = "ImageData", f"image_data_param {{ {settings} shuffle: {shuffle:d} }}"
    transform = transform or "mean_value: [100, 110, 120]"
    return (
        f"layer {{ name: 'data' type: '{kind}' top: 'data' top: 'label' {settings} "
        f"include {{ phase: {phase} }} transform_param {{ scale: 0.02 {transform} }} }}\n"
    )


def body(batch_norm=True, dropout=False):
    """Has two losses, a frozen bias, a shared blob and several multipliers."""
    fillers = "weight_filler { type: 'xavier' } bias_filler { type: 'gaussian' std: 0.1 }"

    def conv(name, bottom, params, bias=True):
        settings = f"num_output: 8 kernel_size: 3 pad: 1 bias_term: {bias:d} {fillers}"
        return layer(name, "Convolution", bottom, f"{params} convolution_param {{ {settings} }}")

    def dense(name, bottom, params=""):
        settings = f"{params} inner_product_param {{ num_output: 3 {fillers} }}"
        return layer(name, "InnerProduct", bottom, settings)

    layers = [conv("conv1", "data", "param { lr_mult: 0.5 decay_mult: 2 }", bias=False)]
    if batch_norm:
        moving = "batch_norm_param { moving_average_fraction: 0.9 }"
        layers.append(layer("norm", "BatchNorm", "conv1", moving, "conv1"))
        layers.append(layer("scale", "Scale", "conv1", "scale_param { bias_term: true }", "conv1"))
    layers += [
        layer("relu1", "PReLU", "conv1"),
        layer("pool1", "Pooling", "relu1", "pooling_param { kernel_size: 3 stride: 2 }"),
        dense("side", "pool1"),
        layer("side_loss", "SoftmaxWithLoss", "side label", "loss_weight: 0.3"),
        conv("conv2", "pool1", "param { name: 'twice' } param { lr_mult: 0 }"),
        layer("tanh", "TanH", "conv2"),
        conv("conv3", "tanh", "param { name: 'twice' } param { lr_mult: 2 decay_mult: 0 }"),
        layer("sum", "Eltwise", "conv3 pool1"),
        layer("relu2", "ReLU", "sum", top="sum"),
        layer("drop", "Dropout", "sum", top="sum") if dropout else "",
        dense("scores", "sum"),
        layer("accuracy", "Accuracy", "scores label", "include { phase: TEST }"),
        layer("loss", "SoftmaxWithLoss", "scores label"),
    ]
    return "".join(layers)


def write_solver(folder, net, settings):
    """Its snapshots are named like the folder's `model`."""
    folder.mkdir(exist_ok=True)
    (folder / "net.prototxt").write_text(net, "utf-8")
    solver = folder / "solver.prototxt"
    solver.write_text(
        f"net: '{folder}/net.prototxt' snapshot_prefix: '{folder}/model' solver_mode: CPU\n"
        + settings
    )
    return solver
