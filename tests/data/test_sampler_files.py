"""Files that real samplers wrote."""

import numpy as np
import pandas as pd
import pytest

import arviz_multimodal as azm


def test_cmdstans_chains_with_opposite_labels(reference):
    out = azm.summarize(sorted(reference.glob("sampler_files/mix_output.*.csv")))
    means = out["posterior_aligned"].mean(["chain", "draw"])
    order = np.argsort(means["mu"].values)
    np.testing.assert_allclose(means["mu"][order], [-2.733, 2.869], atol=0.002)
    theta = float(means["theta"])
    assert [theta, 1 - theta][order[0]] == pytest.approx(0.621, abs=0.002)


def test_cobayas_counted_chains_show_their_warm_up(reference):
    paths = sorted(reference.glob("sampler_files/cb.*.txt"))
    with pytest.warns(azm.MultimodalWarning, match="drift"):
        out = azm.summarize(paths)
    assert out["modes"].sizes["mode"] == 1
    assert [*out["posterior"].data_vars] == ["x0", "x1"]
    late = pd.concat(pd.DataFrame(np.loadtxt(path)[400:]) for path in paths)
    wanted = np.average(late[[2, 3]], axis=0, weights=late[0])
    np.testing.assert_allclose(azm.table(out)["mean"], wanted, atol=0.05)


@pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")  # runs have no masses
def test_admixtures_runs_fall_into_clumpplings_modes(reference):
    out = azm.summarize(reference / "sampler_files/capeverde_admixtureQ.zip")
    sizes = out["posterior"]["x"].notnull().sum("k").values[:, 0, 0]
    label = out["modes"]["label"].values[:, 0]
    counts = [np.unique(label[sizes == k], return_counts=True)[1].tolist() for k in range(2, 6)]
    assert [*map(len, counts)] == [1, 1, 2, 3]
    assert counts[2] == [39, 11]


def test_multinests_one_heavy_draw_is_not_reported(reference):
    with pytest.warns(azm.MultimodalWarning, match="effective size is only 1"):
        found = azm.diagnose(azm.summarize(reference / "sampler_files/multinest_1-.txt"))
    assert not found.attrs["reportable"]
    assert {*found["verdict"]} == {"unconverged"}
