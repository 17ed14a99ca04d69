import json
from itertools import permutations

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from scipy.special import rel_entr

import arviz_multimodal as azm
from tests import synthetic as syn

METHODS = ["parameters", "stephens", "ecr", "ecr_iterative", "pivot", "data", "order"]
OVERLAP = pytest.mark.filterwarnings("ignore:The match is doubtful")


def relabel_with_everything(draws, y, method, **options):
    inputs = {"probabilities": syn.probabilities(draws, y), "observed": y}
    return syn.relabel(draws, method=method, **inputs | options)


def log_likelihood(draws, y):
    densities = scipy.stats.norm.pdf(
        y.values[:, None], *(draws[n].values[..., None, :] for n in ("mu", "sigma"))
    )
    return np.log((densities * draws.w.values[..., None, :]).sum(-1)).sum(-1)


@pytest.mark.parametrize("by_chain", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_any_scrambling_is_undone(seed, method, by_chain):
    clean, y = syn.mixture(seed, size=3 + seed)
    raw = syn.switched(clean, seed, by_chain)
    out = relabel_with_everything(raw, y, method)
    xr.testing.assert_equal(syn.aligned(out), clean)
    permutation = out["alignment"]["k_permutation"]
    assert permutation.attrs["method"] == method
    np.testing.assert_array_equal(
        np.take_along_axis(raw.mu.values, permutation.values, 2), clean.mu
    )


@OVERLAP
@pytest.mark.parametrize("method", METHODS)
def test_overlapping_components_keep_every_draws_likelihood(method):
    raw, y = syn.mixture()
    raw["mu"] = raw.mu.copy(data=np.random.default_rng(0).normal(12, 8, raw.mu.shape))
    raw["sigma"] = raw.sigma * 5
    result = syn.aligned(relabel_with_everything(raw, y, method))
    np.testing.assert_allclose(log_likelihood(result, y), log_likelihood(raw, y))
    own_mean = [np.take_along_axis(d.mu.values, d.z.values, 2) for d in (raw, result)]
    np.testing.assert_array_equal(*own_mean)


def plain_cost(method, p, z, theta, y):
    """The cost of aligning draw s by an order, against the reference that the draws imply."""
    size = p.shape[2]
    clipped = p.clip(1e-6, 1 - 1e-6) / p.clip(1e-6, 1 - 1e-6).sum(2, keepdims=True)
    if method == "stephens":
        return lambda s, order: rel_entr(clipped[s][:, order], clipped.mean(0)).sum()
    if method == "pivot":
        return lambda s, order: ((theta[s][:, order] - theta[3]) ** 2).sum()
    if method == "data":
        members = [[y[labels == k] for labels in z] for k in range(size)]
        centre = np.array([np.mean([m.mean() for m in ms if m.size]) for ms in members])
        scale = np.array([np.mean([m.std(ddof=1) for m in ms if m.size > 1]) for ms in members])
        distance = ((y[:, None] - centre) / scale) ** 2
        return lambda s, order: distance[np.arange(len(y)), np.argsort(order)[z[s]]].sum()
    pivot = {"ecr": z[3], "ecr_iterative": p.mean(0).argmax(1)}[method]
    return lambda s, order: (np.argsort(order)[z[s]] != pivot).sum()


@OVERLAP
@pytest.mark.parametrize("method", ["stephens", "ecr", "ecr_iterative", "pivot", "data"])
def test_every_draw_has_the_best_of_all_permutations(method):
    rng = np.random.default_rng(0)
    raw, y = syn.mixture(size=3, chains=1)
    raw = raw.drop_vars(["p", "z"]).assign(
        mu=raw.mu + 4 * rng.normal(size=raw.mu.shape), sigma=raw.sigma * 4
    )
    raw = syn.group(azm.draw_allocations(raw, syn.probabilities(raw, y)), "posterior")
    out = relabel_with_everything(raw, y, method, dims="k", pivot={"chain": 0, "draw": 3})
    result = syn.aligned(out)
    theta = np.stack([result[name].values[0] for name in ("mu", "sigma", "w")], axis=1)
    p = syn.probabilities(result, y).values[0]
    cost = plain_cost(method, p, result.z.values[0], theta, y.values)
    costs = np.array([[cost(s, list(o)) for o in permutations(range(3))] for s in range(40)])
    np.testing.assert_allclose(costs[:, 0], costs.min(axis=1))
    assert float(out["alignment"]["k_objective"]) == pytest.approx(costs[:, 0].sum())
    swaps = costs[:, [1, 2, 5]].min(axis=1) - costs[:, 0]
    np.testing.assert_allclose(out["alignment"]["k_margin"].values[0], swaps, atol=1e-6)


def noise(kind, rng, shape):
    return {
        "normal": rng.normal(size=shape),
        "cauchy": rng.standard_cauchy(shape),
        "skewed": rng.gamma(0.01, size=shape),
        "sparse": rng.normal(size=shape) * (rng.random(shape) < 0.08),
        "copies": rng.normal(size=(1, 500, 1, 3)) + 0.2 * rng.normal(size=shape),
    }[kind]


@pytest.mark.parametrize("kind", ["normal", "cauchy", "skewed", "sparse", "copies"])
def test_parameters_with_huge_units_and_no_information_cannot_decide(kind):
    clean = syn.mixture(size=3, draws=500, chains=1)[0][["mu"]]
    clean["void"] = (
        (*syn.SAMPLE, "j", "k"),
        1e9 * noise(kind, np.random.default_rng(0), (1, 500, 12, 3)),
    )
    xr.testing.assert_equal(syn.aligned(azm.relabel(syn.switched(clean), "k")), clean)


def test_a_constant_stored_for_each_label_cannot_decide():
    clean = syn.mixture()[0][["mu"]]
    raw = syn.switched(clean).assign(rank=clean.mu * 0 + np.arange(4))
    xr.testing.assert_equal(syn.aligned(azm.relabel(raw, "k")).mu, clean.mu)


@pytest.mark.parametrize("method", ["parameters", "stephens"])
def test_empty_components_leave_equally_heavy_occupied_ones_alone(method):
    rng = np.random.default_rng(0)
    clean, y = syn.mixture(size=3, draws=200)
    mu = np.concatenate([clean.mu, rng.normal(0, 300, (2, 200, 5))], axis=2)
    values = {
        "mu": mu,
        "sigma": np.ones_like(mu),
        "w": rng.dirichlet([50] * 3 + [0.05] * 5, (2, 200)),
    }
    raw = syn.switched(xr.Dataset({n: ((*syn.SAMPLE, "k"), v) for n, v in values.items()}))
    with pytest.warns(azm.MultimodalWarning, match="doubtful"):
        out = azm.relabel(raw, "k", method=method, probabilities=syn.probabilities(raw, y))
    result = syn.aligned(out)
    np.testing.assert_array_equal(result.mu[..., result.w.mean(syn.SAMPLE) > 0.1], clean.mu)


def test_auto_chooses_from_what_it_is_given():
    raw, y = syn.mixture()
    pivot = {"chain": 1, "draw": 5}
    choices = {
        "parameters": {"by": "mu"},
        "ecr_iterative": {},
        "stephens": {"probabilities": syn.probabilities(raw, y)},
        "data": {"observed": y.values},
        "ecr": {"pivot": pivot},
        "pivot": {"pivot": pivot, "by": "mu"},
    }
    for method, options in choices.items():
        assert syn.aligned(syn.relabel(raw, **options)).mu.attrs["method"] == method


def test_the_pivot_can_be_the_best_clustering():
    raw = syn.switched(syn.mixture(items=200, draws=10)[0])
    losses = [[float(azm.expected_loss(raw, "z", z)) for z in chain] for chain in raw.z.values]
    out = syn.relabel(raw, pivot="best_partition")
    pivot = json.loads(out["alignment"]["k_permutation"].attrs["pivot"])
    assert losses[pivot["chain"]][pivot["draw"]] == pytest.approx(np.min(losses))


@pytest.mark.parametrize(
    "spell",
    [
        lambda z: z + 1,
        lambda z: (z + 1).astype("float32"),
        lambda z: z.astype(">i2"),
        lambda z: z.astype("uint8"),
        lambda z: z.copy(data=np.array(["c0", "c1", "c2", "c3"])[z]),
    ],
)
def test_allocations_come_back_as_they_were_spelled(spell):
    clean, _ = syn.mixture()
    raw = syn.switched(clean)
    result = syn.aligned(syn.relabel(raw.assign(z=spell(raw.z)))).z
    xr.testing.assert_equal(result, spell(clean.z))
    assert result.dtype == spell(clean.z).dtype


def test_an_open_base_is_asked_for():
    raw, _ = syn.mixture()
    raw["z"] = raw.z % 3 + 1
    with pytest.raises(ValueError, match=r"base=0.*base=1"):
        syn.relabel(raw)
    backwards = raw.assign(mu=-raw.mu)
    for base, total in [(0, 3), (1, 5)]:
        result = syn.aligned(syn.relabel(backwards, base=base, by="mu"))
        np.testing.assert_array_equal(result.z, total - raw.z)


@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
def test_a_matrix_with_one_name_for_both_axes():
    clean = syn.mixture()[0][["mu", "p"]]
    raw = syn.switched(clean)
    raw["p"] = ((*syn.SAMPLE, "k", "k"), raw.p.values)
    np.testing.assert_array_equal(syn.aligned(azm.relabel(raw, "k")).p.values, clean.p)


def test_excluded_variables_are_left_out():
    result = syn.aligned(syn.relabel(syn.switched(syn.mixture()[0]), exclude="w"))
    assert list(result) == ["mu", "sigma", "p", "z", "alpha"]


def test_clusters_name_their_components_in_any_order_of_calls():
    clean, _ = syn.mixture()
    raw = syn.switched(clean.isel(obs=slice(3, None)))
    first = azm.partition(syn.relabel(raw), "z")
    for out in (first, syn.relabel(azm.partition(raw, "z")), syn.relabel(first, method="order")):
        found = syn.group(out, "partition")
        np.testing.assert_array_equal(found.z_component[found.z], np.arange(3, 48) % 4)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"dims": "state"}, "no dim 'state'.*'k'"),
        ({}, {"dims": ["k", "obs"]}, "'k' has size 4.*'obs' has size 48"),
        ({}, {"dims": "draw"}, "sample dim"),
        ({}, {"allocation": "zz"}, "no variable 'zz'.*'mu'"),
        ({}, {"exclude": "beta"}, "no variable 'beta'"),
        ({}, {"by": "alpha"}, "by names 'alpha'"),
        ({}, {"method": "kl"}, "Unknown method 'kl'.*'stephens'"),
        ({}, {"method": "stephens"}, "needs probabilities"),
        ({}, {"method": "data"}, "needs observed"),
        ({}, {"method": "ecr", "allocation": None}, "needs allocation"),
        ({}, {"pivot": {"chain": 9, "draw": 0}}, "pivot asks for 9 along 'chain'"),
        ({}, {"pivot": 3}, "pivot must look like"),
        ({}, {"base": 1}, "from 0 to 3, out of range"),
        ({}, {"probabilities": "sigma"}, "'sigma' does not sum to one"),
        ({}, {"coords": {"k": ["c0", "c1"]}}, "'k'"),
        ({"z": lambda d: d.z + 2}, {}, "'z' has labels from 2 to 5"),
        ({"z": lambda d: d.z / 2}, {}, "'z' has fractional"),
        ({"z": lambda d: d.z.where(d.obs > 0)}, {}, "'z' is NaN.*trans-dimensional"),
        ({"mu": lambda d: d.mu.where(d.draw < 30 + 5 * d.chain)}, {}, r"padded.*slice\(30\)"),
        ({"mu": lambda d: d.mu.where(d.draw != 3, np.inf)}, {}, "'mu' is NaN or infinite.*draw 3"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        syn.relabel(syn.mixture()[0].assign(change), **options)
