"""`relabel`: undo label switching."""

from collections.abc import Collection
from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment._loop import Alignment
from arviz_multimodal.alignment.aligning import aligned_groups, check_draws
from arviz_multimodal.alignment.composing import composing, invariant_draws
from arviz_multimodal.alignment.following import read_spellings
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import Names, as_names, flatten
from arviz_multimodal.data.observed import Observed
from arviz_multimodal.errors import check_choice, listing, warn
from arviz_multimodal.mixtures.methods import METHODS, Mixture, Pivot
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Components
from arviz_multimodal.roles.components import written_in_full
from arviz_multimodal.symmetry._assignment import CLEAR

MANY_DOUBTFUL = 0.1
DOUBTFUL_LOG_ODDS = 3.0  # for "parameters", whose cost is a log density; others have no scale


def relabel(
    data: Data,
    dims: Names,
    *,
    allocation: str | None = None,
    exclude: Names = (),
    shares: Names = (),
    contrasts: Names = (),
    as_stored: bool = False,
    within: Names = (),
    method: str = "auto",
    by: Names | None = None,
    probabilities: str | xr.DataArray | None = None,
    pivot: Pivot | None = None,
    observed: Observed = None,
    base: int | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Permute each draw's components so that a label means the same in all draws.

    No draw is dropped, and no draw's likelihood changes. If no label switched and ``by`` is not
    given, nothing moves. Otherwise components end in order of the rising mean of the first entry
    of the first ``by`` variable. A component that is NaN in every variable of a draw is absent
    from it, and stays NaN.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
    dims, allocation, exclude, shares, contrasts, as_stored, within
        As for `Components`.
    method : str, default "auto"
        ``"parameters"`` needs nothing more. ``"stephens"`` needs ``probabilities``. ``"ecr"``
        needs ``allocation``; ``"ecr_iterative"`` takes that, ``probabilities`` or both;
        ``"data"`` needs it and ``observed``. ``"pivot"`` is the unscaled distance to one draw's
        parameters, and ``"order"`` sorts on one parameter. ``"auto"`` chooses from what it is
        given, and records the choice in the ``method`` attribute.
    by : str or list of str, optional
        The variables that decide a match of parameters; by default all, in alphabetical order,
        and then shares and contrasts. Every variable with a component dim moves, whether it
        decides or not.
    probabilities : DataArray or str, optional
        Classification probabilities, as from `membership`, or their name in the posterior.
    pivot : dict or "best_partition", optional
        For ``"ecr"`` and ``"pivot"``: ``{"chain": c, "draw": d}``, or the draw with the best
        clustering. By default, the draw nearest the centre of the aligned draws.
    observed : str, DataArray, DataFrame, Series or array, optional
        The data, or its name in ``observed_data``.
    base : {0, 1}, optional
        The first label of ``allocation``. It is needed only where the draws leave it open.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With groups ``posterior_aligned`` and ``alignment``.

    Warns
    -----
    MultimodalWarning
        If many matches are doubtful, or a variable that was left out follows the switching.

    See Also
    --------
    summarize : Also estimates a clustering, and finds modes.
    reorder : Orders or names the aligned components.
    clusters : For mixtures whose components are often empty.

    Notes
    -----
    ``"auto"`` takes the first that applies: given a ``pivot``, ``"ecr"`` with an allocation and no
    ``by``, or else ``"pivot"``; given ``probabilities``, ``"stephens"``; given ``observed``,
    ``"data"``; given an allocation and no ``by``, ``"ecr_iterative"``, unless a draw has two empty
    components or an absent one; and otherwise ``"parameters"``. A method ignores inputs that it
    does not use.

    ``"parameters"`` minimises the distance from each component's mean parameters, in units of their
    own spread and with far tails clipped. A matrix with two component axes is matched by its
    diagonal and its sorted rows and columns. ``"stephens"`` clips probabilities at 1e-6. Units
    matter to ``"pivot"`` and outliers to ``"data"``. ``"order"`` fails where components share the
    value that it sorts on. ``"pivot"`` and ``"order"`` refuse absent components.

    The iterative methods try up to 10 starts, and end at a local optimum. ``<dim>_margin`` is the
    least rise in the cost from swapping two components of a draw. Under ``"parameters"`` it is a
    log odds, and doubtful below 3; otherwise it is doubtful below 35% of its median.

    A variable that the draws show to be a linear or nearly linear function of the raw components is
    left out of the aligned draws, with a warning. If chains still lie apart after aligning, the
    groups of `modes` are added, except with a named ``pivot`` or ``"order"``.

    References
    ----------
    .. [1] Stephens, M. (2000). Dealing with label switching in mixture models. Journal of the Royal
       Statistical Society, Series B 62, 795–809.
    .. [2] Papastamoulis, P. and Iliopoulos, G. (2010). An artificial allocations based solution to
       the label switching problem in Bayesian analysis of mixtures of distributions. Journal of
       Computational and Graphical Statistics 19, 313–331.
    .. [3] Rodríguez, C. E. and Walker, S. G. (2014). Label switching in Bayesian mixture models:
       deterministic relabeling strategies. Journal of Computational and Graphical Statistics 23,
       25–45.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> out["posterior_aligned"]["mu"].mean(["chain", "draw"]).values.round()
    array([10., 21., 33.])
    """
    lists = {"exclude": exclude, "shares": shares, "contrasts": contrasts, "within": within}
    role = Components(dims, allocation=allocation, as_stored=as_stored, **lists)
    return Context(data, settings).run(
        role,
        "relabel",
        method=method,
        by=by,
        probabilities=probabilities,
        pivot=pivot,
        observed=observed,
        base=base,
    )


@register(Components, "relabel")
@composing
def _relabel(
    context: Context,
    role: Components,
    *,
    method: str = "auto",
    by: Names | None = None,
    probabilities: str | xr.DataArray | None = None,
    pivot: Pivot | None = None,
    observed: Observed = None,
    base: int | None = None,
) -> Outputs:
    check_choice("method", method, ["auto", *METHODS])
    draws, action = context.draws, role.action(context.draws)
    dim = action.name
    present = check_draws(context, action, absent=True)
    plain_draws, plain = _as_plain_mixture(context, role, action)
    deciding = _deciding_variables(plain_draws, plain, as_names(by))
    if not as_names(by):
        # The first sets the order, so it should be sampled, and one that the user sees as it is.
        free = _free_variables(context) or deciding
        deciding.sort(
            key=lambda name: (
                name in role.implying or not {*draws[name].dims} <= {*plain_draws[name].dims},
                name not in free,
            )
        )
    spellings = read_spellings(action, draws, context.workers, base)
    spelling = spellings.get(role.allocation or "")
    mixture = Mixture(
        context.on(plain_draws), plain, deciding, spelling, probabilities, pivot, observed, present
    )
    method = mixture.choose_method(by is not None) if method == "auto" else method
    found, position = METHODS[method](mixture)
    context.step.is_ordered = bool(as_names(by)) or method == "order"
    unmoved = None if context.step.is_ordered else found.as_sampled()
    found = unmoved or found.then(_standard_order(found, mixture, action, draws))
    found = found.among(present)
    _warn_if_doubtful(found, method, draws[dim])

    groups = aligned_groups(
        context, role, action, found, method, spellings=spellings, present=present
    )
    if position is not None:
        chain, draw = divmod(position, draws.sizes["draw"])
        where = {"chain": draws.chain.values[chain], "draw": draws.draw.values[draw]}
        groups["alignment"][f"{dim}_permutation"].attrs["pivot"] = where
    return groups


def _free_variables(context: Context) -> Collection[object]:
    """Those that the model has a prior for, if that is known."""
    return context.density.free if context.density else [*context.groups.get("log_prior", ())]


def _as_plain_mixture(
    context: Context, role: Components, action: Action
) -> tuple[xr.Dataset, Components]:
    """Draws in which every parameter is simply permuted, with the role that says so."""
    draws, dims = invariant_draws(context, role), [*role.full_dims(context.draws)]
    size = context.draws.sizes[dims[0]]
    for name in role.implying.keys() & draws.keys():
        dims.append(f"{name}_in_full")
        draws = draws.assign({name: written_in_full(action, draws[name], dims[-1], size)})
    draws = draws.assign_coords({dim: context.draws[dim] for dim in dims if dim not in draws.dims})
    return draws, Components(dims, allocation=role.allocation, exclude=role.exclude)


def _deciding_variables(draws: xr.Dataset, role: Components, by: tuple[str, ...]) -> list[str]:
    numeric = [name for name in role.parameters(draws) if draws[name].dtype.kind in "biuf"]
    if unknown := {*by} - {*numeric}:
        raise ValueError(
            f"by names {listing(sorted(unknown))}, but the numeric variables along "
            f"{listing(role.dims)} are {listing(numeric)}."
        )
    return list(by or numeric)


def _standard_order(found: Alignment, mixture: Mixture, action: Action, raw: xr.Dataset) -> Array:
    """By rising first entry or, if there are no parameters, by falling size."""
    if not mixture.by:
        return np.argsort(-found.mean.sum(axis=0), kind="stable")
    name, entry = mixture.by[0], mixture.first_entry
    average: Any = np.ma.mean
    if (
        raw[name].ndim == 3
        and mixture.context.draws[name].ndim > 3
        and action.follows[name] == "along"
    ):
        # One number that was matched as a point on a circle. Its mean would feel the seam.
        entry, average = np.asarray(flatten(raw[name])), np.ma.median
    means = average(np.ma.masked_invalid(found.transform.move(entry, [1])), axis=0)
    return np.argsort(means.filled(np.inf), kind="stable")


def _warn_if_doubtful(found: Alignment, method: str, components: xr.DataArray) -> None:
    if components.size == 1 or len(found.margins) == 1:
        return
    margins = np.ma.masked_invalid(found.margins)  # those of absent components are infinite
    usual = np.ma.median(margins, axis=0).filled(0)
    limit = DOUBTFUL_LOG_ODDS if method == "parameters" else CLEAR * usual
    doubtful = found.margins <= limit
    unclear = doubtful.sum(axis=0) > MANY_DOUBTFUL * margins.count(axis=0)
    if unclear.any():
        warn(
            f"The match is doubtful in {doubtful.any(axis=1).mean():.0%} of draws: along "
            f"{components.name!r}, the aligned components {listing(components.values[unclear])} "
            "could as well be swapped with others. They overlap or are empty, in some chains or "
            "all, so their separate summaries depend on the method. Look for a stuck chain with "
            "diagnose, or report each cluster's own parameters, from clusters, instead.",
            "doubtful_match",
        )
