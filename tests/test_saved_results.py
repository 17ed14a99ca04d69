"""Results that a release saved must open, whole, in every later one.

Each file in ``saved/`` was written once, by the first release of its format. Never rewrite one.
"""

from pathlib import Path

import arviz as az
import numpy as np
import pytest

import arviz_multimodal as azm
from arviz_multimodal.data.steps import FORMAT_VERSION
from tests import synthetic as syn

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_still_opens_plots_and_chains(version):
    saved = az.from_netcdf(SAVED / f"format_{version}.nc")
    table = azm.diagnose(saved)
    assert table.loc["W", "verdict"] == "symmetry"
    for name in azm.__all__:
        if name.startswith("plot_"):
            assert np.ravel(getattr(azm, name)(saved))[0].has_data()
    carried = azm.apply_alignment(saved, "predictions")
    np.testing.assert_array_equal(carried["predictions_aligned"]["mu"], syn.aligned(saved).mu)
    assert azm.select_mode(saved, 0)["posterior"]["mu"].shape == saved["posterior"]["mu"].shape
    dropped = syn.groups(saved) - syn.groups(syn.relabel(saved))
    assert dropped - {"posterior_clusters"} == {"modes", "mode_estimates", "representative"}


def test_saved_orientations_and_reweighted_draws_need_no_model():
    saved = az.from_netcdf(SAVED / "format_2_reweighted.nc")
    masses = azm.table(saved, source="orientations")["mass"]
    np.testing.assert_allclose(masses, [0.858, 0.142], atol=0.005)  # the odds are exp(2 * 0.9)
    assert azm.table(saved).attrs["source"] == "reweighted"
    assert azm.diagnose(saved).loc["Lambda", "verdict"] == "approximate_symmetry"
