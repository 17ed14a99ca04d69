"""`Components`: the exchangeable parts of a mixture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import (
    Names,
    as_names,
    check_dims,
    check_variable,
    event_dims,
    flatten,
    get_variable,
    is_sampled,
    per_draw,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.roles.base import (
    Role,
    as_code,
    check_axis,
    check_name,
    variables_along,
)
from arviz_multimodal.symmetry import PERMUTATION
from arviz_multimodal.symmetry._ways import are_shares, undone

OFTEN_EMPTY = 0.1  # of draws: enough prior noise to fill the tails of an aligned interval
INSPECTED_DRAWS = 100
SAMPLE_DRAWS = 8


@dataclass(frozen=True, init=False)
class Components(Role):
    """Exchangeable components, whose labels may switch between draws.

    Parameters
    ----------
    dims : str or list of str
        The component dim, or several names for the same axis, such as ``["state", "state_to"]``.
        Every variable with such a dim is permuted along each.
    allocation : str, optional
        A variable of component labels, which is recoded to match.
    exclude : str or list of str, optional
        Variables that cannot be permuted, such as stick-breaking fractions. They are left out
        of the aligned draws.
    shares : str or list of str, optional
        Weights that are stored without their last entry, such as a scalar for two components.
    contrasts : str or list of str, optional
        Differences from the first component, such as logits against a reference class, stored
        with or without its zero. Aligned, they are differences from the first aligned component.
        Shares and contrasts keep their shape. Their dim is found by its size; if several fit, add
        the right one to ``dims``.
    as_stored : bool, default False
        Tabulate shares and contrasts as they are, and not by component with the implied entry
        filled in. With two components, ``p`` may be the weight of either and a logit may favour
        either, and nothing in the draws says which, so `suggest_roles` sets this.
    within : str or list of str, optional
        Dims whose entries each have their own labels, such as groups with a mixture each.

    See Also
    --------
    relabel : Undoes the label switching.
    clusters : For mixtures whose components are often empty.

    Notes
    -----
    The dims to list include those that the sampler named itself, such as ``w_dim_0``. Labels come
    back as they were stored: integers or floats from 0 or 1, or the dim's coordinates as text.

    If the reference class of ``contrasts`` is the last, pass the model to `summarize`, or store the
    zero and subtract the first entry from all.

    With ``within``, labels are recoded group by group and make no partition of all the items. Ask
    `partition` for each group's with ``coords``.

    Examples
    --------
    >>> azm.Components(["component", "w_dim_0"], allocation="z")
    Components(['component', 'w_dim_0'], allocation='z')
    """

    dims: tuple[str, ...]
    allocation: str | None
    exclude: tuple[str, ...]
    shares: tuple[str, ...]
    contrasts: tuple[str, ...]
    as_stored: bool
    within: tuple[str, ...]

    kind = "components"
    aligner = "relabel"
    defaults = (aligner,)

    def __init__(
        self,
        dims: Names,
        *,
        allocation: str | None = None,
        exclude: Names = (),
        shares: Names = (),
        contrasts: Names = (),
        as_stored: bool = False,
        within: Names = (),
    ) -> None:
        if not as_names(dims):
            raise ValueError("dims is empty. Name the dim that indexes the components.")
        if allocation is not None:
            check_name(allocation)
        lists = {"exclude": exclude, "shares": shares, "contrasts": contrasts, "within": within}
        vars(self).update(dims=as_names(dims), allocation=allocation)
        vars(self).update({name: as_names(names) for name, names in lists.items()})
        vars(self).update(as_stored=bool(as_stored))
        implying = [*self.shares, *self.contrasts]
        if len({*implying} - {*self.exclude, allocation}) < len(implying):
            raise ValueError(
                "Name each variable once: in allocation, exclude, shares or contrasts."
            )

    def __repr__(self) -> str:
        options = {name: value for name, value in vars(self).items() if name != "dims"}
        return as_code(self, self.dims, **options)

    @property
    def implying(self) -> dict[str, str]:
        """The way of each variable that leaves one component's value implied."""
        return dict.fromkeys(self.shares, "shares") | dict.fromkeys(self.contrasts, "contrasts")

    def full_dims(self, draws: xr.Dataset) -> tuple[str, ...]:
        """The dims with an entry for every component: all but those of shares and contrasts."""
        check_dims(draws, self.dims)
        size = max(draws.sizes[dim] for dim in self.dims)
        own = {dim for name in self.implying for dim in get_variable(draws, name).dims}
        dims = tuple(d for d in self.dims if d not in own or draws.sizes[d] != size - 1)
        check_axis(draws, dims)
        return dims

    def parameters(self, draws: xr.Dataset) -> list[str]:
        """The variables that are permuted, in alphabetical order."""
        dims = self.full_dims(draws)
        for name in {*self.exclude} - {*draws.data_vars}:
            check_variable(draws, name)
        found = (name for name in variables_along(draws, dims) if is_sampled(draws.variables[name]))
        kept = {*found} - {*self.exclude, self.allocation, *self.implying}
        return sorted(kept, key=lambda name: (name.casefold(), name))

    def variables(self, draws: xr.Dataset) -> list[str]:
        names = [*self.parameters(draws), *self.implying, *as_names(self.allocation)]
        if not names:
            raise ValueError(f"No variable along {listing(self.dims)} is left to relabel.")
        for name in names:
            check_variable(draws, name)
        if self.allocation in [*self.exclude, *variables_along(draws, self.dims)]:
            raise ValueError(
                f"The allocation {self.allocation!r} is excluded or has a component dim. It must "
                "hold one label per item; one-hot indicators follow their dim without allocation=."
            )
        return names

    def action(self, draws: xr.Dataset) -> Action:
        follows = {n: "labels" if n == self.allocation else "along" for n in self.variables(draws)}
        dims = self.full_dims(draws)
        size, found = draws.sizes[dims[0]], [*dims, *self.dims]
        for name, way in self.implying.items():
            found += own_dim(draws[name], way, self.dims, size, self.within)
        follows |= self.implying
        action = Action(PERMUTATION, tuple(found), follows, excluded=self.exclude, takes_all=True)
        return replace(action, as_stored=self.as_stored).separately(draws, self.within)


def has_spare_components(role: Components, draws: xr.Dataset) -> bool:
    """Whether components with parameters often hold no item, so a cluster has no one component."""
    if role.allocation is None or role.within or not role.parameters(draws):
        return False
    return is_often_empty(flatten(draws[role.allocation]), draws.sizes[role.full_dims(draws)[0]])


def is_often_empty(labels: Array, size: int) -> bool:
    """Whether (sample, ...) labels often leave some of so many components empty."""
    sample = np.asarray(labels[spaced_rows(len(labels), INSPECTED_DRAWS)])
    return bool(np.mean([len(np.unique(draw)) < size for draw in sample]) > OFTEN_EMPTY)


def own_dim(
    variable: xr.DataArray, way: str, named: Sequence[str], size: int, within: Sequence[str]
) -> list[str]:
    """The dim that shares sum along, or contrasts compare along. Two components need none.

    A dim among those ``named`` in the role is preferred to one that merely has the right size.
    """
    name, sizes = variable.name, variable.sizes
    dims = [dim for dim in event_dims(variable) if dim not in within]
    # With two components, any dim of size 1 would do, and so would none.
    fitting = [dim for dim in dims if sizes[dim] == size - 1 and (size > 2 or dim in named)]
    full = [dim for dim in dict.fromkeys(dims) if sizes[dim] == size]
    if way == "contrasts":
        fitting += [dim for dim in full if _is_zero(variable, dim, 0)]
    fitting = [dim for dim in fitting if dim in named] or fitting
    if len(fitting) > 1:
        raise ValueError(
            f"{name!r} could hold {way} along any of {listing(fitting)}. Add the right one to dims."
        )
    if fitting:
        return fitting
    reference_last = way == "contrasts" and any(_is_zero(variable, dim, -1) for dim in full)
    if size == 2 and not {*dims} & {*named} and not reference_last:
        return []
    needs = {
        "shares": "Weights that are stored whole follow their dim without shares=.",
        "contrasts": f"Or it may have {size} entries, of which the first is 0. If another "
        "component is the reference, subtract the first from all.",
    }
    raise ValueError(
        f"{name!r} has sizes { {dim: sizes[dim] for dim in dims} }, but as {way} of {size} "
        f"components it needs a dim of size {size - 1}. {needs[way]}"
    )


def _is_zero(variable: xr.DataArray, dim: str, position: int) -> bool:
    values = flatten(variable)
    axis = len(values.shape) - 1 - event_dims(variable)[::-1].index(dim)
    sample = np.asarray(values[spaced_rows(len(values), SAMPLE_DRAWS)])
    return not sample.take(position, axis).any()


def written_in_full(action: Action, variable: xr.DataArray, dim: str, size: int) -> xr.DataArray:
    """With an entry for every component, along ``dim``, so that it can decide a match.

    Contrasts are centred, which frees them of their reference.
    """
    name, way = str(variable.name), action.follows[str(variable.name)]
    values, dims, axes = (
        flatten(variable).astype(float),
        event_dims(variable),
        action.axes(variable),
    )
    full, own = undone(way, values, axes, size)
    dims[own - 1 : own] = [dim]
    if way == "contrasts":
        full = full - full.mean(axis=own, keepdims=True)
    elif not are_shares(values, (own,) if axes else ()):
        raise ValueError(
            f"{name!r} is negative or sums to more than 1, so it does not hold shares. If it is "
            "on the logit scale, list it in contrasts."
        )
    return per_draw(full, variable, *dims)
