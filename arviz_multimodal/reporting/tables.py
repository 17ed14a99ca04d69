"""`table`: the DataFrame that a paper prints."""

from dataclasses import replace
from typing import Literal, cast

import pandas as pd
import xarray as xr

from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, get_variable
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.reporting.column_tables import column_table, with_top_entries
from arviz_multimodal.reporting.component_tables import (
    cluster_table,
    component_table,
    partition_table,
)
from arviz_multimodal.reporting.effect_tables import effect_table, is_effect
from arviz_multimodal.reporting.entry_tables import VARIANCES, entry_list, item_table
from arviz_multimodal.reporting.estimates import Shown, show
from arviz_multimodal.reporting.frame import Table, captioned
from arviz_multimodal.reporting.mode_tables import mode_table, orientation_table
from arviz_multimodal.reporting.plan import Topic, is_by_column, plan, topic_of
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import raw_variables
from arviz_multimodal.reporting.standardizing import Standardize, standardized
from arviz_multimodal.reporting.subsets import MAKERS, Mode, checked_mode

SOURCES = (*MAKERS, "modes", "orientations")
NOT_LOADINGS = "standardize= is for a table of loadings. Name those, or leave it out."
BESIDE = "Draw is the representative, exactly as sampled (chain {chain}, draw {draw})."


def table(
    result: Data,
    var_name: str | None = None,
    *,
    source: str | None = None,
    mode: int | Literal["all"] | None = None,
    prob: float | None = None,
    standardize: Standardize = False,
) -> pd.DataFrame:
    """The table that a paper prints, with your own labels.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, or from any call that adds groups; in memory or reloaded. Or what
        `prior_effect` returns, with no other argument.
    var_name : str, optional
        By default, the first role's: all of a mixture's parameters, or the loadings with the items'
        other parameters, and the caption names the rest. An allocation gives its clusters.
    source : {"aligned", "representative", "reweighted", "clusters", "modes", "orientations"}
        By default the aligned draws in their heaviest orientation, or the clusters if the result
        has them. ``"representative"`` is the unrotated draw, with intervals from the raw draws
        around it, and is the default for a result of `representative` alone.
    mode : int or "all", optional
        By default the heaviest, with a warning if another has some mass. ``"all"`` pools the
        modes by their masses.
    prob : float, optional
        Of the intervals. None is ArviZ's ``stats.ci_prob``. Their kind is its ``stats.ci_kind``.
    standardize : bool, float or str, default False
        Give loadings on the correlation scale. True takes the items' variances from the model, if
        a variable makes up those of ``observed_data``, and else from that data. A number, such as
        1.0 for a probit, or a variable's name gives the noise variance.

    Returns
    -------
    DataFrame
        A row for each component, cluster, item, mode or orientation. Components that have more
        than three entries of a parameter head the columns instead. Each quantity has the columns
        ``mean``, ``lower`` and ``upper``. Where the prior tells the copies apart, the
        representative stands beside the mean as ``draw``. Loadings also get communalities and
        variance explained. ``attrs`` holds ``reportable`` and ``reason``, as in `diagnose`, the
        ``source``, and a ``caption``, which is printed under the table. ``to_latex`` escapes
        names and rounds numbers, and ``to_latex(caption=True)`` includes that caption.

    See Also
    --------
    report : All of a result's tables and figures, on one page.
    diagnose : Why a table may or may not be reported.
    summarize_loadings : The same numbers as a Dataset, with a simultaneous region.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> azm.table(out, prob=0.9)["mu"].round(1).to_dict("index")["A"]
    {'mean': 9.7, 'lower': 9.3, 'upper': 10.2}
    """
    if is_effect(result):
        if standardize or any(each is not None for each in (var_name, source, mode, prob)):
            raise ValueError("The table of a prior's effect takes no other argument.")
        return effect_table(cast(xr.Dataset, result))
    opened, prob = Result.open(result), resolve_prob(prob)
    if source is not None:
        check_choice("source", source, SOURCES)
    opened.refuse_cut()
    if source not in ("modes", "orientations"):
        topic = topic_of(opened, var_name, source)
        return table_of(opened, topic, source, mode, prob, None, standardize)
    if standardize:
        raise ValueError(NOT_LOADINGS)
    if var_name is not None:
        get_variable(opened.raw, var_name)
    found = mode_table(opened, var_name) if source == "modes" else orientation_table(opened)
    if mode is None or mode == "all":
        return found
    return found[
        (found.index if source == "modes" else found["mode"]) == checked_mode(opened, mode)
    ]


def table_of(
    result: Result,
    topic: Topic,
    source: str | None,
    mode: Mode,
    prob: float,
    most_rows: int | None = None,
    standardize: Standardize = False,
) -> Table:
    """``most_rows`` leaves later items unread."""
    if standardize and topic.layout != "items":
        raise ValueError(NOT_LOADINGS)
    is_default = [topic] == plan(result)[:1]
    if topic.layout == "partition":
        found = partition_table(result, topic.name, source, mode)
        if is_default:
            found.attrs["caption"] = " ".join([found.attrs["caption"], *_not_shown(result, topic)])
        return found
    if standardize:  # the items' other variables would stay in their own units
        topic = replace(topic, names=topic.names[:1])
    if topic.layout == "components" and topic.is_whole and result.made("clusters"):
        # The clusters lack any parameter that has a symmetry of its own.
        held = tuple(name for name in topic.names if name in result.made("clusters"))
        topic = replace(topic, names=held) if held and source in (None, "clusters") else topic
    shown = show(result, *topic.names, source=source, mode=mode, prob=prob)
    beside, scale = shown.beside, ""
    if standardize:
        shown, scale = standardized(shown, topic.name, standardize)
        beside = beside and replace(beside, dataset=shown.dataset)
    frame, note = _laid_out(shown, topic, most_rows)
    note = f"{scale} {note.replace(VARIANCES, '')}".strip() if scale else note
    if beside:
        frame = _with_draw(frame, _laid_out(beside, topic, most_rows)[0])
        note = f"{BESIDE.format(**beside.where)} {note}".strip()
    if topic.is_whole and topic.layout == "components" and _is_turned(shown, topic):
        frame, top = with_top_entries(frame, shown, topic)
        note = f"{note} {top}".strip()
    rest = _not_shown(result, topic) if is_default else []
    return described(frame, shown, note, shown.columns_note(topic.name), *rest)


def _is_turned(shown: Shown, topic: Topic) -> bool:
    """Clusters, whose number is open and whose descriptions are words, always have a row each."""
    return shown.source != "clusters" and is_by_column(shown.result, topic)


def _not_shown(result: Result, topic: Topic) -> list[str]:
    """Sentences that name each variable of a role that the default table lacks."""
    draws, action, steps = result.raw, topic.action, result.aligning
    moved = [name for step in steps for name in (*step.subjects, *step.recomputed)]
    moved += [name for _, each in result.roles for name in each.follows] + result.allocations
    omitted = [name for step in steps for name in step.omits]
    counted = action.following("labels")[:1] if action and topic.layout == "components" else []
    raw = {name: made for name, made in raw_variables(result).items() if name not in topic.names}
    planned = (name for other in plan(result) for name in other.names)
    named = {*topic.names, *counted, *omitted, *raw}
    rest = [name for name in (*moved, *planned) if name not in named]
    is_open = topic.layout == "components" and not any(step.tested for step in steps)
    size = draws.sizes[action.name] if action and is_open else 0
    alike = [
        str(name)
        for name, variable in (draws.items() if size else ())
        if name not in (*moved, *raw, *omitted)
        and size in map(draws.sizes.get, event_dims(variable))
    ]
    sentences = {
        "In tables of their own, by name: {}.": rest,
        "Hidden behind their Deterministics: {}.": list(raw),
        "Left out, as they cannot follow the role: {}.": omitted,
        "With an axis of the same size, but outside the role: {}.": alike,
    }
    return [text.format(listing(dict.fromkeys(n))) for text, n in sentences.items() if n]


def _laid_out(shown: Shown, topic: Topic, most_rows: int | None) -> tuple[pd.DataFrame, str]:
    if _is_turned(shown, topic):
        return column_table(shown, topic)
    if topic.layout == "components":
        return (cluster_table if shown.source == "clusters" else component_table)(shown, topic)
    if topic.layout == "items":
        return item_table(shown, topic.names, most_rows)
    return entry_list(shown, topic.names, most_rows)


def _with_draw(frame: pd.DataFrame, one_draw: pd.DataFrame) -> pd.DataFrame:
    """After each column of means, the same column of the table of one draw."""
    draws = one_draw.loc[:, one_draw.columns.get_level_values(-1) == "draw"]
    means = (frame.columns.get_level_values(-1) == "mean").nonzero()[0]
    places = pd.Index([*range(frame.shape[1]), *(means + 0.5)])
    return pd.concat([frame, draws], axis=1).iloc[:, places.argsort()]


def described(frame: pd.DataFrame, shown: Shown, *notes: str) -> Table:
    facts = {"mode": shown.mode, "prob": shown.interval.prob}
    return captioned(frame, shown.source, shown.verdict, shown.caption, *notes, **facts)
