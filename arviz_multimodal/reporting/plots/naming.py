"""What to call a dim that the user left unnamed, and a sampler named after its variable."""

from collections.abc import Sequence

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import is_unnamed_dim
from arviz_multimodal.reporting.plan import plan
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import axis_index
from arviz_multimodal.reporting.wording import labels_along


def dims_title(dims: Sequence[str], noun: str) -> str:
    """The user's own names, with the noun in place of any others."""
    return ", ".join(dict.fromkeys(noun if is_unnamed_dim(dim) else dim for dim in dims))


def axis_title(result: Result, action: Action) -> str:
    """The name of a role's axis, as in its table."""
    kinds = [
        "weights" for t in plan(result) if t.layout == "weights" and t.names[0] in action.follows
    ]
    kinds += [kind for kind, other in result.roles if other.name == action.name]
    return dims_title([str(axis_index(result.raw, action, kinds[0]).name)], "factor")


def axis_dim(result: Result, action: Action) -> str:
    """The dim that has the labels of a role's axis, as in its table."""
    draws = result.made("aligned") or result.raw
    index = axis_index(draws, action, "")
    dims = (dim for dim in action.dims if dim in draws.dims)
    return next(dim for dim in dims if draws.get_index(dim).to_flat_index().equals(index))


def axis_labels(result: Result, action: Action) -> list[str]:
    return labels_along(result.made("aligned") or result.raw, axis_dim(result, action))
