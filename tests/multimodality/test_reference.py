"""Real fits, and the partition generator's bimodal case."""

import runpy
import warnings

import numpy as np
import pytest

import arviz_multimodal as azm

ROLES = {
    "a": azm.Components("component"),
    "b": azm.Components(["w_dim_0", "mu_dim_0"], allocation="z"),
    "e": azm.Components(["state", "state_to"]),
    "g": azm.Loadings("W", "factor", symmetry="rotation", linked="F"),
    "h": azm.Loadings("Lambda", "factor", symmetry="sign"),
    "i": azm.Components("component"),
    "j": azm.Loadings("a", None, symmetry="sign", linked=["b", "theta"]),
}


@pytest.mark.parametrize(
    ("letter", "name", "density"),
    [
        ("a", "mu", "log_prior + log_likelihood"),
        ("b", "z", "none"),
        ("e", "P", "sample_stats.lp"),
        ("g", "W", "sample_stats.logp"),
        ("j", "theta", "none"),
    ],
)
def test_symmetric_fits_have_one_mode(fit, letter, name, density):
    result = azm.modes(fit(letter), ROLES[letter])
    assert result["modes"]["mass"].values.tolist() == [1]
    table = azm.diagnose(result)
    assert table.loc[name, "verdict"] == "symmetry"
    assert 1.5 < table.loc[name, "r_hat_raw"] < 3
    assert table.attrs["log_density"] == density


def test_genuine_modes(fit):
    with pytest.warns(azm.MultimodalWarning, match="that the log density favours.*Jacobian"):
        unweighed = azm.summarize(fit("i"), ROLES["i"])["modes"]
    assert unweighed["mass"].isnull().all() and unweighed["chain_share"][0, 0] == 1
    options = {"modes": {"transforms": {"w": "simplex", "sigma": "log"}}}
    result = azm.summarize(fit("i"), ROLES["i"], options=options)
    np.testing.assert_allclose(result["modes"]["mass"], [0.735, 0.265], atol=0.03)
    np.testing.assert_array_equal(result["modes"]["chain_share"][:, 0], [1, 1, 0, 0])
    assert result["representative"]["source_chain"] in (0, 1)
    assert azm.diagnose(result).loc["mu", "verdict"] == "multimodal"
    minor = azm.select_mode(result, 1)
    for selected in (minor, azm.summarize(minor, ROLES["i"])):
        assert set(azm.diagnose(selected)["verdict"]) == {"symmetry"}
    aligned = minor["posterior_aligned"]["mu"]
    np.testing.assert_allclose(np.sort(aligned.mean(["chain", "draw"])), [-2.97, 6.22], atol=0.02)


@pytest.mark.parametrize("subject", ["Lambda", ROLES["h"]])
@pytest.mark.parametrize("seed", range(3))
def test_informative_loadings_stay_out_of_the_minor_mode(fit, subject, seed):
    with warnings.catch_warnings(action="ignore"):  # two signs of the second factor tie
        result = azm.representative(fit("h"), subject, random_seed=seed)
    assert result["representative"]["source_chain"] in (0, 3)
    table = azm.mode_intervals(result, "Lambda")
    assert table.attrs["n_draws"] == 250
    assert table["lower"][0, 0] > 0.5


def test_the_minor_mode_holds_half_the_draws_and_little_mass(fit):
    # The exact 2% is spread over two signs of the second factor, of which chains found one.
    found = azm.modes(fit("h"), "Lambda", transforms={"psi": "log"})["modes"]
    assert found["share"].values.tolist() == [0.25, 0.25, 0.5]
    assert found["mass"].values[2] == pytest.approx(0.0101, abs=0.004)
    aligned = azm.modes(fit("h"), ROLES["h"])
    assert azm.diagnose(aligned).loc["Lambda", "verdict"] == "approximate_symmetry"


def test_a_negated_density_is_mended(fit):
    data = fit("c")
    found = azm.representative(data, rule="log_density")["representative"]
    lp = data["sample_stats"]["lp"]
    assert lp.sel(chain=found["source_chain"], draw=found["source_draw"]) < lp.quantile(0.01)


def test_two_stuck_chains_of_partitions(reference):
    cases = runpy.run_path(str(reference / "generators" / "partition_cases.py"))["CASES"]
    draws, _ = cases["bimodal"]()
    result = azm.modes({"z": draws.reshape(2, 1000, -1)}, azm.Allocation("z"))
    assert result["modes"]["share"].values.tolist() == [0.5, 0.5]
    assert np.isnan(result["modes"]["mass"]).all()
    assert result["mode_estimates"]["z"].max("z_dim_0").values.tolist() == [1, 1]
    assert azm.diagnose(result).loc["z", "verdict"] == "multimodal"
