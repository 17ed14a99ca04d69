"""`Joint`: all subjects of a call at once."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from arviz_multimodal.data.draws import get_variable
from arviz_multimodal.roles.base import (
    Results,
    Role,
    actions_of,
    complete,
    in_order,
    only_partitions,
)


@dataclass(frozen=True)
class Joint(Role):
    """All subjects of a call at once. A subject is a role, or a variable with no symmetry."""

    subjects: tuple[Role | str, ...]

    kind = "joint"
    defaults = ("modes", "representative")

    def __post_init__(self) -> None:
        for subject in self.subjects:
            if not isinstance(subject, Role | str):
                raise TypeError(
                    f"A subject is a role or a variable's name; got a {type(subject).__name__}. "
                    "Pass several as separate arguments."
                )

    def members(self) -> list[Role]:
        """The subjects that are roles, each with every method of `Role`, in the order to align."""
        return in_order(subject for subject in self.subjects if not isinstance(subject, str))

    def variables(self, draws: xr.Dataset) -> list[str]:
        names: list[str] = []
        for subject in self.subjects:
            names += [subject] if isinstance(subject, str) else subject.variables(draws)
        for name in names:
            get_variable(draws, name)
        return list(dict.fromkeys(names))

    def axis(self, draws: xr.Dataset) -> list[str]:
        return []

    def record(self) -> dict[str, Any]:
        records = [s if isinstance(s, str) else complete(s).record() for s in self.subjects]
        return {"type": "Joint", "subjects": records}

    def partitions(self, draws: xr.Dataset) -> list[str]:
        return list(
            dict.fromkeys(name for role in self.members() for name in role.partitions(draws))
        )

    def comparable(self, context: Results) -> xr.Dataset:
        """Where a variable is named twice, the form without its symmetry is kept."""
        draws = context.draws
        self.variables(draws)
        found = xr.Dataset().assign(
            draws[[s for s in self.subjects if isinstance(s, str)]].data_vars
        )
        # A later alignment may change, or leave out, what an earlier one gave.
        for role, _ in actions_of(self, draws):
            role.comparable(context)
        for role in sorted(self.members(), key=lambda role: not only_partitions(role, draws)):
            found = found.assign(role.comparable(context).data_vars)
        return found
