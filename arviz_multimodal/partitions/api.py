"""The public functions for partitions."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

import arviz_multimodal.partitions.summarizers  # noqa: F401  (registers them)
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.errors import listing
from arviz_multimodal.partitions._crosstab import mean_loss
from arviz_multimodal.partitions._losses import VI_LB, Loss, Objective
from arviz_multimodal.partitions._similarity import MAX_BYTES
from arviz_multimodal.partitions._streaming.cells import StreamedCells
from arviz_multimodal.partitions.item_grid import Items
from arviz_multimodal.roles import Allocation


def similarity(
    data: Data,
    var_name: str | None = None,
    *,
    max_bytes: float = MAX_BYTES,
    name: str | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Add the posterior similarity matrix: the share of draws that join each pair of items.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray, dict of arrays or array
        The fit. A bare array is ``(draw, item)`` or ``(chain, draw, item)``, and is named ``x``.
    var_name : str, optional
        The cluster labels: integers, whole floats or strings. All dims but the sample dims index
        items. It may be left out when there is one variable.
    max_bytes : float, default 2 GiB
        The largest matrix to hold in memory; the default allows 16,384 items. Draws backed by
        Dask give a lazy matrix in tiles, with no limit.
    name : str, optional
        What to call the result, in place of ``var_name``.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The input with a ``similarity`` group. For ``z(obs)`` it holds ``z(obs, obs_bis)``.

    Raises
    ------
    TooLargeError
        If the matrix would take more than ``max_bytes``.

    See Also
    --------
    plot_psm : Draws the matrix.
    partition : Estimates one clustering.

    Examples
    --------
    >>> draws = np.array([[0, 0, 1], [5, 5, 5], [2, 2, 7], [0, 1, 1]])
    >>> azm.similarity(draws)["similarity"]["x"].values
    array([[1.  , 0.75, 0.25],
           [0.75, 1.  , 0.5 ],
           [0.25, 0.5 , 1.  ]])
    """
    return _run(data, var_name, settings, "similarity", max_bytes=max_bytes, name=name)


def partition(
    data: Data,
    var_name: str | None = None,
    *,
    loss: str = "vi",
    a: float = 1.0,
    method: str = "search",
    n_clusters: int | None = None,
    max_clusters: int | None = None,
    max_bytes: float = MAX_BYTES,
    name: str | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Add the partition of least posterior expected loss, and how certain it is.

    Large draws that Dask holds are streamed: a sample of the items is searched, and the others
    join its clusters. Every figure in the result is still exact for the partition returned.

    Parameters
    ----------
    data, var_name
        As in `similarity`.
    loss : {"vi", "binder", "omari", "nvi", "id", "nid", "vi_lb"}
        Variation of information in bits; Binder's share of ordered pairs that disagree; one
        minus the adjusted Rand index; normalised VI; information distance, plain and normalised;
        or Wade and Ghahramani's approximation to VI.
    a : float, default 1
        For VI and Binder, the cost from 0 to 2 of separating items wrongly. Joining them wrongly
        costs ``2 - a``, so a smaller ``a`` gives more clusters.
    method : {"search", "draws", "linkage"}
        Search all partitions; take the best draw (Dahl's estimate, under Binder); or take the
        best cut of the average-linkage tree of the similarity matrix. The search is exhaustive
        up to 8 items, and heuristic beyond.
    n_clusters : int, optional
        The exact number of clusters. The search finds an ``a`` that gives it, and records that
        in the result's attrs. The other methods keep only candidates with that many.
    max_clusters : int, optional
        The most clusters allowed. By default there is no limit.
    max_bytes : float, default 2 GiB
        The limit on the similarity matrix, which only linkage and the ``"vi_lb"`` search need.
    name : str, optional
        What to call the results, in place of ``var_name``, to keep several side by side.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The input with a ``partition`` group. For ``z(obs)`` it holds:

        - ``z(obs)``, labelled from 0 by falling cluster size;
        - ``z_expected_loss``, its Monte Carlo error ``z_expected_loss_mcse``, each draw's
          ``z_loss`` and each item's part of it, ``z_item_loss``;
        - ``z_certainty(obs)``, the share of draws that put the item in its cluster once each
          draw's clusters are matched one to one with the estimate's;
        - ``z_size``, ``z_exemplar`` and ``z_cluster_similarity`` along ``z_cluster``;
        - each draw's ``z_n_clusters``, and their distribution ``z_n_clusters_probability``.

    Warns
    -----
    MultimodalWarning
        If the draws fall into separate modes that no one partition represents. See `modes`.

    See Also
    --------
    similarity : How often each pair of items is together.
    credible_ball : How far the plausible clusterings lie from the estimate.
    clusters : Each cluster's parameters.

    Notes
    -----
    For a draw z, an estimate c and their cross table j, let H be the entropy of the cluster
    proportions in bits, and Q the sum of their squares. The losses are on salso's scales:

    - ``"vi"``: 2 H_j − a H_z − (2 − a) H_c, and ``"nvi"`` is VI / H_j.
    - ``"binder"``: a Q_z + (2 − a) Q_c − 2 Q_j.
    - ``"id"``: H_j − min(H_z, H_c), and ``"nid"`` is that over max(H_z, H_c).
    - ``"omari"``: one minus the adjusted Rand index, taken draw by draw.
    - ``"vi_lb"``: VI with the mean over draws inside the logarithms. It is not a lower bound, and
      its Monte Carlo error is NaN.

    Equal partitions have loss 0. If no ``a`` gives ``n_clusters``, the result is the best partition
    under that limit, with a warning.

    For S draws of N items, ``"search"`` takes time about S N, ``"draws"`` S² N and ``"linkage"`` S
    N². VI and Binder have the fastest search, up to a mean of 160 clusters a draw. Beyond 512
    singletons, not every pair of them is tried. The labels are copied once, at a byte each up to
    256 clusters.

    ``z_exemplar`` is the item that is most often with the rest of its cluster, by its coordinate
    or, with several item dims, its flat position. ``z_cluster_similarity`` is how often an item of
    one cluster is with an item of the other, and is left out above 2,048 clusters.

    Dask draws of over 67 million labels are streamed, from a search of 2,000 to 50,000 items. They
    are loaded after all for the other methods, ``"vi_lb"``, text labels, and clusters that average
    under 32 of the sampled items, as in record linkage.

    References
    ----------
    .. [1] Dahl, D. B., Johnson, D. J. and Müller, P. (2022). Search algorithms and loss functions
       for Bayesian clustering. Journal of Computational and Graphical Statistics 31, 1189–1201.
    .. [2] Binder, D. A. (1978). Bayesian cluster analysis. Biometrika 65, 31–38.
    .. [3] Meilă, M. (2007). Comparing clusterings—an information based distance. Journal of
       Multivariate Analysis 98, 873–895.
    .. [4] Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: point estimation and
       credible balls (with discussion). Bayesian Analysis 13, 559–626.
    .. [5] Dahl, D. B. (2006). Model-based clustering for expression data via a Dirichlet process
       mixture model. In Bayesian Inference for Gene Expression and Proteomics, 201–218. Cambridge
       University Press.

    Examples
    --------
    >>> draws = np.array([[0, 0, 1, 1, 1], [4, 4, 2, 2, 2], [1, 1, 1, 0, 0], [0, 0, 3, 3, 3]])
    >>> found = azm.partition(draws)["partition"]
    >>> found["x"].values
    array([1, 1, 0, 0, 0])
    >>> found["x_certainty"].values
    array([1.  , 1.  , 0.75, 1.  , 1.  ])
    """
    limits = {"n_clusters": n_clusters, "max_clusters": max_clusters, "max_bytes": max_bytes}
    options = {"loss": loss, "a": a, "method": method, "name": name}
    return _run(data, var_name, settings, "partition", **options, **limits)


def expected_loss(
    data: Data,
    var_name: Any = None,
    estimate: Any = None,
    *,
    loss: str = "vi",
    a: float = 1.0,
    **settings: Unpack[Settings],
) -> xr.DataArray:
    """Compute the posterior expected loss of one partition, or of several.

    Parameters
    ----------
    data, var_name
        As in `similarity`. With one variable, ``expected_loss(data, estimate)`` also works.
    estimate : DataArray or array
        A label for each item. A DataArray is matched to the items by its dims and coordinates,
        and an array by position. Any other dims, which lead in an array, index several estimates.
    loss, a
        As in `partition`.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    DataArray
        The mean loss over draws: 0-d for one estimate.

    See Also
    --------
    partition : Minimises it, and defines the losses.

    Examples
    --------
    >>> draws = np.array([[0, 0, 1, 1], [0, 0, 0, 0]])
    >>> azm.expected_loss(draws, "x", [0, 0, 1, 1]).item()
    0.5
    >>> azm.expected_loss(draws, "x", [[0, 0, 1, 1], [0, 1, 2, 3]], loss="binder").values
    array([0.25, 0.5 ])
    """
    if estimate is None and not isinstance(var_name, str):
        var_name, estimate = None, var_name
    if estimate is None:
        raise TypeError("expected_loss needs an estimate: a cluster label for each item.")
    context = Context(data, settings, bare=True)
    items, chosen, workers = (
        Items(context, _pick(context, var_name)),
        Loss(loss, a),
        context.workers,
    )
    estimates, layout = items.read_estimates(estimate, "estimate")
    if chosen.kind != VI_LB and (bands := items.bands()):
        losses = [
            float(StreamedCells(bands, one).losses_by_draw(chosen).mean()) for one in estimates
        ]
    else:
        score = partial(mean_loss, Objective(items.encode(), chosen), stop=workers.stop)
        losses = workers.map(score, estimates, "Losses")
    return xr.DataArray(
        np.reshape(losses, layout.shape),
        coords=layout.coords,
        dims=layout.dims,
        name=f"{items.name}_expected_loss",
        attrs={"loss": loss, "a": chosen.a},
    )


def credible_ball(
    data: Data,
    var_name: str | None = None,
    *,
    loss: str = "vi",
    prob: float | None = 0.95,
    center: Any = None,
    name: str | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Add the smallest ball around an estimate that holds a given share of the draws.

    Parameters
    ----------
    data, var_name
        As in `similarity`.
    loss : str, default "vi"
        The distance: any loss of `partition`.
    prob : float or None, default 0.95
        The share of draws that the ball must hold. All draws tied at its edge are inside.
        None is ArviZ's ``stats.ci_prob``.
    center : DataArray or array, optional
        A label for each item. The default is the result of an earlier `partition` of the same
        draws and ``name``, whatever its loss. If there is none, one is added under ``loss``.
    name : str, optional
        What to call the results, in place of ``var_name``.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The input with a ``credible_ball`` group. For ``z(obs)`` it holds ``z_center``,
        ``z_radius``, the ``z_probability`` inside, and three draws ``z(bound, obs)`` with their
        ``z_distance`` and ``z_n_clusters``. Of the draws inside, ``"horizontal"`` is the farthest,
        ``"upper"`` the farthest of those with fewest clusters, and ``"lower"`` the farthest of
        those with most. Ties go to the first draw.

    See Also
    --------
    partition : Estimates the centre.
    subpartition : The part of a clustering that is nearly certain.
    plot_credible_ball : Draws the bounds.

    References
    ----------
    .. [1] Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: point estimation and
       credible balls (with discussion). Bayesian Analysis 13, 559–626.

    Examples
    --------
    >>> draws = np.array([[0, 0, 1, 1]] * 3 + [[0, 0, 0, 0], [0, 0, 1, 2]])
    >>> ball = azm.credible_ball(draws)["credible_ball"]
    >>> ball["x_radius"].item()
    1.0
    >>> ball["x"].sel(bound="lower").values
    array([0, 0, 1, 2])
    """
    options = {"loss": loss, "prob": prob, "center": center, "name": name}
    return _run(data, var_name, settings, "credible_ball", **options)


def subpartition(
    data: Data,
    var_name: str | None = None,
    *,
    prob: float | None = 0.95,
    name: str | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Add the largest set of items found whose whole grouping holds with a given probability.

    This is the CHIPS method of the R package salso. Its search is greedy, from many starts, so a
    larger set may exist; the probability reported is exact for the set returned.

    Parameters
    ----------
    data, var_name
        As in `similarity`.
    prob : float or None, default 0.95
        The least share of draws that must group the items in exactly this way. None is ArviZ's
        ``stats.ci_prob``.
    name : str, optional
        What to call the results, in place of ``var_name``.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The input with a ``subpartition`` group. For ``z(obs)`` it holds ``z(obs)``, which is −1
        for items left out; its ``z_probability``; and ``z_curve(z_n_items)``, the highest
        probability found for each number of items from 0.

    See Also
    --------
    partition : A clustering of all the items.
    credible_ball : The uncertainty of that clustering.

    Examples
    --------
    >>> draws = np.array([[0, 0, 0, 1, 1], [0, 0, 1, 1, 1], [2, 2, 0, 1, 1]])
    >>> azm.subpartition(draws, prob=0.9)["subpartition"]["x"].values
    array([ 0,  0, -1,  1,  1])
    """
    return _run(data, var_name, settings, "subpartition", prob=prob, name=name)


def _run(
    data: Data, var_name: str | None, settings: Settings, summarizer: str, /, **options: Any
) -> Data:
    context = Context(data, settings, bare=True)
    return context.run(Allocation(_pick(context, var_name)), summarizer, **options)


def _pick(context: Context, var_name: str | None) -> str:
    """The given variable's name, or that of the only variable."""
    if var_name is None and len(context.draws) != 1:
        raise ValueError(f"Pass var_name: one of {listing(context.draws.data_vars)}.")
    return str(next(iter(context.draws))) if var_name is None else var_name
