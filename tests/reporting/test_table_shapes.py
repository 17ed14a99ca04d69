"""A table takes the shape in which its field prints it, from the dims alone."""

import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special

import arviz_multimodal as azm
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import raw_variables

SHAPE = (2, 60)
STATES = ["calm", "busy", "wild"]
MOVES = np.array([[0.8, 0.15, 0.05], [0.3, 0.6, 0.1], [0.02, 0.28, 0.7]])


def fit_of(coords=None, **variables):
    data = {name: (("chain", "draw", *dims), x) for name, (dims, x) in variables.items()}
    return xr.Dataset(data, coords)


def around(values, rng, sd=0.02):
    return rng.normal(values, sd, (*SHAPE, *np.shape(values)))


def simplices(means, rng):
    values = rng.gamma(2000 * np.asarray(means), size=(*SHAPE, *np.shape(means)))
    return values / values.sum(axis=-1, keepdims=True)


def means(table):
    return table.xs("mean", axis=1, level=1)


def aligned_mean(out, name):
    return out["posterior_aligned"][name].values.mean(axis=(0, 1))


def test_latent_classes_head_the_columns_and_logits_are_hidden():
    rng, items = np.random.default_rng(0), [f"q{i}" for i in range(7)]
    logits = around(rng.normal(0, 2, (3, 7)), rng)
    fit = fit_of(
        {"item": items},
        logits=(["k", "item"], logits),
        p=(["k", "item"], special.expit(logits)),
        w=(["k"], simplices([0.5, 0.3, 0.2], rng)),
    )
    out = azm.relabel(fit, "k")
    table = azm.table(out)
    assert list(table.index) == [("w", ""), *(("p", item) for item in items)]
    assert_allclose(means(table).loc["p"], aligned_mean(out, "p").T)
    assert_allclose(means(table).loc["w", ""], aligned_mean(out, "w"))
    assert "Hidden behind their Deterministics: 'logits'." in table.attrs["caption"]
    assert list(azm.table(out, "logits").index) == items
    assert_allclose(means(azm.table(out, "logits")), aligned_mean(out, "logits").T)


@pytest.mark.parametrize("n_symbols", [2, 5])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_transitions_go_from_the_row_to_the_column(is_transposed, n_symbols):
    rng = np.random.default_rng(1)
    moves = simplices(MOVES, rng)
    fit = fit_of(
        {"state": STATES},
        P=(["P_dim_0", "P_dim_1"], moves.mT if is_transposed else moves),
        rate=(["state", "symbol"], around(np.arange(3.0)[:, None] + np.zeros(n_symbols), rng)),
    )
    out = azm.relabel(fit, ["P_dim_0", "P_dim_1", "state"])
    order = aligned_mean(out, "rate")[:, 0].round().astype(int)
    matrix, whole = means(azm.table(out, "P")), means(azm.table(out))
    assert (matrix.index.name, matrix.columns.name) == ("from", "to")
    assert list(matrix.index) == list(matrix.columns) == STATES
    assert_allclose(matrix, MOVES[np.ix_(order, order)], atol=0.01)
    if n_symbols == 2:
        assert whole.index.name == "state"
        assert_allclose(whole[[f"P[to {state}]" for state in STATES]], matrix)
    else:
        assert whole.columns.name == "state"
        assert_allclose(whole.loc["P"].loc[[f"from {state}" for state in STATES]], matrix)


def test_a_matrix_of_blocks_has_no_from_and_to():
    rng = np.random.default_rng(2)
    fit = fit_of(B=(["a", "b"], around(MOVES + MOVES.T, rng)))
    table = azm.table(azm.relabel(fit, ["a", "b"]), "B")
    assert table.shape == (3, 9)
    assert "from" not in repr(table)


def test_a_topic_lists_its_top_words_and_documents_have_their_own_table():
    rng, words = np.random.default_rng(3), np.array([f"w{i}" for i in range(80)])
    fit = fit_of(
        {"word": words},
        theta=(["doc", "topic"], simplices(rng.dirichlet([2, 2], 12), rng)),
        phi=(["topic", "word"], simplices(rng.dirichlet(np.ones(80), 2), rng)),
    )
    out = azm.relabel(fit, "topic")
    table = azm.table(out)
    for topic, chances in enumerate(aligned_mean(out, "phi")):
        top = np.argsort(-chances)[:10]
        assert list(table.loc["phi", (topic, "word")]) == list(words[top])
        assert_allclose(table.loc["phi", (topic, "mean")], chances[top])
    assert len(table) == 10
    assert "by name: 'theta'." in table.attrs["caption"]
    assert azm.table(out, "phi").shape == (80, 6)
    assert words[top[0]] in table.to_latex()


@pytest.mark.parametrize(("own", "dim"), [("item", "item"), ("slope_dim_0", "difficulty_dim_0")])
def test_difficulty_stands_beside_discrimination(own, dim):
    rng = np.random.default_rng(4)
    fit = fit_of(
        slope=([own], around(np.linspace(1, 2, 5), rng)),
        difficulty=([dim], around(np.linspace(-1, 1, 5), rng)),
        age=(["rater"], around(np.ones(5), rng)),
        imputed=(["imputed_dim_0" if own == "item" else "item"], around(np.ones(5), rng)),
    )
    out = azm.align_loadings(fit, "slope", None, symmetry="sign")
    table = azm.table(out)
    assert list(means(table)) == ["slope", "difficulty"]
    assert_allclose(means(table)["difficulty"], aligned_mean(out, "difficulty"))
    assert ("by position" in table.attrs["caption"]) == (dim != "item")
    assert list(azm.table(out, "slope")) == ["mean", "lower", "upper"]


@pytest.mark.parametrize(("n_rows", "is_network"), [(1, True), (40, False)])
def test_only_factors_have_communalities(n_rows, is_network):
    rng = np.random.default_rng(5)
    fit = fit_of(
        W=(["input", "k"], around(rng.normal(size=(4, 2)), rng)),
        V=(["row", "k"], around(rng.normal(size=(n_rows, 2)), rng)),
    )
    out = azm.align_loadings(fit, "W", "k", symmetry="signed_permutation", linked="V")
    for table in (azm.table(out), azm.table(out, "W")):
        assert ("communality" not in table) == is_network
    if is_network:
        assert_allclose(means(azm.table(out)).loc["V"], aligned_mean(out, "V"))
    else:
        assert "by name: 'V'." in azm.table(out).attrs["caption"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_what_is_non_centred_or_on_a_link_is_raw(dtype):
    rng = np.random.default_rng(6)
    z, a, b, y = rng.normal(size=(4, *SHAPE, 3))
    mean, scale = rng.normal(size=SHAPE), rng.gamma(5, size=SHAPE)
    arrays = {"z": z, "effect": mean[..., None] + scale[..., None] * z}
    arrays |= {"y": y, "rate": np.exp(0.1 * scale[..., None] * y)}
    arrays |= {"a": a, "b": b, "at_ten": a + 10 * b, "gap": a - mean[..., None], "size": abs(b)}
    arrays |= {
        "steps": (steps := rng.normal(size=z.shape)),
        "walk": (scale[..., None] * steps).cumsum(2),
    }
    variables = {name: (["k"], x.astype(dtype)) for name, x in arrays.items()}
    fit = fit_of(mean=([], mean.astype(dtype)), scale=([], scale.astype(dtype)), **variables)
    for draws in (fit, fit.transpose("k", "draw", "chain")):
        assert raw_variables(Result(draws)) == {"z": "effect", "y": "rate", "steps": "walk"}


def test_printing_keeps_the_digits_that_an_interval_needs():
    rng = np.random.default_rng(7)
    table = azm.table(azm.modes({"f": around(1.23456, rng, 1e-4), "x": around(0, rng, 1)}))
    assert " 1.23455 " in repr(table)
    assert "e-0" not in repr(table)


def test_a_stacked_variable_is_found_from_the_name_of_its_part():
    rng = np.random.default_rng(8)
    fit = azm.stack_components({"a1": around(0, rng), "a2": around(5, rng)}, {"a": ["a1", "a2"]})
    with pytest.raises(ValueError, match="'a2' was stacked as a component of 'a'"):
        azm.table(azm.relabel(fit, "component"), "a2")


def test_clusters_with_a_factor_each_have_no_communalities():
    rng = np.random.default_rng(9)
    loadings, centres = (around(rng.normal(size=(2, 5)), rng) for _ in range(2))
    fit = fit_of(W=(["k", "item"], loadings), mu=(["k", "item"], centres))
    out = azm.align_loadings(fit, "W", "k", symmetry="signed_permutation", unsigned="mu")
    assert list(azm.table(out).index.unique("parameter")) == ["W", "mu"]
    assert "communality" not in azm.table(out, "W")


@pytest.mark.parametrize(
    ("shape", "is_stated", "has_them"),
    [((40, 6), False, True), ((40,), False, False), ((6, 6), False, False), ((40,), True, True)],
)
def test_embeddings_that_explain_no_observed_columns_have_no_communalities(
    shape, is_stated, has_them
):
    rng = np.random.default_rng(13)
    v = around(rng.normal(size=(6, 2)), rng)
    v[1] *= -1

    def log_likelihood(x):
        return np.tanh(x["V"] @ x["V"].mT @ np.arange(6)).sum(axis=1)

    model = azm.Model(log_prior=lambda x: 0 * x["V"][:, 0, 0], log_likelihood=log_likelihood)
    observed = xr.Dataset({"y": (["a", "b"][: len(shape)], np.zeros(shape))})
    groups = {"posterior": fit_of(V=(["row", "k"], v)), "observed_data": observed}
    roles = [azm.Loadings("V", "k", symmetry="rotation")] * is_stated
    out = azm.summarize(xr.DataTree.from_dict(groups), *roles, model=model)
    assert ("communality" in azm.table(out, "V")) == has_them


def test_thresholds_stand_beside_their_items_slope():
    rng = np.random.default_rng(10)
    cuts = around(np.sort(rng.normal(size=(5, 2))), rng)
    fit = fit_of(slope=(["item"], around(np.ones(5), rng)), cuts=(["item", "step"], cuts))
    table = means(azm.table(azm.align_loadings(fit, "slope", None, symmetry="sign")))
    assert_allclose(table[["cuts[0]", "cuts[1]"]], cuts.mean(axis=(0, 1)))


@pytest.mark.parametrize("case", ["unit", "wide scores", "eigenvalues", "scaled by the model"])
def test_factors_with_a_scale_of_their_own_have_no_communalities(case):
    rng = np.random.default_rng(11)
    fit = fit_of(
        W=(["item", "k"], around(rng.normal(size=(5, 2)), rng)),
        F=(["person", "k"], around(rng.normal(0, 1 + 2 * (case == "wide scores"), (60, 2)), rng)),
        s=(["k"], around([2, -1 if case == "eigenvalues" else 1], rng)),
    )

    def log_likelihood(x):
        return np.tanh(x["W"] * x["s"][:, None] @ x["F"].mT).sum(axis=(1, 2))

    model = azm.Model(log_prior=lambda x: 0 * x["s"][:, 0], log_likelihood=log_likelihood)
    role = azm.Loadings("W", "k", symmetry="signed_permutation", linked="F", unsigned="s")
    out = azm.summarize(fit, role, using="align_loadings", model=model if "model" in case else None)
    assert ("communality" in azm.table(out)) == (case == "unit")
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        summary = azm.summarize_loadings(out, "W")
    assert summary["W_communality"].notnull().all() == (case == "unit")


def test_a_role_that_is_led_by_a_raw_variable_shows_its_deterministic():
    rng = np.random.default_rng(12)
    z, scale = around(rng.normal(size=(5, 2)), rng), around(3, rng)
    loadings = z * scale[..., None, None]
    fit = fit_of(z=(["item", "k"], z), W=(["item", "k"], loadings), scale=([], scale))
    table = means(azm.table(azm.align_loadings(fit, "z", "k", symmetry="sign", linked="W")))
    assert_allclose(table["communality"].iloc[:5], (loadings**2).sum(axis=3).mean(axis=(0, 1)))


@pytest.mark.parametrize("gap", [0, 2])
def test_a_caption_says_if_another_mode_could_be_a_copy(gap):
    rng = np.random.default_rng(13)
    x = rng.normal([[0], [10], [0], [10]], 1, (4, 400))
    density = np.logaddexp(-(x**2) / 2, -((x - 10) ** 2) / 2 - gap)
    out = azm.modes({"x": x}, log_density=xr.DataArray(density, dims=["chain", "draw"]))
    assert ("no copy" in azm.table(out, mode=0).attrs["caption"]) == (gap == 0)


@pytest.mark.filterwarnings("ignore:Duplicate dimension")
def test_a_matrix_may_have_one_name_for_both_its_dims():
    rng = np.random.default_rng(14)
    fit = fit_of(P=(["k", "k"], simplices(MOVES, rng)), mu=(["k"], around([0, 1, 2], rng)))
    table = means(azm.table(azm.relabel(fit, "k")))
    assert_allclose(table[[f"P[to {k}]" for k in range(3)]], MOVES, atol=0.01)


def test_components_that_the_model_names_keep_their_names_and_order():
    rng = np.random.default_rng(15)
    fit = {"mean_short": around(1, rng), "mean_long": around(9, rng)}

    def log_likelihood(x):
        low, high = np.sort([x["mean_short"], x["mean_long"]], axis=0)
        return -((low - 1) ** 2 + (high - 9) ** 2) / 0.0008

    model = azm.Model(log_prior=lambda x: 0 * x["mean_long"], log_likelihood=log_likelihood)
    table = means(azm.table(azm.summarize(fit, model=model)))
    assert list(table["mean"].round().items()) == [("short", 1), ("long", 9)]


def test_a_raw_variable_is_found_though_its_first_and_last_entries_are_positive():
    rng = np.random.default_rng(14)
    z, scale = around([1, -1, 2], rng, 0.1), around(3, rng, 0.3)
    fit = fit_of(z=(["item"], z), effect=(["item"], z * scale[..., None]), scale=([], scale))
    assert raw_variables(Result(fit)) == {"z": "effect"}
