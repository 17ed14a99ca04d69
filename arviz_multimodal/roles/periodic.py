"""`Periodic`: an angle or a phase."""

import math
from dataclasses import dataclass
from numbers import Real

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, get_variable
from arviz_multimodal.roles.base import Role, as_code, check_name
from arviz_multimodal.symmetry._shifting import Turns


@dataclass(frozen=True)
class Periodic(Role):
    """An angle or a phase, to which adding a period changes nothing.

    Each entry is unwrapped to within half a period of its circular mean, so that a plain mean,
    interval or R-hat makes sense. Beside `Components`, in either order, the components are matched
    on the circle and then each is unwrapped.

    Parameters
    ----------
    var_name : str
    period : float, default 2π
        Such as 24 for hours, or 360 for degrees.

    See Also
    --------
    Flip : For a phase that changes with a sign.
    summarize : Unwraps the draws.

    Notes
    -----
    If a second mode lies opposite the mean, the circle is cut where it is emptiest. Draws that go
    evenly round the circle have no useful mean, and get a warning.

    Without a role, `summarize` assumes this one only where draws run across the ends of 0 to 2π, or
    of −π to π. It suggests the role where they cross the ends of a range of 24 or 360, or lie whole
    multiples of 2π apart, and assumes that too if a model confirms it. With a model, it also finds
    any wide variable whose likelihood repeats after 2π, or after the width of its support, and
    one whose draws press on an end of that support.

    Examples
    --------
    >>> hour = np.random.default_rng(0).normal(0.5, 1, (4, 500)) % 24
    >>> out = azm.summarize({"hour": hour}, azm.Periodic("hour", period=24))
    >>> out["posterior_aligned"]["hour"].quantile([0.025, 0.5, 0.975]).values.round(1)
    array([-1.4,  0.5,  2.4])
    """

    var_name: str
    period: float = 2 * math.pi

    kind = "periodic"
    aligner = "unwrap"
    defaults = (aligner,)

    def __post_init__(self) -> None:
        check_name(self.var_name)
        if not isinstance(self.period, Real) or not 0 < self.period < math.inf:
            raise ValueError(f"period must be a positive number, such as 24; got {self.period!r}.")
        vars(self).update(period=float(self.period))

    def __repr__(self) -> str:
        return as_code(self, self.var_name, period=self.period != 2 * math.pi and self.period)

    def action(self, draws: xr.Dataset) -> Action:
        dims = event_dims(get_variable(draws, self.var_name))
        return Action(Turns(self.period), (), {self.var_name: "along"}).separately(draws, dims)
