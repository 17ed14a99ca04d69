"""Masses of modes that chains do not cross: right, or NaN, never wrong."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import arviz_multimodal as azm
from arviz_multimodal.multimodality._psis import pareto_k_limit
from tests.multimodality import shapes

MODE = shapes.stuck(0, 0, 1, 1)
MASS = np.array([0.7, 0.3])
DIMS = ("chain", "draw")


def block(rng, *distributions, size=()):
    """Draws from one distribution in each mode, and their log density."""
    values = np.concatenate([d.rvs((2, 500, *size), rng) for d in distributions])
    density = np.concatenate(
        [d.logpdf(values[m : m + 2]) for m, d in zip((0, 2), distributions, strict=True)]
    )
    return values, density.reshape(4, 500, -1).sum(axis=-1)


def fit_of(variables, **stats):
    def dims(name, x):
        return (*DIMS, *(f"{name}_dim_{axis}" for axis in range(x.ndim - 2)))

    groups = {"posterior": xr.Dataset({name: (dims(name, x), x) for name, x in variables.items()})}
    groups["sample_stats"] = xr.Dataset({name: (DIMS, x) for name, x in stats.items()})
    return xr.DataTree.from_dict(groups)


def first_mass(data, *subjects, **options):
    """The mass of chain 0's mode, its error and all the attributes."""
    found = azm.modes(data, *subjects, **options)["modes"]
    assert found.sizes["mode"] == 2
    mode = int(found["label"][0, 0])
    return float(found["mass"][mode]), float(found["mass_error"][mode]), found["mass"].attrs


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture
def means(rng):
    """Five means whose lighter mode is narrower, and so higher."""
    mu, density = block(rng, stats.norm(-3, 0.3), stats.norm(2, 0.1), size=(5,))
    return mu, density + np.log(MASS[MODE])


@pytest.mark.parametrize(
    "modes",
    [
        (stats.norm(-20, 2), stats.norm(5, 0.01)),
        (stats.t(8, -30), stats.norm(5, 1)),
        (stats.skewnorm(4, -20), stats.logistic(20)),
        (stats.gamma(6), stats.lognorm(0.1, scale=100)),
    ],
)
@pytest.mark.parametrize("size", [1, 6])
def test_mass_is_right_for_modes_of_unequal_width_and_shape(rng, modes, size):
    x, density = block(rng, *modes, size=(size,))
    density = density + np.log(MASS[MODE]) + 1234
    mass, error, attrs = first_mass({"x": x}, log_density=lambda _: density)
    assert abs(mass - 0.7) < min(4 * error, 0.04)
    assert (attrs["method"], attrs["log_density"]) == ("log density", "the given function")


def test_a_mode_that_piles_against_a_bound(rng):
    x, density = block(rng, stats.halfnorm(-20), stats.norm(5), size=(4,))
    mass, error, _ = first_mass({"x": x}, log_density=lambda _: density + np.log(MASS[MODE]))
    assert abs(mass - 0.7) < min(3 * error, 0.04)


def test_error_matches_the_spread_over_runs():
    scores = []
    for seed in range(12):
        z = shapes.normal(np.random.default_rng(seed), 8, 0.7)
        density = np.log(MASS[MODE]) - (z**2).sum(axis=-1) / 2
        x = z + 20 * MODE[..., None]
        mass, error, _ = first_mass({"x": x}, log_density=density, transforms={})
        scores.append((mass - 0.7) / error)
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_both_entries_of_a_simplex(rng, means):
    w, density = block(rng, stats.beta(40, 80), stats.beta(900, 100))
    simplex = np.stack([w, 1 - w], axis=-1)
    data = fit_of({"mu": means[0], "w": simplex}, lp=means[1] + density + np.log(w * (1 - w)))
    assert first_mass(data, transforms={"w": "simplex"})[0] == pytest.approx(0.7, abs=0.02)
    natural = means[1] + density
    assert first_mass(data, log_density=lambda _: natural)[0] == pytest.approx(0.7, abs=0.02)


DETERMINISTICS = {
    "exp": lambda mu: np.exp(mu[..., 0]),
    "product": lambda mu: mu[..., 0] * mu[..., 1],
    "absolute": lambda mu: np.abs(mu[..., 0]),
    "sum of squares": lambda mu: (mu**2).sum(axis=-1),
    "about zero": lambda mu: mu[..., -1] * mu[..., -2] * mu[..., 0],
    "maximum": lambda mu: mu.max(axis=-1),
    "wave": lambda mu: np.sin(5 * mu[..., 0]),
}


@pytest.mark.parametrize("name", DETERMINISTICS)
@pytest.mark.parametrize("n_others", [2, 20])
def test_a_deterministic_gives_no_mass_until_free_vars_leaves_it_out(rng, means, name, n_others):
    others = rng.normal(size=(4, 500, n_others))
    mu = np.concatenate([means[0], others], axis=-1)
    data = fit_of({"mu": mu, "f": DETERMINISTICS[name](mu)}, lp=means[1] - (others**2).sum(-1) / 2)
    mass, _, attrs = first_mass(data, "mu", transforms={})
    assert np.isnan(mass)
    assert "free_vars" in attrs["reason"]
    assert first_mass(data, "mu", free_vars="mu", transforms={})[0] == pytest.approx(0.7, abs=0.05)


def test_linear_copies_and_constants_do_no_harm(means):
    mu, density = means
    extra = {"total": mu.sum(axis=-1).astype("f4"), "one": np.ones((4, 500))}
    data = fit_of({"mu": mu, **extra}, lp=density)
    assert first_mass(data, transforms={})[0] == pytest.approx(0.7, abs=0.02)


def test_an_unconfirmed_jacobian_gives_no_mass(rng):
    sigma, density = block(rng, stats.lognorm(0.1, scale=1), stats.lognorm(0.1, scale=5))
    data = fit_of({"sigma": sigma}, lp=density + np.log(sigma))
    for options in (
        {},
        {"log_density": "lp"},
        {"log_density": density + np.log(sigma)},
        {"log_density": lambda _: data["sample_stats"]["lp"]},
    ):
        mass, _, attrs = first_mass(data, **options)
        assert np.isnan(mass)
        assert "may include a sampler's Jacobian" in attrs["reason"]
    for transform in ("log", (0, None)):
        assert first_mass(data, transforms={"sigma": transform})[0] == pytest.approx(0.5, abs=0.02)
    with pytest.raises(ValueError, match=r"'sigma' has draws on or outside"):
        first_mass(data, transforms={"sigma": "logit"})


def hidden_jacobians(rng):
    """Draws of two modes of equal mass, their log density, and a Jacobian that nobody names."""
    x, density = block(rng, stats.norm(0, 0.02), stats.norm(9, 0.02))
    yield "interval", {"x": x}, density, np.log((x + 10) * (10 - x))
    x, density = block(rng, stats.norm([1, 2], 0.05), stats.norm([3, 9], 0.05), size=(2,))
    steps = np.log(np.diff(x))[..., 0]
    yield "positive ordered", {"x": x}, density, np.log(x[..., 0]) + steps
    yield "chained", {"x": x}, density, np.log(x).sum(-1) + np.log(np.diff(np.log(x)))[..., 0]
    tau, density = block(rng, stats.lognorm(0.1, scale=1), stats.lognorm(0.1, scale=3))
    z = rng.normal(size=(4, 500, 2))
    density = density + stats.norm.logpdf(z).sum(-1) - 2 * np.log(tau)
    yield "multiplier", {"tau": tau, "x": z * tau[..., None]}, density, 3 * np.log(tau)


def test_a_transform_that_nobody_named_gives_no_mass(rng):
    for name, variables, density, jacobian in hidden_jacobians(rng):
        data = fit_of(variables, lp=density + jacobian)
        mass, _, attrs = first_mass(data)
        assert np.isnan(mass), name
        assert "pass model=" in attrs["reason"]
        mass, _, attrs = first_mass(data, log_density=lambda _, density=density: density)
        assert (mass, attrs["assumes"]) == (pytest.approx(0.5, abs=0.03), "")


def test_named_transforms_are_trusted_unless_the_draws_contradict_them(rng):
    _, variables, density, jacobian = next(hidden_jacobians(rng))
    data = fit_of(variables, lp=density + jacobian)
    assert first_mass(data, transforms={"x": (-10, 10)})[0] == pytest.approx(0.5, abs=0.02)
    _, variables, density, jacobian = list(hidden_jacobians(rng))[-1]
    assert np.isnan(
        first_mass(fit_of(variables, lp=density + jacobian), transforms={"tau": "log"})[0]
    )


@pytest.mark.parametrize("size", [2, 4])
def test_an_order_that_touches_one_mode(rng, size):
    centres = np.where(MODE[..., None], 20 + 8 * np.arange(size), -20)
    x = np.sort(centres + rng.normal(size=(4, 500, size)))
    copies = np.where(MODE, 0, np.log(np.arange(1, size + 1)).sum())
    density = stats.norm.logpdf(x, centres).sum(-1) + copies
    mass, error, _ = first_mass({"x": x}, log_density=lambda _: density)
    assert abs(mass - 0.5) < min(2 * error, 0.04)


def with_terms(variables, total, lp):
    data = fit_of(variables, lp=lp)
    data["log_prior"] = xr.Dataset({name: (DIMS, total / len(variables)) for name in variables})
    data["log_likelihood"] = xr.Dataset({"y": (DIMS, 0 * total)})
    return data


def test_a_potential_that_only_lp_holds_is_counted(rng):
    x, density = block(rng, stats.norm(-5), stats.norm(5))
    mass, _, attrs = first_mass(
        with_terms({"x": x}, density, density + np.log(9) * (MODE == 0)), transforms={}
    )
    assert mass == pytest.approx(0.9, abs=0.02)
    assert attrs["log_density"] == "sample_stats.lp"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sum_is_trusted_only_if_a_jacobian_explains_its_gap_to_lp(rng, sign):
    for name, variables, density, jacobian in list(hidden_jacobians(rng))[:3]:
        lp = sign * (density + jacobian)
        mass, _, attrs = first_mass(with_terms(variables, density, lp))
        assert (mass, attrs["assumes"]) == (pytest.approx(0.5, abs=0.02), ""), name
        assert np.isnan(first_mass(with_terms(variables, density, lp + MODE))[0]), name
    assert "Potential" in first_mass(with_terms(variables, density, 0 * lp))[2]["assumes"]


def test_a_right_lp_is_not_called_negated_when_the_centre_is_a_valley(rng):
    angle, radius = rng.uniform(0, 2 * np.pi, (4, 500)), rng.normal(5, 0.2, (4, 500))
    ring = radius[..., None] * np.stack([np.cos(angle), np.sin(angle)], -1)
    edges = rng.beta(0.5, 0.5, (4, 500)) * 2 - 1
    for draws, lp in [
        (ring, stats.norm.logpdf(radius, 5, 0.2) - np.log(radius)),
        (edges, -np.log1p(-(edges**2)) / 2),
    ]:
        out = azm.representative(fit_of({"x": draws}, lp=lp), "x", rule="log_density")
        assert out["representative"].attrs["log_density"] == "sample_stats.lp"


def test_log_prior_and_likelihood_come_first_and_name_the_free_variables(rng):
    sigma, density = block(rng, stats.lognorm(0.1, scale=1), stats.lognorm(0.1, scale=5))
    data = fit_of({"sigma": sigma, "tau": sigma**-2}, lp=density + np.log(sigma))
    data["log_prior"] = xr.Dataset({"sigma": (DIMS, -sigma)})
    terms = np.stack([density, sigma], axis=-1)
    data["log_likelihood"] = xr.Dataset({"y": ((*DIMS, "obs"), terms)})
    mass, _, attrs = first_mass(data, "sigma")
    assert mass == pytest.approx(0.5, abs=0.02)
    assert attrs["log_density"] == "log_prior + log_likelihood"


def test_stored_densities_that_cannot_be_right_are_not_used(rng, means):
    mu, density = means
    energy = rng.chisquare(5, density.shape) / 2 - density
    for stats_, reason in [
        ({"lp": 0 * density}, "is constant"),
        ({"logp": -density}, "looks negated"),
        ({"lp": density, "path_length": energy, "accepted": energy > 3}, "HamiltonianMC"),
        ({"lp": density, "tree_depth": energy, "scaling": energy}, "other steps"),
        ({}, "no log density is stored"),
    ]:
        mass, _, attrs = first_mass(fit_of({"mu": mu}, **stats_))
        assert np.isnan(mass)
        assert reason in attrs["reason"]
        assert attrs["log_density"] == "none"


def test_an_lp_that_rises_with_energy_has_its_sign_mended(rng, means):
    mu, density = means
    density = density + np.log(9) * (MODE == 0)
    energy = rng.chisquare(5, density.shape) / 2 - density
    right, negated = (fit_of({"mu": mu}, lp=sign * density, energy=energy) for sign in (1, -1))
    expected = first_mass(right, transforms={})[0]
    assert expected > 0.8
    assert first_mass(negated, transforms={})[0] == expected
    assert first_mass(negated, log_density="lp", transforms={})[0] == expected
    with pytest.raises(ValueError, match="is negated"):
        first_mass(right, log_density=-right["sample_stats"]["lp"])


def test_the_pareto_k_limit_rises_with_the_number_of_draws():
    limits = [pareto_k_limit(n_draws) for n_draws in (1, 100, 1000, 4000)]
    assert limits == pytest.approx([0, 0.5, 2 / 3, 0.7])


def test_other_failed_checks(rng, means):
    mu, density = means
    hidden = rng.normal(size=(4, 500, 8))
    many = rng.normal(size=(4, 500, 400))
    split = rng.normal(size=(4, 500)) + 12 * shapes.stuck(0, 1, 0, 0)
    for extra, lp, reason in [
        ({}, density - (hidden**2).sum(axis=-1) / 2, "implies"),
        ({"b": many}, density - (many**2).sum(axis=-1) / 2, "too many"),
        ({"k": rng.integers(2, size=(4, 500))}, density, "'k' is discrete"),
        ({}, rng.permuted(density, axis=1), "does not match"),
        ({"b": split}, density - (split - 12 * shapes.stuck(0, 1, 0, 0)) ** 2 / 2, "several modes"),
    ]:
        mass, _, attrs = first_mass(fit_of({"mu": mu, **extra}, lp=lp), "mu", transforms={})
        assert np.isnan(mass)
        assert reason in attrs["reason"]


def test_shares_are_masses_when_chains_cross(rng):
    x, label = shapes.mixture(rng, shapes.apart(3, 12), MASS)
    found = azm.modes({"x": x})["modes"]
    np.testing.assert_allclose(found["mass"], np.bincount(label.ravel()) / label.size)
    np.testing.assert_allclose(found["mass_error"], np.sqrt(0.21 / 2000), rtol=0.2)
    assert found["mass"].attrs["method"] == "share"


def test_a_log_density_with_repeated_draw_coords_is_read_by_position(means):
    coords = {"draw": np.arange(500) % 250}
    draws = xr.Dataset({"mu": ((*DIMS, "k"), means[0])}, coords)
    given = xr.DataArray(means[1], dims=DIMS, coords=coords)
    assert first_mass(draws, log_density=given, transforms={})[0] == pytest.approx(0.7, abs=0.02)
    with pytest.raises(ValueError, match="repeats"):
        first_mass(draws, log_density=given[:, ::-1], transforms={})
