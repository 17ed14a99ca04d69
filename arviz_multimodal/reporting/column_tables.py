"""Tables with a column for each component or unit: items by classes, transitions, top words."""

from typing import Any

import numpy as np
import pandas as pd

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, is_unnamed_dim
from arviz_multimodal.reporting.component_tables import (
    DESCRIPTION,
    TRANSITION,
    component_sizes,
    own_head,
    presence_of,
    relabelling_of,
    size_note,
    whole_draws,
)
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.frame import cells, index_along, two_levels, with_intervals
from arviz_multimodal.reporting.plan import TOP_ENTRIES, Topic, is_long_simplex
from arviz_multimodal.reporting.shapes import axis_index, item_dims, transition_axes
from arviz_multimodal.reporting.wording import label_text


def column_table(shown: Shown, topic: Topic) -> tuple[pd.DataFrame, str]:
    """One variable by its own dims, or all of a role's under their names; and a caption."""
    stored = relabelling_of(shown, topic)
    action, notes = stored.action, []
    columns = axis_index(shown.dataset, action, topic.layout)
    blocks = {name: _block(shown, action, name, columns) for name in topic.names}
    if not topic.is_whole:
        (block,) = blocks.values()
        is_from = transition_axes(shown.dataset[topic.name], action) is not None
        return block.rename_axis(columns=["to" if is_from else columns.name, None]), ""
    facts, blank = {}, pd.Index([""])
    for name in (name for name in action.following("labels")[:1] if name in shown.dataset):
        sizes = cells(shown.summary_of(component_sizes(shown, stored, name)), [])
        facts[own_head("size", topic.names)] = with_intervals(shown, sizes, blank, columns)
        notes.append(size_note(name))
    if (presence := presence_of(shown, action, topic.names)) is not None:
        shares = np.c_[presence, np.full((len(presence), 2), np.nan)]
        facts[own_head("presence", topic.names)] = with_intervals(shown, shares, blank, columns)
        notes.append(DESCRIPTION["presence"])
    for name, block in blocks.items():
        is_from = transition_axes(shown.dataset[name], action) is not None
        labels = [_entry(block.index.names, label) for label in block.index]
        blocks[name] = block.set_axis(labels) if is_from or block.index.nlevels > 1 else block
        notes += [TRANSITION.format(name)] * is_from
    # A class's share heads its column, as it does in print.
    ordered = dict(sorted(blocks.items(), key=lambda pair: list(pair[1].index) != [""]))
    frame = pd.concat(facts | ordered, names=["parameter", "entry"])
    return frame.rename_axis(columns=[columns.name, None]), " ".join(notes)


def _entry(dims: list[str], label: Any) -> str:
    parts = zip(dims, label if len(dims) > 1 else [label], strict=True)
    return ", ".join("from " * (dim == "from") + label_text(part) for dim, part in parts)


def _block(shown: Shown, action: Action, name: str, columns: pd.Index) -> pd.DataFrame:
    draws, _ = whole_draws(shown, action, name)
    dims, summary = event_dims(draws), shown.summary_of(draws, shown.result.period(name))
    axes = [axis for axis, dim in enumerate(dims) if dim in action.dims]
    start, across = transition_axes(shown.dataset[name], action) or (None, axes[-1])
    values = np.moveaxis(cells(summary, []).reshape(*draws.shape[1:], -1), across, -2)
    levels = [
        columns.rename("from" if axis == start else columns.name if is_unnamed_dim(dim) else dim)
        if axis in axes
        else index_along(draws, [dim])
        for axis, dim in enumerate(dims)
        if axis != across
    ]
    index = pd.MultiIndex.from_product(levels) if levels[1:] else next(iter(levels), pd.Index([""]))
    return with_intervals(shown, values, index, columns)


def with_top_entries(frame: pd.DataFrame, shown: Shown, topic: Topic) -> tuple[pd.DataFrame, str]:
    """Of a distribution over many words, only each column's most probable, with their labels."""
    action, dataset = topic.action, shown.dataset
    assert action is not None
    long = [name for name in topic.names if is_long_simplex(dataset[name], action)]
    if not long:
        return frame, ""
    dim = item_dims(dataset[long[0]], action)[0]
    noun = "entry" if is_unnamed_dim(dim) or long[1:] else dim
    width = frame.shape[1] // dataset.sizes[action.dims[0]]
    parts = []
    for start in range(0, frame.shape[1], width):
        column = frame.iloc[:, start : start + width]
        (head, _), blocks = column.columns[0], {}
        for name in column.index.unique("parameter"):
            block = column.loc[name]
            words = [""] * len(block)
            if name in long:
                block = block.iloc[np.argsort(-block.iloc[:, 0], kind="stable")[:TOP_ENTRIES]]
                words = list(map(label_text, block.index))
                block = block.set_axis(range(1, TOP_ENTRIES + 1))
            first = pd.DataFrame({noun: words}, block.index).set_axis(
                two_levels([(head, noun)]), axis=1
            )
            blocks[name] = pd.concat([first, block], axis=1)
        parts.append(pd.concat(blocks, names=["parameter", "rank"]))
    note = " ".join(
        f"Of {name!r}, the {TOP_ENTRIES} most probable of {frame.loc[name].shape[0]:,} are shown; "
        "name it for all."
        for name in long
    )
    return pd.concat(parts, axis=1).rename_axis(columns=frame.columns.names), note
