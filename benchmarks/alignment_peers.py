"""The tests' comparisons with the R packages' objectives, on cases too large for the suite.

Usage: ``pytest benchmarks/alignment_peers.py``, with ``ARVIZ_MULTIMODAL_REFERENCE`` set.
"""

import pytest

from tests.alignment import test_peers as peers
from tests.conftest import reference  # noqa: F401

pytestmark = peers.pytestmark


@pytest.mark.parametrize("name", ["mix_k5", "mix_k15"])
def test_relabelling(reference, name):  # noqa: F811
    peers.test_relabelling(reference, name)


@pytest.mark.parametrize("name", ["fa_p200_q10", "fa_overfit"])
def test_loadings(reference, name):  # noqa: F811
    peers.test_loadings(reference, name)
