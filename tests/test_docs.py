import inspect
import json
import re

import pytest

import arviz_multimodal as azm
from tests.pages import ROOT, broken_links, examples, prose, run_examples

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# The recipes sample their own models, so they run with the live tests.
WITH_EXAMPLES = [page for page in PAGES if examples(page) and page.name != "recipes.md"]
FUNCTIONS = [name for name in azm.__all__ if inspect.isfunction(getattr(azm, name))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_a_wrong_printed_value_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match=r"line 6(.|\n)*Got:\s+2"):
        run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(prose(page), page) == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebooks_links_lead_somewhere(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    text = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    assert broken_links(text, path) == []


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Is `x` here?\n\n[a](#is-x-here) [b](page.md#gone) [c](gone.md)\n")
    assert broken_links(prose(page), page) == ["page.md#gone", "gone.md"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_an_example_and_is_in_the_reference(name):
    assert ">>> " in getattr(azm, name).__doc__
    assert f"`{name}(" in (ROOT / "docs/reference.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_points_to_related_ones(name):
    section = re.search(r"See Also\n-+\n(.*?)\n\n", inspect.getdoc(getattr(azm, name)), re.S)
    assert section
    entries = re.findall(r"^(\w[\w., ]*?)(?: :|$)", section[1], re.M)
    related = {other.split(".")[0] for entry in entries for other in entry.split(", ")}
    assert related and related <= {*azm.__all__, "arviz"} - {name}
