"""The built-in roles, one to a file. Each uses only what `Role` offers to any other."""

from collections.abc import Sequence

from arviz_multimodal.action import Action
from arviz_multimodal.role import Role
from arviz_multimodal.roles.allocation import Allocation
from arviz_multimodal.roles.components import Components
from arviz_multimodal.roles.factorization import Factorization
from arviz_multimodal.roles.joint import Joint
from arviz_multimodal.roles.loadings import Loadings
from arviz_multimodal.roles.periodic import Periodic
from arviz_multimodal.roles.positions import Positions

__all__ = [
    "BUILT_IN",
    "Allocation",
    "Components",
    "Factorization",
    "Joint",
    "Loadings",
    "Periodic",
    "Positions",
    "Role",
    "role_for",
    "takes_bare_labels",
]


# Those that the command line offers, and `suggest_roles` proposes.
BUILT_IN: tuple[type[Role], ...] = (
    Allocation,
    Components,
    Loadings,
    Factorization,
    Positions,
    Periodic,
)


def role_for(action: Action) -> Role:
    """The built-in role that states an action."""
    return next(role for kind in BUILT_IN if (role := kind.from_action(action)))


def takes_bare_labels(subjects: Sequence[object]) -> bool:
    """Whether an unnamed array can stand for the data: all subjects say that it holds labels."""
    return bool(subjects) and all(getattr(s, "reads_bare_labels", False) for s in subjects)
