"""One item in far larger units decides no role's alignment."""

import numpy as np
import pytest

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.roles import planted

ROLES = {
    "signs and order": azm.Loadings("W", "k", symmetry="signed_permutation"),
    "rotation": azm.Loadings("W", "k", symmetry="rotation"),
    "components": azm.Components("k"),
    "positions": azm.Positions("W", "item", "k"),
    "scaled positions": azm.Positions("W", "item", "k", scale=True),
    "scale": azm.Factorization(["H", "W"], "k", symmetry="scale"),
    "linear": azm.Factorization(["H", "W"], "k", symmetry="linear"),
}


def draws(units, role):
    rng = np.random.default_rng(0)
    W = planted.around(rng, np.tile(np.diag([0.9, 0.8, 0.7]), (4, 1)), 0.05)
    W[:, :, 0] *= units
    H = planted.around(rng, np.linalg.qr(rng.normal(size=(20, 3))).Q, 0.01)
    found = planted.dataset(W=(("item", "k"), W), H=(("obs", "k"), H))
    return found[role.variables(found)]


@pytest.mark.parametrize("role", ROLES.values(), ids=ROLES)
def test_the_other_items_are_as_precise_as_without_it(role):
    def spread(units):
        out = azm.summarize(draws(units, role), role, using=role.aligner)
        others = syn.aligned(out).W.isel(item=slice(1, None))
        return float((others.var(syn.SAMPLE).sum() / others.var("item").mean()) ** 0.5)

    assert spread(1e4) == pytest.approx(spread(1), rel=0.1)


def test_a_rotation_that_it_does_decide_says_so():
    role = azm.Loadings("W", "k", symmetry="rotation", rotation="quartimax")
    with pytest.warns(azm.MultimodalWarning, match="of '0' are up to .* pass normalize=True"):
        azm.summarize(draws(100, role), role, using=role.aligner)
