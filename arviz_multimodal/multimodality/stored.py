"""Single draws out of a fit, and the draws behind a stored result."""

from typing import Any

import xarray as xr

from arviz_multimodal.context import Context
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS
from arviz_multimodal.data.ledger import steps_of
from arviz_multimodal.data.steps import Step


def draw_at(draws: xr.Dataset, position: int) -> xr.Dataset:
    """A copy of one draw, by its position in flattened draws. No other draw is loaded."""
    where = dict(zip(SAMPLE_DIMS, divmod(position, draws.sizes["draw"]), strict=True))
    draw = draws.isel(where, drop=True).compute()
    # NumPy 2.0 crashes on a deep copy of its StringDType.
    return draw.copy(data={name: variable.values.copy() for name, variable in draw.items()})


def context_of(result: Data, step: Step) -> Context:
    """The draws that a step worked on."""
    settings: Any = {"group": step.source["group"], "sample_dims": step.source["sample_dims"]}
    draws = Context(result, settings).ledger.raw_draws(step)
    coords = {dim: draws[dim].values for dim in step.source["coords"] if dim in draws.coords}
    return Context(result, settings | {"coords": coords})


def stored_context(result: Data, summarizer: str) -> tuple[Context, Step]:
    """The draws behind a summarizer's result, and its record."""
    for step in steps_of(result):
        if step.summarizer == summarizer:
            return context_of(result, step), step
    raise ValueError(
        f"The data has no {summarizer!r} group. Pass the result of {summarizer} or summarize."
    )
