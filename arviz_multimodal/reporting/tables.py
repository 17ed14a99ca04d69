"""`table`: the DataFrame that a paper prints."""

import pandas as pd

from arviz_multimodal.action import Action
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import get_variable
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import check_choice
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.component_tables import (
    cluster_table,
    clustered_action,
    component_table,
    explained,
    fits_in_row,
    labels_of_draw,
    mixture_of,
    partition_facts,
    partition_step,
    sizes_of,
)
from arviz_multimodal.reporting.entry_tables import entry_list, entry_table
from arviz_multimodal.reporting.estimates import MAKERS, Shown, chosen_mode, show
from arviz_multimodal.reporting.frame import Table, captioned
from arviz_multimodal.reporting.mode_tables import mode_table, orientation_table
from arviz_multimodal.reporting.raw_columns import columns_note
from arviz_multimodal.reporting.result import Result

SOURCES = (*MAKERS, "modes", "orientations")


def table(
    result: Data,
    var_name: str | None = None,
    *,
    source: str | None = None,
    mode: int | None = None,
    prob: float | None = None,
) -> pd.DataFrame:
    """The table that a paper prints, with your own labels.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, or from any call that adds groups; in memory or reloaded.
    var_name : str, optional
        By default, the first role's: all of a mixture's parameters, the loadings, and so on. An
        allocation gives its partition's clusters.
    source : {"aligned", "representative", "reweighted", "clusters", "modes", "orientations"}
        ``"representative"`` is the unrotated draw, with intervals from its mode. None picks the
        one that the result calls for, and the caption says which.
    mode : int, optional
        Of several modes, mode 0 is shown unless you name one, and a warning says so.
    prob : float, optional
        Of the equal-tailed intervals. None is ArviZ's ``stats.ci_prob``.

    Returns
    -------
    DataFrame
        A row for each component, cluster, item, mode or orientation. Each quantity has the
        columns ``mean`` (or ``draw``, for the unrotated draw), ``lower`` and ``upper``. Loadings
        also get communalities and variance explained. ``attrs`` holds the ``source`` and a
        ``caption``, which is printed under the table. ``to_latex`` escapes names and rounds
        numbers, and ``to_latex(caption=True)`` includes that caption.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> azm.table(out, prob=0.9)["mu"].round(1).to_dict("index")["A"]
    {'mean': 9.7, 'lower': 9.3, 'upper': 10.2}
    """
    return table_of(Result(result), var_name, source, mode, resolve_prob(prob))


def table_of(
    result: Result,
    var_name: str | None,
    source: str | None,
    mode: int | None,
    prob: float,
    most_rows: int | None = None,
    lead: str | None = None,
) -> Table:
    """``most_rows`` leaves later items unread. With no name, it is the table of ``lead``'s role."""
    if source is not None:
        check_choice("source", source, SOURCES)
    result.refuse_cut()
    is_unnamed = var_name is None and not any(step.subjects for step in result.steps)
    if is_unnamed and source is None and mode is None and result.n_modes > 1:
        source = "reweighted" if result.made("reweighted") else "modes"
    if source in ("modes", "orientations"):
        return _masses(result, var_name, source, mode, prob)
    name = (lead or result.lead) if var_name is None else var_name
    mixture, clustered = mixture_of(result, name), clustered_action(result, name)
    if clustered and (source == "clusters" or not (source or mixture)):
        held = [each for each in (name, *clustered.follows) if each in result.made("clusters")]
        if held and (name in held or clustered.follows[name] == "labels" or var_name is None):
            shown = show(result, held[0], "clusters", mode, prob)
            frame, note = cluster_table(shown, clustered, var_name)
            return described(frame, shown, note)
    if _is_of_partition(result, name, source, is_named=var_name is not None):
        return _partition(result, name, source, mode, prob)
    if mixture and mixture.action.follows[name] == "labels":  # which the clusters' draws lack
        name = mixture.action.lead
    shown = show(result, name, source, mode, prob)
    if is_unnamed:
        frame, note = entry_list(shown, numeric_variables(shown.dataset), most_rows)
    elif mixture and shown.source == "clusters":
        frame, note = cluster_table(shown, mixture.action, var_name)
    elif mixture and _is_by_component(result, mixture.action, var_name):
        frame, note = component_table(shown, mixture, var_name)
    else:
        frame, note = entry_table(shown, name, most_rows)
    return described(frame, shown, note, columns_note(shown, name))


def described(frame: pd.DataFrame, shown: Shown, *notes: str) -> Table:
    return captioned(frame, shown.source, shown.caption, *notes, mode=shown.mode, prob=shown.prob)


def _masses(
    result: Result, var_name: str | None, source: str, mode: int | None, prob: float
) -> Table:
    if var_name is not None:
        get_variable(result.raw, var_name)
    found = mode_table(result, var_name, prob) if source == "modes" else orientation_table(result)
    if mode is None:
        return found
    return found[(found.index if source == "modes" else found["mode"]) == chosen_mode(result, mode)]


def _is_by_component(result: Result, action: Action, var_name: str | None) -> bool:
    names = action.follows if var_name is None else [var_name]
    return any(action.follows[n] == "labels" or fits_in_row(result, action, n) for n in names)


def _is_of_partition(result: Result, name: str, source: str | None, *, is_named: bool) -> bool:
    step, mixture = partition_step(result, name), mixture_of(result, name)
    if mixture is None:
        return bool(step) or any(name in each.partitions for each in result.steps)
    is_asked = source == "clusters" or (source is None and is_named and bool(step))
    return is_asked and bool(step) and not result.made("clusters")


def _partition(
    result: Result, name: str, source: str | None, mode: int | None, prob: float
) -> Table:
    step, estimates = partition_step(result, name), result.written("mode_estimates")
    has_estimate = step is not None or name in estimates
    if source == "representative" or (source is None and not has_estimate):
        shown = show(result, name, "representative", mode, prob)
        caption = "The clusters of one draw exactly as sampled (chain {chain}, draw {draw})."
        frame = sizes_of(labels_of_draw(shown, name))
        return captioned(frame, shown.source, caption.format(**shown.where), mode=shown.mode)
    if source not in (None, "clusters") or not has_estimate:
        raise ValueError(
            f"{name!r} holds cluster labels, which have no mean. Its table is that of "
            f"source='clusters', after partition or summarize, or of source='representative'."
        )
    if name in estimates and (step is None or result.n_modes > 1):
        mode = chosen_mode(result, mode)
        caption = (
            f"The clusters of the best partition of {name!r} in mode {mode} of {result.n_modes}."
        )
        return captioned(sizes_of(estimates[name].values[mode]), "clusters", caption, mode=mode)
    if mode is not None and chosen_mode(result, mode) is not None and result.n_modes > 1:
        raise ValueError(f"The modes are not those of {name!r}, so it has no partition for each.")
    assert step is not None
    facts, loss = partition_facts(result, step), step.options["loss"]
    caption = f"The clusters of the estimated partition of {step.subjects[0]!r} (loss {loss!r})."
    return captioned(facts, "clusters", caption, explained(facts), mode=mode)
