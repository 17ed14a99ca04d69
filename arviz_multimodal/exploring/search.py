"""One search: climbs from many starts propose hills, and those that may matter get chains."""

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, flatten
from arviz_multimodal.exploring._optima import Climber, Hill, Hills, Optimum
from arviz_multimodal.exploring.chains import Chain, Runner, derived
from arviz_multimodal.exploring.sampler import side_by_side
from arviz_multimodal.exploring.starts import Starts
from arviz_multimodal.model._support import Point
from arviz_multimodal.multimodality.weighing._bound import NEGLIGIBLE
from arviz_multimodal.roles import Joint
from arviz_multimodal.roles.base import actions_of

ROUND, MOST_STARTS = 100, 1000  # starts at a time, and in all unless n_starts says otherwise
# Rounds go on while more than this share of starts found a hill, however light, that no other did.
SATURATED = 0.02
FEWEST_STARTS = 200  # which miss a mode that draws 2% of starts once in 57 searches
TRACED_DRAWS, MOST_TRACED = 6, 48  # from which to climb: of a chain, and of the whole fit
FUNNEL_PROBES = 5
UNFENCED = 7  # one start in so many ignores the fences, as a true mode may lie beyond one
CHAINS_PER_HILL = 2  # so that a new mode has an R-hat between chains
MOST_HILLS = 12  # on which chains are run in one call
# Of the heaviest hill's mass. That chains left a lighter one settles it; a heavier stays in doubt.
MINOR = 0.05


class Search:
    """``copies_are_weighed`` says that the fit's draws can stand for copies that differ in mass."""

    def __init__(self, runner: Runner, joint: Joint, *, copies_are_weighed: bool) -> None:
        self._runner, self._joint = runner, joint
        self._context, self._surface = context, surface = runner.context, runner.surface
        assert context.model is not None
        draws, self._rng = context.draws, context.rng()
        tests = [context.model.test(*pair) for pair in actions_of(joint, draws)]
        actions = [test.action for test in tests if test.action]
        unequal = [test.action for test in tests if test.action and not test.is_exact]
        self._moved = {name for action in actions for name in action.follows}

        positions = surface.positions(surface.density.point(draws))
        by_chain = positions.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
        self._climber = climber = Climber(surface.slope, _widths(by_chain))
        inside = positions[np.isfinite(positions).all(axis=1)]
        climber.fence_funnels(inside, inside[spaced_rows(len(inside), FUNNEL_PROBES)])
        self._starts = Starts(surface, draws, actions, unequal, climber.widths, self._rng)
        self._hills = Hills(climber, self._unfolded, copies_are_weighed=copies_are_weighed)
        self._positions = inside
        self.n_starts = self.n_failed = 0
        self.chains: list[Chain] = []
        self._tried: set[Hill] = set()
        self._trace(by_chain, 0)

    @property
    def hills(self) -> list[Hill]:
        return self._hills.found

    def climb(self, n_starts: int | None) -> None:
        """From that many starts, or by default until they stop finding new hills."""
        most = n_starts or MOST_STARTS
        with self._context.workers.progress(None, "Climbing from starts", most) as bar:
            while self.n_starts < most and (n_starts or not self._is_saturated()):
                ends: list[Optimum | None] = []
                for start in self._starts.sample(min(ROUND, most - self.n_starts), self._origins()):
                    ends.append(self._climber.climb(start, fenced=bool(len(ends) % UNFENCED)))
                    bar.update()
                self.n_starts += len(ends)
                self.n_failed += sum(end is None for end in ends)
                for hill in self._hills.sort([end for end in ends if end]):
                    hill.hits += 1

    def _is_saturated(self) -> bool:
        n_ended = self.n_starts - self.n_failed
        n_lone = sum(h.hits == 1 and self._climber.is_inside(h.top.position) for h in self.hills)
        return n_ended >= FEWEST_STARTS and n_lone <= SATURATED * n_ended

    def _origins(self) -> Array:
        """Draws of the fit and, as often, the best optima so far: a better mode may lie by them."""
        best = sorted(self.hills, key=lambda hill: -hill.log_mass)[:MOST_HILLS]
        draws = self._positions[self._rng.integers(len(self._positions), size=len(best) or 1)]
        return np.array([*draws, *(hill.top.position for hill in best)])

    def candidates(self) -> list[Hill]:
        """The hills with no chain that may matter, the heaviest first.

        Laplace's method may err by about the spread of the log density, which is allowed for. The
        yardstick is a hill that draws have confirmed, so a spike cannot make the rest look light.
        """
        best = max((hill.log_mass for hill in self.hills if hill.draw is not None), default=-np.inf)
        least = best + np.log(NEGLIGIBLE) - np.sqrt(len(self._climber.widths) / 2)
        found = [
            hill
            for hill in self.hills
            if hill.draw is None
            if hill.log_mass > (best + np.log(MINOR) if hill in self._tried else least)
        ]
        return sorted(found, key=lambda hill: -hill.log_mass)

    def sample(self) -> None:
        """Run chains on the candidates, and keep those that do not go back to a known hill."""
        for _ in range(MOST_HILLS):
            hill = next((each for each in self.candidates() if each not in self._tried), None)
            if hill is None:
                return
            self._tried.add(hill)
            starts = np.array([self._near(hill) for _ in range(CHAINS_PER_HILL)])
            known = {other for other in self.hills if other.draw is not None}
            for chain in self._runner.run(starts, hill.widths, self._rng):
                positions = self._surface.positions(chain[self._context.group])
                first = (self._context.draws.sizes["chain"] + len(self.chains)) * len(positions)
                if self._trace(positions[None], first, hill) - known:
                    self.chains.append(chain)

    def _near(self, hill: Hill) -> Array:
        start = hill.top.position + hill.widths * self._rng.normal(size=len(hill.widths))
        is_typical = self._climber.height(start) > hill.top.height - len(start)
        return start if is_typical else hill.top.position

    def _trace(self, chains: Array, first_draw: int, own: Hill | None = None) -> set[Hill]:
        """Climb from some draws of each chain, and note the hills that the chains are on.

        A climb can leap a valley, so a hill other than a chain's ``own`` must lie among its draws.
        """
        n_chains, n_draws, _ = chains.shape
        rows = spaced_rows(n_chains * n_draws, min(TRACED_DRAWS * n_chains, MOST_TRACED))
        fenced = own is None or self._climber.is_inside(own.top.position)
        ends = {
            row: self._climber.climb(chains[divmod(row, n_draws)], fenced=fenced) for row in rows
        }
        reached = {row: end for row, end in ends.items() if end}
        visited = set()
        for row, hill in zip(reached, self._hills.sort([*reached.values()]), strict=True):
            draws, end = chains[row // n_draws], reached[row].position
            margin = self._climber.widths
            is_among = (draws.min(axis=0) - margin < end) & (end < draws.max(axis=0) + margin)
            if hill is own or hill.draw is not None or is_among.all():
                hill.draw = first_draw + int(row) if hill.draw is None else hill.draw
                visited.add(hill)
        return visited

    def _unfolded(self, positions: Array) -> Array:
        """Aligned as if they were draws, which takes the copies of an optimum to one place."""
        draws, density = self._context.draws, self._surface.density
        if not self._joint.members():
            return positions / self._climber.widths
        point = self._surface.points(positions)
        subjects = self._joint.variables(draws)
        point |= derived(density, draws[[*{*subjects, *density.free}]], point)
        if any(name not in point or not np.isfinite(point[name]).all() for name in subjects):
            return positions / self._climber.widths
        fit = _as_draws(point, draws)
        try:
            aligned = self._joint.comparable(Context(fit, {"n_jobs": 1, "progressbar": False}))
        except ValueError:  # optima can be degenerate as draws never are. Copies then cost chains.
            return positions / self._climber.widths
        unmoved = [name for name in density.free if name not in {*self._moved, *subjects}]
        columns = []
        for name, variable in {**fit[unmoved], **aligned}.items():
            widths = draws.get(name, variable).std("draw").median("chain").values
            # Aligning mixes a variable's entries, so they share one width.
            widths = np.ravel(widths) if name in unmoved else np.median(widths[widths > 0])
            columns.append(side_by_side([flatten(variable)]) / np.where(widths > 0, widths, 1))
        return np.hstack(columns)


def _widths(chains: Array) -> Array:
    """Each entry's usual spread within a chain."""
    widths = np.ma.median(np.ma.masked_invalid(chains).std(axis=1), axis=0).filled(0)
    return np.where(widths > 0, widths, 1.0)


def _as_draws(point: Point, like: xr.Dataset) -> xr.Dataset:
    variables = {n: ((*SAMPLE_DIMS, *event_dims(like[n])), x[None]) for n, x in point.items()}
    return xr.Dataset(variables, like.drop_dims(SAMPLE_DIMS).coords)
