"""Runs convolutional networks fast, and shows what each layer costs."""

from lamina._lamina import Error, Model, Profile, TensorInfo, __version__, load

__all__ = ["Error", "Model", "Profile", "TensorInfo", "__version__", "load"]
