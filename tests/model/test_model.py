"""A model of plain functions, bound to draws."""

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm


def draws():
    rng = np.random.default_rng(0)
    mu = np.sort(rng.normal(size=(2, 300, 2)), axis=-1)
    sigma = rng.exponential(size=(2, 300))
    sample = ("chain", "draw")
    return xr.Dataset(
        {"mu": ((*sample, "k"), mu), "sigma": (sample, sigma), "tau": (sample, sigma**-2)}
    )


def log_prior(x):
    return -0.5 * (x["mu"] ** 2).sum(1) - x["sigma"]


def log_likelihood(x):
    return np.cos(x["mu"]).sum(1)


def bind(model, data=None, **settings):
    data = xr.DataTree.from_dict({"posterior": draws()}) if data is None else data
    return azm.Context(data, settings, model=model).density


def test_terms_are_those_of_the_functions_over_the_variables_that_they_read():
    density = bind(azm.Model(log_prior=log_prior, log_likelihood=log_likelihood))
    point = density.point(draws())
    assert density.free == ("mu", "sigma")
    np.testing.assert_array_equal(density.log_prior(point), log_prior(point))
    np.testing.assert_allclose(density.log_joint(point), log_prior(point) + log_likelihood(point))
    assert not density.log_other(point).any()


def test_an_order_binds_the_prior_and_not_the_likelihood():
    model = azm.Model(log_prior=log_prior, log_likelihood=log_likelihood, support={"mu": "ordered"})
    density = bind(model)
    point = density.point(draws(), np.arange(3))
    swapped = point | {"mu": point["mu"][:, ::-1]}
    assert (density.log_prior(swapped) == -np.inf).all()
    assert (density.log_joint(swapped) == -np.inf).all()
    np.testing.assert_allclose(density.log_likelihood(swapped), log_likelihood(point))


def test_a_function_that_works_in_place_leaves_the_draws_alone():
    def in_place(x):
        x["sigma"] *= -1
        return x["sigma"]

    data = xr.DataTree.from_dict({"posterior": draws()})
    density = bind(azm.Model(log_density=in_place), data)
    density.log_joint(density.point(data["posterior"].to_dataset()))
    xr.testing.assert_equal(data["posterior"].to_dataset(), draws())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "log_density alone"),
        ({"log_likelihood": log_likelihood}, "log_density alone"),
        ({"log_density": log_prior, "log_prior": log_prior}, "log_density alone"),
        ({"log_density": 3}, "must be a function"),
        ({"log_density": log_prior, "support": {"mu": "log"}}, "Unknown support 'log'"),
        ({"log_density": log_prior, "support": {"mu": (2, 1)}}, "Unknown support"),
        ({"log_density": log_prior, "support": {"nu": "real"}}, "'nu', which the draws lack"),
        ({"log_density": log_prior, "support": {"mu": "positive"}}, "outside its support"),
        ({"log_density": log_prior, "support": {"sigma": "simplex"}}, "outside its support"),
        ({"log_density": lambda x: x["nu"]}, "reads 'nu'"),
        ({"log_density": lambda x: x["mu"].sum(0)}, "one number a row"),
    ],
)
def test_bad_models_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bind(azm.Model(**arguments))


def test_other_objects_and_partial_draws_are_refused():
    with pytest.raises(TypeError, match="from_numpyro"):
        bind(log_prior)
    with pytest.raises(ValueError, match="needs every entry"):
        bind(azm.Model(log_density=log_prior), coords={"k": [0]})
