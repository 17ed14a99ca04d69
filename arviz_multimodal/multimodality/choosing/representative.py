"""`representative`: one untouched draw that stands for the posterior."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.errors import check_choice, warn
from arviz_multimodal.multimodality.choosing.medoid import LossLike, best_partition, medoid
from arviz_multimodal.multimodality.stored import draw_at
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._copies import (
    densest_copies,
    orientations,
    usual_copies,
)
from arviz_multimodal.multimodality.weighing.log_density import LogDensityLike, choose_log_density
from arviz_multimodal.multimodality.weighing.scales import Scales, heaviest_first
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Joint, Role, takes_bare_labels

RULES = ("density", "medoid", "log_density", "best_partition")


def representative(
    data: Data,
    *subjects: Role | str,
    rule: str = "density",
    loss: LossLike = None,
    log_density: LogDensityLike = None,
    **settings: Unpack[Settings],
) -> Data:
    """Choose one draw, with no post-processing, to represent the posterior.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *subjects : Role or str
        What the draw should represent: roles, or names of variables with no symmetry to remove.
        All other variables are integrated out. By default, every variable.
    rule : {"density", "medoid", "log_density", "best_partition"}
        ``"density"`` takes the heaviest of `modes`, and in it the draw where a kernel estimate
        of the subjects' marginal density is highest. An earlier `modes` of the same subjects is
        reused. ``"medoid"`` takes the least expected ``loss``, ``"log_density"`` the highest
        ``log_density``, and ``"best_partition"`` the best clustering.
    loss : str or callable, optional
        For ``"medoid"``: by default the subjects' own distance; ``"frobenius"`` or ``"bures"``
        between implied covariances; or a function of two draws, which are arrays, or dicts of
        arrays if there are several variables. For an allocation, any loss of `partition`.
    log_density : DataArray, str or callable, optional
        As in `modes`. ``"density"`` uses it to weigh modes that chains do not cross, and to
        keep out of the lesser copies of an approximate symmetry.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With the group ``representative``: every variable at that draw, bit for bit. Its
        coordinates ``source_chain`` and ``source_draw`` name the draw.

    References
    ----------
    Bariletto, Ho and Rinaldo, Conformalized Bayesian Inference, arXiv:2511.05746, score sampled
    partitions by a kernel in the same way.

    Examples
    --------
    The wide mode holds most of the mass, though the narrow one is higher:

    >>> rng = np.random.default_rng(0)
    >>> wide = rng.random((4, 500)) < 0.7
    >>> x = np.where(wide, rng.normal(10, 1, wide.shape), rng.normal(0, 0.05, wide.shape))
    >>> round(float(azm.representative({"x": x}, "x")["representative"]["x"]))
    10
    """
    context = Context(data, settings, bare=takes_bare_labels(subjects))
    options = {"rule": rule, "loss": loss, "log_density": log_density}
    return context.run(Joint(subjects), "representative", **options)


@register(Joint, "representative")
def summarize_representative(
    context: Context,
    role: Joint,
    *,
    rule: str = "density",
    loss: LossLike = None,
    log_density: LogDensityLike = None,
) -> dict[str, xr.Dataset]:
    check_choice("rule", rule, RULES)
    if loss is not None and rule in ("density", "log_density"):
        raise ValueError(f"rule={rule!r} takes no loss. Pass rule='medoid' to use one.")
    if log_density is not None and rule in ("medoid", "best_partition"):
        raise ValueError(f"rule={rule!r} takes no log_density. Pass rule='log_density' to use one.")
    record: dict[str, Any] = {}
    if rule == "density":
        position, record = _densest(context, role, log_density)
    elif rule == "medoid":
        position, record["exact"] = medoid(context, role, loss)
    elif rule == "log_density":
        position, record["log_density"] = _highest(context, log_density)
    else:
        position, record["exact"] = best_partition(context, role, loss)
    chain, draw = divmod(position, context.draws.sizes["draw"])
    found = draw_at(context.draws, position)
    source = {
        "source_chain": context.draws["chain"].values[chain],
        "source_draw": context.draws["draw"].values[draw],
    }
    found = found.rename({name: f"{name}_" for name in source if name in found.variables})
    for variable in found.data_vars.values():
        variable.attrs["method"] = rule
    found.attrs = {"rule": rule} | record
    return {"representative": found.assign_coords(source)}


def _highest(context: Context, given: LogDensityLike) -> tuple[int, str]:
    density = choose_log_density(context, given)
    if density.values is None:
        raise ValueError(f"rule='log_density' needs one, but {density.source}. Pass log_density.")
    return int(density.values.argmax()), density.source


def _densest(context: Context, role: Joint, given: LogDensityLike) -> tuple[int, dict[str, Any]]:
    scales = Scales(context, given)
    subjects = Subjects(context, role)
    label, mass, reason = _heaviest_mode(subjects, role, scales, given)
    rows = np.flatnonzero(label == 0)
    share = len(rows) / len(label)
    if np.isnan(mass):
        warn(
            f"The representative draw comes from the mode with the largest share of draws "
            f"({share:.0%}), which need not be the most probable. {reason}"
        )
    record = {"n_modes": label.max() + 1, "mode_share": share, "mode_mass": mass}
    if subjects.is_aligned:
        orientation = orientations(subjects.transforms(), len(label))
        record["log_density"] = "none" if scales.density.values is None else scales.density.source
        if (density := scales.density.values) is not None:
            keep = densest_copies(density[rows], orientation[rows], subjects.chain[rows])
            record["approximate_symmetry"] = not keep.all()
            rows = rows[keep]
        rows = rows[usual_copies(orientation[rows], subjects.chain[rows])]
    return subjects.densest(rows), record


def _heaviest_mode(
    subjects: Subjects, role: Joint, scales: Scales, given: LogDensityLike
) -> tuple[Array, float, str]:
    """Each draw's mode with the heaviest as 0, that mode's mass, and why if it is NaN."""
    if stored := subjects.context.stored(role, "modes"):
        label, mass = np.asarray(flatten(stored["modes"]["label"])), stored["modes"]["mass"]
        if given is None:
            return label, float(mass[0]), mass.attrs["reason"]
    else:
        label = subjects.find_modes()[0]
    weights = scales.weigh(subjects, label)
    order = heaviest_first(label, weights, scales)
    return np.argsort(order)[label], weights.mass[order[0]], weights.reason
