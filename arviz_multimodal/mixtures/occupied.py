"""Labels for a model's mixture whose components are often empty, to tell its clusters."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import cast

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.mixtures.from_model import model_membership
from arviz_multimodal.mixtures.sampling import draw_allocations
from arviz_multimodal.model.binding import spread_rows
from arviz_multimodal.roles import Components, Role
from arviz_multimodal.roles.base import complete, only_partitions
from arviz_multimodal.roles.components import OFTEN_EMPTY


def with_allocation(
    context: Context, roles: Sequence[Role], settings: Settings
) -> tuple[Data, tuple[Role, ...]] | None:
    """The data with drawn labels, and the roles with those. None if they are not called for."""
    draws, density = context.draws, context.density
    mixtures = [cast(Components, role) for role in roles if complete(role).kind == "components"]
    if density is None or context.coords or len(mixtures) != 1:
        return None
    role, names = mixtures[0], density.source.mixtures()
    if role.allocation or role.within or len(names) != 1 or names[0] in draws:
        return None
    if any(only_partitions(other, draws) for other in roles):
        return None
    try:
        terms = density.components(names[0], density.point(draws, spread_rows(draws)))
    except ValueError:  # as for labels that depend on each other
        return None
    dim = role.full_dims(draws)[0]
    if terms.shape[-1] != draws.sizes[dim] or _chance_of_an_empty(terms) <= OFTEN_EMPTY:
        return None
    name = next(name for name in ("z" + "_" * n for n in count()) if name not in draws.variables)
    probabilities = model_membership(context, None, dim)
    data = context.container.rebuild(context.ledger.groups)
    data = draw_allocations(data, probabilities, name, dim=dim, **settings)
    print(f"Components are often empty, so labels {name!r} were drawn, to find the clusters.")
    return data, tuple(replace(role, allocation=name) if each is role else each for each in roles)


def _chance_of_an_empty(terms: Array) -> float:
    """From (draw, *items, component) log probabilities, taking the components as independent."""
    terms = terms.reshape(len(terms), -1, terms.shape[-1])
    probabilities = np.exp(terms - np.logaddexp.reduce(terms, axis=-1, keepdims=True))
    return float(1 - (1 - (1 - probabilities).prod(axis=1)).prod(axis=1).mean())
