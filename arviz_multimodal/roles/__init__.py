"""Roles: facts about a model that say which variables belong together, under which symmetry."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import xarray as xr

from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    check_dims,
    event_dims,
    get_variable,
    is_sampled,
)
from arviz_multimodal.data.ledger import recorded
from arviz_multimodal.errors import check_choice, listing

if TYPE_CHECKING:
    from arviz_multimodal.context import Context

SYMMETRIES = ("rotation", "signed_permutation", "sign")


@runtime_checkable
class Role(Protocol):
    """What any role must offer. A class with these two methods is a role; it need not inherit.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Centred:  # positions that the likelihood knows only up to a shift
    ...     var_name: str
    ...     dim: str
    ...     def variables(self, draws):
    ...         return [self.var_name]
    ...     def comparable(self, context):
    ...         positions = context.draws[[self.var_name]]
    ...         return positions - positions.mean(self.dim)
    >>> isinstance(Centred("x", "node"), azm.Role)
    True
    """

    def variables(self, draws: xr.Dataset) -> list[str]:
        """The names of the variables that the role is about."""

    def comparable(self, context: Context) -> xr.Dataset:
        """Their draws with the symmetry removed, so that plain distances make sense."""


@dataclass(frozen=True)
class Allocation:
    """Cluster labels, of which only the partition counts.

    Parameters
    ----------
    var_name : str
        The variable. All its dims but the sample dims index items.

    Examples
    --------
    >>> azm.Allocation("z")
    Allocation('z')
    """

    var_name: str

    def __post_init__(self) -> None:
        _check_name(self.var_name)

    def __repr__(self) -> str:
        return _as_code(self, self.var_name)

    def variables(self, draws: xr.Dataset) -> list[str]:
        get_variable(draws, self.var_name)
        return [self.var_name]

    def comparable(self, context: Context) -> xr.Dataset:
        """The raw labels: partitions are compared by a loss that ignores them."""
        return context.draws[self.variables(context.draws)]


@dataclass(frozen=True, init=False)
class Components:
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

    def __init__(self, dims: Names, *, allocation: str | None = None, exclude: Names = ()) -> None:
        if not as_names(dims):
            raise ValueError("dims is empty. Name the dim that indexes the components.")
        if allocation is not None:
            _check_name(allocation)
        vars(self).update(dims=as_names(dims), allocation=allocation, exclude=as_names(exclude))

    def __repr__(self) -> str:
        return _as_code(self, self.dims, allocation=self.allocation, exclude=self.exclude)

    def parameters(self, draws: xr.Dataset) -> list[str]:
        """The variables that are permuted, in alphabetical order."""
        _check_axis(draws, self.dims)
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

    def comparable(self, context: Context) -> xr.Dataset:
        return context.results(self, "relabel")[context.aligned_group]


@dataclass(frozen=True, init=False)
class Loadings:
    """A loading matrix, whose factors may rotate, swap or flip between draws.

    Parameters
    ----------
    var_name : str
        The loadings.
    factor_dims : str, list of str or None
        The factor axis alone, by one name or several. None is a single factor with no axis, as
        in item response and ideal-point models.
    symmetry : {"rotation", "signed_permutation", "sign"}
        What leaves the posterior unchanged. There is no default, because rotating destroys what
        element-wise priors say.
    linked : str or list of str, optional
        Variables that take the same transform on each factor axis: scores, factor means and
        factor correlations. Link a matrix, never its Cholesky factor.
    unsigned : str or list of str, optional
        Variables that are only permuted, such as factor scales. They cannot follow a rotation.

    Examples
    --------
    >>> azm.Loadings("W", "factor", symmetry="rotation", linked="F")
    Loadings('W', 'factor', symmetry='rotation', linked='F')
    """

    var_name: str
    factor_dims: tuple[str, ...] | None
    symmetry: str
    linked: tuple[str, ...]
    unsigned: tuple[str, ...]

    def __init__(
        self,
        var_name: str,
        factor_dims: Names | None,
        *,
        symmetry: str,
        linked: Names = (),
        unsigned: Names = (),
    ) -> None:
        _check_name(var_name)
        check_choice("symmetry", symmetry, SYMMETRIES)
        linked, unsigned = as_names(linked), as_names(unsigned)
        if unsigned and symmetry == "rotation":
            raise ValueError(
                f"{listing(unsigned)} cannot follow a rotation, which mixes the factors. Multiply "
                "the scales into the loadings, or use symmetry='signed_permutation'."
            )
        if len({var_name, *linked, *unsigned}) < 1 + len(linked) + len(unsigned):
            raise ValueError("Name each variable once: as the loadings, linked or unsigned.")
        vars(self).update(
            var_name=var_name,
            factor_dims=as_names(factor_dims) or None,
            symmetry=symmetry,
            linked=linked,
            unsigned=unsigned,
        )

    def __repr__(self) -> str:
        lists = {"linked": self.linked, "unsigned": self.unsigned}
        return _as_code(self, self.var_name, self.factor_dims, symmetry=self.symmetry, **lists)

    def variables(self, draws: xr.Dataset) -> list[str]:
        names = [self.var_name, *self.linked, *self.unsigned]
        found = [get_variable(draws, name) for name in names]
        if not event_dims(found[0]):
            raise ValueError(
                f"{self.var_name!r} is a scalar, not loadings. Name a variable with one entry "
                "per item, and link the scalar if it changes sign with that."
            )
        if not self.factor_dims and self.symmetry != "sign" and len(event_dims(found[0])) > 1:
            raise ValueError(
                f"symmetry={self.symmetry!r} needs the factor axis of {self.var_name!r}: pass one "
                f"of {listing(event_dims(found[0]))} as factor_dims. If it is a single factor, "
                "its symmetry is 'sign'."
            )
        if self.factor_dims:
            _check_axis(draws, self.factor_dims)
            for variable in found:
                if not {*variable.dims} & {*self.factor_dims}:
                    raise ValueError(
                        f"{variable.name!r} has dims {listing(event_dims(variable))}, but the "
                        f"factor axis is {listing(self.factor_dims)}. Add that variable's own "
                        "name for the axis to factor_dims."
                    )
        return names

    def comparable(self, context: Context) -> xr.Dataset:
        return context.results(self, "align_loadings")[context.aligned_group]


@dataclass(frozen=True)
class Joint:
    """All subjects of a call at once. A subject is a role, or a variable with no symmetry."""

    subjects: tuple[Role | str, ...]

    def __post_init__(self) -> None:
        for subject in self.subjects:
            if not isinstance(subject, Role | str):
                raise TypeError(
                    f"A subject is a role or a variable's name; got a {type(subject).__name__}. "
                    "Pass several as separate arguments."
                )

    def variables(self, draws: xr.Dataset) -> list[str]:
        names: list[str] = []
        for subject in self.subjects:
            names += [subject] if isinstance(subject, str) else subject.variables(draws)
        for name in names:
            get_variable(draws, name)
        return list(dict.fromkeys(names))

    def comparable(self, context: Context) -> xr.Dataset:
        """Where a variable is named twice, the form without its symmetry is kept."""
        self.variables(context.draws)
        found = xr.Dataset()
        for subject in sorted(self.subjects, key=lambda s: not isinstance(s, str | Allocation)):
            part = (
                context.draws[[subject]]
                if isinstance(subject, str)
                else subject.comparable(context)
            )
            found = found.assign(part.data_vars)
        return found


def variables_along(draws: xr.Dataset, dims: tuple[str, ...]) -> list[str]:
    return [str(name) for name, variable in draws.items() if {*variable.dims} & {*dims}]


def axis_of(role: Role, draws: xr.Dataset) -> list[str]:
    """What the role's symmetry acts on. Two alignments that share some of it are rivals."""
    if isinstance(role, Components):
        return list(role.dims)
    if isinstance(role, Loadings) and role.factor_dims:
        return list(role.factor_dims)
    return [] if isinstance(role, Joint) else list(role.variables(draws))


def describe(role: Role | str) -> Any:
    """A role as JSON, for the record."""
    if isinstance(role, str):
        return role
    if isinstance(role, Joint):
        return {"type": "Joint", "subjects": [describe(subject) for subject in role.subjects]}
    names = [f.name for f in fields(role)] if is_dataclass(role) else getattr(role, "__dict__", ())
    return recorded({name: getattr(role, name) for name in names}) | {"type": type(role).__name__}


def restore(record: dict[str, Any]) -> Allocation | Components | Loadings | None:
    """The built-in role that `describe` recorded, or None for any other."""
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (Allocation, Components, Loadings)}
    kind = kinds.get(record["type"])
    return kind and kind(**{name: value for name, value in record.items() if name != "type"})


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"Expected the name of one variable; got a {type(name).__name__}.")


def _check_axis(draws: xr.Dataset, dims: tuple[str, ...]) -> None:
    check_dims(draws, dims)
    if {*dims} & {*SAMPLE_DIMS}:
        raise ValueError(f"{listing(dims)} includes a sample dim. Name a dim of the model.")
    if len({draws.sizes[dim] for dim in dims}) > 1:
        sizes = ", ".join(
            f"{dim!r} has size {draws.sizes[dim]} (in {listing(variables_along(draws, (dim,)))})"
            for dim in dims
        )
        raise ValueError(f"{sizes}, so they are not one axis. Name only dims of equal size.")


def _as_code(role: object, *arguments: Any, **options: Any) -> str:
    def show(value: Any) -> str:
        if isinstance(value, tuple):
            value = value[0] if len(value) == 1 else list(value)
        return repr(value)

    parts = [*map(show, arguments), *(f"{k}={show(v)}" for k, v in options.items() if v)]
    return f"{type(role).__name__}({', '.join(parts)})"
