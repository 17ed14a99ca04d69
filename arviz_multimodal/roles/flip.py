"""`Flip`: a symmetry that lies along no axis."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action, Point
from arviz_multimodal.data.draws import by_name, flatten, is_sampled, n_samples
from arviz_multimodal.errors import listing
from arviz_multimodal.roles.base import Role
from arviz_multimodal.symmetry._signed_permutation import FLIP
from arviz_multimodal.symmetry._views import Involution, agree, copied

INSPECTED_DRAWS = 13  # unlike any usual size of a dim, so that a wrong axis shows


@dataclass(frozen=True)
class Flip(Role):
    """A change of variables that keeps the likelihood, and is its own inverse.

    Each draw is flipped or not, whichever brings it nearer the others. Several compose, if their
    order does not matter. A result stores which draws were flipped, and never the function.

    Parameters
    ----------
    function : callable
        It takes a dict of the variables, each with one leading batch axis, and returns a dict with
        the new values of those that change.

    See Also
    --------
    Loadings : With ``factor_dims=None``, states a change of sign without a function.
    Periodic : For an angle that wraps.

    Notes
    -----
    Keep an angle within its stored range, or the function is not its own inverse. Give `Components`
    before any flip. If any draw is flipped, the first variable that changes ends with the larger
    mean, unless that puts an angle on the ends of its range.

    With a model, the flip is tested and its two copies are weighed, with a numerical Jacobian.
    `apply_alignment` leaves the flipped variables out of other groups.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rate = rng.normal(3, 0.1, (4, 200)) ** np.array([[1], [1], [-1], [1]])
    >>> out = azm.summarize({"rate": rate}, azm.Flip(lambda x: {"rate": 1 / x["rate"]}))
    >>> out["posterior_aligned"]["rate"].mean("draw").values.round(1)
    array([3., 3., 3., 3.])
    """

    function: Callable[[Point], Mapping[str, Any]]

    kind = "flip"
    aligner = "align_flip"
    defaults = (aligner,)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(
                "Flip takes a function of a dict of arrays, such as lambda x: {'s': -x['s']}; "
                f"got a {type(self.function).__name__}."
            )

    def __repr__(self) -> str:
        return f"Flip({self._name})"

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", f"<{type(self.function).__name__}>")

    def record(self) -> dict[str, Any]:
        """With a digest, since all lambdas have one name."""
        digest = hashlib.sha256(_source(self.function).encode()).hexdigest()[:12]
        return {"type": "Flip", "function": self._name, "digest": digest}

    def axis(self, draws: xr.Dataset) -> list[str]:
        return [self.action(draws).name]

    def action(self, draws: xr.Dataset) -> Action:
        example = _few_draws(draws)
        try:
            returned = self.function(copied(example))
        except KeyError as error:
            raise ValueError(
                f"{self!r} reads {error}, which the draws lack. They have {listing(example)}."
            ) from error
        if not isinstance(returned, Mapping):
            raise TypeError(f"{self!r} must return a dict; got a {type(returned).__name__}.")
        for name, values in returned.items():
            if name not in example or np.shape(values) != example[name].shape:
                raise ValueError(
                    f"{self!r} must return variables of the draws in the shapes that it was given, "
                    f"with the batch axis first. {name!r} is not one."
                )
        changed = tuple(
            name
            for name, values in returned.items()
            if not np.array_equal(values, example[name], equal_nan=True)
        )
        if not changed:
            raise ValueError(f"{self!r} changes no variable. Return the new values.")
        example = _reads(self.function, example, changed)
        parents = tuple(name for name in example if name not in changed)
        view = Involution(changed, self.function, example, changed, parents=parents)
        twice = view.flipped(view.example | view.flipped(view.example))
        if wrong := [name for name in changed if not agree(twice[name], view.example[name])]:
            raise ValueError(
                f"{self!r} is not its own inverse: flipping twice changes {listing(wrong)}. Wrap "
                "an angle into the range in which it is stored."
            )
        entry = (returned[changed[0]] != example[changed[0]]).any(axis=0).argmax()
        label = "_".join([*changed, f"flip{entry or ''}"])  # tells apart flips of single entries
        label = self._name if self._name.isidentifier() else label
        return Action(FLIP, (), dict.fromkeys(changed, "flipped"), views=(view,), label=label)


def _few_draws(draws: xr.Dataset) -> Point:
    rows = spaced_rows(n_samples(draws), INSPECTED_DRAWS)
    numeric = {n: v for n, v in by_name(draws).items() if is_sampled(v) and v.dtype.kind in "biuf"}
    return {name: np.asarray(flatten(variable)[rows]) for name, variable in numeric.items()}


def _reads(function: Callable[[Point], Any], example: Point, changed: tuple[str, ...]) -> Point:
    """Without the variables that the function can do without."""
    whole, kept = function(copied(example)), dict(example)
    for name in example.keys() - {*changed}:
        rest = {other: values for other, values in kept.items() if other != name}
        with suppress(KeyError):
            found = function(copied(rest))
            if all(np.array_equal(found[n], whole[n], equal_nan=True) for n in changed):
                kept = rest
    return kept


def _source(value: Any) -> str:
    """Text that is the same for the same function, in any session."""
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, *map(_source, value.co_consts)])
    if not hasattr(value, "__code__"):
        return repr(value)
    held = [cell.cell_contents for cell in value.__closure__ or ()]
    held = [each for each in held if each is not value]
    parts = [value.__code__, value.__defaults__, getattr(value, "__self__", None), *held]
    return repr([*map(_source, parts)])
