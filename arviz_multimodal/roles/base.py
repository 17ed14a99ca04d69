"""`Role`: how a model's symmetry is stated. The built-in ones are beside this file."""

from abc import ABC
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    check_dims,
    event_dims,
    get_variable,
)
from arviz_multimodal.data.steps import describe
from arviz_multimodal.errors import listing

# By kind, what to tell a user whose role leaves out a variable along its axis.
UNLISTED_FIXES = {
    "components": "List it in shares, contrasts or exclude, or add its dim to dims.",
    "loadings": "List it in linked, or in unsigned if it is a scale.",
    "factorization": "If it is a factor of the product, add it to var_names.",
    "positions": "If it holds points in the same space, list it in linked.",
}


class Results(Protocol):
    """As much of `Context` as a role needs."""

    draws: xr.Dataset
    groups: Mapping[str, xr.Dataset]
    aligned_group: str

    def results(self, role: Any, summarizer: str, **options: Any) -> dict[str, xr.Dataset]: ...


class Role(ABC):  # noqa: B024  (a subclass chooses which methods to give)
    """A fact about a model: which variables belong together, under which symmetry.

    A subclass gives `action`, and gets alignment, modes, diagnosis and plots from it. Where the
    symmetry is no group of transforms of one axis, it gives `variables` and `comparable`
    instead. A class with those two methods is a role without inheriting.

    Attributes
    ----------
    kind : str
        What tables and plots take it for, such as ``"loadings"``.
    defaults : tuple of str or None
        The summarizers that `summarize` runs, in order. None is all that are registered.
    aligner : str
        The summarizer that aligns the draws.

    See Also
    --------
    Action : What a subclass returns.
    register : Adds a summarizer for a type of role.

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

    kind: ClassVar[str] = "custom"
    defaults: ClassVar[tuple[str, ...] | None] = None
    aligner: ClassVar[str] = "align"

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        has_both = all(callable(getattr(other, m, None)) for m in ("variables", "comparable"))
        return True if cls is Role and has_both else NotImplemented

    def action(self, draws: xr.Dataset) -> Action | None:
        """The symmetry, and how each variable follows it."""
        return None

    def variables(self, draws: xr.Dataset) -> list[str]:
        """The names of the variables that the role is about."""
        if (action := self.action(draws)) is None:
            raise TypeError(f"{type(self).__name__} needs action, or variables and comparable.")
        check_axis(draws, action.dims)
        for name, way in action.follows.items():
            if not action.can_follow(variable := get_variable(draws, name), way):
                raise ValueError(
                    f"{name!r} has dims {listing(event_dims(variable))}, but the symmetry acts "
                    f"along {listing(action.dims)}. Add that variable's own name for the axis."
                )
        return list(action.follows)

    def comparable(self, context: Results) -> xr.Dataset:
        """Their draws with the symmetry removed, so that plain distances make sense."""
        return context.results(self, self.aligner)[context.aligned_group]

    def partitions(self, draws: xr.Dataset) -> list[str]:
        """The variables that hold cluster labels, which are compared as partitions.

        Labels that switch apart in each entry of ``within`` make no one partition of all items.
        """
        action = self.action(draws)
        return action.following("labels") if action and not action.within else []

    def axis(self, draws: xr.Dataset) -> list[str]:
        """What the symmetry acts on. Two alignments that share some of it are rivals."""
        action = self.action(draws)
        return list(action.dims) if action and action.dims else self.variables(draws)

    def members(self) -> list["Role"]:
        """The roles that this one consists of."""
        return [self]

    def record(self) -> dict[str, Any]:
        """As JSON. Two roles are the same if their records are."""
        return describe(self)


class _Adopted(Role):
    """A role that does not inherit, with the defaults that it would have got."""

    def __init__(self, role: Any) -> None:
        self.role = role

    def variables(self, draws: xr.Dataset) -> list[str]:
        return list(self.role.variables(draws))

    def comparable(self, context: Results) -> xr.Dataset:
        return self.role.comparable(context)

    def record(self) -> dict[str, Any]:
        return describe(self.role)


def complete(role: Any) -> Role:
    """The role, with every method of `Role`."""
    return role if Role in type(role).__mro__ else _Adopted(role)


def in_order(roles: Iterable[Any]) -> list[Role]:
    """The roles, completed, in the order in which they are aligned."""
    return sorted(map(complete, roles), key=aligns_last)


def aligns_last(role: Any) -> bool:
    """An angle is unwrapped around its own mean, which it has only once labels stop switching."""
    return complete(role).kind == "periodic"


def actions_of(role: Any, draws: xr.Dataset) -> list[tuple[Role, Action]]:
    """The role's members that state a symmetry, each with its action."""
    members = complete(role).members()
    return [(member, action) for member in members if (action := member.action(draws))]


def is_opaque(role: Any, draws: xr.Dataset) -> bool:
    """Whether the role removes its symmetry without saying what that is."""
    return complete(role).action(draws) is None and not complete(role).partitions(draws)


def only_partitions(role: Any, draws: xr.Dataset) -> bool:
    """Whether the role moves nothing, and only says which variables hold cluster labels."""
    return complete(role).action(draws) is None and bool(complete(role).partitions(draws))


def unlisted_fix(role: Any) -> str:
    return UNLISTED_FIXES.get(complete(role).kind, "Add it to what follows the role's action.")


def advice(role: Any, name: str, way: str, dims: tuple[str, ...]) -> str:
    """How to add a variable that evidently follows in this way, along these further dims."""

    def extend(argument: str) -> str:
        return f"pass {argument}={[*(getattr(role, argument, None) or ()), *dims]!r}"

    def and_extend(argument: str) -> str:
        return f" and {extend(argument)}" if dims else ""

    match complete(role).kind, way:
        case "components", "labels":
            return f"pass allocation={name!r}"
        case "components", "shares" | "contrasts":
            names = [*getattr(role, way, ()), name]
            return f"pass {way}={names if names[1:] else name!r}" + ", as_stored=True" * (not dims)
        case "components", _:
            return extend("dims")
        case "loadings", _:
            argument = "unsigned" if way == "unsigned" else "linked"
            return f"list {name!r} in {argument}{and_extend('factor_dims')}"
        case "positions", _:
            return f"list {name!r} in linked{and_extend('axis_dim')}"
        case "flip", _:
            return f"have the function change {name!r} too"
        case "factorization", _:
            added = f"add {name!r} to var_names{and_extend('dims')}"
            return f"{added}, if it is a factor of the product, or else drop it"
    more = f", and {listing(dims)} to its dims" if dims else ""
    return f"add {name!r}: {way!r} to what follows the role's action{more}"


def variables_along(draws: xr.Dataset, dims: Iterable[str]) -> list[str]:
    wanted, plain = {*dims}, draws.variables  # making one DataArray looks at every variable
    return [str(name) for name in draws.data_vars if {*plain[name].dims} & wanted]


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"Expected the name of one variable; got a {type(name).__name__}.")


def check_axis(draws: xr.Dataset, dims: tuple[str, ...]) -> None:
    check_dims(draws, dims)
    if {*dims} & {*SAMPLE_DIMS}:
        raise ValueError(f"{listing(dims)} includes a sample dim. Name a dim of the model.")
    if len({draws.sizes[dim] for dim in dims}) > 1:
        sizes = ", ".join(
            f"{dim!r} has size {draws.sizes[dim]} (in {listing(variables_along(draws, (dim,)))})"
            for dim in dims
        )
        raise ValueError(f"{sizes}, so they are not one axis. Name only dims of equal size.")


def as_code(role: object, *arguments: Any, **options: Any) -> str:
    """A role's repr: the call that makes it, without options that are empty."""

    def show(value: Any) -> str:
        if isinstance(value, tuple):
            value = value[0] if len(value) == 1 else list(value)
        return repr(value)

    parts = [*map(show, arguments), *(f"{k}={show(v)}" for k, v in options.items() if v)]
    return f"{type(role).__name__}({', '.join(parts)})"
