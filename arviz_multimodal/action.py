"""`Action`: a symmetry, and the variables that follow it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.data.draws import (
    as_names,
    event_dims,
    is_sampled,
)
from arviz_multimodal.data.label_spelling import read_spelling
from arviz_multimodal.errors import check_choice
from arviz_multimodal.symmetry import Reach, Symmetry, Transform
from arviz_multimodal.symmetry._group import Recorded
from arviz_multimodal.symmetry._ways import WAYS, Way

Point = dict[str, Array]
Follower = Callable[[Transform, Array], Array]


@dataclass(frozen=True)
class Action:
    """A symmetry, the axis that it acts on, and how each variable follows it.

    Parameters
    ----------
    symmetry : Symmetry
    dims : str or list of str
        The axis, by one name or several. With none, there is a single column with no axis.
    follows : dict
        Each variable's way. ``"along"`` takes the transform along each of its dims among
        ``dims``; ``"unsigned"`` only its permutation; ``"inverse"`` its inverse transpose; and
        ``"labels"`` holds positions along the axis. The first variable decides the match.
    excluded : list of str, optional
        Variables that cannot follow, and are left out of the aligned draws without a warning.
    takes_all : bool, default False
        Whether any variable with one of the dims follows ``"along"``, in other groups too.

    Examples
    --------
    >>> class Reversal(azm.Symmetry):
    ...     def elements(self, size):
    ...         return azm.Transform.permuting(np.array([np.arange(size), np.arange(size)[::-1]]))
    >>> azm.Action(Reversal(), "position", {"profile": "along"}).dims
    ('position',)
    """

    symmetry: Symmetry
    dims: tuple[str, ...]
    follows: Mapping[str, str]
    excluded: tuple[str, ...] = field(default=(), kw_only=True)
    takes_all: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.symmetry, Symmetry):
            raise TypeError(f"An action needs an instance of a Symmetry; got {self.symmetry!r}.")
        if not isinstance(self.follows, Mapping) or not self.follows:
            raise TypeError("follows must give each variable's way, as in {'x': 'along'}.")
        for way in self.follows.values():
            check_choice("way to follow", way, WAYS)
        vars(self).update(dims=as_names(self.dims), excluded=as_names(self.excluded))

    @property
    def lead(self) -> str:
        return next(iter(self.follows))

    @property
    def name(self) -> str:
        """The prefix of its variables in the ``alignment`` group."""
        return self.dims[0] if self.dims else self.lead

    def following(self, *ways: str) -> list[str]:
        return [name for name, way in self.follows.items() if way in ways]

    def size(self, draws: xr.Dataset) -> int:
        return draws.sizes[self.dims[0]] if self.dims else 1

    def reach(self, draws: xr.Dataset) -> Reach:
        return self.symmetry.reach(self.size(draws))

    def is_finite(self, draws: xr.Dataset) -> bool:
        return self.symmetry.is_finite(self.size(draws))

    def axes(self, variable: xr.DataArray) -> list[int]:
        """Where the dims lie in the variable's (sample, ...) values."""
        return [axis for axis, dim in enumerate(event_dims(variable), 1) if dim in self.dims]

    def can_follow(self, variable: xr.DataArray, way: str) -> bool:
        """Whether the variable has draws, and an axis if that way needs one."""
        return is_sampled(variable) and (
            way == "labels" or not self.dims or bool(self.axes(variable))
        )

    def follower(self, variable: xr.DataArray, spelling: Spelling | None = None) -> Follower:
        """A function that moves the variable's (sample, ...) values. Labels need a spelling."""
        return partial(
            _follow, WAYS[self.follows[str(variable.name)]], self.axes(variable), spelling
        )

    def spelling(
        self, name: str, draws: xr.Dataset, workers: Workers, base: int | None = None, **usual: int
    ) -> Spelling | None:
        """How the variable spells each column, if it holds labels."""
        if self.follows[name] != "labels":
            return None
        return read_spelling(draws[name], draws[self.dims[0]], base, workers, **usual)

    def mover(self, draws: xr.Dataset) -> Callable[[Point, Transform], Point]:
        """A function that applies one element to each row of a dict of (batch, ...) arrays.

        Arrays that the action does not name pass through. A single element serves all rows.
        """
        workers = Workers(1, progressbar=False)
        followers = {
            name: self.follower(draws[name], self.spelling(name, draws, workers, usual_base=0))
            for name in self.follows
        }

        def move(point: Point, transform: Transform) -> Point:
            each = transform.rows(np.arange(len(next(iter(point.values())))) % transform.n_rows)
            return point | {n: followers[n](each, point[n]) for n in followers.keys() & point}

        return move

    def record(self, draws: xr.Dataset) -> dict[str, Any]:
        """As JSON, so that a saved result can be used without the role's class."""
        symmetry = {"name": self.symmetry.name, "finite": self.is_finite(draws)}
        return vars(self) | {"symmetry": symmetry | self.reach(draws)._asdict()}

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> "Action":
        return cls(**{**record, "symmetry": Recorded(**record["symmetry"])})


def _follow(
    way: Way, axes: list[int], spelling: Spelling | None, transform: Transform, values: Array
) -> Array:
    if spelling is None:
        return way(transform, values, axes)
    return spelling.names[way(transform, spelling.encode(values), axes)]
