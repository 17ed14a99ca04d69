"""What sets each mode apart from the first: in numbers, and in words."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.multimodality.finding._entries import varies
from arviz_multimodal.multimodality.subjects import Subjects

MOST_ENTRIES, MOST_NAMED = 10, 3  # in the table of entries, and in a sentence
TELLING = 2.0  # standard deviations between two means, or the ratio of two widths
LIKENESS = 0.3  # of the difference between two modes, that a flip or a swap may leave unexplained
MOST_COLUMNS = 100  # a longer dim holds observations, not factors or components


@dataclass(frozen=True)
class _Moments:
    """One variable's (mode, entry) means and standard deviations."""

    variable: xr.DataArray
    mean: Array
    sd: Array

    @classmethod
    def of(cls, variable: xr.DataArray, values: Array, label: Array) -> "_Moments":
        varying, unit = varies(values.T), np.abs(values[0].astype(float)) + 1e-300
        unit = np.where(unit > 1e100, unit, 1)  # squares would overflow
        groups = (values[label == mode] / unit for mode in range(label.max() + 1))
        mean, sd = np.array([(x.mean(axis=0), x.std(axis=0)) for x in groups]).swapaxes(0, 1) * unit
        return cls(variable, np.where(varying, mean, mean[0]), sd * varying)

    @property
    def separation(self) -> Array:
        gap = self.mean - self.mean[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(gap == 0, 0, gap / (np.hypot(self.sd, self.sd[0]) / np.sqrt(2)))

    @property
    def weight(self) -> Array:
        """How telling each entry is. Of those that never vary within a mode, the largest leads."""
        gap = np.abs(self.mean - self.mean[0])
        return gap / (np.hypot(self.sd, self.sd[0]) / np.sqrt(2) + 1e-6 * gap.max() + 1e-300)

    def name(self, entry: int) -> str:
        dims = event_dims(self.variable)
        place = np.unravel_index(entry, [self.variable.sizes[dim] for dim in dims])
        labels = [str(self.variable.get_index(d)[at]) for d, at in zip(dims, place, strict=True)]
        return f"{self.variable.name}[{', '.join(labels)}]" if dims else str(self.variable.name)


def differences(subjects: Subjects, label: Array, estimates: xr.Dataset) -> xr.Dataset:
    """``difference(mode)``, and the moments of the entries that differ most."""
    if not label.max():
        return xr.Dataset({"difference": ("mode", np.array([""], object))})
    moments = [
        _Moments.of(
            (subjects.context.draws if name in subjects.others else subjects.draws)[name],
            values,
            label,
        )
        for name, values in subjects.compared.items()
        if values.size
    ]
    words = [""]
    for mode in range(1, label.max() + 1):
        parts = [_in_number(subjects.n_present, label, mode)]
        parts += [
            _in_clusters(estimates["mode_" if name == "mode" else name].values, name, mode)
            for name in subjects.partitions
        ]
        if moments and not parts[0]:
            parts.append(_in_entries(moments, mode, alone=not any(parts)))
        words.append("; ".join(filter(None, parts)))
    return xr.Dataset({"difference": ("mode", np.array(words, object))}).assign(_table(moments))


def _table(moments: list[_Moments]) -> Mapping[Hashable, Any]:
    """Each mode in turn names its most telling entry, so that every mode is shown to differ."""
    if not moments:
        return {}
    ranked = [_ranked(moments, mode, MOST_ENTRIES) for mode in range(1, len(moments[0].mean))]
    in_turn = (place for places in zip(*ranked, strict=True) for place in places)
    chosen = list(dict.fromkeys(in_turn))[:MOST_ENTRIES]
    coords = {"entry": np.array([moments[at].name(entry) for at, entry in chosen], object)}
    return {
        f"entry_{kind}": xr.DataArray(
            np.transpose([getattr(moments[at], kind)[:, entry] for at, entry in chosen]),
            coords,
            ("mode", "entry"),
        )
        for kind in ("mean", "sd", "separation")
    }


def _ranked(moments: list[_Moments], mode: int, most: int) -> list[tuple[int, int]]:
    """The (variable, entry) positions where a mode's means differ most from the first's."""
    places = [
        (-weight[entry], at, int(entry))
        for at, weight in enumerate(own.weight[mode] for own in moments)
        for entry in np.argsort(-weight, kind="stable")[:most]
    ]
    return [place[1:] for place in sorted(places)[:most]]


def _in_entries(moments: list[_Moments], mode: int, alone: bool) -> str:
    ranked = _ranked(moments, mode, MOST_NAMED)
    n_telling = sum(int((np.abs(own.separation[mode]) > TELLING).sum()) for own in moments)
    named = [_in_entry(moments[at], entry, mode) for at, entry in ranked[: max(n_telling, 1)]]
    if n_telling:
        more = [f"{n_telling - len(named):,} more differ"] * (n_telling > len(named))
        pattern = _as_flip_or_swap(moments[ranked[0][0]], mode)
        return f"{pattern}{': ' * bool(pattern)}{'; '.join(named + more)}"
    for own in moments:
        both = own.sd[[0, mode]].all(axis=0)
        ratio = np.median(own.sd[mode, both] / own.sd[0, both]) if both.any() else 1
        if max(ratio, 1 / ratio) > TELLING**0.5:
            return f"{own.variable.name} is {ratio:.2g} times as wide as in mode 0"
    return f"no one entry differs by {TELLING:g} sd; at most, {named[0]}" if alone else ""


def _in_entry(own: _Moments, entry: int, mode: int) -> str:
    first, other = own.mean[[0, mode], entry]
    apart = abs(own.separation[mode, entry])
    digits = 3 + int(np.log10(max(abs(first) / abs(other - first), 1))) if other != first else 3
    size = f" ({apart:.{int(apart < 10)}f} sd)" if apart < 1000 else ""
    return f"{own.name(entry)} is {other:.{digits}g}, against {first:.{digits}g} in mode 0{size}"


def _as_flip_or_swap(own: _Moments, mode: int) -> str:
    """The fewest flips and swaps along one dim that turn the first mode's means into this one's."""
    dims = event_dims(own.variable)
    first, other = own.mean[[0, mode]].reshape(2, *(own.variable.sizes[dim] for dim in dims))
    unit = np.abs(other - first).max()
    first, other = first / unit, other / unit
    allowed = LIKENESS**2 * ((other - first) ** 2).sum()
    if ((other + first) ** 2).sum() < allowed and first.size > 2:
        return f"{own.variable.name} flipped"
    found = []
    for axis, dim in enumerate(dims):
        if not 1 < first.shape[axis] <= MOST_COLUMNS:
            continue
        old, new = (np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1) for x in (first, other))
        squares, products = (new**2).sum(axis=1)[:, None] + (old**2).sum(axis=1), 2 * new @ old.T
        # Each change must earn its place, or columns that are alike would be said to swap.
        toll, stays = allowed / len(old) / 2, np.eye(len(old))
        kept = squares - products + toll * (1 - stays)
        flipped = squares + products + toll * (2 - stays) if old.shape[1] > 1 else np.inf
        cost = np.minimum(kept, flipped)
        columns, source = linear_sum_assignment(cost)
        if cost[columns, source].sum() < 1.5 * allowed:
            changes = {"swapped": source != columns, "flipped": (cost < kept)[columns, source]}
            labels = own.variable.get_index(dim)
            said = [f"{dim} {_listed(labels[at])} {how}" for how, at in changes.items() if at.any()]
            found.append((sum(at.sum() for at in changes.values()), " and ".join(said)))
    return min(found, default=(0, ""))[1]


def _in_number(n_present: Array, label: Array, mode: int) -> str:
    first, other = (int(n_present[label == at][0]) for at in (0, mode))
    return "" if first == other else f"{other} components or factors, against {first} in mode 0"


def _in_clusters(partitions: Array, name: str, mode: int) -> str:
    first, other = (np.unique(partitions[at], return_inverse=True)[1].ravel() for at in (0, mode))
    overlap = np.zeros((first.max() + 1, other.max() + 1))
    np.add.at(overlap, (first, other), 1)
    n_moved = len(first) - int(overlap[linear_sum_assignment(-overlap)].sum())
    if not n_moved:
        return ""
    counts = "{1} clusters, against {0} in mode 0".format(*overlap.shape)
    return f"{name} puts {n_moved:,} of {len(first):,} items elsewhere ({counts})"


def _listed(labels: Any) -> str:
    *rest, last = map(str, labels)
    return f"{', '.join(rest)} and {last}" if rest else last
