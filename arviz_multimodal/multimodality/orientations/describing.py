"""The ``orientations`` group: the mass of each copy of each mode, where the copies differ."""

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import labelled_parts, read_transform
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality.orientations._importance_sampling import (
    Listing,
    Masses,
    heaviest_held,
)
from arviz_multimodal.multimodality.orientations.copies import Copies
from arviz_multimodal.symmetry import Transform

MEANING = "As in the alignment group: aligned[k] = sign[k] * raw[permutation[k]]."
N_PLACED = 4000  # copies, drawn by mass, that give a probability to within 0.01


def orientation_groups(
    context: Context, copies: Copies, modes: xr.Dataset, turns: list[Transform]
) -> Outputs:
    """For a ``modes`` group, whose aligned draws took these ``turns`` after they were weighed."""
    label = modes["label"].values.ravel()
    weighed = [copies.weigh(np.flatnonzero(label == mode)) for mode in modes["mode"].values]
    masses = [mode.masses for mode in weighed if mode.masses]
    reasons = [
        each.reason
        for each, mass in zip(weighed, modes["mass"], strict=True)
        if each.reason and mass != 0
    ]
    if reasons:
        warn(reasons[0], "unweighed")
    found = _describe(copies, masses, modes, turns, context.draws)
    found["mass"].attrs["reason"] = next(iter(reasons), modes["mass"].attrs["reason"])
    found = found.assign(_positions(context, copies, masses[0], turns))
    aligned = context.ledger.groups[context.aligned_group]  # whose columns reorder may have named
    names = {dim: aligned[dim].values for dim in found.dims if dim in aligned.indexes}
    return {"orientations": found.assign_coords(names)}


def _describe(
    copies: Copies,
    masses: list[Masses],
    modes: xr.Dataset,
    turns: list[Transform],
    draws: xr.Dataset,
) -> xr.Dataset:
    listings = [each.listing for each in masses]
    joined = Listing(*map(np.concatenate, zip(*listings, strict=True)))
    mode = np.repeat(np.arange(len(masses)), [len(each.mass) for each in listings])
    whole = modes["mass"].values
    whole = np.where(np.array([not each.obstacle for each in masses]) | (whole == 0), whole, np.nan)
    mass = whole[mode] * joined.mass
    columns = {
        "mass": mass,
        "mass_error": np.hypot(
            whole[mode] * joined.error, modes["mass_error"].values[mode] * joined.mass
        ),
        "share": joined.n_draws / joined.n_draws.sum(),
        "n_copies": np.full(len(mode), _storable_count(copies.prior.exact.count)),
        "mode": mode,
        "pareto_k": joined.pareto_k,
    }
    # Without masses, each mode's orientations stay in the order of their rough estimates.
    order = np.arange(len(mode)) if np.isnan(mass).any() else np.argsort(-mass, kind="stable")
    found = xr.Dataset({name: ("orientation", values[order]) for name, values in columns.items()})
    transforms = copies.group.decode(joined.codes[order])
    for action, transform, turn in zip(copies.actions, transforms, turns, strict=True):
        found = found.assign(_labelled(action, transform.compose(turn.rows(mode[order])), draws))
    found["unlisted_mass"] = whole @ [each.unlisted for each in masses]
    return found.assign_coords(orientation=np.arange(len(mode)))


def _positions(
    context: Context, copies: Copies, masses: Masses, turns: list[Transform]
) -> dict[str, xr.DataArray]:
    """In the heaviest mode, the probability that each aligned column is in each place."""
    codes, found = masses.sample(N_PLACED, context.rng())[1], {}
    for action, placed, turn in zip(copies.actions, copies.group.decode(codes), turns, strict=True):
        if action.dims and not action.within and action.reach(context.draws).permutes:
            chances = np.abs(placed.compose(turn.rows([0])).matrix()).mean(axis=0).T
            found[f"{action.name}_position_probability"] = xr.DataArray(
                chances * (np.nan if masses.obstacle else 1),
                dims=(action.name, f"{action.name}_position"),
            )
    return found


def _storable_count(count: int) -> int | float:
    return count if count < 2**63 else float(count)


def _labelled(action: Action, transform: Transform, draws: xr.Dataset) -> dict[str, xr.DataArray]:
    """The variables that ``alignment`` has for this action, along the orientations."""
    by_entry = action.by_entry(transform, draws)
    parts: dict[str, Array] = action.entry_symmetry.store(by_entry)
    if action.dims and by_entry.keeps_values:
        parts = by_entry.parts
    frame = draws[list(action.follows)].isel(chain=[0], draw=np.zeros(transform.n_rows, int))
    frame = frame.reset_coords(drop=True).assign_coords(draw=np.arange(transform.n_rows))
    return {
        f"{action.name}_{part}": values.isel(chain=0, drop=True)
        .rename(draw="orientation")
        .assign_attrs(meaning=MEANING)
        for part, values in labelled_parts(action, parts, frame).items()
    }


def heaviest_visited(listed: xr.Dataset, mode: int, n_draws: float) -> int:
    """Of a mode's orientations, the first that holds more than a few of all ``n_draws``."""
    return heaviest_held(np.where(listed["mode"] == mode, listed["share"] * n_draws, 0))


def transform_of(listed: xr.Dataset, orientation: int, action: Action) -> Transform:
    frame = listed.isel(orientation=[orientation]).rename(orientation="draw").expand_dims("chain")
    return read_transform(action, frame)
