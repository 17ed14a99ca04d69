"""`align_loadings`: undo the rotations, swaps and sign flips of factors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment._units import item_units
from arviz_multimodal.alignment.aligning import aligned_groups, as_table, check_draws
from arviz_multimodal.alignment.composing import composing
from arviz_multimodal.alignment.evidence import sample_rows
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import Names, flatten
from arviz_multimodal.errors import check_choice, listing, warn
from arviz_multimodal.factors._arrangement import anchor_positions, arrangement, target_arrangement
from arviz_multimodal.factors._methods import METHODS, Factors
from arviz_multimodal.factors._rotations import (
    ROTATIONS,
    Rotation,
    RotationOfPresent,
    correlations,
    is_determining,
    towards,
)
from arviz_multimodal.factors.covariance import covariance_roots
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Loadings
from arviz_multimodal.symmetry import SIGN
from arviz_multimodal.symmetry._transform import Transform

SEPARATE_ROTATIONS = 5.0  # spread of aligned rows, over what the spread of their lengths implies


def align_loadings(
    data: Data,
    var_name: str,
    factor_dims: Names | None,
    *,
    symmetry: str,
    linked: Names = (),
    unsigned: Names = (),
    within: Names = (),
    rotation: Any = "varimax",
    oblique: bool = False,
    method: str = "rsp",
    normalize: bool = False,
    anchors: Mapping[Any, Any] | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Transform each draw's factors so that a factor means the same in all draws.

    Loadings times scores never changes. If the symmetry is finite, no factor switched and there
    are no ``anchors``, nothing moves. Otherwise factors that may be permuted end in order of their
    falling sum of squared mean loadings, and each has its largest mean loading positive.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
    var_name, factor_dims, symmetry, linked, unsigned, within
        As for `Loadings`.
    rotation, oblique
        As for `Loadings`: ``"varimax"``, ``"quartimax"``, ``"principal"``, ``"promax"``,
        ``"oblimin"``, ``"geomin"``, or a target matrix, which also fixes the factors' order.
    method : {"rsp", "match_align", "procrustes", "weighted_procrustes"}
        ``"rsp"`` matches signs and columns exactly to an iterated mean, and ``"match_align"`` to
        one draw; both first give each draw the rotation if the symmetry is ``"rotation"``. The
        Procrustes methods need that symmetry: they rotate freely, then give it to the mean.
    normalize : bool, default False
        Kaiser normalisation: give every item the same weight in the rotation.
    anchors : dict, optional
        ``{factor: item}``, by coordinate. It makes that factor the one that the item loads on,
        with a positive mean. With ``factor_dims=None``, write ``{None: item}``.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With groups ``posterior_aligned`` and ``alignment``. After an oblique rotation, the second
        holds each draw's ``<factor dim>_correlation``.

    Warns
    -----
    MultimodalWarning
        If a variable that was left out has a factor dim, or follows the switching; or if there
        are more factors than items.

    See Also
    --------
    summarize : Also finds modes, and can weigh the rotations by a model's prior.
    summarize_loadings : Summarises the aligned draws.
    plot_loadings : Draws them.

    Notes
    -----
    Procrustes intervals are narrower than the others, because they leave out the uncertainty about
    where simple structure lies. Under an oblique rotation, each draw is then rotated obliquely
    towards the mean, so that it has correlations of its own. Their mean can be well below the
    correlation of the rotated mean loadings if a factor is weakly determined.

    MatchAlign's pivot is the draw of median spectral norm. The published version matches greedily,
    where this is exact, and uses ``normalize=True``. Weighted Procrustes weighs an item by
    det(covariance)^(−1/q) after plain Procrustes. It does not iterate the weights, because a
    rotation can pin one item down, whose weight would then grow without bound.

    Varimax can have local optima, but the one found does not depend on how the sampler turned the
    draw. Quartimax, oblimin, geomin and targets use gradient projection from 3 to 30 fixed starts.
    A draw whose search does not settle, or in which a factor would merge with the others (R² over
    0.99), keeps an orthogonal rotation, with a warning. That points to too many factors, or to a
    target with too few entries. With ``normalize``, a target is for the scaled rows; promax ignores
    the option.

    An item that is over 6 times as noisy as the quietest is shrunk for the match and for varimax.
    The other rotations warn of it. A factor that is NaN in a draw is absent from it, which needs
    ``method="rsp"`` and a named orthogonal rotation.

    References
    ----------
    .. [1] Papastamoulis, P. and Ntzoufras, I. (2022). On the identifiability of Bayesian factor
       analytic models. Statistics and Computing 32, 23.
    .. [2] Poworoznek, E., Anceschi, N., Ferrari, F. and Dunson, D. (2025). Efficiently resolving
       rotational ambiguity in Bayesian matrix sampling with matching. Bayesian Analysis.
       doi:10.1214/25-BA1544.
    .. [3] Aßmann, C., Boysen-Hogrefe, J. and Pape, M. (2016). Bayesian analysis of static and
       dynamic factor models: an ex-post approach towards the rotation problem. Journal of
       Econometrics 192, 190–206.
    .. [4] Kaiser, H. F. (1958). The varimax criterion for analytic rotation in factor analysis.
       Psychometrika 23, 187–200.

    Examples
    --------
    >>> fit = azm.load_example("wine")
    >>> out = azm.align_loadings(fit, "W", "factor", symmetry="rotation", linked="F")
    >>> mean = out["posterior_aligned"]["W"].mean(["chain", "draw"])
    >>> mean.idxmax("feature")[0].item()
    'flavanoids'
    """
    role = Loadings(
        var_name,
        factor_dims,
        symmetry=symmetry,
        linked=linked,
        unsigned=unsigned,
        within=within,
        rotation=rotation,
        oblique=oblique,
    )
    options = {"method": method, "normalize": normalize, "anchors": anchors}
    return Context(data, settings).run(role, "align_loadings", **options)


@register(Loadings, "align_loadings")
@composing
def _align_loadings(
    context: Context,
    role: Loadings,
    *,
    method: str = "rsp",
    normalize: bool = False,
    anchors: Mapping[Any, Any] | None = None,
) -> Outputs:
    draws, action = context.draws, role.action(context.draws)
    dims, reach = action.dims, action.reach(draws)
    present = _check(context, role, action, method, normalize)
    variable = draws[role.var_name]
    item_dims, loadings = as_table(variable, dims)
    loadings = loadings if present is None else np.nan_to_num(loadings)  # the same covariance
    items = item_index(variable, item_dims)
    is_tested = context.model and context.model.test(role, action).is_tested
    if 1 < len(items) < loadings.shape[2] and not is_tested:
        warn(
            f"{role.var_name!r} has {loadings.shape[2]} factors but only {len(items)} items. "
            f"Check that the factor axis is {listing(dims)} and not {listing(item_dims)}."
        )
    positions = anchor_positions(anchors, draws[dims[0]].to_index() if dims else None, items)
    units = item_units(loadings)
    rotation = _rotation(role, variable, dims)
    if rotation.name != "varimax" and not normalize and (units > 1).any():
        _warn_of_units(role, items, units[:, 0], rotation.name)
    rotation = rotation if present is None else RotationOfPresent(**vars(rotation))
    factors = Factors(
        loadings,
        units,
        action.symmetry,
        rotation,
        normalize,
        context.workers,
        context.rng(),
        context.modes,
    )
    roots = covariance_roots([draws[n] for n in role.linked], dims) if role.oblique else None
    if roots is not None:  # a rotation starts from uncorrelated factors
        factors = factors.turned(roots)
        factors = replace(factors, units=item_units(factors.loadings))
    found = METHODS[method](factors)
    mean = found.mean * factors.units
    context.step.is_ordered = bool(positions) or rotation.target is not None
    if not positions and (unmoved := found.as_sampled()):
        found = unmoved
    elif rotation.target is None:
        found = found.then(*arrangement(mean, positions, items, permute=reach.permutes))
    else:
        found = found.then(*target_arrangement(mean, positions, items, rotation.target))
    if dims and len(item_dims) > 1:
        _check_one_matrix(variable, item_dims, factors.loadings, found.transform)
    parts = {"correlation": correlations(found.transform.matrix())} if role.oblique else {}
    if roots is not None:
        whole = roots @ found.transform.rotation
        found = replace(found, transform=found.transform._replace(rotation=whole))
    parts = action.symmetry.store(found.transform) | parts
    if "procrustes" in method:  # which matches no columns
        del parts["permutation"], parts["sign"]
    groups = aligned_groups(
        context, role, action, found.among(present), method, parts=parts, present=present
    )
    if reach.mixes and rotation.name == "varimax":
        matrices = groups["alignment"].variables[f"{action.name}_rotation"]
        matrices.attrs["n_shrunk_items"] = int((factors.units > 1).sum())
    return groups


def _rotation(role: Loadings, variable: xr.DataArray, dims: tuple[str, ...]) -> Rotation:
    if isinstance(role.rotation, str):
        return ROTATIONS[role.rotation]
    target = role.rotation.matrix(variable, dims)
    if not is_determining(target, oblique=role.oblique):
        last = target.shape[1] - 1
        needed = f"{last} in every column" if role.oblique else f"0, 1, ... {last} in its columns"
        warn(
            "The target does not determine the rotation: many fit it equally well, and the one "
            f"returned is arbitrary. Set more entries, at least {needed}, and no two columns alike."
        )
    return towards(target, oblique=role.oblique)


def _warn_of_units(role: Loadings, items: pd.Index, units: Array, rotation: str) -> None:
    fix = "Standardise the items" + ("" if rotation == "promax" else ", or pass normalize=True")
    warn(
        f"The loadings in {role.var_name!r} of {listing(items[units > 1])} are up to "
        f"{units.max():.0f} times as uncertain as those of other items, as if in larger units. If "
        f"they are, they decide the {rotation} rotation. {fix}."
    )


def item_index(variable: xr.DataArray, item_dims: list[str]) -> pd.Index:
    labels = [variable[dim].to_index() for dim in item_dims] or [pd.RangeIndex(1)]
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_product(labels).to_flat_index()


def _check(
    context: Context, role: Loadings, action: Action, method: str, normalize: bool
) -> Array | None:
    """Gives which factors each draw holds, if some are absent."""
    check_choice("method", method, METHODS)
    if role.symmetry != "rotation" and ("procrustes" in method or normalize):
        asked = "normalize=True" if normalize else f"method={method!r}"
        raise ValueError(
            f"{asked} is about rotating, which symmetry={role.symmetry!r} forbids. Leave it out, "
            "or declare symmetry='rotation' if the model has that."
        )
    present = check_draws(context, action, absent=True)
    if present is not None and (
        method != "rsp" or role.oblique or not isinstance(role.rotation, str)
    ):
        raise ValueError(
            "Some factors are NaN, and so absent, in some draws. Align those with method='rsp' and "
            "a named orthogonal rotation, or keep only the draws with one number of factors."
        )
    tested = context.model.test(role, action).action if context.model else None
    for name in (*role.linked, *role.unsigned):
        if not (tested and name in tested.solved):
            _check_can_follow(context.draws[name], action, signed=name in role.linked)
    return present


def _check_can_follow(variable: xr.DataArray, action: Action, *, signed: bool) -> None:
    axes = action.axes(variable)
    values = np.asarray(flatten(variable)[sample_rows(variable)[::4]])
    if len(axes) == 2:
        matrices = np.nan_to_num(np.moveaxis(values, axes, (-2, -1)))
        is_triangular = np.triu(matrices, 1).any() != np.tril(matrices, -1).any()
        if is_triangular and action.entry_symmetry != SIGN:  # which keeps the triangle
            raise ValueError(
                f"{variable.name!r} is triangular, like a Cholesky factor, which cannot follow a "
                "transform of the factors. Link the matrix that it stands for, L @ L.T, or "
                "pass model=."
            )
    elif signed and len(values) >= 10 and not (values <= 0).any():
        warn(
            f"{variable.name!r} is always positive, like a scale, but as a linked variable it "
            "changes sign with its factor. If it is a scale, list it in unsigned."
        )


def _check_one_matrix(
    variable: xr.DataArray, item_dims: list[str], loadings: Array, transform: Transform
) -> None:
    """Refuse a stack of matrices that each turn on their own. Rows keep their length anyway."""
    rows = sample_rows(variable)
    aligned = transform.rows(rows).move(np.asarray(loadings[rows], float), [2])
    implied = transform.size * np.linalg.norm(aligned, axis=2).var(axis=0).sum()
    if aligned.var(axis=0).sum() > SEPARATE_ROTATIONS * implied + 1e-12 * (aligned**2).mean():
        raise ValueError(
            f"No one transform per draw aligns all of {variable.name!r}: along one of "
            f"{listing(item_dims)} it seems to hold several loading matrices, as in a mixture of "
            "factor analysers. Pass that dim as within=, after Components if its labels switch. "
            "If it is one matrix, stack those dims into one."
        )
