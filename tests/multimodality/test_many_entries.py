import arviz as az
import numpy as np
import pytest

import arviz_multimodal as azm
from arviz_multimodal.multimodality.finding._views import _discriminant
from arviz_multimodal.reporting import verdict


@pytest.mark.parametrize(("shift", "width"), [(0.8, 1), (0, 4)])
def test_one_bad_entry_among_many_gives_its_r_hat(monkeypatch, shift, width):
    monkeypatch.setattr(verdict, "MOST_ENTRIES", 5)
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


def test_the_direction_between_chains_allows_for_any_correlation():
    rng = np.random.default_rng(3)
    mixing = np.linalg.qr(rng.normal(size=(40, 40)))[0] * np.geomspace(0.4, 2, 40)
    inside = np.arange(2000) < 500
    points = mixing @ (rng.normal(size=(40, 2000)) + 6 / np.sqrt(40) * inside)
    view = _discriminant(points, inside) @ points
    assert (view[inside].mean() - view[~inside].mean()) / view[~inside].std() > 5.7
