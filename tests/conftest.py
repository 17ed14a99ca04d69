import os
from pathlib import Path

import arviz as az
import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of real fits and of the R packages' answers."""
    folder = os.environ.get("ARVIZ_MULTIMODAL_REFERENCE")
    if not folder:
        pytest.skip("ARVIZ_MULTIMODAL_REFERENCE is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def fit(reference):
    """Open a reference fit by its letter, in the installed ArviZ's own container."""
    return lambda letter: az.from_netcdf(next(reference.glob(f"fits/{letter}_*.nc")))
