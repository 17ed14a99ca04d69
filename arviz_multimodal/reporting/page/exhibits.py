"""The tables that a result calls for, in the order in which the page numbers them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd
import xarray as xr

from arviz_multimodal.errors import noting_warnings
from arviz_multimodal.reporting.effect_tables import effect_table
from arviz_multimodal.reporting.entry_tables import correlation_table
from arviz_multimodal.reporting.estimates import show
from arviz_multimodal.reporting.frame import Table
from arviz_multimodal.reporting.mode_tables import mode_table, orientation_table
from arviz_multimodal.reporting.plan import Topic, plan, views
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.tables import described, table_of
from arviz_multimodal.reporting.wording import Grid, grid_of, named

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
    has_draw: bool = False  # whether it shows the representative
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
        self.has_draw = "draw" in found.columns.get_level_values(-1)
        self.caption, self.grid = found.attrs["caption"], grid_of(found.iloc[rows])
        if len(found) > len(rows):
            more = ", and that of the reported draw" * (len(rows) > self.most_rows)
            self.caption += (
                f" Only the first {self.most_rows} of {len(found):,} rows are shown{more}."
            )


def exhibits_of(result: Result, prob: float) -> list[Exhibit]:
    planned = list(_planned(result, prob))
    planned = sorted(planned, key=lambda exhibit: exhibit.is_folded)[:MOST_TABLES]
    for number, exhibit in enumerate(planned, 1):
        exhibit.fill(number)
    return planned


def effect_exhibit(effect: xr.Dataset, number: int) -> Exhibit:
    title = f"What the prior did to {named([effect.attrs['var_name']])}"
    found = Exhibit(title, "azm.table(effect)", "prior_effect", partial(effect_table, effect))
    found.fill(number)
    return found


def _planned(result: Result, prob: float) -> Iterator[Exhibit]:
    if result.n_modes > 1:
        yield Exhibit("The modes", _call(source="modes"), "modes", partial(mode_table, result))
    if result.written("orientations"):
        call, make = _call(source="orientations"), partial(orientation_table, result)
        listed = Exhibit("The orientations", call, "orientations", make)
        own = result.written("representative").attrs.get("orientation", 0)
        yield replace(listed, most_rows=MOST_ORIENTATIONS, kept_row=own)
    for topic in plan(result):
        if topic.layout == "partition":
            yield from _partitions(result, topic, prob)
            continue
        for source, mode in views(result, topic):
            yield _exhibit(result, topic, source, mode, prob)
            if topic.is_chief and source == "aligned":
                yield from _correlations(result, topic.name, mode, prob)


def _call(*names: str, **options: object) -> str:
    given = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"azm.table({', '.join(['result', *map(repr, names), *given])})"


def _exhibit(result: Result, topic: Topic, source: str, mode: int | None, prob: float) -> Exhibit:
    title, is_folded, most_rows = named(topic.names), not topic.is_chief, MOST_ROWS
    names = [] if topic == plan(result)[0] else [topic.name]
    if topic.layout == "components":
        title = f"The {'clusters' if source == 'clusters' else 'components'} of {title}"
    elif topic.layout == "entries":
        title, most_rows = "The variables" if topic.is_chief else "Other variables", MOST_OTHERS
        is_folded &= sum(result.raw[name][0, 0].size for name in topic.names) > MOST_OTHERS

    def make() -> Table:
        some = replace(topic, names=topic.names[:MOST_OTHERS])
        is_cut = topic.layout == "entries" and some != topic
        found = table_of(result, some if is_cut else topic, source, mode, prob, most_rows)
        found.attrs["caption"] += f" Not shown: {named(topic.names[MOST_OTHERS:])}." * is_cut
        return found

    call, about = _call(*names, source=source, mode=mode, prob=prob), topic.name * topic.is_chief
    return Exhibit(_titled(title, source, mode), call, source, make, about, is_folded)


def _correlations(result: Result, name: str, mode: int | None, prob: float) -> Iterator[Exhibit]:
    def make(part: str) -> Table:
        shown = show(result, name, source="aligned", mode=mode, prob=prob)
        return described(correlation_table(shown, result.written("alignment")[part]), shown)

    for stored in result.alignments_of(name):
        if (part := f"{stored.action.name}_correlation") in stored.group:
            title = _titled(f"The correlations of the factors of {named([name])}", "", mode)
            yield Exhibit(title, f"result['alignment'][{part!r}]", "aligned", partial(make, part))


def _partitions(result: Result, topic: Topic, prob: float) -> Iterator[Exhibit]:
    name, by_mode = topic.name, topic.name in result.written("mode_estimates")
    source = "clusters" if by_mode or result.partition(name) else "representative"
    for mode in dict.fromkeys(mode if by_mode else None for _, mode in views(result, topic)):
        if mode is None and by_mode and result.n_modes > 1:  # the view of reweighted draws
            continue
        title = _titled(f"The clusters of {named([name])}", source, mode)
        make = partial(table_of, result, topic, source, mode, prob)
        kind = "partition" if source == "clusters" else source
        yield Exhibit(
            title, _call(name, source=source, mode=mode), kind, make, name, False, MOST_ROWS
        )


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
