"""Which linked variable, if any, is the covariance of the factors."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.evidence import sample_rows
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.errors import listing

ROUND_OFF = 1e-4  # of the largest entry: loose enough for single precision, or six printed digits


class UnclearCovarianceError(ValueError):
    """The linked variables do not say what the factors' covariance is."""


def square_matrices(linked: Iterable[xr.DataArray], dims: tuple[str, ...]) -> list[xr.DataArray]:
    return [variable for variable in linked if len(_axes(variable, dims)) > 1]


def _axes(variable: xr.DataArray, dims: tuple[str, ...]) -> list[int]:
    """By position, as a matrix may have one name for both."""
    return [axis for axis, dim in enumerate(event_dims(variable), 1) if dim in dims]


def is_covariance(variable: xr.DataArray, dims: tuple[str, ...]) -> bool:
    """Whether it is symmetric with no negative eigenvalue, unlike a matrix of transitions."""
    values = np.nan_to_num(np.asarray(flatten(variable)[sample_rows(variable)[::4]], float))
    matrices = np.moveaxis(values, _axes(variable, dims)[-2:], (-2, -1))
    tolerance = ROUND_OFF * np.abs(matrices).max()
    is_symmetric = (np.abs(matrices - matrices.mT) <= tolerance).all()
    return bool(is_symmetric and (np.linalg.eigvalsh(matrices) >= -tolerance).all())


def linked_covariance(
    linked: Iterable[xr.DataArray], dims: tuple[str, ...], within: tuple[str, ...] = ()
) -> xr.DataArray | None:
    """None if there is none, and the factors are uncorrelated with unit variances."""
    found = [
        variable for variable in square_matrices(linked, dims) if is_covariance(variable, dims)
    ]
    if len(found) > 1:
        raise UnclearCovarianceError(
            f"Each of {listing(variable.name for variable in found)} could be the factors' "
            "covariance. Link only the one that is."
        )
    if found and (further := [dim for dim in event_dims(found[0]) if dim not in dims + within]):
        raise UnclearCovarianceError(
            f"{found[0].name!r} holds a covariance of the factors for each entry of "
            f"{listing(further)}. Select one with coords, or pass within= if they turn apart."
        )
    return next(iter(found), None)


def covariance_roots(linked: list[xr.DataArray], dims: tuple[str, ...]) -> Array | None:
    """The (sample, factor, factor) Cholesky roots of the covariance, for an oblique rotation."""
    for variable in square_matrices(linked, dims):
        if not is_covariance(variable, dims):
            raise ValueError(
                f"{variable.name!r} has two factor axes but is not a covariance matrix, so how it "
                "follows an oblique rotation is unknown. Leave it out of linked, or use an "
                "orthogonal rotation."
            )
    if (covariance := linked_covariance(linked, dims)) is None:
        return None
    try:
        return np.linalg.cholesky(np.asarray(flatten(covariance), float))
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{covariance.name!r} is singular in some draws, which then have fewer factors than "
            "an oblique rotation needs. Use an orthogonal rotation, or fit fewer factors."
        ) from None
