"""One colour for each component, which the clusters that stand for it share."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.steps import Step
from arviz_multimodal.reporting.plots.naming import axis_labels, axis_title
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.wording import labels_along

# Petroff (2021), Accessible Color Sequences for Data Visualization: Matplotlib's "petroff10".
SAFE_COLORS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
# Each in turn the furthest from all before it, for normal vision and each kind of colour blindness
# as Machado, Oliveira and Fernandes (2009) simulate it. The least CIELAB distance is 17 among the
# first ten and 14 among all twenty, against 4 for Matplotlib's default; the tests check those.
FURTHER_COLORS = (
    *("#1e3c69", "#780f2d", "#b4e169", "#4b6996", "#870000"),
    *("#ffc3b4", "#d2b4ff", "#4b4b5a", "#c387c3", "#d2693c"),
)
SHADES = (0.0, -0.45, 0.45, -0.22, 0.25, -0.65)  # towards black or white, on each further round
GREY_SLOT = -1  # for what belongs to no component
MARKERS = "os^DvP<X>*h"


def colors_of(slots: Array | list[int]) -> Array:
    """RGB rows. A slot's colour depends on nothing but its number and the active style."""
    from matplotlib import rcParams, rcParamsDefault
    from matplotlib.colors import to_rgba_array

    cycle = rcParams["axes.prop_cycle"]
    # Matplotlib's own default has a red and a green that many readers cannot tell apart.
    styled = cycle != rcParamsDefault["axes.prop_cycle"] and "color" in cycle.keys
    names = cycle.by_key()["color"] if styled else [*SAFE_COLORS, *FURTHER_COLORS]
    palette = to_rgba_array(names)[:, :3]
    rounds, places = np.divmod(np.asarray(slots, int), len(palette))
    shade = np.take(SHADES, rounds, mode="wrap")[:, None]
    colors = palette[places] * (1 - abs(shade)) + np.maximum(shade, 0)
    return np.where(np.asarray(slots)[:, None] == GREY_SLOT, 0.95, colors)


def marker_of(slot: int) -> str:
    return MARKERS[slot % len(MARKERS)]


@dataclass(frozen=True)
class Clusters:
    """A partition with a colour slot and a name for each cluster number."""

    labels: Array
    slots: Array
    names: list[str]
    title: str = "cluster"
    n_reserved: int = 0  # slots that belong to components, whether or not a cluster has them

    @classmethod
    def numbered(cls, labels: Array) -> "Clusters":
        numbers = np.arange(labels.max() + 1)
        return cls(labels, numbers, list(map(str, numbers)))

    def matched(self, labels: Array) -> "Clusters":
        """Another partition of these items. A cluster inherits from the one it overlaps most."""
        pairs, overlaps = np.unique(np.stack([labels, self.labels]), axis=1, return_counts=True)
        heirs: dict[int, int] = {}
        taken = set()
        for new, old in pairs.T[np.argsort(-overlaps, kind="stable")]:
            if new not in heirs and old not in taken:
                heirs[new] = old
                taken.add(old)
        numbers = range(labels.max() + 1)
        reserved = max(self.n_reserved, self.slots.max() + 1)
        spare = count(reserved)
        slots = np.array([self.slots[heirs[k]] if k in heirs else next(spare) for k in numbers])
        names = [
            self.names[heirs[k]] if k in heirs else f"new {slots[k] - reserved + 1}"
            for k in numbers
        ]
        return Clusters(labels, slots, names, self.title, reserved)


def clusters_in_mode(result: Result, name: str, mode: int) -> Clusters | None:
    """One of several modes' own partition, numbered as in its table, in the first's colours."""
    if (own := result.partition_in_mode(name, mode)) is None:
        return None
    found, step = Clusters.numbered(own[0]), result.partition(name)
    like = clusters_in_mode(result, name, 0) if mode else step and estimated_clusters(result, step)
    if not like or len(like.labels) != len(found.labels):
        return found
    return replace(like.matched(found.labels), names=found.names, title=found.title)


def estimated_clusters(result: Result, partition: Step) -> Clusters:
    """A stored partition, whose clusters are named as the rows of the default table are.

    Where those rows are components, a cluster has its component's colour; and its name too, unless
    two clusters share one or the user has named them.
    """
    group = result.written("partition")
    plain = Clusters.numbered(group[partition.name].values.ravel())
    if len(given := labels_along(group, f"{partition.name}_cluster")) >= len(plain.names):
        plain = Clusters(plain.labels, np.arange(len(given)), given)
    components = group.get(f"{partition.name}_component")
    mixture = result.mixture_of(partition.subjects[0])
    if components is None or not mixture or mixture.within or result.made("clusters"):
        return plain
    if (stored := result.relabelling(mixture)) is None:
        return plain
    dim, permutation = mixture.name, stored.group[f"{mixture.name}_permutation"]
    if int(permutation.max()) >= permutation.sizes[dim]:  # components were selected since
        return plain
    if "base" in permutation.attrs:
        positions = components.values.astype(int) - int(permutation.attrs["base"])
    else:
        positions = permutation.get_index(dim).get_indexer(components.values)
    # Two clusters in one colour would look like one, so the smaller gives way.
    repeated = pd.Index(positions).duplicated()
    slots = np.where(repeated, permutation.sizes[dim] + np.cumsum(repeated) - 1, positions)
    n_reserved = permutation.sizes[dim]
    if len(slots) <= len(SAFE_COLORS) <= slots.max() and n_reserved > len(SAFE_COLORS):
        slots, n_reserved = plain.slots, 0  # a few clusters get the most distinct colours
    if repeated.any() or not all(map(str.isdigit, plain.names)):
        return replace(plain, slots=slots, n_reserved=n_reserved)
    names = np.take(axis_labels(result, mixture), positions).tolist()
    return Clusters(plain.labels, slots, names, axis_title(result, mixture), n_reserved)
