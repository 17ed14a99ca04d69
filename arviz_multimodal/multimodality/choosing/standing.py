"""The draws that a representative may come from, and how much of the posterior they stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality._mixing import UNSETTLED, renumber, standard_error
from arviz_multimodal.multimodality.orientations._cosets import Subgroup
from arviz_multimodal.multimodality.orientations.copies import copies_of, group_of
from arviz_multimodal.multimodality.orientations.describing import (
    heaviest_visited,
    in_orientation,
    transform_text,
)
from arviz_multimodal.multimodality.reusing import weighed_modes
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._copies import (
    densest_copies,
    orientations,
    usual_copies,
)
from arviz_multimodal.multimodality.weighing.log_density import LogDensityLike
from arviz_multimodal.multimodality.weighing.scales import Scales, heaviest_first
from arviz_multimodal.roles import Joint

# Copies count as alike if their mean log densities are shown to be this close, at two standard
# errors. A failure to show a difference would not do: in many dimensions the density is too noisy.
ALIKE = np.log(2)
UNTESTED = "The symmetry's copies may differ in mass. To weigh them, pass model=."
NOT_KEPT = (
    "The prior is not known to keep the continuous symmetry of {!r}, so the mode may hold "
    "several of unequal mass. Declare a finite symmetry, such as 'signed_permutation'."
)


@dataclass
class Standing:
    """Positions of draws, and the attrs of a representative that is one of them."""

    rows: Array
    record: dict[str, Any]


def heaviest_copy(subjects: Subjects, joint: Joint, given: LogDensityLike) -> Standing:
    """The heaviest mode and, of the copies that chains visited, its heaviest."""
    if subjects.context.model is None:
        found = _by_stored_density(subjects, joint, given)
    else:
        found = _by_model(subjects, joint)
    if transforms := subjects.transforms():
        orientation = orientations(transforms, len(subjects.chain))[found.rows]
        found.rows = found.rows[usual_copies(orientation, subjects.chain[found.rows])]
    return found


def _in_mode(label: Array, mass: float, reason: str) -> Standing:
    rows = np.flatnonzero(label == 0)
    share = len(rows) / np.sum(label != UNSETTLED)
    if np.isnan(mass):
        warn(
            f"The representative draw comes from the mode with the largest share of draws "
            f"({share:.0%}), which need not be the most probable. {reason}"
        )
    record = {"n_modes": label.max() + 1, "mode_share": share, "mode_mass": mass}
    return Standing(rows, record | {"reason": reason})


def _in_stored_mode(modes: xr.Dataset) -> Standing:
    label = np.asarray(flatten(modes["label"]))
    return _in_mode(label, float(modes["mass"][0]), modes["mass"].attrs["reason"])


def _by_model(subjects: Subjects, joint: Joint) -> Standing:
    context = subjects.context
    groups = weighed_modes(context, joint)
    found, copies = _in_stored_mode(groups["modes"]), copies_of(context, joint.members())
    for role, action in subjects.actions:
        test = context.model.test(role, action)
        if not (action.is_finite(context.draws) or test.is_exact):
            found.record |= {"mode_mass": np.nan, "reason": NOT_KEPT.format(role)}
    if copies is None:
        return found
    if copies.obstacle:
        found.record |= {"mode_mass": np.nan, "reason": copies.obstacle}
        return found
    found.record["approximate_symmetry"] = not copies.is_exact
    if copies.is_exact:
        return found
    listed, label = groups["orientations"], np.asarray(flatten(groups["modes"]["label"]))
    # A lighter mode may hold a heavier copy. Without masses, modes cannot be compared.
    rivals = [0] if listed["mass"].isnull().any() else groups["modes"]["mode"].values.tolist()
    chosen = min(heaviest_visited(listed, mode, np.sum(label != UNSETTLED)) for mode in rivals)
    is_inside = (label == listed["mode"].values[chosen]) & in_orientation(copies, listed, chosen)
    found.rows = np.flatnonzero(is_inside)
    found.record |= {"orientation": chosen, "mode_share": listed["share"].values[chosen]}
    if not found.record["reason"]:
        found.record["mode_mass"] = listed["mass"].values[chosen]
        found.record["reason"] = listed["mass"].attrs["reason"]
    if chosen > 0:
        found.record["heavier_orientation"] = 0
        warn(_heavier_message(listed, chosen))
    return found


def _heavier_message(listed: xr.Dataset, chosen: int) -> str:
    own, more = listed["mass"].values[[chosen, 0]]
    masses = "" if np.isnan(own) else f" (mass {more:.2g}, against {own:.2g})"
    unseen = "was hardly visited" if listed["share"].values[0] else "was never visited"
    return (
        f"The representative draw comes from orientation {chosen}, the heaviest that a chain "
        f"stayed in. The heavier orientation 0{masses} {unseen}; its transform is "
        f"{transform_text(listed, 0)}. Use reweight for draws from every orientation."
    )


def _by_stored_density(subjects: Subjects, joint: Joint, given: LogDensityLike) -> Standing:
    scales, stored = Scales(subjects.context, given), subjects.context.stored(joint, "modes")
    if stored and given is None:
        found = _in_stored_mode(stored["modes"])
    else:
        label = (
            np.asarray(flatten(stored["modes"]["label"])) if stored else subjects.find_modes()[0]
        )
        weights = scales.weigh(subjects, label)
        order = heaviest_first(label, weights, scales)
        found = _in_mode(renumber(label, order), weights.mass[order[0]], weights.reason)
    if not subjects.is_aligned:
        return found
    density, rows = scales.density.values, found.rows
    found.record["log_density"] = "none" if density is None else scales.density.source
    if density is not None:
        orientation = orientations(subjects.transforms(), len(density))[rows]
        found.rows = rows[densest_copies(density[rows], orientation, subjects.chain[rows])]
        found.record["approximate_symmetry"] = len(found.rows) < len(rows)
    is_whole = found.record["mode_mass"] == 1
    if len(found.rows) < len(rows) or (is_whole and not _shown_alike(subjects, density, rows)):
        found.record |= {"mode_mass": np.nan, "reason": UNTESTED}
    return found


def _shown_alike(subjects: Subjects, log_density: Array | None, rows: Array) -> bool:
    """Whether the log density agrees between copies that try out every part of the symmetry."""
    if log_density is None:
        return False
    transforms, draws = subjects.transforms(), subjects.context.draws
    orientation = orientations(transforms, len(log_density))[rows]
    for column in (subjects.chain[rows], *orientation.T):
        kinds, counts = np.unique(column, return_counts=True)
        series = [log_density[rows[column == kind]] for kind in kinds[counts >= counts.max() / 10]]
        mean, error = np.transpose([(x.mean(), standard_error(x)) for x in series])
        if np.ptp(mean) + 2 * np.hypot(error[mean.argmax()], error[mean.argmin()]) > ALIKE:
            return False
    if not transforms:
        return True
    group = group_of([action for _, action in subjects.actions if action.is_finite(draws)], draws)
    codes = group.encode(transforms)[rows]
    _, first, counts = np.unique(group.keys(codes), return_index=True, return_counts=True)
    visited, tried = codes[first[counts >= counts.max() / 10]], Subgroup(group)
    for code in visited[:64]:
        tried.add(np.argsort(visited[0]).astype(code.dtype)[code])
    return tried.n_cosets == 1
