"""Where PyMC's log densities do not integrate to one. This module imports PyMC.

A missing constant changes no draw, but it scales the evidence.
"""

from collections.abc import Collection, Iterator
from math import prod
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions import custom, multivariate
from pymc.distributions.mixture import _HurdleRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import ancestors
from scipy.sparse import csgraph
from scipy.special import betaln

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._source import BY_HAND, IMPROPER, Unnormalised
from arviz_multimodal.model._support import Interval, as_support
from arviz_multimodal.model.pymc_transforms import constant, is_random, own_transform, reach

LKJ = multivariate._LKJCholeskyCovRV | multivariate.LKJCorrRV
SPATIAL = multivariate.CARRV | multivariate.ICARRV


def log_excess(model: pm.Model) -> float:
    """What the model's log density has beyond that of normalised distributions."""
    total = 0.0
    for rv in model.basic_RVs:
        for part in _parts(rv, [other for other in model.basic_RVs if other is not rv]):
            _check(part, rv, is_free=rv in model.free_RVs)
            if not isinstance(part.owner.op, LKJ | SPATIAL):
                continue
            excess = _lkj(part) if isinstance(part.owner.op, LKJ) else _spatial(part, rv.name)
            if part is rv:
                total += excess * prod(constant(rv.shape)[: rv.ndim - rv.owner.op.ndim_supp])
            elif abs(excess) > 1e-6:
                raise Unnormalised(
                    f"{rv.name!r} is built from a distribution that PyMC does not normalise. "
                    "Write that part as a variable of its own"
                )
    return total


def signed_scales(rv: Any) -> Any | None:
    """An LKJ prior's standard deviations, if their distribution may give negative values.

    PyMC keeps the positive ones, and does not normalise the prior again.
    """
    if not isinstance(rv.owner.op, multivariate._LKJCholeskyCovRV):
        return None
    scales = rv.owner.inputs[-1]
    shape = tuple(map(int, constant(scales.shape)))
    support = as_support(reach(scales, own_transform(scales), shape).support)
    return None if isinstance(support, Interval) and (support.lower >= 0).all() else scales


def _parts(variable: Any, others: Collection[Any]) -> Iterator[Any]:
    """The variable and all that it is built from, such as a mixture's components."""
    for part in ancestors([variable], blockers=others):
        if part.owner is not None and part not in others:
            yield part
            if isinstance(op := _core(part.owner.op), OpFromGraph):
                for output in op.inner_outputs:
                    yield from _parts(output, ())


def _core(op: Any) -> Any:
    """`pymc.dims` wraps the ordinary distributions."""
    return getattr(op, "core_op", op)


def _check(part: Any, rv: Any, *, is_free: bool) -> None:
    op = _core(part.owner.op)
    if isinstance(op, pm.Flat | pm.HalfFlat):
        raise Unnormalised(IMPROPER.format(rv.name))
    if not is_free:
        return
    # A symbolic CustomDist gets a class of its own, which says whether PyMC derives its logp.
    if isinstance(op, custom.CustomDistRV) or vars(type(op)).get("inline_logprob") is False:
        raise Unnormalised(BY_HAND.format(rv.name))
    has_atoms = isinstance(op, pm.DiracDelta | _HurdleRV) or "Censored" in type(op).__name__
    if has_atoms and rv.dtype.startswith("float"):
        raise Unnormalised(
            f"the prior of {rv.name!r} puts mass on single values, so it has no density. Sample "
            "a continuous variable, and compute this one from it"
        )


def _lkj(rv: Any) -> float:
    """PyMC 5 multiplies an LKJ density by its integral, where it should divide."""
    is_corr = isinstance(rv.owner.op, multivariate.LKJCorrRV)
    n, eta = rv.owner.inputs[2:4] if is_corr else rv.owner.inputs[1:3]
    if is_random(eta):  # which PyMC 5 does not allow
        return 0.0
    n, eta = (constant(x).item(0) for x in (n, eta))
    used = float(constant(multivariate._lkj_normalizing_constant(eta, int(n))))
    # The integral is that of Lewandowski, Kurowicka and Joe (2009).
    k = np.arange(1, n)
    shapes = eta + (n - k - 1) / 2
    return used + (n - k) @ ((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes))


def _spatial(rv: Any, name: str) -> float:
    """CAR and ICAR are normal, so their value at the mean shows what constant they lack."""
    given = rv.owner.op.dist_params(rv.owner)
    is_car = isinstance(rv.owner.op, multivariate.CARRV)
    # What CAR lacks depends on its graph alone, and what ICAR lacks on its scales too.
    needed = given[1:2] if is_car else given
    if any(map(is_random, needed)):
        raise Unnormalised(
            f"the constant that PyMC leaves out of the density of {name!r} depends on other "
            "variables. Give it fixed parameters, and multiply it by its scale afterwards"
        )
    graph, *scales = map(constant, needed)
    graph = graph.reshape(graph.shape[-2:])
    degrees, zeros = np.diag(graph.sum(axis=0)), np.zeros(len(graph))
    if is_car:
        at_mean = pm.logp(pm.CAR.dist(zeros, graph, alpha=0.5, tau=1.0), zeros)
        return constant(at_mean).item() - _normal_at_mean(degrees - graph / 2)
    if csgraph.connected_components(graph)[0] > 1:
        raise Unnormalised(IMPROPER.format(name))
    sigma, of_mean = (scale.item() for scale in scales)
    at_mean = pm.logp(pm.ICAR.dist(graph, sigma, of_mean), zeros)
    precision = (degrees - graph) / sigma**2 + (of_mean * len(graph)) ** -2
    return constant(at_mean).item() - _normal_at_mean(precision)


def _normal_at_mean(precision: Array) -> float:
    return float(np.linalg.slogdet(precision / (2 * np.pi))[1] / 2)
