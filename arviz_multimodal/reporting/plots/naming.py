"""What to call a dim that the user left unnamed, and a sampler named after its variable."""

import re
from collections.abc import Sequence

from arviz_multimodal.action import Action
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.wording import labels_along

MACHINE_MADE = re.compile(r"(.*_)?dim_\d+(_bis)?")
NOUNS = {"components": "component", "positions": "axis"}  # by a role's kind; else "factor"


def is_machine_made(dim: str) -> bool:
    return bool(MACHINE_MADE.fullmatch(dim))


def dims_title(dims: Sequence[str], noun: str) -> str:
    """The user's own names, with the noun in place of any others."""
    return ", ".join(dict.fromkeys(noun if is_machine_made(dim) else dim for dim in dims))


def axis_dim(result: Result, action: Action, own: str | None = None) -> str:
    """Of the names of a role's axis, one that the user chose: ``own``, if it is."""
    first, sizes = own or action.dims[0], result.raw.sizes
    alike = [dim for dim in (first, *action.dims) if sizes.get(dim) == sizes.get(first)]
    return min(alike, key=is_machine_made)


def axis_title(result: Result, action: Action, own: str | None = None) -> str:
    kind = next((kind for kind, other in result.roles if other.name == action.name), "")
    return dims_title([axis_dim(result, action, own)], NOUNS.get(kind, "factor"))


def axis_labels(result: Result, action: Action) -> list[str]:
    return labels_along(result.made("aligned") or result.raw, axis_dim(result, action))
