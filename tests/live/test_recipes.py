import warnings

from tests.pages import ROOT, run_examples


def test_recipes_run():
    with warnings.catch_warnings(action="ignore"):  # the samplers' own
        run_examples(ROOT / "docs/recipes.md")
