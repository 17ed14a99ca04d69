"""Results that a release saved must open, whole, in every later one.

Each ``saved/format_N.nc`` was written once, by the first release of that format. Never rewrite one.
"""

from pathlib import Path

import arviz as az
import numpy as np
import pytest

import arviz_multimodal as azm
from tests import synthetic as syn


@pytest.mark.parametrize("version", [1])
def test_every_format_still_opens_plots_and_chains(version):
    saved = az.from_netcdf(Path(__file__).parent / "saved" / f"format_{version}.nc")
    table = azm.diagnose(saved)
    assert table.loc["W", "verdict"] == "symmetry"
    for name in azm.__all__:
        if name.startswith("plot_"):
            assert np.ravel(getattr(azm, name)(saved))[0].has_data()
    carried = azm.apply_alignment(saved, "predictions")
    np.testing.assert_array_equal(carried["predictions_aligned"]["mu"], syn.aligned(saved).mu)
    assert azm.select_mode(saved, 0)["posterior"]["mu"].shape == saved["posterior"]["mu"].shape
    dropped = syn.groups(saved) - syn.groups(syn.relabel(saved))
    assert dropped == {"modes", "mode_estimates", "representative"}
