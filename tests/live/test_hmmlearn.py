import numpy as np
from hmmlearn.hmm import GaussianHMM

from tests.mixtures.test_hidden_states import DRAWS, states


def test_a_long_sequence_agrees_with_hmmlearn():
    model = GaussianHMM(3)
    y, draw = np.random.default_rng(0).normal(2, 3, 3000), DRAWS.isel(chain=0, draw=1)
    model.startprob_, model.transmat_ = draw.start.values, draw.P.values
    model.means_, model.covars_ = draw.mu.values[:, None], np.ones((3, 1))
    found = states(y, initial="start")[0, 1]
    np.testing.assert_array_equal(states(y[:, None], initial="start")[0, 1], found)
    np.testing.assert_allclose(found, model.predict_proba(y[:, None]), atol=1e-9)
