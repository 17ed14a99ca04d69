import warnings

import pytest

from tests.pages import ROOT, run_examples


def test_recipes_run():
    with warnings.catch_warnings(action="ignore"):  # the samplers' own
        pytest.importorskip("pymc")
        pytest.importorskip("numpyro")
        run_examples(ROOT / "docs/recipes.md")
