"""Single draws out of a fit."""

import xarray as xr

from arviz_multimodal.data.draws import SAMPLE_DIMS


def draw_at(draws: xr.Dataset, position: int) -> xr.Dataset:
    """A copy of one draw, by its position in flattened draws. No other draw is loaded."""
    where = dict(zip(SAMPLE_DIMS, divmod(position, draws.sizes["draw"]), strict=True))
    draw = draws.isel(where, drop=True).compute()
    # NumPy 2.0 crashes on a deep copy of its StringDType.
    return draw.copy(data={name: variable.values.copy() for name, variable in draw.items()})
