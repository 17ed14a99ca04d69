"""Running the examples of a Markdown page in order, and finding its links and anchors.

A ``python`` block only has to run. A ``pycon`` block is a doctest, so what it shows is checked.
"""

import doctest
import re
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def examples(page):
    """Each example's language, code and first line."""
    text = page.read_text(encoding="utf-8")
    return [
        (block[1], block[2], text.count("\n", 0, block.start(2)))
        for block in BLOCK.finditer(text)
        if block[1] in ("python", "pycon")
    ]


def run_examples(page):
    scope = {"__name__": __name__}
    # Otherwise pandas fits a table to the terminal.
    with pd.option_context("display.width", 120, "display.max_columns", None):
        for language, code, line in examples(page):
            if language == "python":
                exec(compile("\n" * line + code, page, "exec"), scope)
            else:
                check_session(code, scope, page, line)


def check_session(code, scope, page, line):
    session = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
    assert session.examples, f"{page.name}, line {line}: a pycon block has no prompt"
    session.globs = scope  # and not the copy that doctest would make
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    failures = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
    runner.run(session, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(text, page):
    """The relative links in a page's text whose file or heading does not exist."""
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken
