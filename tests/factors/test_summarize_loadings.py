import numpy as np
import pytest

import arviz_multimodal as azm
from tests import synthetic as syn


def test_region_is_the_smallest_rank_box_that_holds_enough_draws():
    out = syn.align(syn.factors(size=2, items=4, draws=300), "sign")
    summary = azm.summarize_loadings(out, "W", prob=0.8)
    values = syn.aligned(out).W.values.reshape(600, 4, 2)
    ordered = np.sort(values, axis=0)
    inside = [
        ((ordered[c] <= values) & (values <= ordered[-1 - c])).all((1, 2)).mean() for c in range(99)
    ]
    cut = np.flatnonzero(np.array(inside) >= 0.8).max()
    np.testing.assert_array_equal(summary.W_region, np.stack([ordered[cut], ordered[-1 - cut]], -1))
    np.testing.assert_allclose(summary.W_interval[..., 0], np.quantile(values, 0.1, axis=0))
    np.testing.assert_allclose(summary.W_covariance, (values @ values.mT).mean(axis=0))


def test_surplus_factors_are_counted_and_come_last():
    draws = syn.factors(items=6, draws=500)
    draws.W[..., 0] = 0.1 * np.random.default_rng(0).normal(size=(2, 500, 6))
    summary = azm.summarize_loadings(syn.align(draws, "sign"), "W", prob=0.9)
    assert summary.W_n_factors == 2
    assert summary.W_effective.to_series().to_dict() == {"f1": True, "f2": True, "f0": False}
    assert summary.factor[-1] == "f0"
    unlabelled = syn.align(draws.drop_vars("factor"), "sign")
    assert azm.summarize_loadings(unlabelled, "W", prob=0.9).factor.values.tolist() == [1, 2, 0]


def test_too_few_draws_warn_and_unaligned_draws_are_refused():
    with pytest.warns(azm.MultimodalWarning, match="80 draws are too few"):
        azm.summarize_loadings(syn.align(syn.factors()), "W")
    with pytest.raises(ValueError, match="align_loadings first"):
        azm.summarize_loadings(syn.factors(), "W")
