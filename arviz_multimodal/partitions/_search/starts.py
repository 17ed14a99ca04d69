"""Where climbs start, so that they do not all end in one mode by chance."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.partitions._crosstab import losses_by_draw
from arviz_multimodal.partitions._losses import VI_LB, Loss, Objective
from arviz_multimodal.partitions._packed_draws import spread_sample
from arviz_multimodal.partitions._search.table import ALONE

SCOUTED_DRAWS = 16  # all miss a mode with a third of the draws in 0.15% of samples
JUDGING_DRAWS = 128


def varied_starts(
    objective: Objective, count: int, rng: np.random.Generator, stop: Array
) -> list[Array]:
    """In fours: a random draw, nothing, a draw far from the first, and one more draw."""
    draws, loss, starts = objective.draws, objective.loss, []
    for _ in range(count // 4):
        first, last = (draws.draw(index) for index in rng.integers(draws.n_draws, size=2))
        scouted = draws.take(spread_sample(draws.n_draws, SCOUTED_DRAWS, rng))
        far = scouted.draw(int(losses_by_draw(Objective(scouted, Loss()), first, stop).argmax()))
        # These losses can favour one mode, though climbs from the others end in a compromise.
        if not loss.is_linear and loss.kind != VI_LB:
            judges = Objective(draws.take(spread_sample(draws.n_draws, JUDGING_DRAWS, rng)), loss)
            losses = losses_by_draw(judges, scouted.codes.T, stop).mean(axis=1)
            last = scouted.draw(int(losses.argmin()))
        starts += [first, np.full(draws.n_items, ALONE), far, last]
    return starts
