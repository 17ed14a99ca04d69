"""Each library's own NUTS, as the `model` and `sample` of a case."""

import arviz as az

import arviz_multimodal as azm

# PyMC's defaults on four cores. The chains run in turn, so that one process has all the CPU time.
CHAINS, WARM_UP, DRAWS = 4, 1000, 1000


def by_pymc(build):
    """From a function that returns a PyMC model."""

    def sample(seed):
        import pymc as pm

        with build():
            return pm.sample(
                DRAWS, tune=WARM_UP, chains=CHAINS, cores=1, random_seed=seed, progressbar=False
            )

    return {"model": build, "sample": sample}


def by_numpyro(build, extra_fields=(), **labels):
    """From a function that returns a NumPyro model and its arguments. `labels` go to ArviZ."""

    def sample(seed):
        import jax
        import numpyro  # `from numpyro.infer import ...` would break ArviZ's lazy import of it

        function, *arguments = build()
        sizes = {"num_chains": CHAINS, "num_warmup": WARM_UP, "num_samples": DRAWS}
        kernel = numpyro.infer.NUTS(function)
        mcmc = numpyro.infer.MCMC(kernel, chain_method="sequential", progress_bar=False, **sizes)
        mcmc.run(jax.random.key(seed), *arguments, extra_fields=extra_fields)
        return az.from_numpyro(mcmc, **labels)

    return {"model": lambda: azm.Model.from_numpyro(*build()), "sample": sample}
