"""``data.multimodal``: every function that takes data, as a method."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import xarray as xr

from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.generations import LEGACY_ARVIZ, inference_data_class


class Accessor:
    """The functions of arviz_multimodal, with this object as their first argument."""

    def __init__(self, data: Data) -> None:
        self._data = data


def install(candidates: Iterable[object]) -> None:
    for function in filter(inspect.isfunction, candidates):
        if next(iter(inspect.signature(function).parameters), None) in ("data", "result"):
            setattr(Accessor, function.__name__, _as_method(function))
    xr.register_dataset_accessor("multimodal")(Accessor)
    xr.register_datatree_accessor("multimodal")(Accessor)
    if LEGACY_ARVIZ:
        inference_data_class().multimodal = property(Accessor)


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(self: Accessor, *arguments: Any, **options: Any) -> Any:
        return function(self._data, *arguments, **options)

    return method
