"""`Loadings`: factors that rotate, swap or flip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import Names, as_names, event_dims, get_variable
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.roles.base import (
    Role,
    as_code,
    check_axis,
    check_name,
)
from arviz_multimodal.symmetry import ROTATION, SIGN, SIGNED_PERMUTATION

SYMMETRIES = {"rotation": ROTATION, "signed_permutation": SIGNED_PERMUTATION, "sign": SIGN}
ORTHOGONAL = ("varimax", "quartimax", "principal")
OBLIQUE = ("promax", "oblimin", "geomin")


@dataclass(frozen=True, repr=False)
class Target:
    """The loadings that a rotation should come near, matched to the draws by label.

    In plain tuples, so that a role that holds one can be compared, hashed and saved.
    """

    entries: tuple[float | None, ...]  # None is free
    sizes: tuple[int, ...]
    dims: tuple[str | None, ...]
    labels: tuple[tuple[str, ...] | None, ...]  # as text, which is how a saved result has them

    def __repr__(self) -> str:
        return f"<target of shape {self.sizes}>"

    @classmethod
    def read(cls, given: Any) -> "Target":
        """From an array, a DataFrame or a DataArray."""
        if isinstance(given, Target):
            return given
        values = _as_numbers(given)
        axes: list[tuple[Any, pd.Index | None]] = [(None, None)] * values.ndim
        if isinstance(given, pd.DataFrame):
            axes = [(index.name, index) for index in given.axes]
        elif isinstance(given, xr.DataArray):
            axes = [(dim, given.indexes.get(dim)) for dim in given.dims]
        return cls(
            tuple(None if np.isnan(value) else value for value in values.ravel().tolist()),
            values.shape,
            tuple(None if dim is None else str(dim) for dim, _ in axes),
            tuple(None if index is None else _as_text(index) for _, index in axes),
        )

    def matrix(self, loadings: xr.DataArray, factor_dims: Sequence[str]) -> Array:
        """As (item, factor), in the order of the loadings' coordinates."""
        own = event_dims(loadings)
        wanted = sorted(own, key=lambda dim: dim in factor_dims)
        names = [wanted[-1] if dim in factor_dims else dim for dim in self.dims]
        # A bare matrix is items by factors, unless only the variable's own order has its shape.
        fitting = [
            dims
            for dims in (self._place(names, loadings, order) for order in (wanted, own))
            if tuple(loadings.sizes[dim] for dim in dims) == self.sizes
        ]
        if not fitting:
            raise ValueError(
                f"The target has shape {self.sizes}, but {loadings.name!r} needs "
                f"{tuple(loadings.sizes[dim] for dim in wanted)}, along {listing(wanted)}. "
                "Give every loading an entry, with NaN for those that are free."
            )
        values = np.array(self.entries, float).reshape(self.sizes)
        for axis, (dim, labels) in enumerate(zip(fitting[0], self.labels, strict=True)):
            values = values.take(_positions(labels, loadings, dim, dim in factor_dims), axis)
        ordered = values.transpose([fitting[0].index(dim) for dim in wanted])
        return ordered.reshape(-1, ordered.shape[-1])

    def _place(self, names: list, loadings: xr.DataArray, order: list[str]) -> list[str]:
        """Each axis's dim: by its name, else by labels other than positions, else in order."""
        if len(names) != len(order):
            return order
        for axis, labels in enumerate(self.labels):
            if names[axis] not in order and labels and not _are_positions(labels):
                alike = (d for d in order if {*_as_text(loadings[d].to_index())} == {*labels})
                names = [*names[:axis], next(alike, None), *names[axis + 1 :]]
        known = [name if name in order and names.count(name) == 1 else None for name in names]
        rest = (dim for dim in order if dim not in known)
        return [name or next(rest) for name in known]


@dataclass(frozen=True, init=False)
class Loadings(Role):
    """A loading matrix, whose factors may rotate, swap or flip between draws.

    Parameters
    ----------
    var_name : str
        The loadings.
    factor_dims : str, list of str or None
        The factor axis alone, by one name or several. None is a single factor with no axis, as
        in item response and ideal-point models.
    symmetry : {"rotation", "signed_permutation", "sign"}
        What leaves the posterior unchanged. There is no default, because rotating destroys what
        element-wise priors say.
    linked : str or list of str, optional
        Variables that take the same transform on each factor axis: scores, factor means and
        factor correlations. Link a matrix, never its Cholesky factor.
    unsigned : str or list of str, optional
        Variables that are only permuted, such as factor scales. They cannot follow a rotation.
    within : str or list of str, optional
        Dims whose entries each have a transform of their own, such as the clusters of a mixture of
        factor analysers, or groups. Every linked or unsigned variable needs them too.
    rotation : str or matrix, default "varimax"
        The orientation to end in, under ``symmetry="rotation"``. ``"varimax"``, ``"quartimax"``
        and ``"principal"`` keep the factors uncorrelated. ``"promax"``, ``"oblimin"`` and
        ``"geomin"`` are oblique: linked variables then take the inverse transform, so they must be
        scores, factor means or the factors' covariance. A matrix of items by factors is a target,
        with NaN for free entries. A DataFrame or DataArray is matched by its labels.
    oblique : bool, default False
        Let the factors correlate on the way to a target.

    See Also
    --------
    align_loadings : Aligns the draws, with further options.
    summarize_loadings : Intervals, communalities and the number of factors.

    Notes
    -----
    Oblimin has γ = 0, and is also called quartimin. Geomin has δ = 0.01, which suits standardised
    items. Promax raises normalised varimax to the fourth power, as R's ``stats::promax`` does.

    A target fixes the factors' order, and the sign of each factor that has a non-zero entry. If its
    columns have names of their own, they are taken in order. With q factors, an oblique target
    needs q − 1 entries in each column, an orthogonal one needs 0, 1, ..., q − 1, and no two columns
    may be alike. Otherwise many rotations fit it, and a warning says so.

    If an oblique rotation takes the loadings to ``W @ M``, scores become ``inv(M) @ F`` and the
    factors' covariance becomes ``inv(M) @ Phi @ inv(M).T``. A linked matrix that is symmetric and
    positive definite is taken for ``Phi``, so do not link a precision; any other matrix with two
    factor axes is refused. Without a linked ``Phi``, the model's factors are taken to be
    uncorrelated with unit variance. Stack whatever else multiplies the factors with the loadings,
    or leave it unlinked.

    Several item dims make one matrix. If they evidently hold matrices that rotate separately, the
    call is refused and asks for ``within``.

    References
    ----------
    .. [1] Kaiser, H. F. (1958). The varimax criterion for analytic rotation in factor analysis.
       Psychometrika 23, 187–200.
    .. [2] Hendrickson, A. E. and White, P. O. (1964). Promax: a quick method for rotation to
       oblique simple structure. British Journal of Statistical Psychology 17, 65–70.
    .. [3] Jennrich, R. I. (2001). A simple general procedure for orthogonal rotation. Psychometrika
       66, 289–306.
    .. [4] Jennrich, R. I. (2002). A simple general method for oblique rotation. Psychometrika 67,
       7–19.

    Examples
    --------
    >>> azm.Loadings("W", "factor", symmetry="rotation", linked="F")
    Loadings('W', 'factor', symmetry='rotation', linked='F')
    """

    var_name: str
    factor_dims: tuple[str, ...] | None
    symmetry: str
    linked: tuple[str, ...]
    unsigned: tuple[str, ...]
    rotation: str | Target
    oblique: bool
    within: tuple[str, ...]

    kind = "loadings"
    aligner = "align_loadings"
    defaults = (aligner,)

    def __init__(
        self,
        var_name: str,
        factor_dims: Names | None,
        *,
        symmetry: str,
        linked: Names = (),
        unsigned: Names = (),
        within: Names = (),
        rotation: Any = "varimax",
        oblique: bool = False,
    ) -> None:
        check_name(var_name)
        check_choice("symmetry", symmetry, SYMMETRIES)
        linked, unsigned = as_names(linked), as_names(unsigned)
        if unsigned and symmetry == "rotation":
            raise ValueError(
                f"{listing(unsigned)} cannot follow a rotation, which mixes the factors. Multiply "
                "the scales into the loadings, or use symmetry='signed_permutation'."
            )
        if len({var_name, *linked, *unsigned}) < 1 + len(linked) + len(unsigned):
            raise ValueError("Name each variable once: as the loadings, linked or unsigned.")
        rotation = _read_rotation(rotation, oblique)
        if rotation != "varimax" and (symmetry != "rotation" or not as_names(factor_dims)):
            cause = f"symmetry={symmetry!r}" if symmetry != "rotation" else "having no factor axis"
            raise ValueError(
                f"rotation={rotation!r} is about rotating, which {cause} forbids. Leave it out, or "
                "declare symmetry='rotation' along factor_dims if the model has that."
            )
        vars(self).update(
            var_name=var_name,
            factor_dims=as_names(factor_dims) or None,
            symmetry=symmetry,
            linked=linked,
            unsigned=unsigned,
            within=as_names(within),
            rotation=rotation,
            oblique=bool(oblique) or rotation in OBLIQUE,
        )

    def __repr__(self) -> str:
        options = {
            "linked": self.linked,
            "unsigned": self.unsigned,
            "within": self.within,
            "rotation": self.rotation != "varimax" and self.rotation,
            "oblique": self.oblique and self.rotation not in OBLIQUE,
        }
        return as_code(self, self.var_name, self.factor_dims, symmetry=self.symmetry, **options)

    def variables(self, draws: xr.Dataset) -> list[str]:
        names = [self.var_name, *self.linked, *self.unsigned]
        found = [get_variable(draws, name) for name in names]
        own = [dim for dim in event_dims(found[0]) if dim not in self.within]
        if not own and (self.symmetry != "sign" or self.factor_dims):
            raise ValueError(
                f"{self.var_name!r} is a scalar, so its only symmetry is its sign. Pass "
                "factor_dims=None and symmetry='sign', or name a variable with one entry per item."
            )
        if not self.factor_dims and self.symmetry != "sign" and len(own) > 1:
            raise ValueError(
                f"symmetry={self.symmetry!r} needs the factor axis of {self.var_name!r}: pass one "
                f"of {listing(event_dims(found[0]))} as factor_dims. If it is a single factor, "
                "its symmetry is 'sign'."
            )
        if self.factor_dims:
            check_axis(draws, self.factor_dims)
            for variable in found:
                if not {*variable.dims} & {*self.factor_dims}:
                    raise ValueError(
                        f"{variable.name!r} has dims {listing(event_dims(variable))}, but the "
                        f"factor axis is {listing(self.factor_dims)}. Add that variable's own "
                        "name for the axis to factor_dims."
                    )
        return names

    def action(self, draws: xr.Dataset) -> Action:
        follows = {n: "unsigned" if n in self.unsigned else "along" for n in self.variables(draws)}
        follows |= dict.fromkeys(self.linked if self.oblique else (), "inverse")
        symmetry = SYMMETRIES[self.symmetry] if self.factor_dims else SIGN
        return Action(symmetry, self.factor_dims or (), follows).separately(draws, self.within)


def _read_rotation(rotation: Any, oblique: bool) -> str | Target:
    if not isinstance(rotation, str):
        return Target.read(rotation)
    check_choice("rotation", rotation, ORTHOGONAL + OBLIQUE)
    if oblique and rotation in ORTHOGONAL:
        raise ValueError(
            f"oblique=True is for a target, and {rotation!r} is orthogonal. For correlated "
            f"factors, choose a rotation among {listing(OBLIQUE)}."
        )
    return rotation


def _as_numbers(given: Any) -> Array:
    try:
        plain = given.to_numpy(float, na_value=np.nan) if isinstance(given, pd.DataFrame) else given
        values = np.ma.filled(np.ma.asarray(plain, float), np.nan)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim < 2 or np.isinf(values).any() or np.isnan(values).all():
        raise ValueError(
            "rotation must be the name of one, or a target: a matrix of items by factors, with "
            "a finite number for each loading to aim at, and NaN for the others."
        )
    return values


def _as_text(index: pd.Index) -> tuple[str, ...]:
    return tuple(map(str, index))


def _are_positions(labels: tuple[str, ...]) -> bool:
    return labels == _as_text(pd.RangeIndex(len(labels)))


def _positions(
    labels: tuple[str, ...] | None, loadings: xr.DataArray, dim: str, is_factor: bool
) -> list[int]:
    own = _as_text(loadings[dim].to_index())
    if labels and len({*own}) == len(own) and {*labels} == {*own}:
        position = {label: at for at, label in enumerate(labels)}
        return [position[label] for label in own]
    # The target is what gives factors their meaning, so it may call them what it likes.
    renames = is_factor and not {*(labels or ())} & {*own}
    if not labels or labels == own or _are_positions(labels) or renames:
        return list(range(len(own)))
    raise ValueError(
        f"The target's labels along {dim!r} are not those of {loadings.name!r}. It lacks "
        f"{listing(label for label in own if label not in labels)}, and has besides "
        f"{listing(label for label in labels if label not in own)}. Mend them, or pass a bare "
        "array in the order of the draws."
    )
