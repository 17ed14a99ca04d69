"""`select_mode`: the draws of one mode."""

from dataclasses import replace
from numbers import Integral

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data, follows_draws
from arviz_multimodal.data.draws import SAMPLE_DIMS
from arviz_multimodal.data.steps import Step, stamped
from arviz_multimodal.reporting.result import Result


def select_mode(result: Data, mode: int) -> Data:
    """One mode's draws, ready for ``az.summary``.

    Where the mode's draws do not fill whole chains, they are laid end to end as one chain, with
    coordinates ``source_chain`` and ``source_draw``. None is dropped and nothing is padded.

    Parameters
    ----------
    result : InferenceData or DataTree
        The result of `modes` or `summarize`.
    mode : int
        The mode's number; 0 is the heaviest.

    Returns
    -------
    InferenceData or DataTree
        The fit's groups at those draws, without summaries of the whole posterior. If a role was
        aligned, ``posterior`` holds the raw draws and ``posterior_aligned`` those to summarise.

    See Also
    --------
    modes : Finds the modes.
    table : Takes ``mode`` directly.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + [[0], [0], [10], [0]]
    >>> azm.select_mode(azm.modes({"x": x}, "x"), 0)["posterior"]["chain"].values
    array([0, 1, 3])
    """
    lacking = "The data has no 'modes' group. Pass the result of modes or summarize."
    opened = Result.open(result, "modes", lacking=lacking)
    assert opened.modes is not None
    context, label = opened.context, opened.modes.label.reshape(opened.raw.sizes["chain"], -1)
    if not isinstance(mode, Integral) or mode < 0 or not (label == mode).any():
        found = np.unique(label[label >= 0]).tolist()
        raise ValueError(f"No draw is in mode {mode!r}. These draws are in {found}.")
    groups = {}
    for name, dataset in context.groups.items():
        steps = context.ledger.writers(name)
        if all(step.is_alignment for step in steps):
            drawn = context.sampled(name) if follows_draws(name, context.group) else None
            groups[name] = dataset if drawn is None else _at(drawn, label == mode)
            if steps and drawn is not None:
                groups[name] = _restamped(groups[name], steps)
    return context.container.rebuild(groups)


def _restamped(dataset: xr.Dataset, steps: list[Step]) -> xr.Dataset:
    """An alignment still holds for some of its draws, so it is recorded as being of those."""
    source = {"sample_dims": [], "coords": {}, "shape": [dataset.sizes[d] for d in SAMPLE_DIMS]}
    return stamped(
        dataset, (replace(step, source=step.source | source, fingerprints={}) for step in steps)
    )


def _at(dataset: xr.Dataset, chosen: Array) -> xr.Dataset:
    if (chosen.all(axis=1) == chosen.any(axis=1)).all():
        return dataset.isel(chain=np.flatnonzero(chosen[:, 0]))
    positions = (xr.Variable(("_chain", "_draw"), index[None]) for index in np.nonzero(chosen))
    picked = dataset.isel(dict(zip(SAMPLE_DIMS, positions, strict=True)))
    picked = picked.rename(chain="source_chain", draw="source_draw")
    picked = picked.rename_dims(_chain="chain", _draw="draw")
    return picked.assign_coords(chain=[0], draw=np.arange(chosen.sum()))
