"""Any loss against each draw, from its three sums, in a form that kernels can take."""

from typing import NamedTuple

from arviz_multimodal._runtime import Array, inlined, summing_kernel
from arviz_multimodal.partitions._losses import Objective, cost_and_scale


class Formula(NamedTuple):
    kind: int
    a: float
    n_items: float
    whole_sum: float

    @classmethod
    def of(cls, objective: Objective) -> "Formula":
        return cls(objective.loss.kind, objective.loss.a, objective.n_items, objective.whole_sum)


@inlined
def weights_at(formula: Formula, draw: float, estimate: float, joint: float) -> tuple[float, float]:
    """See `cost_and_scale`."""
    kind, a, n_items, whole_sum = formula
    return cost_and_scale(kind, a, draw, estimate, joint, n_items, whole_sum)


@summing_kernel
def total_loss(
    formula: Formula, draw_sums: Array, estimate: float, joint: Array, gains: Array
) -> float:
    """Over the draws of ``joint``, with ``gains`` added to it."""
    total = 0.0
    for draw in range(len(joint)):
        draw_sum, joint_sum = draw_sums[draw], joint[draw] + gains[draw]
        a, scale = weights_at(formula, draw_sum, estimate, joint_sum)
        total += (a * (draw_sum - joint_sum) + (2 - a) * (estimate - joint_sum)) / scale
    return total
