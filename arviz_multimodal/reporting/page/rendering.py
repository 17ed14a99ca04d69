"""`report`: the page itself."""

import base64
import io
import os
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import xarray as xr

from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.files import check_writable, whole_or_nothing
from arviz_multimodal.data.probability import Interval, resolve_interval
from arviz_multimodal.errors import noting_warnings, silenced
from arviz_multimodal.reporting.effect_tables import METHOD, findings_of, is_effect
from arviz_multimodal.reporting.frame import NOT_MATHS
from arviz_multimodal.reporting.page.exhibits import convergence_grid, effect_exhibit, exhibits_of
from arviz_multimodal.reporting.page.findings import Findings, Point
from arviz_multimodal.reporting.page.methods import methods_paragraph
from arviz_multimodal.reporting.page.references import cited_in
from arviz_multimodal.reporting.page.sections import as_plain_text, verdict_of
from arviz_multimodal.reporting.plots.figures import Planned, figures_for
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import R_HAT_LIMIT

if TYPE_CHECKING:
    from jinja2 import Template

DPI, SHOWN_DPI = 130, 90
MOST_FIGURES = 10
FIGURE_BYTES = 3_500_000  # for all of them, so that the page stays under 5 MB
ONE_AT_A_TIME = threading.Lock()  # pyplot's figures, and the warning filters, are the process's


class Report(str):
    """A whole HTML document. A notebook shows the page, and a console the verdict."""

    verdict: str
    methods: str
    _fragment: str

    def _repr_html_(self) -> str:
        return self._fragment

    def __repr__(self) -> str:
        return self.verdict


class Picture(NamedTuple):
    caption: str
    png: str = ""  # in base 64; empty if the caption says why there is none
    width: int = 0


def report(
    result: Data,
    path: str | os.PathLike[str] | None = None,
    *,
    prob: float | None = None,
    effect: xr.Dataset | None = None,
) -> Report:
    """One page with the verdict in plain words, the tables and figures, and a methods paragraph.

    The page needs no network and no script. It is made from the result alone, so a reloaded file
    gives the same page.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, or from any call that adds groups.
    path : str or Path, optional
        An HTML file to write, whole or not at all.
    prob : float, optional
        As in `table`.
    effect : Dataset, optional
        From `prior_effect`, for a section and a table on what the prior did.

    Returns
    -------
    str
        The HTML document, as a string that shows itself in a notebook. Its attributes ``verdict``
        and ``methods`` hold those parts as plain text.

    See Also
    --------
    table : Each of the page's tables, as a DataFrame.
    diagnose : The verdict, variable by variable.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 200))
    >>> azm.report(azm.modes({"x": x})).verdict.splitlines()[0]
    'The chains agree, and show one mode.'
    """
    interval, found = resolve_interval(prob), Result.open(result)
    found.refuse_cut()
    if effect is not None and not is_effect(effect):
        raise ValueError("effect must be what prior_effect returns.")
    if path is not None:
        _check_replaceable(Path(path).expanduser())
    with ONE_AT_A_TIME:
        page = _page(found, interval, effect)
    if path is not None:
        with whole_or_nothing(Path(path)) as unfinished:
            unfinished.write_text(page, encoding="utf-8", errors="replace")
    return page


def _check_replaceable(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if not DOCUMENT.encode().startswith(file.read(len("<!DOCTYPE html>"))):
                raise ValueError(f"The report would replace {path}. Name an HTML file.")


def _page(found: Result, interval: Interval, effect: xr.Dataset | None) -> Report:
    with silenced():  # the page has the warnings
        exhibits = exhibits_of(found, interval.prob)
        findings = Findings(found, exhibits)
        said = [message for exhibit in exhibits for message in exhibit.warnings]
        pictures = _pictures(figures_for(found, interval.prob), said)
    sections, diagnosis = verdict_of(findings), findings.rows
    has_r_hat = diagnosis["r_hat"].notna().any() and not found.is_resampled
    sources = {each.source for each in exhibits} | {"draw" for each in exhibits if each.has_draw}
    methods = methods_paragraph(found, sources, interval, has_r_hat)
    if effect is not None:
        sections["What the prior did"] = list(map(Point, findings_of(effect)))
        methods += f" {METHOD}" * (not effect.attrs["reason"])
        exhibits = [*exhibits, effect_exhibit(effect, len(exhibits) + 1)]
    references = cited_in(methods)
    fragment = _template().render(
        headline=findings.headline,
        sections=sections,
        exhibits=exhibits,
        pictures=pictures,
        convergence=convergence_grid(diagnosis),
        r_hat_limit=R_HAT_LIMIT,
        methods=methods,
        references=references,
        not_maths=NOT_MATHS,
    )
    page = Report(DOCUMENT.format(fragment))
    page.verdict = as_plain_text(findings.headline.text, sections)
    page.methods, page._fragment = "\n\n".join([methods, *references]), fragment
    return page


DOCUMENT = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Posterior report</title>
</head>
<body>
{}
</body>
</html>
"""


@cache
def _template() -> "Template":
    import jinja2

    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, **options)


def _pictures(planned: list[Planned], said: list[str]) -> list[Picture]:
    """Each figure's caption gains its warnings, unless a table has ``said`` them."""
    pictures, room = [], FIGURE_BYTES
    for number, each in enumerate(planned):
        noted: dict[str, str] = {}
        try:
            with noting_warnings(noted):
                png, width = _drawn(each) if number < MOST_FIGURES else ("", 0)
        except ValueError as error:
            pictures.append(Picture(f"{each.caption} This figure could not be drawn. {error}"))
            continue
        if 0 < len(png) <= room:
            notes = [message for message in noted if message not in said]
            pictures.append(Picture(" ".join([each.caption, *notes]), png, width))
            room -= len(png)
        else:
            pictures.append(Picture(f"{each.caption} It is left out, to keep the page small."))
    return pictures


def _drawn(planned: Planned) -> tuple[str, int]:
    import matplotlib.pyplot as plt

    were_open, file = {*plt.get_fignums()}, io.BytesIO()
    try:
        with plt.ioff():
            planned.draw().savefig(file, format="png", dpi=DPI, bbox_inches="tight")
    finally:
        for number in {*plt.get_fignums()} - were_open:
            plt.close(number)
    pixels = int.from_bytes(file.getvalue()[16:20])  # where a PNG's header gives its width
    return base64.b64encode(file.getvalue()).decode(), pixels * SHOWN_DPI // DPI
