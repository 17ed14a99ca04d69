"""Fits sampled now, so that a change in what the samplers store is noticed."""

import subprocess
import sys
import warnings
from contextlib import contextmanager
from importlib import import_module

import arviz as az
import numpy as np
import scipy.stats

import arviz_multimodal as azm

Y = np.random.default_rng(0).normal(np.repeat([-3.0, 3.0], [40, 20]), 0.7)
STARTS = np.array([[-3.0, 3.0], [3.0, -3.0]])  # the two chains disagree about the labels

AROUND_MULTIPROCESS_SAMPLING = """
import numpy as np
import pymc as pm
import arviz_multimodal as azm

def summary():
    role = azm.Components("component", allocation="z")
    out = azm.summarize(azm.load_example("galaxies"), role, n_jobs=2)
    return out["posterior_aligned"]["mu"].values, out["partition"]["z"].values

if __name__ == "__main__":
    before = summary()
    with pm.Model():
        pm.Normal("x")
        fit = pm.sample(50, tune=50, chains=2, cores=2, nuts_sampler="pymc", progressbar=False)
    np.testing.assert_equal(summary(), before)
    print("sampled", *fit["posterior"]["x"].shape)
"""


@contextmanager
def sampler(name):
    """The sampler's module, whose own warnings are not under test."""
    with warnings.catch_warnings(action="ignore"):
        yield import_module(name)


def check_mixture(fit, dims):
    probabilities = fit.multimodal.membership(
        scipy.stats.norm, dims=dims, weights="w", observed="y", loc="mu", scale="sigma"
    )
    labelled = fit.multimodal.draw_allocations(probabilities)
    out = labelled.multimodal.summarize(azm.Components(dims, allocation="z"))
    assert type(out) is type(fit)
    mu = out.multimodal.diagnose().loc["mu"]
    assert mu["r_hat_raw"] > 1.5
    assert mu["verdict"] == "symmetry"
    means = az.summary(out, group="posterior_aligned", var_names=["mu"])["mean"].astype(float)
    np.testing.assert_allclose(means, [Y[:40].mean(), Y[40:].mean()], atol=0.1)
    np.testing.assert_array_equal(out["partition"]["z"], Y > 0)
    assert [box.get_width() for box in out.multimodal.plot_psm().patches] == [40, 20]


def test_pymc():
    with sampler("pymc") as pm, pm.Model(coords={"component": ["a", "b"]}):
        w = pm.Dirichlet("w", np.ones(2), dims="component")
        mu = pm.Normal("mu", 0, 5, dims="component")
        pm.NormalMixture("y", w=w, mu=mu, sigma=pm.HalfNormal("sigma"), observed=Y)
        settings = {"chains": 2, "cores": 1, "nuts_sampler": "pymc", "progressbar": False}
        initvals = [{"mu": start} for start in STARTS]
        fit = pm.sample(400, tune=300, initvals=initvals, random_seed=0, **settings)
    check_mixture(fit, "component")


def test_numpyro():
    with sampler("numpyro") as numpyro:
        import jax

        dist = numpyro.distributions

        def model():
            w = numpyro.sample("w", dist.Dirichlet(np.ones(2)))
            mu = numpyro.sample("mu", dist.Normal(0, 5).expand([2]))
            components = dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal()))
            numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(w), components), obs=Y)

        settings = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
        kernel = numpyro.infer.NUTS(model)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=300, num_samples=400, **settings)
        starts = {"mu": STARTS, "w": np.zeros((2, 1)), "sigma": np.zeros(2)}  # unconstrained
        mcmc.run(jax.random.key(0), init_params=starts, extra_fields=["potential_energy"])
        fit = az.from_numpyro(mcmc)
    check_mixture(fit, ["mu_dim_0", "w_dim_0"])


def test_before_and_after_multiprocess_sampling(tmp_path):
    """In a process of its own, so that a deadlock fails and JAX's threads play no part."""
    with sampler("pymc"):
        script = tmp_path / "analysis.py"
    script.write_text(AROUND_MULTIPROCESS_SAMPLING)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "sampled 2 50" in done.stdout
