"""`Allocation`: cluster labels."""

from dataclasses import dataclass

import xarray as xr

from arviz_multimodal.data.draws import get_variable
from arviz_multimodal.roles.base import (
    Results,
    Role,
    as_code,
    check_name,
)


@dataclass(frozen=True)
class Allocation(Role):
    """Cluster labels, of which only the partition counts.

    Parameters
    ----------
    var_name : str
        The variable. All its dims but the sample dims index items.

    See Also
    --------
    partition : Estimates one clustering from the labels.
    Components : For labels whose components also have parameters.

    Examples
    --------
    >>> azm.Allocation("z")
    Allocation('z')
    """

    var_name: str

    kind = "allocation"
    defaults = ("similarity", "partition", "credible_ball")

    def __post_init__(self) -> None:
        check_name(self.var_name)

    def __repr__(self) -> str:
        return as_code(self, self.var_name)

    def variables(self, draws: xr.Dataset) -> list[str]:
        get_variable(draws, self.var_name)
        return [self.var_name]

    def comparable(self, context: Results) -> xr.Dataset:
        """The raw labels: partitions are compared by a loss that ignores them."""
        return context.draws[self.variables(context.draws)]

    def partitions(self, draws: xr.Dataset) -> list[str]:
        return [self.var_name]
