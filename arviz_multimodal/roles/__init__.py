"""The built-in roles, one to a file. Each uses only what `Role` offers to any other."""

from collections.abc import Sequence
from typing import cast

import xarray as xr

from arviz_multimodal.roles.allocation import Allocation
from arviz_multimodal.roles.base import Role, complete
from arviz_multimodal.roles.components import Components, has_spare_components
from arviz_multimodal.roles.factorization import Factorization
from arviz_multimodal.roles.flip import Flip
from arviz_multimodal.roles.joint import Joint
from arviz_multimodal.roles.loadings import Loadings
from arviz_multimodal.roles.periodic import Periodic
from arviz_multimodal.roles.positions import Positions

__all__ = [
    "BUILT_IN",
    "Allocation",
    "Components",
    "Factorization",
    "Flip",
    "Joint",
    "Loadings",
    "Periodic",
    "Positions",
    "Role",
    "defaults_for",
    "takes_bare_labels",
]


BUILT_IN: tuple[type[Role], ...] = (
    Allocation,
    Components,
    Loadings,
    Factorization,
    Positions,
    Periodic,
)


def takes_bare_labels(subjects: Sequence[object]) -> bool:
    """Whether an unnamed array can stand for the data: all subjects say that it holds labels."""
    return bool(subjects) and all(getattr(s, "kind", "") == "allocation" for s in subjects)


def defaults_for(role: Role, draws: xr.Dataset) -> tuple[str, ...] | None:
    """The role's ``defaults``, with ``clusters`` where its components come and go."""
    role = complete(role)
    if role.kind == "components" and has_spare_components(cast(Components, role), draws):
        return (*(role.defaults or ()), "clusters")
    return role.defaults
