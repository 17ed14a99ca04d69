"""The model that a user passes as ``model=``."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, Self

from arviz_multimodal.model._functions import Function, Functions, PriorSampler
from arviz_multimodal.model._source import Source, Term
from arviz_multimodal.model._support import SupportLike


class Model:
    """A model's log density, which lets a symmetry be tested and a mass be computed.

    Each function takes a dict of the posterior's variables, each with one leading batch axis and
    on the scale of the stored values, and returns one number a row. It should read the sampled
    parameters only, and compute from them whatever else it needs.

    Parameters
    ----------
    log_prior, log_likelihood : callable, optional
        The likelihood may be left out, but a role can then not be tested, nor a mode weighed.
    log_density : callable, optional
        Their sum, in place of both.
    support : mapping, optional
        By variable: ``"real"`` (the default), ``"positive"``, ``(lower, upper)``, ``"simplex"``,
        ``"ordered"``, ``"positive_ordered"``, ``"correlation"``, ``"covariance"``,
        ``"cholesky_correlation"`` or ``"discrete"``. A simplex or an order lies along the last
        dim, and a matrix along the last two. The prior is zero outside the support.
    sample_prior : callable, optional
        ``sample_prior(n, rng)`` returns a dict of ``n`` draws of each free variable, from which
        `explore` starts. For an improper prior, any wide distribution will do.

    See Also
    --------
    summarize : Takes it as ``model=``, as it does a PyMC model.
    Model.from_numpyro : Makes one from a NumPyro model.

    Notes
    -----
    Add no Jacobian. The free variables are those that a function reads or that have a support; an
    entry that is the same in every draw is held at that value. Integers are ``"discrete"`` by
    default, and take the values that the draws show. Bounds may be None, or differ by entry.

    The density of a simplex is over all its entries but the last, that of a covariance matrix over
    its triangle with the diagonal, and that of a correlation matrix or its Cholesky factor over the
    entries below the diagonal.

    A lone ``log_density`` hides a symmetry that the prior breaks, unless chains lie in different
    copies, so state that role.

    A PyMC or NumPyro model is compiled once, and kept for as long as the model is. Imputed values
    are free variables, and must be among the draws. On a Dirichlet or a ``ZeroSumNormal``, PyMC's
    ``ordered`` leaves the last entry out of the order. NumPyro is evaluated in float64, which
    clears JAX's caches if it is set to float32. Its ``scale`` and ``mask`` count as they do for the
    sampler, and a plate's ``subsample_size`` is ignored. A ``numpyro.param`` keeps its initial
    value; set a random one with ``handlers.substitute``.

    A model is refused if a free variable is missing from the draws, has another shape or lies
    outside its support, if the density is not finite at over 5% of the draws checked, or if it
    contradicts the stored ``lp``. That last check is skipped if a free variable is discrete, and
    only warns for plain functions that may integrate variables out.

    Examples
    --------
    >>> import arviz_multimodal as azm
    >>> azm.Model(log_density=lambda x: -x["sigma"], support={"sigma": "positive"})
    <Model from plain functions>
    """

    def __init__(
        self,
        *,
        log_prior: Function | None = None,
        log_likelihood: Function | None = None,
        log_density: Function | None = None,
        support: Mapping[str, SupportLike] | None = None,
        sample_prior: PriorSampler | None = None,
    ) -> None:
        given: dict[Term, Function | None]
        given = {"prior": log_prior, "likelihood": log_likelihood, "other": log_density}
        functions = {term: function for term, function in given.items() if function is not None}
        if {*functions} not in ({"other"}, {"prior"}, {"prior", "likelihood"}):
            raise ValueError("Give log_density alone, or log_prior with or without log_likelihood.")
        self._source: Source = Functions(functions, support, sample_prior)
        self._origin = "plain functions"

    @classmethod
    def from_pymc(cls, model: Any) -> Self:
        """The density of a PyMC model. Passing ``model=pm_model`` does this itself.

        It follows ``pm.set_data``, so the model must hold the data that it was fitted to.
        """
        if not _is_pymc(model):
            raise TypeError(f"from_pymc takes a pm.Model; got a {_kind(model)}.")
        from arviz_multimodal.model.pymc_source import PyMCSource

        return cls._from(PyMCSource(model), "PyMC")

    @classmethod
    def from_numpyro(cls, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Self:
        """The density of a NumPyro model, given the arguments that ``mcmc.run`` passed to it.

        It is evaluated in float64. Discrete sites are summed over if they are marked for
        enumeration or absent from the draws. Keep the result, so that it is compiled only once.
        """
        if not callable(fn):
            raise TypeError(f"from_numpyro takes the model's function; got a {type(fn).__name__}.")
        from arviz_multimodal.model.numpyro_source import NumPyroSource

        return cls._from(NumPyroSource(fn, args, kwargs), "NumPyro")

    @classmethod
    def _from(cls, source: Source, origin: str) -> Self:
        model = cls.__new__(cls)
        model._source, model._origin = source, origin
        return model

    def __repr__(self) -> str:
        return f"<Model from {self._origin}>"


def _is_pymc(model: object) -> bool:
    return "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)


def _kind(model: object) -> str:
    """With its package, since many call their class Model."""
    package = type(model).__module__.partition(".")[0]
    return f"{package}.{type(model).__name__}".removeprefix("builtins.")


def _inside_bambi(model: Any) -> Any:
    if model.center_predictors:
        raise ValueError(
            "By default Bambi samples the intercept of centred predictors and stores another, so "
            "its draws are not those of its model. Refit with bmb.Model(..., "
            "center_predictors=False) and .fit(omit_offsets=False), or leave out model=."
        )
    if not model.built:
        raise ValueError("The Bambi model is not built. Pass the one that was fitted, or build it.")
    return model.backend.model


def source_of(model: object) -> Source:
    """The functions behind whatever was passed as ``model=``."""
    if "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model):
        model = _inside_bambi(model)
    if _is_pymc(model):
        model = Model.from_pymc(model)
    if isinstance(model, Model):
        return model._source
    raise TypeError(
        f"model must be a PyMC model, a Bambi model or an azm.Model; got a {_kind(model)}. For "
        "NumPyro, pass azm.Model.from_numpyro(fn, *args, **kwargs); for a function of the draws, "
        "azm.Model(log_density=fn)."
    )
