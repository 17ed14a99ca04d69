import arviz as az
import numpy as np
import pytest

import arviz_multimodal as azm
from arviz_multimodal.multimodality.diagnosing import verdicts


@pytest.mark.parametrize(("shift", "width"), [(0.8, 1), (0, 4)])
def test_one_bad_entry_among_many_gives_its_r_hat(monkeypatch, shift, width):
    monkeypatch.setattr(verdicts, "MOST_ENTRIES", 50)
    monkeypatch.setattr(verdicts, "SCREENED_ENTRIES", 5)
    x = np.random.default_rng(0).normal(size=(4, 200, 60))
    x[0, :, 37] = shift + width * x[0, :, 37]
    found = azm.diagnose({"x": x}).loc["x"]
    assert found["r_hat"] == pytest.approx(float(az.rhat(x[..., 37])))
    assert "5 entries" in found["note"]


def test_one_entry_among_many_keeps_intervals_to_their_mode(monkeypatch):
    monkeypatch.setattr("arviz_multimodal.data._convergence.MANY_ENTRIES", 20)
    x = np.random.default_rng(0).normal(size=(4, 100, 60))
    x[0, :, 37] += 20
    with pytest.warns(azm.MultimodalWarning, match="largest share"):
        found = azm.mode_intervals(azm.representative({"x": x}, "x"), "x")
    assert found.attrs["n_draws"] == 300
