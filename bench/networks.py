"""torchvision's networks with seeded weights."""

import warnings
from pathlib import Path

import torch
import torchvision
from torch import nn


class MainOutput(nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives a segmentation network one tensor as its result, like a classifier."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.network(pictures)["out"]
        return scores


def create(name: str) -> nn.Module:
    models = torchvision.models
    network: nn.Module
    if name in models.list_models(models.segmentation):
        network = MainOutput(models.get_model(name, weights_backbone=None))
    elif name in ("googlenet", "inception_v3"):
        network = models.get_model(name, aux_logits=False, init_weights=False)
    elif name in models.list_models(models):
        network = models.get_model(name)
    else:
        raise ValueError(f"{name} is not a torchvision classifier or segmentation network")
    return network


def seeded(name: str, size: int) -> nn.Module:
    """A network whose output depends on its input and on every layer.

    With torchvision's own initial values the signal fades or explodes, and a wrong result could
    pass for a right one. So batch norms get random parameters and the statistics of a real pass.
    """
    torch.manual_seed(0)
    network = create(name).eval().requires_grad_(False)
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight)
        if hasattr(layer, "layer_scale"):
            layer.get_parameter("layer_scale").uniform_(0.1, 0.5)
    for norm in norms:
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.uniform_(0, 1.5)
        norm.momentum = 1
        norm.train()
    network(torch.randn(2, 3, size, size))
    for norm in norms:
        norm.get_buffer("running_var").add_(0.05)  # keeps a flat channel from magnifying rounding
    return network.eval()


def export(name: str, batch: int, size: int, path: Path, fold: bool = True) -> None:
    """Without `fold`, batch norms stay layers of their own, as training needs them."""
    example = (torch.zeros(batch, 3, size, size),)
    network = seeded(name, size)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            example,
            path,
            input_names=["input"],
            do_constant_folding=fold,
            opset_version=17,
            dynamo=False,
        )
