"""The scale on which proposals are fitted: each aligned draw as a row of unconstrained numbers."""

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.errors import listing
from arviz_multimodal.model._support import Interval, Point, as_support
from arviz_multimodal.model.binding import Density, spread_rows
from arviz_multimodal.multimodality.orientations._prior import UNCHANGED
from arviz_multimodal.multimodality.orientations.copies import Copies
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing._proposal import Proposal
from arviz_multimodal.multimodality.weighing._qr_coordinates import QRCoordinates
from arviz_multimodal.roles.base import Role
from arviz_multimodal.symmetry import Transform

# The variance left to an entry by the others, of its own, below which it is computed from them.
TIED = 1e-10
SPIKE = 0.05  # of the draws; fewer zeros may be the start of a slow chain
NAME_SUPPORT = (
    "Give each constraint in the Model's support, and let its functions read only the sampled "
    "parameters"
)


class Chart:
    """A row holds the continuous coordinates, and then the discrete entries.

    An entry that never varies, such as a structural zero, counts as discrete.
    """

    def __init__(
        self, density: Density, aligned: Point, copies: Copies | None, turning: list[QRCoordinates]
    ) -> None:
        self._copies, self._turning = copies, turning
        if copies:  # supports hold in the copy that was sampled, which alignment may have left
            keys = copies.group.keys(copies.own)
            _, first, counts = np.unique(keys, return_index=True, return_counts=True)
            self._home = copies.own[first[[counts.argmax()]]]
        self._density = density = density.reaching(self._at_home(aligned))
        self._discrete = {n: x[:1] for n, x in aligned.items() if n not in density.columns}
        names = [n for n, part in density.columns.items() for _ in range(part.start, part.stop)]
        self._plain = ~np.isin(names, [each.name for each in turning])
        names = [name for name, plain in zip(names, self._plain, strict=True) if plain]
        names += [each.name for each in turning for _ in range(each.n_columns)]
        self._order = np.arange(len(names) + sum(x.size for x in self._discrete.values()))
        rows = self.rows(aligned)[0]
        is_real = np.arange(rows.shape[1]) < len(names)
        is_constant = (rows == rows[0]).all(axis=0)[is_real]
        is_real[: len(names)] = ~(is_constant & np.isin(names, _may_be_fixed(density)))
        self._order = np.argsort(~is_real, kind="stable")
        self.names = np.array(names)[is_real[: len(names)]]  # of each continuous coordinate

    def rows(self, point: Point) -> tuple[Array, Array]:
        """With the log volume, as `Copies.log_prior` measures it, of a unit cube at each row."""
        point, turned, log_volume = self._at_home(point), [], np.zeros(1)
        log_volume = log_volume + (self._copies.log_jacobian(point) if self._copies else 0)
        for each in self._turning:
            point, columns, term = each.fix(point)
            turned.append(columns)
            log_volume = log_volume + term
        free = self._density.unconstrain(point)
        discrete = [point[name].reshape(len(free), -1) for name in self._discrete]
        rows = np.column_stack([free[:, self._plain], *turned, *discrete])
        return rows[:, self._order], log_volume + self._density.constrain(free)[1]

    def point(self, rows: Array) -> Point:
        rows = rows[:, np.argsort(self._order)]
        sizes = [self._plain.sum(), *(each.n_columns for each in self._turning)]
        sizes += [example.size for example in self._discrete.values()]
        parts = iter(np.split(rows, np.cumsum(sizes), axis=1))
        free = np.zeros((len(rows), len(self._plain)))
        free[:, self._plain] = next(parts)
        point = self._density.constrain(free)[0]
        point |= {each.name: each.values(next(parts)) for each in self._turning}
        for name, example in self._discrete.items():
            point[name] = next(parts).reshape(-1, *example.shape[1:]).astype(example.dtype)
        return self._copies.align(point, self._home) if self._copies else point

    def fit(self, rows: Array) -> Proposal:
        """Draws on the edge of a support have no coordinates, and the bridge does without them."""
        usable = rows[np.isfinite(rows).all(axis=1)]
        real = usable[:, : len(self.names)]
        if len(usable) < len(rows) / 2:
            raise Declined(
                "most draws lie on the edge of a variable's support, as when a weight rounds to "
                "zero. Sample in double precision, or under a less sparse prior"
            )
        if (still := (real == real[0]).all(axis=0)).any():
            raise Declined(
                f"{listing(dict.fromkeys(self.names[still]))} hardly moves within one of the "
                "modes. Run chains that mix within each mode"
            )
        if (spiked := (real == 0).mean(axis=0) > SPIKE).any():
            raise Declined(
                f"{listing(dict.fromkeys(self.names[spiked]))} is often exactly zero, so it has no "
                "density. Store the value that an indicator switches off, and the indicator"
            )
        _check_untied(real, self.names)
        return Proposal(usable, len(self.names))

    def _at_home(self, aligned: Point) -> Point:
        return self._copies.place(aligned, self._home) if self._copies else aligned


def _may_be_fixed(density: Density) -> list[str]:
    """In a library's model every entry is free, and one that never varies is stuck."""
    if "jacobian" in density.source.terms:
        return []
    return [name for name in density.columns if not as_support(density.support[name]).n_axes]


def _check_untied(real: Array, names: Array) -> None:
    """Draws that lie in a subspace do not follow a density over all their entries."""
    if not 0 < 2 * len(names) < len(np.unique(real[:, 0])):
        return
    scaled = (real - real.mean(axis=0)) / real.std(axis=0)
    variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    if variances[0] < TIED:
        tied = names[np.abs(directions[:, 0]) > np.abs(directions[:, 0]).max() / 10]
        raise Declined(
            f"the entries of {listing(dict.fromkeys(tied))} are tied together, as a simplex's "
            f"are. {NAME_SUPPORT}"
        )


def qr_coordinates_of(
    role: Role, action: Action, density: Density, draws: xr.Dataset, is_averaged: bool = False
) -> QRCoordinates | None:
    """How to integrate over an infinite symmetry; None if the supports leave nothing of it.

    A prior that ``is_averaged`` over the rotations keeps them, whatever it was.
    """
    free = [name for name in action.follows if name in density.free]
    reach, size = action.reach(draws), action.size(draws)
    if not (reach.mixes or reach.permutes) and all(_is_bounded(density, name) for name in free):
        return None
    leads = [
        name
        for name in free
        if action.follows[name] in ("along", "inverse") and density.support[name] == "real"
        if len(action.axes(draws[name])) == 1 and draws[name][0, 0].size >= size**2
    ]
    if reach.mixes and leads and not (action.within or action.views):
        point, move = density.point(draws, spread_rows(draws)), action.mover(draws)
        noise = np.random.default_rng(0).normal(size=(len(point[leads[0]]), size, size))
        turns = Transform.rotating(np.linalg.qr(noise)[0] * np.sign(noise[:, :1]))
        if is_averaged or np.allclose(
            density.log_joint(move(point, turns)),
            density.log_joint(point),
            UNCHANGED["rtol"],
            UNCHANGED["atol"],
        ):
            lead = min(leads, key=lambda name: draws[name].size)
            return QRCoordinates(density.point(draws), lead, action.axes(draws[lead])[0], move)
    raise Declined(
        f"{role!r} is a continuous symmetry, and the only one that can be integrated over is an "
        "orthogonal rotation of free variables, with no target. If the prior pins it down and the "
        "chains mix, give the finite symmetry that is left, such as signs or order"
    )


def _is_bounded(density: Density, name: str) -> bool:
    support = as_support(density.support[name])
    return isinstance(support, Interval) and bool((support.has_lower & support.has_upper).all())
