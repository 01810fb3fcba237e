from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]

__version__: str

class Error(Exception): ...

class TensorInfo:
    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int | None, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...

class Profile:
    def to_dict(self) -> dict[str, Any]: ...
    def save(self, path: _Path) -> None: ...
    def _repr_html_(self) -> str: ...

class Model:
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]: ...
    def gradients(
        self, inputs: Mapping[str, NDArray[Any]], output_gradients: Mapping[str, NDArray[Any]]
    ) -> dict[str, NDArray[Any]]: ...
    def profile(
        self,
        inputs: Mapping[str, NDArray[Any]] | None = None,
        *,
        runs: int | None = None,
        fuse: bool = True,
        backward: bool = False,
    ) -> Profile: ...

def load(
    path: _Path,
    weights: _Path | None = None,
    *,
    device: str = "cpu",
    precision: str = "f32",
    threads: int | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    batch: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    algorithms: str = "auto",
) -> Model: ...
