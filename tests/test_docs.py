import inspect
import re

import pytest

import arviz_multimodal as azm
from tests.pages import ROOT, examples, run_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The recipes sample their own models, so they run with the live tests.
WITH_EXAMPLES = [page for page in PAGES if examples(page) and page.name != "recipes.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", [n for n in azm.__all__ if inspect.isfunction(getattr(azm, n))])
def test_a_public_function_has_an_example_and_is_in_the_reference(name):
    assert ">>> " in getattr(azm, name).__doc__
    assert f"`{name}(" in (ROOT / "docs/reference.md").read_text(encoding="utf-8")
