import os
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest

from arviz_multimodal.data.files import as_native, load_tree

# These run only when named. The first are slow, and pymc-extras holds PyMC to an older release.
collect_ignore = ["live", "live/test_pymc_extras.py"]


@pytest.fixture(scope="session")
def reference():
    """The folder of real fits and of the R packages' answers."""
    folder = os.environ.get("ARVIZ_MULTIMODAL_REFERENCE")
    if not folder:
        pytest.skip("ARVIZ_MULTIMODAL_REFERENCE is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def fit(reference):
    """A copy of a reference fit, by its letter, in the installed ArviZ's own container."""
    read = cache(lambda letter: as_native(load_tree(next(reference.glob(f"fits/{letter}_*.nc")))))
    return lambda letter: deepcopy(read(letter))
