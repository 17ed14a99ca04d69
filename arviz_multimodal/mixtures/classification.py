"""What a mixture's parameters say about given points: their components, and their density."""

from typing import Any, cast

import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import Names, as_names
from arviz_multimodal.data.observed import Observed
from arviz_multimodal.mixtures._densities import classify, mix
from arviz_multimodal.mixtures.emissions import Emissions
from arviz_multimodal.mixtures.from_model import model_membership
from arviz_multimodal.mixtures.layout import Layout

WEIGHT_TOLERANCE = 0.05  # truncated stick-breaking leaves a little of the stick unused


def membership(
    data: Data,
    distribution: Any = None,
    *,
    dims: Names | None = None,
    weights: str | xr.DataArray | None = None,
    observed: Observed = None,
    item_dims: Names | None = None,
    model: Any = None,
    **parameters: Any,
) -> xr.DataArray:
    """Give the probability, in each draw, that each observation came from each component.

    Pass the fitted ``model``, or else ``distribution``, ``dims``, ``weights`` and ``observed``.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    distribution : scipy.stats distribution or callable
        Any univariate distribution; ``scipy.stats.multivariate_normal``, with ``mean`` and
        either ``cov`` or ``chol`` (square, or packed as PyMC stores it); or a function
        ``(observed, **parameters) -> log density``. A function is given NumPy arrays that
        broadcast as (draw, item, component, *features), and any further dims of a parameter
        follow those. What it returns is summed over all axes after the first three.
    dims : str or list of str
        The component dim, by one name or several. The result uses the first.
    weights : str or DataArray
        The mixture weights. They may vary by item.
    observed : str, DataArray, DataFrame, Series or array
        The data, or its name in ``observed_data``; or new points to classify. Labels, such as a
        table's column names, are matched to the model's coordinates.
    item_dims : str or list of str, optional
        The dims of ``observed`` along which each entry has its own label. Its other dims are
        features, independent within a component unless the distribution is multivariate. It is
        needed only where the parameters' dims leave it open.
    model : Model or PyMC model, optional
        A PyMC or NumPyro model with an observed mixture, or with a categorical label for each
        observation. It supplies the components, the weights and the data. If it has several,
        ``observed`` names the mixture or the labels. ``dims`` may name the result's last dim.
    **parameters
        The distribution's arguments, each a variable's name, a DataArray or a number; and
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    DataArray
        Along chain, draw, the items and the components. It is lazy if the draws are. A component
        that is absent from a draw has probability zero.

    See Also
    --------
    draw_allocations : Samples labels from the probabilities.
    relabel : Takes them as ``probabilities``.
    state_probabilities : The same for a hidden Markov model.

    Notes
    -----
    A model's labels may be sampled or enumerated, and must be independent given the parameters,
    which is checked. A masked observation gets the weights. A likelihood in a Potential or a
    factor, or one that ``marginalize`` has summed, shows no components; the error then gives the
    call that describes them.

    New points in a table may have their columns in any order, and further columns are ignored. A
    plain array must be in the model's order. To classify by cluster, pass
    ``group="posterior_clusters"`` and ``dims="z_cluster"``, which leaves out the chance that a
    point starts a cluster of its own.

    Examples
    --------
    >>> import scipy.stats
    >>> fit = azm.load_example("galaxies")
    >>> azm.membership(
    ...     fit, scipy.stats.norm, dims="component", weights="w", observed="y",
    ...     loc="mu", scale="sigma",
    ... ).dims
    ('chain', 'draw', 'galaxy', 'component')
    """
    if model is not None:
        described = parameters.keys() - Settings.__annotations__.keys()
        if described or any(given is not None for given in (distribution, weights, item_dims)):
            raise ValueError(
                "The model supplies the components' distribution, weights and parameters. Pass "
                "model= or those, not both."
            )
        context = Context(data, cast(Settings, parameters), model=model)
        return model_membership(context, observed, dims)
    if distribution is None or dims is None or weights is None or observed is None:
        raise TypeError("membership needs model=, or a distribution, dims, weights and observed.")
    emissions = Emissions(data, distribution, dims, parameters)
    layout, mixing = _with_weights(emissions, weights, emissions.read(observed), item_dims)
    values = emissions.evaluate(classify, layout, [mixing], [emissions.size], "Membership")
    return emissions.as_probabilities(values, layout).rename("membership")


def mixture_density(
    data: Data,
    distribution: Any,
    *,
    dims: Names,
    weights: str | xr.DataArray,
    at: Observed,
    item_dims: Names | None = None,
    **parameters: Any,
) -> xr.DataArray:
    """Give each draw's mixture density at any points.

    Label switching does not change it, so the draws need no alignment.

    Parameters
    ----------
    data, distribution, dims, weights, item_dims, **parameters
        As for `membership`.
    at : str, DataArray, DataFrame, Series or array
        The points, in any form that ``observed`` takes there.

    Returns
    -------
    DataArray
        The density, not its log, along chain, draw and the points. A plain list of numbers
        becomes the coordinates of a dim ``at``.

    See Also
    --------
    membership : Takes the same description of the components.
    plot_components : Draws the density over the data.

    Examples
    --------
    >>> import scipy.stats
    >>> density = azm.mixture_density(
    ...     azm.load_example("galaxies"), scipy.stats.norm, dims="component", weights="w",
    ...     at=[10.0, 21.0], loc="mu", scale="sigma",
    ... )
    >>> density.mean(["chain", "draw"]).values.round(1)
    array([0.1, 0.2])
    """
    emissions = Emissions(data, distribution, dims, parameters)
    layout, mixing = _with_weights(emissions, weights, emissions.read(at, "at"), item_dims)
    density = layout.label(emissions.evaluate(mix, layout, [mixing], [], "Density"))
    if layout.observed.dims == ("at_dim_0",) and not layout.observed.indexes:
        density = density.rename(at_dim_0="at").assign_coords(at=layout.observed.values)
    return density.rename("density")


def _with_weights(
    emissions: Emissions,
    weights: str | xr.DataArray,
    observed: xr.DataArray,
    item_dims: Names | None,
) -> tuple[Layout, Array]:
    mixing = emissions.probabilities("weights", weights, WEIGHT_TOLERANCE)
    layout = emissions.layout(observed, {"weights": mixing})
    layout.settle(as_names(item_dims) or layout.find_items())
    return layout, layout.arrange("weights")
