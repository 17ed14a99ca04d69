"""The tables that a result calls for, in the order in which the page numbers them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.errors import noting_warnings
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.component_tables import fits_in_row, mixture_of
from arviz_multimodal.reporting.entry_tables import correlation_table, entry_list
from arviz_multimodal.reporting.estimates import called_for, show
from arviz_multimodal.reporting.frame import Table
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.tables import described, table_of
from arviz_multimodal.reporting.wording import Grid, grid_of, named

MOST_MODES = 3  # that get tables of their own
MOST_ROWS = 100  # of a table, and of each variable in one
MOST_ORIENTATIONS = 10
MOST_TABLES = 40
MOST_OTHERS = 20  # variables with no role, and entries of each


@dataclass
class Exhibit:
    """A table on the page. One that cannot be made has only the reason, as its caption."""

    title: str
    call: str  # that gives the user the whole table
    source: str  # as in `table`, or "partition"
    make: Callable[[], Table]
    about: str = ""  # the variable, if this is a role's chief table
    is_folded: bool = False
    most_rows: int = MOST_ROWS * 4
    kept_row: int = 0  # which is shown wherever it lies
    number: int = 0
    caption: str = ""
    grid: Grid | None = None
    warnings: dict[str, str] = field(default_factory=dict)

    def fill(self, number: int) -> None:
        self.number = number
        try:
            with noting_warnings(self.warnings):
                found = self.make()
        except ValueError as error:
            self.caption = f"This table could not be made. {error}"
            return
        rows = [row for row in range(len(found)) if row < self.most_rows or row == self.kept_row]
        self.caption, self.grid = found.attrs["caption"], grid_of(found.iloc[rows])
        if len(found) > len(rows):
            more = ", and that of the reported draw" * (len(rows) > self.most_rows)
            self.caption += (
                f" Only the first {self.most_rows} of {len(found):,} rows are shown{more}."
            )


def exhibits_of(result: Result, prob: float) -> list[Exhibit]:
    planned = list(_Planner(result, prob).all())
    planned = sorted(planned, key=lambda exhibit: exhibit.is_folded)[:MOST_TABLES]
    for number, exhibit in enumerate(planned, 1):
        exhibit.fill(number)
    return planned


class _Planner:
    def __init__(self, result: Result, prob: float) -> None:
        self.result, self.prob = result, prob
        self.numeric = numeric_variables(result.raw)
        self.labels = {name for step in result.steps for name in step.partitions}
        several = range(min(result.n_modes, MOST_MODES))
        self.modes: list[int | None] = [*several] if result.n_modes > 1 else [None]
        self.covered = set(self.labels)

    def all(self) -> Iterator[Exhibit]:
        result = self.result
        if result.n_modes > 1:
            yield self.exhibit("The modes", None, "modes")
        if result.written("orientations"):
            listed = self.exhibit("The orientations", None, "orientations")
            listed.most_rows = MOST_ORIENTATIONS
            listed.kept_row = result.written("representative").attrs.get("orientation", 0)
            yield listed
        plain = [
            subject
            for step in result.steps
            for subject in step.role.get("subjects", step.subjects * step.is_alignment)
            if isinstance(subject, str) and not result.alignments_of(subject)
        ]
        for name in [*(stored.action.lead for stored in result.alignments), *plain]:
            yield from self.of_variable(name, is_chief=True)
        yield from self.partitions()
        for stored in result.alignments:
            for name in stored.action.follows:
                yield from self.of_variable(name, is_chief=False)
        yield from self.others()

    def exhibit(
        self, title: str, name: str | None, source: str, mode: int | None = None, lead: str = ""
    ) -> Exhibit:
        arguments = ["result", *([] if name is None else [repr(name)]), f"source={source!r}"]
        arguments += [] if mode is None else [f"mode={mode}"]
        arguments += [] if source in ("modes", "orientations") else [f"prob={self.prob:g}"]
        make = partial(table_of, self.result, name, source, mode, self.prob, MOST_ROWS, lead)
        return Exhibit(
            _titled(title, source, mode), f"azm.table({', '.join(arguments)})", source, make
        )

    def views(self, name: str) -> Iterator[tuple[str, int | None]]:
        """Reweighted draws span the modes, whose own tables then still say what each is like."""
        if called_for(self.result, name) == "reweighted":
            yield "reweighted", None
        for mode in self.modes:
            yield called_for(self.result, name, mode or 0), mode

    def of_variable(self, name: str, *, is_chief: bool) -> Iterator[Exhibit]:
        result, mixture = self.result, mixture_of(self.result, name)
        in_rows = [
            other
            for other in (mixture.action.follows if mixture else ())
            if other not in self.covered and mixture and fits_in_row(result, mixture.action, other)
        ]
        if is_chief and mixture and in_rows:
            self.covered.update(in_rows)
            for source, mode in self.views(in_rows[0]):
                kind = "clusters" if source == "clusters" else "components"
                found = self.exhibit(f"The {kind} of {named(in_rows)}", None, source, mode, name)
                if name != result.lead:  # only the first role's table needs no name
                    found.call = self.exhibit("", in_rows[0], source, mode).call
                found.about = in_rows[0]
                yield found
        if name in self.covered or name not in self.numeric:
            return
        if not (is_chief or event_dims(result.raw[name])):
            return
        self.covered.add(name)
        for source, mode in self.views(name):
            found = self.exhibit(named([name]), name, source, mode)
            found.about, found.is_folded = name * is_chief, not is_chief
            yield found
            if is_chief and source == "aligned":
                yield from self.correlations(name, mode)

    def correlations(self, name: str, mode: int | None) -> Iterator[Exhibit]:
        def make(part: str) -> Table:
            shown = show(self.result, name, "aligned", mode, self.prob)
            return described(
                correlation_table(shown, self.result.written("alignment")[part]), shown
            )

        for stored in self.result.alignments_of(name):
            if (part := f"{stored.action.name}_correlation") in stored.group:
                title = _titled(f"The correlations of the factors of {named([name])}", "", mode)
                yield Exhibit(
                    title, f"result['alignment'][{part!r}]", "aligned", partial(make, part)
                )

    def partitions(self) -> Iterator[Exhibit]:
        """Those whose clusters have no table with their parameters."""
        result = self.result
        names = [step.name for step in result.steps if step.summarizer == "partition"]
        by_mode = [name for name in self.labels if name in result.written("mode_estimates")]
        if not (names or by_mode) and (step := result.step("representative")):
            for name in step.partitions:
                found = self.exhibit(f"The clusters of {named([name])}", name, "representative")
                found.about = name
                yield found
        for name in names or sorted(by_mode):
            if mixture_of(result, name) and result.made("clusters"):
                continue
            for mode in self.modes if name in by_mode else [None]:
                found = self.exhibit(f"The clusters of {named([name])}", name, "clusters", mode)
                found.source, found.about, found.most_rows = "partition", name, MOST_ROWS
                yield found

    def others(self) -> Iterator[Exhibit]:
        """The variables with no role, from the same draws as the chief table."""
        result = self.result
        left_out = {name for step in result.steps for name in (*step.omits, *step.overlooked)}
        names = [name for name in self.numeric if name not in self.covered | left_out]
        has_chief = bool(self.covered - self.labels)
        if not names or not (result.made("aligned") or result.n_modes or has_chief):
            return
        for source, mode in self.views(result.lead):
            source = "aligned" if source == "clusters" else source
            title = _titled("Other variables" if self.covered else "The variables", source, mode)
            call = self.exhibit("", names[0], source, mode).call
            found = Exhibit(title, call, source, partial(self.listed, names, source, mode))
            found.about = "" if self.covered else names[0]
            found.is_folded = (
                has_chief and sum(result.raw[n][0, 0].size for n in names) > MOST_OTHERS
            )
            yield found

    def listed(self, names: list[str], source: str, mode: int | None) -> Table:
        held = self.result.made(source) or self.result.raw
        names = [name for name in names if name in held]
        first = self.result.lead if self.result.lead in held else names[0]
        shown = show(self.result, first, source, mode, self.prob)
        frame, note = entry_list(shown, names[:MOST_OTHERS], MOST_OTHERS)
        rest = f"Not shown: {named(names[MOST_OTHERS:])}." if names[MOST_OTHERS:] else ""
        return described(frame, shown, note, rest)


def _titled(title: str, source: str, mode: int | None) -> str:
    view = {"representative": ", in one draw as sampled", "reweighted": ", reweighted"}
    return title + view.get(source, "") + ("" if mode is None else f", in mode {mode}")


def convergence_grid(diagnosis: pd.DataFrame) -> Grid:
    sizes = ["–" if pd.isna(size) else round(size) for size in diagnosis["ess_bulk"]]
    columns = {
        "R-hat as sampled": diagnosis["r_hat_raw"],
        "R-hat": diagnosis["r_hat"],
        "bulk ESS": pd.Series(sizes, diagnosis.index, object),
        "verdict": diagnosis["verdict"].str.replace("_", " "),
        "basis": diagnosis["basis"],
        "note": diagnosis["note"],
    }
    return grid_of(pd.DataFrame(columns).head(MOST_ROWS))
