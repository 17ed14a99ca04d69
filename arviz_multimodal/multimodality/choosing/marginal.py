"""The draw of highest marginal posterior density, with the other parameters integrated out."""

from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model.binding import Density
from arviz_multimodal.multimodality._psis import pareto_k_limit
from arviz_multimodal.multimodality.choosing._laplace import (
    Normal,
    corrected,
    interacting_pairs,
    laplace,
    normal_log_density,
)
from arviz_multimodal.multimodality.finding._search import distinct_rows
from arviz_multimodal.multimodality.orientations._prior import spread
from arviz_multimodal.roles import Joint
from arviz_multimodal.roles.base import actions_of

N_FIRST = 20  # draws on the shortlist, to begin with
N_NEIGHBOURS = 8  # of the best so far, added in each round
MAX_ROUNDS = 6
N_CORRECTED = 6  # of those, the best by Laplace's method
N_SAMPLES = 1024  # for each correction
MAX_CANDIDATES = 10_000


def marginal_subjects(context: Context, joint: Joint) -> list[str]:
    """The free variables to hold fixed. What is only linked to a role's variable is not one."""
    density = context.density
    if density is None or not density.is_complete:
        raise ValueError(
            "rule='marginal' needs the model's whole density. Pass model=: a PyMC model, "
            "Model.from_numpyro(...), or a Model with a log likelihood."
        )
    named = [subject for subject in joint.subjects if isinstance(subject, str)]
    for role in joint.members():
        actions = [action for _, action in actions_of(role, context.draws)]
        if actions and not actions[0].takes_all:
            named.append(actions[0].lead)
        else:
            variables = role.variables(context.draws)
            named += [name for name in variables if name in density.free] or variables
    if derived := [name for name in named if name not in density.free]:
        raise ValueError(
            f"rule='marginal' needs subjects that the model has a density for, but it derives "
            f"{listing(derived)}. Name some of its free variables, {listing(density.free)}."
        )
    held = [name for name in density.free if name in named or not joint.subjects]
    if discrete := [n for n in density.free if n not in held and n not in density.columns]:
        raise ValueError(
            f"rule='marginal' cannot integrate out the discrete {listing(discrete)}. Name them as "
            "subjects, or pass a model that sums over them."
        )
    return held


def highest_marginal(context: Context, held: list[str], rows: Array) -> tuple[int, float]:
    """That draw's position among those at ``rows``, and the Pareto k of its integral."""
    density = context.density
    assert density is not None
    if len(held) == len(density.free):
        heights = density.log_joint(density.point(context.draws, rows))
        return int(rows[heights.argmax()]), 0.0
    rows = spread(rows, MAX_CANDIDATES)
    slices = _Slices(density, density.point(context.draws, rows), held)
    rng = context.rng()
    normals = _search(slices, rng)
    noise = rng.standard_normal((N_SAMPLES // 2, slices.starts.shape[1]))
    noise = np.concatenate([noise, -noise])
    best = sorted(normals, key=lambda row: -normals[row].log_integral)[:N_CORRECTED]
    found = {row: corrected(partial(slices.log_density, row), normals[row], noise) for row in best}
    row = max(found, key=lambda row: found[row][0])
    if (k := found[row][1]) > pareto_k_limit(N_SAMPLES):
        warn(
            f"Given {listing(held)}, the density of {listing(slices.others)} is far from normal "
            f"(Pareto k {k:.2g}), so the marginal densities are rough. The draw is central, but "
            "may not be the highest."
        )
    return int(rows[row]), k


def _search(slices: "_Slices", rng: np.random.Generator) -> dict[int, Normal]:
    """Laplace's approximations on a shortlist, which grows about its best draw while that helps."""
    ranked = slices.ranked()
    pairs = interacting_pairs(partial(slices.log_density, ranked[0]), slices.starts[ranked[0]], rng)
    normals: dict[int, Normal] = {}
    tried, fresh = ranked[:0], _mostly_first(ranked, N_FIRST)
    for _ in range(MAX_ROUNDS):
        for row in fresh:
            if normal := laplace(partial(slices.log_density, row), slices.starts[row], pairs):
                normals[row] = normal
        tried = np.r_[tried, fresh]
        if 2 * len(normals) < len(tried):
            raise ValueError(
                f"Given the subjects, the density of {listing(slices.others)} has no smooth peak, "
                "so Laplace's method cannot integrate it. Name any scale of other parameters as "
                "a subject too, or use the default rule."
            )
        best = max(normals, key=lambda row: normals[row].log_integral)
        if (best not in fresh and len(tried) > N_FIRST) or len(tried) == len(ranked):
            break
        fresh = _mostly_first(slices.nearest(best, np.setdiff1d(ranked, tried)), N_NEIGHBOURS)
    return normals


def _mostly_first(ranked: Array, size: int) -> Array:
    """The first half as ranked, and the rest at ever longer strides, in case the ranking errs."""
    strides = np.geomspace(size // 2, max(len(ranked) // 5, size), size // 2).astype(int)
    ranks = np.union1d(np.arange(size // 2), strides)
    return ranked[ranks[ranks < len(ranked)]]


class _Slices:
    """The density over the other variables, unconstrained and scaled, at each draw's subjects."""

    def __init__(self, density: Density, point: dict[str, Array], held: list[str]) -> None:
        self._density, self._held = density, {name: point[name] for name in held}
        self.others = [name for name in density.free if name not in held]
        self._free = density.unconstrain(point)
        self._is_other = np.zeros(self._free.shape[1], bool)
        for name in self.others:
            self._is_other[density.columns[name]] = True
        self._inside = np.flatnonzero(np.isfinite(self._free).all(axis=1))
        if not len(self._inside):
            raise ValueError("rule='marginal' needs draws that lie inside their supports' edges.")
        others = self._free[:, self._is_other]
        scale = others[self._inside].std(axis=0)
        self._scale = np.where(scale > 1e-12, scale, 1)
        self.starts = others / self._scale
        # The subjects' own Jacobian, which their stored scale does not have, and a constant.
        self._held_jacobian = density.constrain(np.where(self._is_other, 0, self._free))[1]

    def ranked(self) -> Array:
        """The distinct draws, from the highest under a normal approximation to the subjects."""
        subjects = self._free[self._inside][:, ~self._is_other]
        heights = normal_log_density(subjects) - self._held_jacobian[self._inside]
        order = self._inside[np.argsort(-heights, kind="stable")]
        values = np.concatenate([x[order].reshape(len(order), -1) for x in self._held.values()], 1)
        first = np.unique(distinct_rows(values)[1], return_index=True)[1]
        return order[np.sort(first)]

    def nearest(self, row: int, others: Array) -> Array:
        """Those draws, from the one whose subjects are nearest to this one's."""
        offsets = self._free[others][:, ~self._is_other] - self._free[row, ~self._is_other]
        squares = offsets**2
        return others[np.argsort(squares @ (1 / (squares.mean(axis=0) + 1e-300)), kind="stable")]

    def log_density(self, row: int, others: Array) -> Array:
        free = np.tile(self._free[row], (len(others), 1))
        free[:, self._is_other] = others * self._scale
        point, log_jacobian = self._density.constrain(free)
        point |= {name: np.repeat(x[[row]], len(others), axis=0) for name, x in self._held.items()}
        return self._density.log_joint(point) + log_jacobian - self._held_jacobian[row]
