"""Which aligned factor goes where, and with which sign, so that two runs agree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.factors._rotations import has_fixed_sign

WEAK_ANCHOR = 0.2  # of the factor's largest loading


def anchor_positions(
    anchors: Mapping[Any, Any] | None, factors: pd.Index | None, items: pd.Index
) -> dict[int, int]:
    """Anchors by position. A factor with no axis has no label, so any key names it."""
    if anchors is None:
        return {}
    if not isinstance(anchors, Mapping) or (factors is None and len(anchors) > 1):
        raise ValueError(f"anchors must map each factor to one item; got {anchors!r}.")
    found = {
        0 if factors is None else _position(factors, factor, "factor"): _position(
            items, item, "item"
        )
        for factor, item in anchors.items()
    }
    if len({*found.values()}) < len(found):
        raise ValueError(f"anchors uses one item for two factors: {anchors!r}. Give each its own.")
    return found


def _position(labels: pd.Index, label: Any, kind: str) -> int:
    matches = np.flatnonzero(labels.isin([label]))
    if len(matches) != 1:
        raise ValueError(f"anchors names the {kind} {label!r}, but they are {listing(labels)}.")
    return int(matches[0])


def arrangement(
    mean: Array, anchors: Mapping[int, int], items: pd.Index, *, permute: bool
) -> tuple[Array, Array]:
    """The order and signs of the columns of the (item, factor) mean."""
    size = mean.shape[1]
    order = np.arange(size)
    if permute:
        slots, rows = list(anchors), list(anchors.values())
        anchored = linear_sum_assignment(mean[rows] ** 2, maximize=True)[1]
        by_strength = np.argsort(-(mean**2).sum(axis=0), kind="stable")
        order[slots] = anchored
        order[np.setdiff1d(np.arange(size), slots)] = by_strength[~np.isin(by_strength, anchored)]
    ordered = mean[:, order]
    leading = np.abs(ordered).argmax(axis=0)
    for factor, item in anchors.items():
        if abs(ordered[item, factor]) < WEAK_ANCHOR * abs(ordered[leading[factor], factor]):
            warn(
                f"The anchor {items[item]!r} hardly loads on its factor (mean "
                f"{abs(ordered[item, factor]):.2g}), so another run may name or sign that factor "
                f"differently. {items[leading[factor]]!r} loads most on it."
            )
        leading[factor] = item
    return order, np.where(ordered[leading, np.arange(size)] < 0, -1, 1)


def target_arrangement(
    mean: Array, anchors: Mapping[int, int], items: pd.Index, target: Array
) -> tuple[Array, Array]:
    """The target's own order, and the usual signs where it leaves them free."""
    order, signs = arrangement(mean, anchors, items, permute=False)
    fixed = has_fixed_sign(target)
    for factor, item in anchors.items():
        if fixed[factor] and signs[factor] < 0:
            raise ValueError(
                f"The target makes {items[item]!r} load negatively on the factor that it anchors. "
                "Leave out that anchor, or change the signs in the target's column."
            )
    return order, np.where(fixed, 1, signs)
