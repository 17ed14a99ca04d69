"""Losses between partitions.

Every loss is a function of three sums of one term ``f(n)``: over the cluster sizes of the draw,
over those of the estimate, and over the cells of their cross-table. ``f`` is ``n log2 n`` for the
information losses and ``n (n - 1)`` for those that count pairs. Both vanish at 0 and at 1, so
empty cells and singletons can be ignored everywhere.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal.errors import check_choice
from arviz_multimodal.partitions._packed_draws import Partitions

LOSSES = ("vi", "binder", "omari", "nvi", "id", "nid", "vi_lb")
VI, BINDER, OMARI, NVI, ID, NID, VI_LB = range(len(LOSSES))
KINKED = (ID, NID)  # their slopes jump where a draw's sum meets the estimate's


@dataclass(frozen=True)
class Loss:
    """A loss by name, with ``a`` the cost of a wrong separation and ``2 - a`` of a wrong join."""

    name: str = "vi"
    a: float = 1.0

    def __post_init__(self) -> None:
        check_choice("loss", self.name, LOSSES)
        if isinstance(self.a, bool) or not isinstance(self.a, Real) or not 0 <= float(self.a) <= 2:
            raise ValueError(f"The cost a must be a number from 0 to 2; got {self.a!r}.")
        if self.a != 1 and not self.is_linear:
            raise ValueError(
                f"The loss {self.name!r} has no cost a; leave a=1, or use 'vi' or 'binder'."
            )
        object.__setattr__(self, "a", float(self.a))

    @property
    def kind(self) -> int:
        return LOSSES.index(self.name)

    @property
    def is_linear(self) -> bool:
        """Whether the loss is a weighted sum of the three sums."""
        return self.kind in (VI, BINDER)

    @property
    def counts_pairs(self) -> bool:
        return self.kind in (BINDER, OMARI)

    def term(self, sizes: Any) -> Array:
        sizes = np.asarray(sizes, np.float64)
        return sizes * (sizes - 1 if self.counts_pairs else np.log2(np.maximum(sizes, 1)))


class LossOfSums:
    """A loss against each draw, as a function of the sums of an estimate and its cross-tables."""

    def __init__(self, loss: Loss, offsets: Array, row_sizes: Array) -> None:
        n_items = int(row_sizes[: offsets[1]].sum())
        self.loss = loss
        self.n_items = float(n_items)
        self.terms = loss.term(np.arange(n_items + 2))
        self.draw_sums = np.add.reduceat(self.terms[row_sizes], offsets[:-1])
        self.whole_sum = max(float(self.terms[n_items]), 1.0)

    @cached_property
    def steps(self) -> Array:
        """What one more item adds to the term of each count."""
        return self.terms[1:] - self.terms[:-1]

    def weights(self, draw_sums: Any, estimate_sum: Any, joint_sums: Any) -> tuple[Any, Any]:
        """See `cost_and_scale`."""
        return cost_and_scale(
            self.loss.kind,
            self.loss.a,
            draw_sums,
            estimate_sum,
            joint_sums,
            self.n_items,
            self.whole_sum,
        )

    def from_sums(self, draw_sums: Any, estimate_sum: Any, joint_sums: Any) -> Array:
        """The loss against each draw. Against a single draw, ``vi_lb`` is VI."""
        a, scale = self.weights(draw_sums, estimate_sum, joint_sums)
        excess = a * (draw_sums - joint_sums) + (2 - a) * (estimate_sum - joint_sums)
        # Equal partitions have loss 0 exactly, in whatever order their sums were taken.
        return np.where(excess > 1e-13 * joint_sums, excess, 0.0) / scale


class Objective(LossOfSums):
    """A loss bound to the draws over which it is averaged."""

    def __init__(self, draws: Partitions, loss: Loss) -> None:
        super().__init__(loss, draws.offsets, draws.row_sizes)
        self.draws = draws


@subroutine
def cost_and_scale(
    kind: int, a: float, draw: Any, estimate: Any, joint: Any, n_items: float, whole: float
) -> tuple[Any, Any]:
    """Write any loss as ``(a * draw + (2 - a) * estimate - 2 * joint) / scale``.

    ``whole`` is the sum for one cluster of all items. A scale is either 0, between equal trivial
    partitions, or at least 1, so the floor of 0.5 only turns 0/0 into 0.
    """
    if kind == BINDER:
        return a, n_items * n_items
    if kind == OMARI:
        return a, np.maximum(draw + estimate - draw * (2 * estimate / whole), 0.5)
    if kind == NVI:
        return a, np.maximum(whole - joint, 0.5)
    if kind == ID:
        return 2.0 * (draw > estimate), 2 * n_items
    if kind == NID:
        return 2.0 * (draw > estimate), np.maximum(2 * (whole - np.minimum(draw, estimate)), 0.5)
    return a, n_items
