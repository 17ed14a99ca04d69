"""Whether a copy that looks light may be heavy in a place that no draw reaches.

A tight prior, or a bound, holds the draws away from where another copy has its mass. Every weight
is then tiny, and no diagnostic of the weights can tell. So this looks beyond the draws.
"""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Point
from arviz_multimodal.multimodality._mixing import autocorrelation_time
from arviz_multimodal.multimodality.orientations._prior import BATCH_VALUES, Prior, spread

MATERIAL = 0.02  # a mass that must not be missed
WIDE = 2.5  # a spread of log weights beyond which a few thousand draws miss most of their mean
N_SCREENED, N_DRAWS, N_SUSPECTS = 64, 1000, 32
TILTS = np.r_[0, 0.84 ** np.arange(-8, 48)]
HELD = 5.0  # a change in log density, which is over three standard deviations of one entry
APART = 6  # standard deviations, in some entry, between two copies that are separate modes


class Tilting:
    """The view from the draws at ``rows``, which lie in the copy ``home``."""

    def __init__(self, prior: Prior, rows: Array, home: Array) -> None:
        self._prior, self._model = prior, prior.model
        self._rows, self._home = spread(rows, N_DRAWS), home[None]

    def log_missed(self, codes: Array, masses: Array, home_mass: float) -> float:
        """The most that any of these orientations seems to hold beyond the draws, over home's mass.

        Minus infinity if none may hold far more than its estimated mass, and infinity at a
        bound.
        """
        table = self._prior.table(spread(self._rows, N_SCREENED))
        ratios = table(codes) - table(self._home)
        barred, possible = (ratios == -np.inf).all(axis=1), np.isfinite(ratios).all(axis=1)
        mean, sd = ratios[possible].mean(axis=1), ratios[possible].std(axis=1)
        # Normal log weights would give mean + sd²/2. The 0.8 allows for the error in sd.
        suspects = np.flatnonzero((sd > WIDE) & (mean + 0.8 * sd**2 > np.log(MATERIAL)))
        suspects = suspects[np.argsort(-mean[suspects] / sd[suspects])[:N_SUSPECTS]]
        if any(map(self._starts_at_a_bound, codes[barred & (masses == 0)][:N_SUSPECTS, None])):
            return np.inf
        missed = -np.inf
        for suspect in np.flatnonzero(possible)[suspects]:
            logs = self._log_tilted_ratios(codes[[suspect]])
            mass, generous = home_mass * np.exp(np.minimum(logs, 50))
            if generous > MATERIAL and mass > 3 * masses[suspect]:
                missed = max(missed, logs[1])
            elif (gain := self._log_gain_of_the_rest(codes[[suspect]])) > np.log(MATERIAL):
                is_new = home_mass * np.exp(min(gain, 50)) > 3 * masses[suspect]
                missed = max(missed, gain) if is_new else missed
        return missed

    def _log_tilted_ratios(self, code: Array) -> tuple[float, float]:
        """That copy's mass over home's, from a normal approximation; and with two errors more.

        Weighting a normal by a linear function shifts its mean, by their covariance. The best
        point on that line allows for the function's curvature.
        """
        ratios = np.subtract(*self._prior.grid(np.r_[code, self._home], self._rows))
        if not np.isfinite(ratios).all():
            return -np.inf, -np.inf
        weights = (1 + TILTS[:, None] * (ratios - ratios.mean())) / len(ratios)
        points = self._model.blend(weights, self._rows)
        there, here = (
            self._model.log_prior(self._model.place(points, each)) for each in (code, self._home)
        )
        with np.errstate(invalid="ignore"):
            gains = np.where(np.isfinite(there - here), there - here, -np.inf)
        if gains[0] == -np.inf:
            return -np.inf, -np.inf
        if (likelihood := self._model.log_likelihood(points)) is not None:
            # So far from the draws, a normal can be wrong either way. The model is not.
            with np.errstate(invalid="ignore"):
                rises = likelihood + there - (likelihood + here)[0]
            heights = ratios.mean() - gains[0] + np.where(np.isfinite(rises), rises, -np.inf)
            return heights.max(), heights.max()
        costs = TILTS**2 * ratios.var() / 2
        heights = ratios.mean() + gains - gains[0] - costs
        errors = costs * np.sqrt(2 * autocorrelation_time(ratios) / len(ratios))
        return heights.max(), (heights + 2 * errors).max()

    def _log_gain_of_the_rest(self, code: Array) -> float:
        """The rise in log density if the mean moves into that copy, but for what the prior holds.

        A tight marker can hold on against all the other items of its factor, which then flip alone.
        """
        mean = self._model.blend(np.full((1, len(self._rows)), 1 / len(self._rows)), self._rows)
        there, here = (self._model.place(mean, each) for each in (code, self._home))
        if (likelihood := self._model.log_likelihood(here)) is None:
            return -np.inf
        usual, mixed = self._model.log_prior(here), dict(there)
        for name, x in here.items():
            moved = np.flatnonzero(there[name] != x)
            if x.dtype.kind == "f" and 0 < len(moved) * self._prior.n_entries <= BATCH_VALUES:
                singly = {n: v.repeat(len(moved), axis=0) for n, v in here.items()}
                is_moved = (np.arange(x.size) == moved[:, None]).reshape(singly[name].shape)
                singly[name] = np.where(is_moved, there[name], x)
                is_held = is_moved[self._model.log_prior(singly) < usual - HELD].any(axis=0)
                mixed[name] = np.where(is_held, x, there[name])
        draws = self._model.blend(np.eye(len(rows := spread(self._rows, N_SCREENED))), rows)
        draws = self._model.place(draws, self._home)
        if not (_are_apart(mixed, here, draws) and _are_apart(mixed, there, draws)):
            return -np.inf
        # The mean of a funnel lies low, so it must be compared with the highest draw too.
        with np.errstate(invalid="ignore"):
            height, highest = (
                np.max(self._model.log_prior(each) + np.asarray(self._model.log_likelihood(each)))
                for each in (mixed, draws)
            )
            return float(np.nan_to_num(height - max(highest, (usual + likelihood)[0]), nan=-np.inf))

    def _starts_at_a_bound(self, code: Array) -> bool:
        """Whether a separate copy, barred to every draw, is open to draws twice as spread out."""
        rows = spread(self._rows, N_SCREENED)
        points = self._model.blend(2 * np.eye(len(rows)) - 1 / len(rows), rows)
        there, here = (self._model.place(points, each) for each in (code, self._home))
        is_apart = any(
            (np.abs((there[name] - x).mean(axis=0)) > APART * x.std(axis=0) / 2).any()
            for name, x in here.items()
            if x.dtype.kind == "f"
        )
        return is_apart and bool(np.mean(self._model.log_prior(there) > -np.inf) > 2.5 * MATERIAL)


def _are_apart(first: Point, second: Point, draws: Point) -> bool:
    """Whether two points differ, in some entry, by more than the draws of one mode do."""
    return any(
        (np.abs(first[name] - second[name]) > APART * x.std(axis=0)).any()
        for name, x in draws.items()
        if x.dtype.kind == "f"
    )
