"""How often `suggest_roles` proposes a symmetry for real fits of models that have none.

Usage: ``python -m benchmarks.suggestion FOLDER``, where the folder keeps the fits of `mode_fits`.
"""

import sys
from collections import defaultdict
from functools import cache, partial

import jax
import numpy as np
import numpyro
import pymc as pm

import arviz_multimodal as azm
from benchmarks import mode_fits


@cache
def model_of(name):
    build, rng = getattr(mode_fits, name), partial(np.random.default_rng, 0)
    if build in mode_fits.SAMPLERS[mode_fits.pymc_fits]:
        with pm.Model() as model:
            build(pm, rng())
        return azm.Model.from_pymc(model)
    return azm.Model.from_numpyro(lambda: build(numpyro, numpyro.distributions, jax.numpy, rng()))


if __name__ == "__main__":
    found = defaultdict(list)
    for name, path in mode_fits.cached_fits(sys.argv[1]):
        fit = dict(np.load(path))
        for basis, model in {"draws": None, "model": model_of(name)}.items():
            roles = azm.suggest_roles(fit, model=model, progressbar=False)
            found[basis].append(bool(roles or roles.questions))
            if found[basis][-1]:
                print(path.stem, f"from the {basis}:", roles.evidence(), flush=True)
    for basis, wrong in found.items():
        print(f"From the {basis}: {sum(wrong)} of {len(wrong)} fits got a role or a question.")
