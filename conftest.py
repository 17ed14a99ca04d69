"""What the tests and the docstring examples share."""

import matplotlib
import numpy as np
import pytest

import arviz_multimodal as azm

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _example_namespace(doctest_namespace):
    doctest_namespace.update(azm=azm, np=np)
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
