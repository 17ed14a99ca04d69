"""What `explore` recorded of its search, for the stages that come after it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from arviz_multimodal.context import Context
from arviz_multimodal.data.steps import is_result


@dataclass(frozen=True)
class Exploration:
    n_starts: int
    n_failed: int
    n_untried: int
    n_new_modes: int
    n_new_chains: int
    unseen: float


def stored_exploration(
    groups: Mapping[str, xr.Dataset], group: str, draws: xr.Dataset
) -> Exploration | None:
    """None if no search was made, or if these draws lack any of the chains that it left."""
    found = groups.get("exploration", xr.Dataset())
    if not is_result(found) or found.attrs["group"] != group:
        return None
    if np.isin(found["chain"], draws["chain"]).sum() < found.attrs["n_chains"]:
        return None
    names = ("n_starts", "n_failed", "n_untried", "is_new", "added", "unseen")
    return Exploration(*(found[name].values.sum().item() for name in names))


def is_searched(context: Context) -> bool:
    """Whether a complete search has given chains to every copy that it found to matter."""
    search = stored_exploration(context.ledger.groups, context.group, context.draws)
    return search is not None and not search.n_untried
