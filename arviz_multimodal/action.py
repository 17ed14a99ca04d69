"""`Action`: a symmetry, and the variables that follow it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    check_dims,
    event_dims,
    is_sampled,
)
from arviz_multimodal.data.label_spelling import read_spelling
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.symmetry import Reach, Symmetry, Transform
from arviz_multimodal.symmetry._group import Recorded
from arviz_multimodal.symmetry._separately import Separately, apart
from arviz_multimodal.symmetry._views import View, follow_views
from arviz_multimodal.symmetry._ways import IMPLYING, WAYS, Way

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
        ``"labels"`` holds positions along the axis. ``"shares"`` and ``"contrasts"`` are as in
        `Components`, and a dim of theirs that is one short is listed last in ``dims``. The first
        variable decides the match.
    excluded : list of str, optional
        Variables that cannot follow, and are left out of the aligned draws without a warning.
    takes_all : bool, default False
        Whether any variable with one of the dims follows ``"along"``, in other groups too.

    Attributes
    ----------
    within : tuple of str
        The dims whose entries each have a transform of their own. `separately` sets them.
    as_stored : bool
        Whether it is unknown which column its shares and contrasts leave implied.
    views : tuple
        How further variables are solved for. A model's test finds them, and no result keeps them.
    label : str
        Its name in a result, where neither a dim nor the first variable would tell it apart.

    See Also
    --------
    Role : Returns an action, from its method of that name.
    Symmetry : The group that acts.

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
    within: tuple[str, ...] = field(default=(), kw_only=True)
    as_stored: bool = field(default=False, kw_only=True, repr=False)
    views: tuple[View, ...] = field(default=(), kw_only=True, repr=False)
    label: str = field(default="", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.symmetry, Symmetry):
            raise TypeError(f"An action needs an instance of a Symmetry; got {self.symmetry!r}.")
        if not isinstance(self.follows, Mapping) or not self.follows:
            raise TypeError("follows must give each variable's way, as in {'x': 'along'}.")
        for way in self.follows.values():
            check_choice("way to follow", way, WAYS)
        if self.within and not isinstance(self.symmetry, Separately):
            raise TypeError("Give within as Action(...).separately(draws, within).")
        vars(self).update({n: as_names(getattr(self, n)) for n in ("dims", "excluded", "within")})

    def separately(self, draws: xr.Dataset, within: Names) -> "Action":
        """The action with a transform for each entry of these dims, unless just one is selected.

        Its columns are those of all entries, one entry after another, and its symmetry is the
        product of theirs. So whatever counts, samples or applies elements needs no special case.
        """
        dims = tuple(d for d in as_names(within) if d not in draws.coords or draws[d].ndim)
        if not dims:
            return self
        check_dims(draws, dims)
        if both := {*dims} & {*self.dims, *SAMPLE_DIMS}:
            raise ValueError(
                f"within names {listing(sorted(both))}, which is the axis being aligned or a "
                "sample dim. Name the dim of the groups or clusters."
            )
        for name in self.follows:
            if lacking := [dim for dim in dims if draws[name].dims.count(dim) != 1]:
                raise ValueError(
                    f"{name!r} has dims {listing(event_dims(draws[name]))}, but each entry of "
                    f"{listing(lacking)} has a transform of its own, so it needs that dim once. If "
                    "it has it under another name, rename that. If the entries share it, they "
                    "cannot switch apart: drop within, or else leave that variable out."
                )
        n_entries = math.prod(draws.sizes[dim] for dim in dims)
        return replace(self, symmetry=Separately(self.symmetry, n_entries), within=dims)

    @property
    def n_entries(self) -> int:
        """How many transforms a draw has."""
        return self.symmetry.n_blocks if isinstance(self.symmetry, Separately) else 1

    @property
    def entry_symmetry(self) -> Symmetry:
        return self.symmetry.each if isinstance(self.symmetry, Separately) else self.symmetry

    def by_entry(self, transform: Transform, draws: xr.Dataset) -> Transform:
        """With a row for each entry of each draw, whether or not it has that form already."""
        is_whole = self.n_entries > 1 and transform.size == self.size(draws)
        return apart(transform, self.n_entries) if is_whole else transform

    @property
    def lead(self) -> str:
        return next(iter(self.follows))

    @property
    def name(self) -> str:
        """The prefix of its variables in the ``alignment`` group."""
        return self.label or (self.dims[0] if self.dims else self.lead)

    @property
    def solved(self) -> list[str]:
        """The variables that its views give, however else they are said to follow."""
        flipped = self.following("flipped")
        return [name for view in self.views for name in view.stored if name not in flipped]

    @property
    def absorbed(self) -> list[str]:
        """The variables that may move in any way, because its views make up for it."""
        return [name for view in self.views for name in view.parents]

    @property
    def moved(self) -> list[str]:
        return list(dict.fromkeys([*self.follows, *self.solved]))

    def following(self, *ways: str) -> list[str]:
        return [name for name, way in self.follows.items() if way in ways]

    @property
    def by_column(self) -> list[str]:
        """The variables that are known to have a value for each column."""
        unknown = ("labels", *(IMPLYING if self.as_stored else ()))
        return [name for name, way in self.follows.items() if way not in unknown]

    def size(self, draws: xr.Dataset) -> int:
        return self.n_entries * (draws.sizes[self.dims[0]] if self.dims else 1)

    def reach(self, draws: xr.Dataset) -> Reach:
        return self.symmetry.reach(self.size(draws))

    def is_finite(self, draws: xr.Dataset) -> bool:
        return self.symmetry.is_finite(self.size(draws))

    def axes(self, variable: xr.DataArray) -> list[int]:
        """Where the dims lie in the variable's (sample, ...) values."""
        return [axis for axis, dim in enumerate(event_dims(variable), 1) if dim in self.dims]

    def can_follow(self, variable: xr.DataArray, way: str) -> bool:
        """Whether the variable has draws, the dims of ``within``, and an axis if it needs one."""
        has_axis = way in ("labels", *IMPLYING) or not self.dims or bool(self.axes(variable))
        return is_sampled(variable) and has_axis and {*self.within} <= {*variable.dims}

    def follower(self, variable: xr.DataArray, spelling: Spelling | None = None) -> Follower:
        """A function that moves the variable's (sample, ...) values. Labels need a spelling.

        It takes a transform in the form that `by_entry` gives.
        """
        dims, way = event_dims(variable), WAYS[self.follows[str(variable.name)]]
        rest = [dim for dim in dims if dim not in self.within]
        axes = [axis for axis, dim in enumerate(rest, 1) if dim in self.dims]
        follow = partial(_follow, way, axes, spelling)
        entry_axes = [dims.index(dim) + 1 for dim in self.within]
        return partial(_follow_by_entry, follow, entry_axes) if entry_axes else follow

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
            each = self.by_entry(each, draws)
            moved = point | {n: followers[n](each, point[n]) for n in followers.keys() & point}
            return follow_views(self.views, each, point, moved)

        return move

    def log_jacobian(self, point: Point) -> Array | float:
        """What to subtract from a log density of the point before its copies are compared."""
        with np.errstate(all="ignore"):
            return sum((view.log_jacobian(point) for view in self.views), 0.0)

    def record(self, draws: xr.Dataset) -> dict[str, Any]:
        """As JSON, so that a saved result can be used without the role's class."""
        symmetry = {"name": self.symmetry.name, "finite": self.is_finite(draws)}
        symmetry |= {"n_entries": self.n_entries} if self.within else {}
        facts = {
            name: value for name, value in vars(self).items() if name not in ("views", "label")
        }
        facts |= {"label": self.label} if self.label else {}
        return facts | {"symmetry": symmetry | self.reach(draws)._asdict()}

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> "Action":
        facts = dict(record["symmetry"])
        n_entries = facts.pop("n_entries", None)
        symmetry = Recorded(**facts)
        return cls(
            **{**record, "symmetry": Separately(symmetry, n_entries) if n_entries else symmetry}
        )


def _follow_by_entry(
    follow: Follower, entry_axes: list[int], transform: Transform, values: Array
) -> Array:
    """Treat each entry of each draw as a draw."""
    leading = range(1, 1 + len(entry_axes))
    values = np.moveaxis(values, entry_axes, leading)
    moved = follow(transform, values.reshape(-1, *values.shape[leading.stop :]))
    return np.moveaxis(moved.reshape(values.shape), leading, entry_axes)


def _follow(
    way: Way, axes: list[int], spelling: Spelling | None, transform: Transform, values: Array
) -> Array:
    if spelling is None:
        return way(transform, values, axes)
    return spelling.names[way(transform, spelling.encode(values), axes)]
