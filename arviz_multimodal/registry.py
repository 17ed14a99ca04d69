"""Summarizers, by role type and name."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import xarray as xr

from arviz_multimodal.roles.base import Role

Summarizer = Callable[..., Mapping[str, xr.Dataset]]
Registered = TypeVar("Registered", bound=Summarizer)

_REGISTRY: dict[type, dict[str, Summarizer]] = {}
CLOSING: list[Callable[[Any], None]] = []


def closing(function: Callable[[Any], None]) -> Callable[[Any], None]:
    """Run a function of the context at the end of every call, before those of lower layers."""
    CLOSING.insert(0, function)
    return function


def register(role_type: type, name: str) -> Callable[[Registered], Registered]:
    """Add a summarizer, which `summarize` then runs by name.

    Parameters
    ----------
    role_type : type
        The class of role that it summarises. Subclasses inherit it.
    name : str
        Its name in ``using`` and ``options``. Registering a name again replaces it, as when a
        notebook cell is rerun, but a built-in summarizer cannot be replaced.

    Returns
    -------
    callable
        A decorator for a function ``(context, role, **options) -> {group: Dataset}``.

    See Also
    --------
    summarizers : Lists what is registered.
    Context : What a summarizer is given.

    Examples
    --------
    >>> @azm.register(azm.Allocation, "largest_label")
    ... def largest_label(context, role):
    ...     labels = context.draws[role.var_name]
    ...     return {"largest": labels.max().to_dataset()}
    >>> out = azm.summarize({"z": [[[0, 2, 1]]]}, azm.Allocation("z"), using=["largest_label"])
    >>> int(out["largest"]["z"])
    2
    """
    if not isinstance(role_type, type) or not isinstance(name, str):
        raise TypeError("register takes a role's class and a name: register(Allocation, 'mine').")

    def add(function: Registered) -> Registered:
        known = _REGISTRY.setdefault(role_type, {})
        if name in known and known[name].__module__.startswith(f"{__package__}."):
            raise ValueError(f"{name!r} is a built-in summarizer. Choose another name.")
        known[name] = function
        return function

    return add


def summarizers() -> dict[str, list[str]]:
    """List the registered summarizers.

    Returns
    -------
    dict
        Their names, by the name of the role type. Those under ``"Role"`` serve any role, and those
        under ``"Joint"`` run once, over all the roles of a call.

    See Also
    --------
    register : Adds one.
    summarize : Runs them.

    Examples
    --------
    >>> "relabel" in azm.summarizers()["Components"]
    True
    """
    return {role_type.__name__: list(known) for role_type, known in _REGISTRY.items()}


def summarizers_for(role: object) -> dict[str, Summarizer]:
    found: dict[str, Summarizer] = {}
    for role_type in (Role, *reversed(type(role).__mro__)):
        found |= _REGISTRY.get(role_type, {})
    return found
