"""`Positions`: points of which only the distances are known."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import (
    Names,
    as_names,
    check_dims,
    event_dims,
    get_variable,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.roles.base import Role, as_code, check_axis, check_name
from arviz_multimodal.symmetry._shifting import Motion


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

    See Also
    --------
    plot_positions : Draws the aligned points.
    summarize : Aligns the draws.

    Notes
    -----
    The longer tail of each principal axis is made positive, so another run gives the same picture
    unless two axes are about equally wide.

    References
    ----------
    .. [1] Gower, J. C. (1975). Generalized Procrustes analysis. Psychometrika 40, 33–51.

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
