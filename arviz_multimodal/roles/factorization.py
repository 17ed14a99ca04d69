"""`Factorization`: factors of which only the product is known."""

from dataclasses import dataclass

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import Names, as_names
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.roles.base import Role, as_code
from arviz_multimodal.symmetry._scaling import LINEAR, SCALE

SYMMETRIES = {"scale": SCALE, "linear": LINEAR}


@dataclass(frozen=True, init=False)
class Factorization(Role):
    """Factors of which only the product, summed over one axis, is known.

    Aligned, every factor but the last has columns of unit length, and the last carries the scale.
    The terms of the sum are in order of falling size, and the product is unchanged in every draw.

    Parameters
    ----------
    var_names : list of str
        The factors. Name last the one that should carry the scale.
    dims : str or list of str
        The axis that is summed over, by one name or several.
    symmetry : {"scale", "linear"}
        ``"scale"`` is the order of the terms and each column's scale, with its sign where values
        may be negative, as in NMF and CP tensors. ``"linear"`` is any invertible matrix between
        two factors, as in unconstrained matrix factorization.

    See Also
    --------
    Loadings : For factors whose scale the prior fixes.
    summarize : Aligns the draws.

    Notes
    -----
    A term is the product of one column of every factor. ``"scale"`` matches whole terms to an
    iterated mean, each weighted by its size. ``"linear"`` makes the first factor's columns
    orthonormal, rotates each draw towards an iterated mean, and ends on that mean's principal axes,
    which stays stable when singular values are close.

    Where a sign is free, the largest mean entry is made positive, and the last factor with negative
    values makes up the sign of the term. Unit length depends on the items' units, so name last a
    factor whose items differ in units.

    A term below a thousandth of its draw's largest has no meaningful direction, and gets a warning,
    as does a nearly singular draw. Such a column is left shorter than 1. Any other variable along
    the axis is left out of the aligned draws, with a warning. Under ``"scale"``, a term that is NaN
    in every factor of a draw is absent from it, so runs of several ranks can be aligned together.

    Examples
    --------
    >>> role = azm.Factorization(["F", "W"], "factor", symmetry="linear")
    >>> out = azm.summarize(azm.load_example("wine"), role, using="align_factorization")
    >>> (out["posterior_aligned"]["F"] ** 2).sum("wine").values[0, 0].round(3).tolist()
    [1.0, 1.0, 1.0]
    """

    var_names: tuple[str, ...]
    dims: tuple[str, ...]
    symmetry: str

    kind = "factorization"
    aligner = "align_factorization"
    defaults = (aligner,)

    def __init__(self, var_names: Names, dims: Names, *, symmetry: str) -> None:
        check_choice("symmetry", symmetry, SYMMETRIES)
        names = as_names(var_names)
        if len(names) < 2 or len({*names}) < len(names):
            raise ValueError(f"Name two or more factors, each once; got {listing(names)}.")
        if symmetry == "linear" and len(names) > 2:
            raise ValueError(
                f"symmetry='linear' is between two factors, but there are {len(names)}. A product "
                "of more keeps only the order and scale of its terms: use symmetry='scale'."
            )
        if not as_names(dims):
            raise ValueError("dims is empty. Name the dim that the product is summed over.")
        vars(self).update(var_names=names, dims=as_names(dims), symmetry=symmetry)

    def __repr__(self) -> str:
        return as_code(self, self.var_names, self.dims, symmetry=self.symmetry)

    def action(self, draws: xr.Dataset) -> Action:
        """Between the first factor and the last. Alignment also rescales those in the middle."""
        first, *middle, last = self.var_names
        follows = {first: "along"} | dict.fromkeys(middle, "unsigned") | {last: "inverse"}
        return Action(SYMMETRIES[self.symmetry], self.dims, follows)
