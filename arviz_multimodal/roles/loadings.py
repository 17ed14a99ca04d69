"""`Loadings`: factors that rotate, swap or flip."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import Names, as_names, event_dims, get_variable
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.role import (
    Role,
    as_code,
    check_axis,
    check_name,
)
from arviz_multimodal.roles.target import Target
from arviz_multimodal.symmetry import ROTATION, SIGN, SIGNED_PERMUTATION

SYMMETRIES = {"rotation": ROTATION, "signed_permutation": SIGNED_PERMUTATION, "sign": SIGN}
ORTHOGONAL = ("varimax", "quartimax", "principal")
OBLIQUE = ("promax", "oblimin", "geomin")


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
        if not own:
            raise ValueError(
                f"{self.var_name!r} is a scalar, not loadings. Name a variable with one entry "
                "per item, and link the scalar if it changes sign with that."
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
