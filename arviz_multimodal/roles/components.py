"""`Components`: the exchangeable parts of a mixture."""

import argparse
from dataclasses import dataclass

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import Names, as_names, get_variable, is_sampled
from arviz_multimodal.errors import listing
from arviz_multimodal.role import (
    Results,
    Role,
    as_code,
    check_axis,
    check_name,
    variables_along,
)
from arviz_multimodal.roles.allocation import Allocation
from arviz_multimodal.roles.flags import SEVERAL
from arviz_multimodal.symmetry import PERMUTATION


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

    Examples
    --------
    >>> azm.Components(["component", "w_dim_0"], allocation="z")
    Components(['component', 'w_dim_0'], allocation='z')
    """

    dims: tuple[str, ...]
    allocation: str | None
    exclude: tuple[str, ...]

    aligner = "relabel"
    defaults = (aligner,)

    def __init__(self, dims: Names, *, allocation: str | None = None, exclude: Names = ()) -> None:
        if not as_names(dims):
            raise ValueError("dims is empty. Name the dim that indexes the components.")
        if allocation is not None:
            check_name(allocation)
        vars(self).update(dims=as_names(dims), allocation=allocation, exclude=as_names(exclude))

    def __repr__(self) -> str:
        return as_code(self, self.dims, allocation=self.allocation, exclude=self.exclude)

    def parameters(self, draws: xr.Dataset) -> list[str]:
        """The variables that are permuted, in alphabetical order."""
        check_axis(draws, self.dims)
        for name in {*self.exclude} - {*draws.data_vars}:
            get_variable(draws, name)
        found = (name for name in variables_along(draws, self.dims) if is_sampled(draws[name]))
        kept = {*found} - {*self.exclude, self.allocation}
        return sorted(kept, key=lambda name: (name.casefold(), name))

    def variables(self, draws: xr.Dataset) -> list[str]:
        names = [*self.parameters(draws), *as_names(self.allocation)]
        if not names:
            raise ValueError(f"No variable along {listing(self.dims)} is left to relabel.")
        for name in names:
            get_variable(draws, name)
        if self.allocation in [*self.exclude, *variables_along(draws, self.dims)]:
            raise ValueError(
                f"The allocation {self.allocation!r} is excluded or has a component dim. It must "
                "hold one label per item; one-hot indicators follow their dim without allocation=."
            )
        return names

    def action(self, draws: xr.Dataset) -> Action:
        follows = {n: "labels" if n == self.allocation else "along" for n in self.variables(draws)}
        return Action(PERMUTATION, self.dims, follows, excluded=self.exclude, takes_all=True)

    def advice(self, name: str, way: str, dims: tuple[str, ...]) -> str:
        if way == "labels":
            return f"pass allocation={name!r}"
        return f"pass dims={[*self.dims, *dims]!r}"

    def finish(self, context: Results) -> None:
        if self.allocation:
            Allocation(self.allocation).finish(context)

    @classmethod
    def from_action(cls, action: Action) -> Role | None:
        if action.symmetry != PERMUTATION:
            return None
        labels = next(iter(action.following("labels")), None)
        return cls(action.dims, allocation=labels, exclude=action.excluded)

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("mixtures and partitions")
        group.add_argument("--components", metavar="DIM", help="names of the axis", **SEVERAL)
        group.add_argument("--allocation", metavar="VAR", help="cluster or component labels")
        group.add_argument("--exclude", metavar="VAR", help="cannot be permuted", **SEVERAL)
        group.add_argument("--base", type=int, choices=(0, 1), help="the first label, if unclear")

    @classmethod
    def from_flags(cls, flags: argparse.Namespace) -> list[Role]:
        if flags.components:
            return [cls(flags.components, allocation=flags.allocation, exclude=flags.exclude)]
        if flags.exclude or flags.base is not None:
            raise ValueError("--exclude and --base need --components.")
        return [Allocation(flags.allocation)] if flags.allocation else []
