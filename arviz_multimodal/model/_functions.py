"""A model given as plain functions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing
from arviz_multimodal.model._source import FreeVariable, Source, Term
from arviz_multimodal.model._support import NAMED, Interval, Point, SupportLike

Function = Callable[[Point], Any]
PriorSampler = Callable[[int, np.random.Generator], Mapping[str, Any]]

ARGUMENTS = {"prior": "log_prior", "likelihood": "log_likelihood", "other": "log_density"}


class Functions(Source):
    def __init__(
        self,
        functions: Mapping[Term, Function],
        support: Mapping[str, SupportLike] | None,
        sample_prior: PriorSampler | None = None,
    ) -> None:
        if sample_prior is not None and not callable(sample_prior):
            raise TypeError("sample_prior must be a function, as in lambda n, rng: {...}.")
        self.sample_prior = sample_prior
        for term, function in functions.items():
            if not callable(function):
                raise TypeError(
                    f"{ARGUMENTS[term]} must be a function of a dict of arrays; "
                    f"got a {type(function).__name__}."
                )
        if support is not None and not isinstance(support, Mapping):
            raise TypeError("support must be a dict by variable, such as {'sigma': 'positive'}.")
        self._functions, self.terms = functions, frozenset(functions)
        self._support = {name: _checked(name, given) for name, given in (support or {}).items()}

    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        """Those that a function reads, or that have a support. The rest are taken as derived."""
        names = {*self._support}
        if unknown := names - {*example}:
            raise ValueError(
                f"support names {listing(sorted(unknown))}, which the draws lack. "
                f"Their variables are {listing(example)}."
            )
        for term in self._functions:
            names |= self._reads(term, example)
        if not names:
            raise ValueError(f"The model's functions read none of {listing(example)}.")
        return {
            name: FreeVariable(
                self._support.get(name, "real" if values.dtype.kind == "f" else "discrete"),
                values.shape[1:],
            )
            for name, values in example.items()
            if name in names
        }

    def _reads(self, term: Term, example: Point) -> set[str]:
        try:
            whole = self.evaluate(term, example)
        except KeyError as error:
            raise ValueError(
                f"{ARGUMENTS[term]} reads {error}, which the draws lack. Their variables are "
                f"{listing(example)}. Keep every free variable in the posterior."
            ) from error
        kept = dict(example)
        for name in reversed(example):
            rest = {other: values for other, values in kept.items() if other != name}
            try:
                if np.array_equal(self.evaluate(term, rest), whole, equal_nan=True):
                    kept = rest
            except Exception:  # however it fails without the variable, it needs it
                continue
        return {*kept}

    def evaluate(self, term: Term, point: Point) -> Array:
        n_rows = len(next(iter(point.values())))
        if n_rows == 1:  # SciPy's multivariate densities would drop the batch axis
            return self.evaluate(term, {name: x.repeat(2, axis=0) for name, x in point.items()})[:1]
        # Copies, so that a function which works in place cannot change the user's draws.
        copies = {
            name: values.astype(float if values.dtype.kind == "f" else values.dtype)
            for name, values in point.items()
        }
        values = np.asarray(self._functions[term](copies), float)
        if values.shape != (n_rows,):
            raise ValueError(
                f"{ARGUMENTS[term]} must return one number a row: given {n_rows} rows, it returned "
                f"shape {values.shape}. Sum over all but the leading batch axis."
            )
        return values


def _checked(name: str, given: Any) -> SupportLike:
    if isinstance(given, str) and given in NAMED:
        return given
    if isinstance(given, tuple | list) and len(given) == 2:
        try:
            interval = Interval(*given)
            if (interval.lower < interval.upper).all():
                return (given[0], given[1])
        except (TypeError, ValueError):
            pass
    raise ValueError(
        f"Unknown support {given!r} for {name!r}. Choose from {listing(NAMED)}, or give "
        "(lower, upper) bounds with lower below upper."
    )
