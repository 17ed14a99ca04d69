"""`explore` on plain functions, with an exact sampler whose chains stay where they start."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from arviz_multimodal.exploring import search
from tests import synthetic as syn


class Hills:
    """A mixture of normals in x(k)."""

    def __init__(self, centres, masses, sd=0.3):
        self.centres, self.masses, self.sd = np.array(centres, float), np.array(masses), sd
        self.calls = []
        self.model = azm.Model(log_density=self.log_density, sample_prior=self.sample_prior)

    def log_density(self, point):
        squares = ((point["x"][:, None] - self.centres) ** 2).sum(axis=2)
        return np.logaddexp.reduce(np.log(self.masses) - squares / self.sd**2 / 2, axis=1)

    def sample_prior(self, n, rng):
        return {"x": rng.normal(0, 5, (n, self.centres.shape[1]))}

    def draws(self, hills, n_draws=200):
        rng = np.random.default_rng(hills)
        shape = (len(hills), n_draws, self.centres.shape[1])
        x = rng.normal(self.centres[hills, None], self.sd, shape)
        return xr.Dataset({"x": (("chain", "draw", "k"), x)}, {"k": ["a", "b"]})

    def sample(self, starts):
        hills = np.linalg.norm(starts["x"][:, None] - self.centres, axis=2).argmin(axis=1)
        self.calls.append(int(hills[0]))
        return self.draws(hills)

    def explore(self, fit, *roles, **options):
        options = {"model": self.model, "sample": self.sample, "n_starts": 30} | options
        return azm.explore(fit, *roles, **options)


def three():
    return Hills([[-4, 1], [4, 2], [1, -5], [0, 6]], [0.05, 0.65, 0.3, 1e-9])


@pytest.fixture(scope="module")
def explored():
    hills = three()
    fit = syn.container(posterior=hills.draws([0, 0]), observed_data=xr.Dataset({"y": 1.0}))
    return hills, fit, hills.explore(fit)


def test_missed_modes_get_chains_and_their_masses(explored):
    hills, fit, more = explored
    assert hills.calls == [1, 2]  # the heaviest first, and none for the negligible one
    assert type(more) is type(fit)
    assert {*syn.groups(more)} == {"posterior", "observed_data", "exploration"}
    np.testing.assert_array_equal(more["posterior"]["x"][:2], hills.draws([0, 0])["x"])
    assert fit["posterior"].sizes["chain"] == 2
    found = azm.modes(more, model=hills.model)["modes"]
    np.testing.assert_allclose(found["mass"], [0.65, 0.3, 0.05], atol=0.02)
    record = more["exploration"]
    assert record["is_new"].values.tolist() == [True, True, False]
    assert record["added"].values.tolist() == [False] * 2 + [True] * 4
    assert 1 < record["hits"].min() < record["hits"].sum() < record["n_starts"] == 30
    assert record["unseen"] == 1 / 31


def test_the_same_call_gives_the_same_answer(explored):
    _, fit, more = explored
    again = three().explore(fit, n_jobs=1)
    for name in ("posterior", "exploration"):
        xr.testing.assert_identical(syn.group(again, name), syn.group(more, name))


def test_the_report_says_what_was_searched_even_from_a_file(explored, tmp_path, monkeypatch):
    monkeypatch.setattr("arviz_multimodal.reporting.page.rendering.figures_for", lambda *_: [])
    hills, _, more = explored
    more.to_netcdf(tmp_path / "more.nc")
    page = azm.report(azm.modes(tmp_path / "more.nc", model=hills.model))
    assert "A search from 30 starts found 2 modes that the first chains had missed" in page
    assert "added 4 chains in 2 new modes" in page.methods
    # Without the chains that it added, the search says nothing of the draws.
    page = azm.report(azm.modes(more.sel(chain=[0, 1]), model=hills.model))
    assert "No search was made" in page
    assert "explore" in page


def test_copies_of_a_known_mode_get_no_chain_but_a_mode_as_high_does():
    hills = Hills([[-4, 1], [1, -4], [4, 7], [7, 4]], [0.25] * 4)
    more = hills.explore(hills.draws([0, 0]), azm.Components("k"))
    assert hills.calls in ([2], [3])
    assert more["exploration"]["hits"].sum() == 30


@pytest.mark.parametrize("masses", [[0.25] * 4, [0.2, 0.3, 0.2, 0.3]])
def test_a_flipped_copy_gets_no_chain_whether_or_not_the_prior_favours_it(masses):
    hills = Hills([[-4, 1], [4, -1], [-2, -5], [2, 5]], masses)
    hills.explore(hills.draws([0, 0]), azm.Flip(lambda p: {"x": -p["x"]}))
    assert hills.calls in ([2], [3])


def mirrored(log_heights):
    """Modes at each given |x|. A tight prior holds y far from its own mirror image."""
    centres, heights = np.array([*log_heights]), np.array([*log_heights.values()])

    def log_likelihood(p):
        return np.logaddexp.reduce(heights - (np.abs(p["x"])[:, None] - centres) ** 2 / 0.08, 1)

    def log_prior(p):
        return -((p["y"] - 1) ** 2) / (2 * 0.05**2) + np.log(np.where(p["x"] > 0, 4, 1))

    def sample(starts):
        nearest = centres[np.abs(np.abs(starts["x"])[:, None] - centres).argmin(axis=1)]
        x, y = np.random.default_rng(0).normal(size=(2, 300, 2)).transpose(2, 0, 1)
        return {"x": (np.sign(starts["x"]) * nearest)[:, None] + 0.2 * x, "y": 1 + 0.05 * y}

    model = azm.Model(
        log_prior=log_prior,
        log_likelihood=log_likelihood,
        sample_prior=lambda n, rng: {"x": rng.normal(0, 5, n), "y": rng.normal(1, 0.05, n)},
    )
    role = azm.Flip(lambda p: {"x": -p["x"], "y": -p["y"]})
    fit = sample({"x": np.full(2, -centres[0])})
    with pytest.warns(azm.MultimodalWarning, match="Call explore"):
        azm.modes(fit, role, model=model)
    more = azm.explore(fit, role, model=model, sample=sample, n_starts=30)
    return azm.modes(more, role, model=model)


def test_a_copy_beyond_importance_sampling_gets_chains():
    np.testing.assert_allclose(mirrored({3: 0})["orientations"]["mass"][:2], [0.8, 0.2], atol=0.03)


def test_a_light_mode_whose_copies_were_out_of_reach_withholds_no_mass_after_a_search():
    found = mirrored({3: -60, 7: 0})["modes"]
    np.testing.assert_allclose(found["mass"], [0.8, 0.2, 0], atol=0.03)


def test_a_funnel_adds_no_chain():
    def sample_prior(n, rng):
        v = rng.normal(0, 3, n)
        return {"v": v, "x": rng.normal(0, np.exp(v / 2)[:, None], (n, 5))}

    def log_density(p):
        return -(p["v"] ** 2) / 18 - 2.5 * p["v"] - (p["x"] ** 2).sum(1) / np.exp(p["v"]) / 2

    draws = sample_prior(400, np.random.default_rng(0))
    fit = {name: x.reshape(2, 200, *x.shape[1:]) for name, x in draws.items()}
    model = azm.Model(log_density=log_density, sample_prior=sample_prior)
    found = azm.explore(fit, model=model, sample=pytest.fail, n_starts=20)["exploration"]
    assert found["is_new"].values.tolist() == [False]
    assert found["hits"].item() > 15


def test_a_mode_is_found_where_climbs_from_the_draws_all_run_away():
    """A slope that leads to a far peak looks like a funnel from the draws."""
    hills = Hills([[0, 0], [40, 0]], [0.5, 0.5])
    model = azm.Model(
        log_density=lambda p: -((p["x"] - [40, 0]) ** 2).sum(axis=1) / 0.18,
        sample_prior=hills.sample_prior,
    )
    more = hills.explore(hills.draws([0, 0]), model=model)
    assert more["exploration"]["is_new"].values.tolist() == [True, False]


def test_chains_that_go_back_to_a_known_mode_are_dropped():
    hills = three()
    with pytest.warns(azm.MultimodalWarning, match="incomplete: 2 of"):
        more = hills.explore(hills.draws([0, 0]), sample=lambda starts: hills.draws([0, 0]))
    assert not more["exploration"]["added"].any()


def test_a_chain_that_runs_off_is_dropped():
    hills = three()
    with pytest.warns(azm.MultimodalWarning, match="incomplete: 2 of"):
        more = hills.explore(hills.draws([0, 0]), sample=lambda s: hills.sample(s) * np.inf)
    assert not more["exploration"]["added"].any()


def test_a_search_that_runs_out_says_so_and_can_go_on(monkeypatch):
    monkeypatch.setattr(search, "MOST_HILLS", 1)
    hills = three()
    with pytest.warns(azm.MultimodalWarning, match="incomplete: 1 of"):
        more = hills.explore(hills.draws([0, 0]))
    assert more["exploration"]["n_untried"] == 1
    assert hills.explore(more)["exploration"].sizes["mode"] == 3


def test_new_chains_take_the_layout_of_the_fit_and_what_they_lack_is_named():
    hills = three()
    draws = hills.draws([0, 0]).isel(draw=slice(150)).astype("f4").transpose("k", "draw", "chain")
    draws = draws.assign_coords(chain=["first", "second"])
    fit = syn.container(posterior=draws, log_likelihood=draws.rename(x="y"), warmup_posterior=draws)
    with pytest.warns(azm.MultimodalWarning, match="no 'log_likelihood.y'"):
        more = hills.explore(fit, sample=lambda starts: hills.sample(starts).isel(k=[1, 0]))
    x = more["posterior"]["x"]
    assert (x.dims, x.dtype, x.shape) == (("k", "draw", "chain"), "f4", (2, 150, 6))
    np.testing.assert_allclose(x.sel(chain="explored 0").mean("draw"), [4, 2], atol=0.1)
    assert {*syn.groups(more)} == {"posterior", "warmup_posterior", "exploration"}


def test_failed_starts_are_counted_and_ctrl_c_gets_through():
    def log_density(p):
        return np.where(p["x"] < 5, stats.norm.logpdf(p["x"]), np.nan)

    def interrupt(starts):
        raise KeyboardInterrupt

    model = azm.Model(log_density=log_density, sample_prior=lambda n, rng: {"x": np.full(n, 9)})
    fit = {"x": special.ndtri(np.random.default_rng(0).random((2, 100)))}
    found = azm.explore(fit, model=model, sample=pytest.fail, n_starts=20)["exploration"]
    assert 10 <= found["n_failed"] == 20 - found["hits"].item() < 20
    with pytest.raises(KeyboardInterrupt):
        three().explore(three().draws([0, 0]), sample=interrupt)


def plain(**arguments):
    return azm.Model(log_density=three().log_density, **arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": None}, "Pass your sampler"),
        ({"model": plain()}, "sample_prior="),
        ({"model": plain(sample_prior=lambda n, rng: {"x": np.ones(n)})}, "'x' has shape"),
        ({"model": plain(support={"x": "discrete"})}, "'x' is discrete"),
        ({"model": azm.Model(log_prior=three().log_density)}, "log_likelihood"),
        ({"model": None}, "needs the model"),
        ({"n_starts": 0}, "positive integer"),
        ({"coords": {"chain": [0]}}, "Select them beforehand"),
        ({"sample": lambda starts: three().draws([1, 1], 50)}, "chains of 50 draws"),
        ({"sample": lambda starts: three().draws([1, 1]).rename(x="y")}, "has 'x'"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        three().explore(three().draws([0, 0]), **{"n_starts": 10} | options)
