"""Which draws stand behind a number: those of one source, in one mode and orientation."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._convergence import telling_entries
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten
from arviz_multimodal.errors import check_choice
from arviz_multimodal.mixtures.cluster_parameters import follow_clusters
from arviz_multimodal.multimodality.mode_groups import modes as find_modes
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.result import Modes, Result
from arviz_multimodal.roles import Allocation

Mode = int | Literal["all"] | None

MAKERS = {
    "aligned": "summarize, relabel or align_loadings",
    "representative": "representative or summarize",
    "reweighted": "reweight",
    "clusters": "clusters",
}
NO_MODES = "mode= needs the modes of these draws. Pass the result of modes, or of summarize."


@dataclass(frozen=True)
class Subset:
    source: str
    mode: Mode  # None if no modes are stored, or if the draws span them
    dataset: xr.Dataset  # all of the source's draws
    weight: Array  # of each, chain after chain; 0 for one that is not used
    position: int | None = None  # of the one raw draw that stands in for a mean
    intact: Array | None = None  # (draw, cluster), where the clusters are one mode's own

    @property
    def used(self) -> Array:
        return np.flatnonzero(self.weight)


def resampled(weight: Array) -> Array:
    """As many equally weighted rows as have any weight, by systematic resampling with no seed."""
    used = np.flatnonzero(weight)
    ends = np.cumsum(weight[used], dtype=float)
    return used[np.searchsorted(ends, (np.arange(len(used)) + 0.5) * (ends[-1] / len(used)))]


def default_source(result: Result, *names: str, mode: Mode = None) -> str:
    """The aligned draws, or each cluster's own where the result has them for these variables."""
    is_unranked = not (result.modes and result.modes.is_ranked)
    # Formats 1 and 2 did not turn the aligned draws to the heaviest orientation.
    is_unoriented = is_unranked and result.has_unequal_copies and not result.is_oriented
    spans = mode is None and result.made("reweighted")
    if is_unoriented and spans and not any(reweighting_switches(result, n) for n in names):
        return "reweighted"
    if any(name in result.made("clusters") for name in names):
        return "clusters"
    if (chosen := result.written("representative")) and mode != "all":
        is_alone = chosen.attrs.get("alone", result.modes is None)
        if is_unoriented or (is_alone and all(stored.is_finite for stored in result.alignments)):
            return "representative"
    return "aligned"


def reweighting_switches(result: Result, name: str) -> bool:
    """Whether a variable's reweighted draws run through copies that nothing tells apart."""
    moved, listed = result.alignments_of(name), result.written("orientations")
    is_pinned = bool(listed) and bool((listed["n_copies"] == 1).all())
    return bool(moved) and not (is_pinned and all(stored.is_finite for stored in moved))


def checked_mode(result: Result, mode: object) -> int:
    if result.modes is None:
        raise ValueError(NO_MODES)
    found = np.unique(result.modes.label[result.modes.label >= 0]).tolist()
    if isinstance(mode, bool) or not isinstance(mode, Integral) or mode not in found:
        raise ValueError(f"There is no mode {mode!r} among these draws. Choose from {found}.")
    return int(mode)


def subset(result: Result, source: str, mode: Mode = None) -> Subset:
    """With no mode named it is the heaviest, or the representative's own."""
    check_choice("source", source, MAKERS)
    if mode is not None and not (isinstance(mode, str) and mode == "all"):
        mode = checked_mode(result, mode)
    if (source, mode) not in result.derived:
        select = {"representative": _around_one_draw, "clusters": _by_cluster}.get(source, _drawn)
        result.derived[source, mode] = select(result, source, mode)
    return result.derived[source, mode]


def _missing(source: str) -> ValueError:
    return ValueError(
        f"The result has nothing for source={source!r}. Pass all of what {MAKERS[source]} returns."
    )


def _drawn(result: Result, source: str, mode: Mode) -> Subset:
    dataset, modes = result.made(source), result.modes
    if not dataset and (source != "aligned" or result.made("clusters")):
        raise _missing(source)
    dataset, everything = dataset or result.raw, np.ones(len(result.chain))
    if source == "reweighted":
        if mode not in (None, "all"):
            raise ValueError(
                "The reweighted draws span all modes. Drop mode=, or pass another source."
            )
        return Subset(source, None, dataset, everything)
    if modes is None:
        if mode is not None:
            raise ValueError(NO_MODES)
        return Subset(source, None, dataset, everything)
    weight = everything if modes.weight is None else modes.weight
    if mode == "all":
        return Subset(source, mode, dataset, _pooled(modes, weight))
    mode = checked_mode(result, mode or 0)
    return Subset(source, mode, dataset, weight * (modes.label == mode))


def _pooled(modes: Modes, weight: Array) -> Array:
    if len(modes) > 1 and np.isnan(modes.mass).any():
        raise ValueError(f"The modes cannot be pooled without their masses. {modes.reason}")
    pooled = np.zeros(len(weight))
    for mode, mass in enumerate(modes.mass if len(modes) > 1 else [1]):
        if not (own := weight * (modes.label == mode)).any() and mass:
            raise ValueError(f"No draw of mode {mode} is left to pool. Summarise these again.")
        pooled += mass * own / (own.sum() or 1)
    return pooled


def _by_cluster(result: Result, source: str, mode: Mode) -> Subset:
    """Of several modes each has clusters of its own, which are followed through its draws."""
    found = _drawn(result, source, mode)
    first = np.asarray(flatten(next(iter(found.dataset.values()))), float)
    held = ~np.isnan(first.reshape(len(first), -1)).all(axis=1)  # n_clusters= leaves others NaN
    if not (weight := found.weight * held).any():
        raise ValueError(
            f"No draw of mode {found.mode} has that number of clusters. Pass another mode=."
        )
    dataset, intact = found.dataset, None
    for _, action in result.roles:
        names, labels = [n for n in action.follows if n in dataset], action.following("labels")
        if not (names and labels and result.partition_in_mode(labels[0], 0)):
            continue
        if not isinstance(found.mode, int):
            raise ValueError(
                "Each mode has clusters of its own, which cannot be pooled. Name one mode, or "
                "pass source='aligned'."
            )
        result.refuse_cut()
        partition, stored = (
            result.partition_in_mode(labels[0], found.mode),
            result.relabelling(action),
        )
        assert partition is not None
        base = stored.base if stored else None
        own, intact = follow_clusters(result.raw, action, names, partition[0], base)
        dataset = dataset.drop_dims([dim for dim in own.dims if dim not in result.raw.dims])
        dataset = dataset.assign(own.data_vars)
    return replace(found, dataset=dataset, weight=weight, intact=intact)


def _around_one_draw(result: Result, source: str, mode: Mode) -> Subset:
    """The raw draws that share one draw's mode, and its transform under each finite symmetry."""
    step, modes, position = result.representative, result.modes, result.representative_position
    if mode == "all":
        raise ValueError("One draw stands for one mode. Name it, or pass source='aligned'.")
    if step is None and mode is None:
        raise _missing(source)
    if position is None and mode is None:
        raise ValueError("The representative draw was selected away. Run representative again.")
    result.refuse_cut()
    label = modes.label if modes and _covers(modes, result) else _own_modes(result)
    if modes and mode is not None and (position is None or modes.label[position] != mode):
        position = _densest(result, modes, mode)
    assert position is not None
    if label[position] < 0:
        raise ValueError(
            "The representative draw lies in drift or in a frozen chain, and so in no mode. "
            "Choose it again by the default rule, or leave those draws out."
        )
    copy = _copies(result)
    inside = (label == label[position]) & (copy == copy[position])
    if modes:
        mode, inside = int(modes.label[position]), inside & (modes.label == modes.label[position])
    return Subset(source, mode, result.raw, inside * 1.0, position)


def _covers(modes: Modes, result: Result) -> bool:
    """Whether the modes were sought in all that the representative stands for."""
    step, searched = result.representative, {*modes.step.subjects}
    if step is None or not searched or modes.step.key in step.needs:
        return True
    return {*(step.subjects or result.raw)} <= searched


def _own_modes(result: Result) -> Array:
    """Each draw's mode in the representative's subjects, for a rule that stores none."""
    step, draws = result.representative, result.made("aligned") or result.raw
    assert step is not None
    names = [name for name in step.subjects or numeric_variables(draws) if name in draws]
    if numbers := [name for name in names if name not in step.partitions]:
        shape, entries = [draws.sizes[dim] for dim in SAMPLE_DIMS], {}
        for at, name in enumerate(numbers):
            values = np.asarray(flatten(draws[name])).reshape(len(result.chain), -1)
            values = np.nan_to_num(telling_entries(values, result.chain))  # absent components
            entries[f"x{at}"] = (*SAMPLE_DIMS, f"entry{at}"), values.reshape(*shape, -1)
        found = find_modes(xr.Dataset(entries), *entries)
    else:
        found = find_modes(result.raw[step.partitions], *map(Allocation, step.partitions))
    return found["modes"]["label"].values.ravel()


def _copies(result: Result) -> Array:
    """A number for each draw, shared by those that every finite alignment moved alike."""
    parts = [np.zeros((len(result.chain), 1))]
    for stored in (stored for stored in result.alignments if stored.is_finite):
        names = (f"{stored.action.name}_{part}" for part in ("permutation", "sign", "rotation"))
        found = (np.asarray(flatten(stored.group[n]), float) for n in names if n in stored.group)
        parts += [values.reshape(len(values), -1).round(6) + 0.0 for values in found]
    return np.unique(np.hstack(parts), axis=0, return_inverse=True)[1].ravel()


def _densest(result: Result, modes: Modes, mode: int) -> int:
    """The draw that stands for a mode other than the representative's."""
    is_same = modes.step.source == result.steps[0].source and not result.is_stale
    if "densest" in modes.group and is_same:
        return int(modes.group["densest"].values[mode])
    # Formats 1 and 2 store none. This is the most central in the mode's commonest copy.
    rows, copy = np.flatnonzero(modes.label == mode), _copies(result)
    rows = rows[copy[rows] == np.bincount(copy[rows]).argmax()]
    points = np.asarray(flatten(modes.group["embedding"].reindex_like(result.raw)))[rows]
    return int(rows[((points - np.median(points, axis=0)) ** 2).sum(axis=1).argmin()])
