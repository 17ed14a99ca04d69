import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm

USING = ["relabel", "similarity", "partition", "credible_ball"]


@pytest.fixture(scope="session")
def galaxies():
    """Its clusters 0, 1 and 2 are the components B, A and C."""
    fit = azm.load_example("galaxies")
    return azm.summarize(fit, azm.Components("component", allocation="z"), using=USING)


@pytest.fixture(scope="session")
def wine():
    return azm.align_loadings(
        azm.load_example("wine"), "W", "factor", symmetry="rotation", linked="F"
    )


@pytest.fixture(scope="session")
def noisy_labels():
    """Draws of 30 items in shuffled clusters of 15, 10 and 5, each misplaced now and then."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat([0, 1, 2], [15, 10, 5]))
    z = np.where(rng.random((2, 50, 30)) < 0.1, rng.integers(4, size=(2, 50, 30)), truth)
    names = [f"i{item}" for item in range(30)]
    return xr.Dataset({"z": (("chain", "draw", "obs"), z)}, {"obs": names})


@pytest.fixture(scope="session")
def ticks():
    """The texts along an axis, as they are drawn."""

    def texts(axis):
        axis.axes.figure.set_layout_engine("none")  # which takes most of a drawing's time
        axis.axes.figure.draw_without_rendering()
        return [label.get_text() for label in axis.get_ticklabels()]

    return texts


@pytest.fixture(scope="session")
def as_tree():
    return lambda data: data.copy() if isinstance(data, xr.DataTree) else data.to_datatree()
