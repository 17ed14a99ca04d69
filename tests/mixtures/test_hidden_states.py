from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
import xarray as xr
from scipy.special import softmax

import arviz_multimodal as azm
from tests import synthetic as syn

RNG = np.random.default_rng(0)
DIMS = ["k", "k_to"]
DRAWS = xr.Dataset(
    {
        "mu": ((*syn.SAMPLE, "k"), [0, 2, 4] + 0.2 * RNG.normal(size=(1, 3, 3))),
        "P": ((*syn.SAMPLE, *DIMS), RNG.dirichlet(np.ones(3), (1, 3, 3))),
        "start": ((*syn.SAMPLE, "k"), RNG.dirichlet(np.ones(3), (1, 3))),
    }
)
Y = np.array([[0.3, 3.9, np.nan, 2.2, 1.0], [4.1, 0.2, 1.1, np.nan, np.nan]])


def states(observed, draws=DRAWS, dims=DIMS, **options):
    given = {"transition": "P", "observed": observed, "loc": "mu"} | options
    return azm.state_probabilities(draws, st.norm, dims, **given)


def by_enumeration(logs, moves, start):
    """From the (time, state) log densities, through every path."""
    length, size = logs.shape
    paths = np.array(list(product(range(size), repeat=length)))
    with np.errstate(divide="ignore"):
        path_logs = np.log(start)[paths[:, 0]] + np.log(moves)[paths[:, :-1], paths[:, 1:]].sum(1)
    chances = softmax(path_logs + logs[np.arange(length), paths].sum(axis=1))
    return np.tensordot(chances, np.eye(size)[paths], 1)


def expected(y, draws=DRAWS, scale=1.0, start=None):
    found = []
    for mu, moves, own in zip(*(draws[n].values[0] for n in ("mu", "P", "start")), strict=True):
        first = own if start == "start" else np.linalg.matrix_power(moves, 500)[0]
        logs = np.nan_to_num(st.norm.logpdf(y[:, None], mu, scale))
        found.append(by_enumeration(logs, moves, first))
    return np.array(found)[None]


@pytest.mark.parametrize("initial", [None, "start"])
def test_several_sequences_with_missing_observations(initial):
    found = states(Y, initial=initial)
    labelled = xr.DataArray(Y.T, {"day": range(5), "who": ["a", "b"]})
    for sequence in range(2):
        np.testing.assert_allclose(found[:, :, sequence], expected(Y[sequence], start=initial))
    for observed in (labelled, labelled.to_series()):
        other = states(observed, initial=initial, time_dim="day")
        assert other.dims == (*syn.SAMPLE, "who", "day", "k")
        np.testing.assert_allclose(other, found)


def test_paths_that_would_underflow():
    """Only a state that the first observations all but rule out can explain the last."""
    moves = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
    draws, y = DRAWS.assign(P=DRAWS.P * 0 + moves), np.array([4.0, 4.0, 0.0, 0.0, 0.0])
    found = states(y, draws, initial="start", scale=0.02)
    np.testing.assert_allclose(found, expected(y, draws, 0.02, "start"), atol=1e-12)
    assert found[0, 0, 0, 2] < 1e-9


def test_the_order_of_dims_says_which_state_is_left():
    turned = DRAWS.transpose(*syn.SAMPLE, "k_to", "k")
    np.testing.assert_allclose(states(Y[0], turned), expected(Y[0]))
    with pytest.raises(ValueError, match="the state left first"):
        states(Y[0], dims=DIMS[::-1])


def test_correlated_features_are_integrated_out_where_missing():
    cov = xr.DataArray([[1, 0.6], [0.6, 2]], dims=["feature", "feature_to"])
    draws = DRAWS.assign(mu=DRAWS.mu * xr.DataArray([1, -1], dims="feature"))
    y = np.array([[0.1, 0.3], [np.nan, -3.0], [np.nan, np.nan], [2.0, np.nan]])
    given = {"transition": "P", "observed": y, "initial": "start", "mean": "mu", "cov": cov}
    found = azm.state_probabilities(draws, st.multivariate_normal, DIMS, **given)
    draw = draws.isel(chain=0, draw=0)
    logs = np.zeros((4, 3))
    for t, k in product([0, 1, 3], range(3)):
        seen = ~np.isnan(y[t])
        normal = st.multivariate_normal(draw.mu.values[k, seen], cov.values[seen][:, seen])
        logs[t, k] = normal.logpdf(y[t, seen])
    np.testing.assert_allclose(found[0, 0], by_enumeration(logs, draw.P.values, draw.start.values))


def test_parameters_of_each_sequence():
    observed = xr.DataArray(Y, dims=["who", "time"])
    other = DRAWS.assign(mu=DRAWS.mu + 1, P=DRAWS.P.roll(k_to=1))
    both = xr.concat([DRAWS, other], "who").transpose(*syn.SAMPLE, "who", ...)
    found = states(observed, both)
    np.testing.assert_allclose(found[:, :, 0], expected(Y[0]))
    np.testing.assert_allclose(found[:, :, 1], expected(Y[1], other))


def test_an_absent_state_has_no_probability():
    padded = DRAWS.pad(k=(0, 1), k_to=(0, 1))
    np.testing.assert_allclose(
        states(Y[0], padded), np.pad(expected(Y[0]), [(0, 0)] * 3 + [(0, 1)])
    )


def test_the_result_feeds_relabelling_and_labels():
    clean = DRAWS.isel(draw=[0, 1, 2] * 4).assign(mu=lambda d: 4 * d.mu)
    raw, truth = syn.switched(clean), np.arange(30) % 3
    found = states(8.0 * truth, raw)
    out = azm.relabel(azm.draw_allocations(raw, found), DIMS, allocation="z", probabilities=found)
    np.testing.assert_array_equal(syn.aligned(out).P, clean.P)
    assert (syn.aligned(out).z == truth).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observed": pd.DataFrame(Y).rename_axis("who")}, "time_dim"),
        ({"observed": Y.T}, "time_dim"),
        ({"dims": "k"}, "two dims of size 3"),
        ({"initial": [0.5, 0.5, 0.5]}, "does not sum to one"),
        ({"draws": DRAWS.assign(P=DRAWS.P * 0 + np.eye(3))}, "Pass initial="),
        ({"draws": DRAWS.assign(P=np.log(DRAWS.P))}, "Exponentiate"),
        ({"draws": DRAWS.assign(P=DRAWS.P.expand_dims(t=5))}, "the same at all times"),
        ({"observed": [0, np.inf]}, "1 infinite"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        states(**{"observed": Y[0]} | options)


def test_a_list_of_sequences_may_have_several_lengths():
    draws = {"mu": [[[0.0, 2.0]]], "P": [[[[0.9, 0.1], [0.3, 0.7]]]]}
    model = {"dims": ["P_dim_0", "P_dim_1", "mu_dim_0"], "transition": "P", "loc": "mu"}
    sequences = [[0.1, 1.2, 2.0, 0.4], [1.9, 0.8]]
    both = azm.state_probabilities(draws, st.norm, observed=sequences, **model)
    short = azm.state_probabilities(draws, st.norm, observed=sequences[1], **model)
    assert np.allclose(both.values[:, :, 1, :2], short)
