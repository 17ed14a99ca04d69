"""`Positions`: points of which only the distances are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import (
    Names,
    as_names,
    check_dims,
    event_dims,
    flatten,
    get_variable,
    is_sampled,
    per_draw,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.invariants import MOST_LANDMARKS
from arviz_multimodal.role import Role, as_code, check_axis, check_name, variables_along
from arviz_multimodal.symmetry._shifting import Motion

MOST_PROPOSED_AXES = 10


@dataclass(frozen=True, init=False)
class Positions(Role):
    """Points that are known only up to rotation, reflection and shift.

    Each draw is centred and turned to match the mean, which ends on its principal axes, the widest
    first. Distances within a draw never change, except by one factor under ``scale``. A point that
    is over 6 times as uncertain as the median point moves with the others, but has no say.

    Parameters
    ----------
    var_name : str
        The points, as in a latent-space network model or multidimensional scaling.
    item_dim : str or list of str
        The dim of the points. With several, such as ``["time", "node"]``, all move together.
    axis_dim : str, list of str or None
        The dim of their coordinates, by one name or several. None is points on a line.
    linked : str or list of str, optional
        Other points in the same space, such as cluster centres. They move with the first.
    scale : bool, default False
        Whether the size is unknown too. Every draw then gets the geometric mean of their sizes.

    Examples
    --------
    >>> azm.Positions("z", "node", "axis", linked="centre")
    Positions('z', 'node', 'axis', linked='centre')
    """

    var_name: str
    item_dim: tuple[str, ...]
    axis_dim: tuple[str, ...] | None
    linked: tuple[str, ...]
    scale: bool

    kind = "positions"
    aligner = "align_positions"
    defaults = (aligner,)
    unlisted_fix = "If it holds points in the same space, list it in linked."

    def __init__(
        self,
        var_name: str,
        item_dim: Names,
        axis_dim: Names | None,
        *,
        linked: Names = (),
        scale: bool = False,
    ) -> None:
        check_name(var_name)
        items, axis, linked = as_names(item_dim), as_names(axis_dim), as_names(linked)
        if not items or {*items} & {*axis}:
            raise ValueError(
                "item_dim must name the dim of the points, and axis_dim another, that of their "
                f"coordinates; got {listing(items)} and {listing(axis)}."
            )
        if var_name in linked:
            raise ValueError(f"Name {var_name!r} once: as the points, or as linked to them.")
        if not isinstance(scale, bool | np.bool_):
            raise TypeError(f"scale must be True or False; got {scale!r}.")
        vars(self).update(
            var_name=var_name,
            item_dim=items,
            axis_dim=axis or None,
            linked=linked,
            scale=bool(scale),
        )

    def __repr__(self) -> str:
        options = {"linked": self.linked, "scale": self.scale}
        return as_code(self, self.var_name, self.item_dim, self.axis_dim, **options)

    def action(self, draws: xr.Dataset) -> Action:
        names, axis = [self.var_name, *self.linked], self.axis_dim or ()
        found = [get_variable(draws, name) for name in names]
        check_axis(draws, axis)
        check_dims(found[0], self.item_dim)
        for variable in found if axis else ():
            if sum(dim in axis for dim in event_dims(variable)) != 1:
                raise ValueError(
                    f"{variable.name!r} has dims {listing(event_dims(variable))}, but points have "
                    f"exactly one among {listing(axis)}. Add that variable's own name for the axis "
                    "to axis_dim or, if it does not hold points, do not link it."
                )
        if further := [d for d in event_dims(found[0]) if d not in (*self.item_dim, *axis)]:
            raise ValueError(
                f"{self.var_name!r} also has the dim {listing(further)}. If all its points lie in "
                "one space, add that to item_dim. Otherwise select one entry with coords."
            )
        return Action(Motion(self.scale), axis, dict.fromkeys(names, "along"))

    def invariants(self, draws: xr.Dataset, name: str, dims: Sequence[str]) -> xr.DataArray:
        """Distances to a few of the points or, if their own labels switch, to their centre."""
        axis = self.axis_dim or ()

        def coordinates(variable: xr.DataArray) -> tuple[list[str], np.ndarray]:
            kept = [dim for dim in event_dims(variable) if dim not in axis]
            values = flatten(variable, kept).astype(float)
            return kept, values if axis else values[..., None]

        (kept, values), points = coordinates(draws[name]), coordinates(draws[self.var_name])[1]
        points = points.reshape(len(points), -1, points.shape[-1])
        landmarks = points[:, spaced_rows(points.shape[1], MOST_LANDMARKS)]
        if {*self.item_dim} & {*dims}:
            landmarks = points.mean(axis=1, keepdims=True)
        spread = (slice(None), *[None] * len(kept))
        squares = ((values[..., None, :] - landmarks[spread]) ** 2).sum(axis=-1)
        if self.scale:
            squares = squares / points.var(axis=1).sum(axis=1, keepdims=True)[spread]
        return per_draw(np.sqrt(squares), draws, *kept, f"{name}_invariant")

    def advice(self, name: str, way: str, dims: tuple[str, ...]) -> str:
        axis = f" and pass axis_dim={[*(self.axis_dim or ()), *dims]!r}" if dims else ""
        return f"list {name!r} in linked{axis}"

    @classmethod
    def proposals(cls, draws: xr.Dataset) -> Iterator[Role]:
        """Each tall matrix, with the other variables along its short dim."""
        signed = [
            str(name)
            for name, v in draws.items()
            if is_sampled(v) and v.dtype.kind == "f" and (v < 0).any()
        ]
        for name in signed:
            dims = event_dims(draws[name])
            for item, axis in permutations(dims) if len({*dims}) == len(dims) == 2 else ():
                if draws.sizes[axis] <= min(MOST_PROPOSED_AXES, draws.sizes[item] - 2):
                    along = {*variables_along(draws, [axis])} - {name}
                    linked = [n for n in signed if n in along and draws[n].dims.count(axis) == 1]
                    for scale in (False, True):
                        yield cls(name, item, axis, linked=linked, scale=scale)
