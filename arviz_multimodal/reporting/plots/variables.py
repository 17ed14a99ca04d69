"""The variables that a figure draws when none are named."""

from collections.abc import Iterable
from itertools import permutations

import numpy as np

from arviz_multimodal.data.draws import flatten
from arviz_multimodal.reporting.plots._covariances import is_cholesky_of
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import shown_variables


def drawn_variables(result: Result, names: Iterable[str]) -> list[str]:
    """Those that the tables show, less any Cholesky factor whose product is among them."""
    shown = shown_variables(result, names)
    arrays = (name for name in shown if result.raw[name].ndim > 2)
    last = {n: np.asarray(flatten(result.raw[n])[-1]) for n in arrays}
    last = {name: values for name, values in last.items() if values.dtype.kind == "f"}
    factors = {a for a, b in permutations(last, 2) if is_cholesky_of(last[a], last[b])}
    return [name for name in shown if name not in factors]
