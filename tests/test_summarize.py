"""The frame: containers, chained calls, the registry and the accessor."""

import inspect
import json
from dataclasses import dataclass

import arviz as az
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal import registry
from tests import synthetic as syn


@pytest.fixture
def raw():
    return syn.switched(syn.mixture()[0])


@dataclass(frozen=True)
class Shifted:
    var_name: str

    def variables(self, draws):
        return [self.var_name]

    def comparable(self, context):
        values = context.draws[[self.var_name]]
        return values - values.mean("node")


def test_default_groups_and_their_records(raw):
    out = azm.summarize(raw, syn.components(), random_seed=5)
    results = {"posterior_aligned", "alignment", "similarity", "partition", "credible_ball"}
    results |= {"representative", "modes", "mode_estimates"}
    assert syn.groups(out) == {"posterior", *results}
    for name in results:
        dataset = syn.group(out, name)
        assert dataset.attrs["format_version"] == 3
        assert dataset.attrs["arviz_multimodal_version"] == azm.__version__
        for variable in dataset.drop_vars("alpha", errors="ignore").values():
            assert variable.attrs["random_seed"] == 5
            assert variable.attrs["method"]
            assert isinstance(json.loads(variable.attrs["options"]), dict)
            assert all(isinstance(value, str | int | float) for value in variable.attrs.values())
    assert np.shares_memory(out["posterior"]["mu"].values, raw.mu.values)
    assert out.sel(chain=[1])["partition"]["z_loss"].shape == (1, 40)


def test_a_new_summarizer_runs_with_options_and_goes_when_its_input_does(raw):
    @azm.register(azm.Allocation, "largest")
    def largest(context, role, *, scale=1):
        sizes = context.groups["partition"][f"{role.var_name}_size"]
        return {"largest": (scale * sizes.max()).to_dataset(name=role.var_name)}

    assert "largest" in azm.summarizers()["Allocation"]
    assert "largest" not in syn.groups(azm.summarize(raw, azm.Allocation("z")))
    options = {"largest": {"scale": 10}}
    out = azm.summarize(raw, syn.components(), using=["largest", "partition"], options=options)
    assert syn.groups(out) == {"posterior", "partition", "largest"}
    assert out["largest"]["z"] == 120
    assert "largest" not in syn.groups(azm.partition(out, "z", loss="binder"))
    with pytest.raises(ValueError, match="built-in"):
        azm.register(azm.Allocation, "partition")(largest)


def test_a_stored_result_is_not_reused_for_another_array_of_the_same_shape(raw):
    @azm.register(azm.Allocation, "total")
    def total(context, role, *, weights):
        return {"total": xr.Dataset({"z": weights.sum()})}

    @azm.register(azm.Allocation, "twice")
    def twice(context, role):
        totals = [context.results(role, "total", weights=np.full(500, w)) for w in (1, 2)]
        return {"twice": totals[1]["total"] - totals[0]["total"]}

    assert azm.summarize(raw, azm.Allocation("z"), using="twice")["twice"]["z"] == 500


def test_a_new_role_composes_with_the_others(raw):
    @azm.register(Shifted, "width")
    def width(context, role, *, power=1):
        return {"width": role.comparable(context).std() ** power}

    rng = np.random.default_rng(0)
    positions = [-1, 0, 1] + 0.01 * rng.normal(size=(2, 40, 3))
    raw["x"] = ((*syn.SAMPLE, "node"), positions + 50 * rng.normal(size=(2, 40, 1)))
    out = azm.summarize(raw, Shifted("x"), syn.components(), options={"width": {"power": 2}})
    assert float(out["width"]["x"]) == pytest.approx(2 / 3, abs=0.01)
    np.testing.assert_array_equal(syn.aligned(out).mu, syn.mixture()[0].mu)
    np.testing.assert_allclose(syn.aligned(out).x, positions, atol=0.03)
    np.testing.assert_allclose(out["mode_estimates"]["x"], [[-1, 0, 1]], atol=0.05)


def test_independent_alignments_compose_and_a_rerun_replaces_only_its_own(raw):
    other = syn.switched(syn.mixture(3)[0][["mu"]], 4).rename(mu="nu", k="j")
    data = xr.merge([raw, other, syn.turned(syn.factors(), "sign")])
    role = azm.Loadings("W", ["factor", "factor_to"], symmetry="sign", linked=["F", "Phi"])
    together = azm.summarize(data, syn.components(), azm.Components("j"), role)
    chained = syn.align(azm.relabel(syn.relabel(data, exclude="w"), "j"), "sign")
    assert "w" not in syn.aligned(chained)
    chained = syn.relabel(chained, dims=["k_to", "k"])
    clean = xr.merge(
        [syn.mixture()[0], syn.mixture(3)[0][["mu"]].rename(mu="nu", k="j"), syn.factors()]
    )
    for out in (together, chained):
        xr.testing.assert_equal(syn.aligned(out), clean)
    assert "k_permutation" not in syn.group(chained, "alignment")
    assert "modes" not in syn.groups(azm.relabel(together, "j"))


def test_a_selection_says_what_it_leaves_stale(raw):
    out = azm.summarize(raw, syn.components())
    other = out.sel(chain=[1 - int(out["representative"]["source_chain"])])
    for plot in (azm.plot_psm, azm.plot_credible_ball):
        with pytest.warns(azm.MultimodalWarning, match="before they were selected"):
            plot(other)
    with pytest.raises(ValueError, match="selected away"):
        azm.mode_intervals(other, "mu")


def test_a_users_group_is_never_overwritten(raw):
    data = syn.container(posterior=raw, alignment=xr.Dataset({"mine": ("x", [1])}))
    with pytest.raises(ValueError, match="already has a group 'alignment'"):
        syn.relabel(data)


def test_a_tree_keeps_its_type_attrs_and_nested_groups_and_a_node_brings_its_siblings(raw):
    tree = xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs={"a": 1}), "posterior": raw, "notes/deep": raw}
    )
    for out in (syn.relabel(tree), syn.relabel(tree["posterior"])):
        assert (type(out), out.attrs) == (xr.DataTree, {"a": 1})
        xr.testing.assert_identical(out["notes/deep"], tree["notes/deep"])
    assert set(tree.children) == {"posterior", "notes"}


def test_other_groups_sample_dims_and_coords(raw):
    clean = syn.mixture()[0]
    out = syn.relabel(syn.container(prior=raw), group="prior")
    xr.testing.assert_equal(syn.group(out, "prior_aligned"), clean)
    out = syn.relabel(raw.rename(chain="walker", draw="step"), sample_dims=["walker", "step"])
    xr.testing.assert_equal(syn.aligned(out), clean)
    out = syn.relabel(raw, coords={"chain": 1, "draw": slice(10, None)})
    xr.testing.assert_equal(syn.aligned(out), clean.sel(chain=[1], draw=slice(10, None)))


def test_a_random_subset_of_stacked_samples_is_not_padded(raw):
    out = syn.relabel(az.extract(syn.container(posterior=raw), num_samples=25))
    assert syn.aligned(out).mu.shape == (1, 25, 4)
    assert np.isin(syn.aligned(out).mu[..., 2], syn.mixture()[0].mu[..., 2]).all()


def test_the_accessor_has_each_function_with_its_signature_and_help(raw):
    for data in (raw, syn.container(posterior=raw), xr.DataTree.from_dict({"posterior": raw})):
        out = data.multimodal.relabel(["k", "k_to"], allocation="z")
        xr.testing.assert_equal(syn.aligned(out), syn.mixture()[0])
    for name in ("summarize", "partition", "diagnose", "plot_psm", "modes", "membership"):
        method, function = getattr(raw.multimodal, name), getattr(azm, name)
        assert method.__doc__ == function.__doc__
        expected = list(inspect.signature(function).parameters.values())[1:]
        assert list(inspect.signature(method).parameters.values()) == expected


def test_named_functions_and_summarizers_have_the_same_defaults():
    for known in registry._REGISTRY.values():
        for name, summarizer in known.items():
            if name not in azm.__all__:
                continue
            public = inspect.signature(getattr(azm, name)).parameters
            for option in list(inspect.signature(summarizer).parameters.values())[2:]:
                if option.default is not option.empty and option.name != "among":  # for clusters
                    assert public[option.name].default == option.default, (name, option.name)


def test_results_of_a_later_format_are_refused(raw):
    out = syn.relabel(raw)
    out["alignment"].attrs["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        azm.diagnose(out)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: azm.summarize(d, "z"), "not a role"),
        (
            lambda d: azm.summarize(d, azm.Allocation("z"), using="relabel"),
            "no summarizer 'relabel'",
        ),
        (lambda d: azm.summarize(d, azm.Allocation("z"), options={"part": {}}), "'part'"),
        (
            lambda d: azm.summarize(d, azm.Allocation("z"), options={"partition": {"los": 1}}),
            "'los'.*'loss'",
        ),
        (lambda d: azm.summarize(d, azm.Allocation("alpha")), "'alpha' is a scalar"),
        (
            lambda d: azm.summarize(d, azm.Loadings("alpha", None, symmetry="rotation")),
            "'alpha' is a scalar",
        ),
        (lambda d: syn.relabel(d, seed=1), "Unknown argument 'seed'"),
        (lambda d: syn.relabel(d, n_jobs=0), "n_jobs"),
        (lambda d: syn.relabel(d, random_seed=-1), "random_seed"),
        (lambda d: syn.relabel(d.isel(draw=[])), "no draws"),
        (lambda d: syn.relabel(d.rename(draw="step")), "sample_dims"),
        (lambda d: syn.relabel(syn.container(prior=d)), "no group 'posterior'.*'prior'"),
        (lambda d: syn.relabel("fit.nc"), "There is no file fit.nc"),
        (
            lambda d: azm.relabel({"a": np.ones((9, 3)), "b": np.ones(9)}, "a_dim_0"),
            r"\(chain, draw\)",
        ),
    ],
)
def test_mistakes_are_named(raw, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(raw)
