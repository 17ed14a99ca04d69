"""Running the Python examples of a Markdown page, in order."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run_examples(page):
    scope = {"__name__": __name__}
    for number, code in enumerate(examples(page), start=1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), scope)
