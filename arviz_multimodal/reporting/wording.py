"""Names and numbers as a reader wants them. All of it is plain text, which the page escapes."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

MOST_NAMED = 8
ROUND_OFF = 1e-12
MOST_COLUMNS = 7  # of estimates with intervals, which fit the page; a wider table is turned


def labels_along(whole: xr.Dataset | xr.DataArray, dim: str, positions: object = None) -> list[str]:
    """Coordinate labels as text, or positions where the dim has none."""
    index = whole.get_index(dim)
    index = index if positions is None else index[positions]
    if index.dtype.kind == "M":
        return list(index.astype(str))  # pandas leaves out a time of midnight
    return [as_text(label) for label in index]


def as_text(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.7g}"
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def joined(parts: Iterable[object]) -> str:
    """As in "a, b and c"."""
    texts = list(map(str, parts))
    if len(texts) > MOST_NAMED:
        texts[MOST_NAMED - 1 :] = [f"{len(texts) - MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def named(names: Iterable[object]) -> str:
    return joined(f"‘{name}’" for name in names)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never 0% or 100% for what is not quite so."""
    if 0 < share < 0.005 or 0.995 <= share < 1 - 1e-12:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def probability(mass: float, error: float) -> str:
    if mass < 0.0005:
        return "under 0.001"
    if 0.9995 <= mass < 1:
        return "over 0.999"
    digits = 2 if error >= 0.01 else 3
    return f"{mass:.{digits}f}" + (f" ± {error:.{digits}f}" if error >= 0.0005 else "")


def number(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return f"{value:,}" if isinstance(value, int | np.integer) else as_text(value)
    if math.isnan(size := abs(float(value))):
        return "–"
    return _signed(f"{value:.3f}" if size == 0 or 0.01 <= size < 1e7 else f"{value:.2g}")


def estimate(middle: float, lower: float, upper: float) -> tuple[str, str]:
    """With two digits of the interval's width; but two decimals throughout the usual range."""
    if math.isnan(middle) and math.isnan(lower):
        return "", ""
    width, size = upper - lower, max(abs(middle), abs(lower), abs(upper))
    if not math.isfinite(size + width):
        return number(middle), f"[{number(lower)}, {number(upper)}]"
    if max(upper, middle) - min(lower, middle) <= ROUND_OFF * size:  # a constant
        return _signed(f"{middle:z.6g}"), ""
    place = math.floor(math.log10(width or abs(middle - lower)))
    if float(lower).is_integer() and float(upper).is_integer() and 1 <= upper < 1e7:  # a count
        forms = [".1f", ".0f", ".0f"]
    elif 1e-4 < size < 1e7:
        forms = [f"z.{2 if -2 < place < 1 else max(1 - place, 0)}f"] * 3
    else:
        forms = [f".{max(math.floor(math.log10(size)) - place + 1, 1)}e"] * 3
    texts = [
        _signed(format(x, form)) for x, form in zip((middle, lower, upper), forms, strict=True)
    ]
    return texts[0], f"[{texts[1]}, {texts[2]}]"


def _signed(text: str) -> str:
    return "−" + text[1:] if text.startswith("-") else text


class Cell(NamedTuple):
    text: str
    interval: str = ""
    is_words: bool = False


class Grid(NamedTuple):
    """A table as text."""

    corner: str
    heads: list[str]
    rows: list[tuple[str, list[Cell]]]


def grid_of(frame: pd.DataFrame) -> Grid:
    """An estimate and the ends of its interval share a cell."""
    if list(frame.columns[-2:]) == ["lower", "upper"]:
        frame = pd.concat({frame.columns[0]: frame}, axis=1)
    labels, heads, columns = list(frame.columns), [], []
    values = [frame.iloc[:, position].tolist() for position in range(len(labels))]
    for position, label in enumerate(labels):
        head, part = label if frame.columns.nlevels > 1 else (label, "")
        if part in ("lower", "upper"):
            continue
        is_beside = part == "draw" and position > 0 and labels[position - 1] == (head, "mean")
        is_words = bool(part) and part not in ("mean", "draw", "estimate")
        heads.append(label_text(label if is_words else head) + ", one draw" * is_beside)
        if part and not is_words:
            ends = next(at for at in range(position, len(labels)) if labels[at][-1] == "lower")
            triples = zip(values[position], *values[ends : ends + 2], strict=True)
            texts = (estimate(*triple) for triple in triples)
            columns.append([Cell(text, "" if is_beside else span) for text, span in texts])
        else:
            columns.append([Cell(number(x), is_words=isinstance(x, str)) for x in values[position]])
    names = [label_text(label) for label in frame.index]
    down, across = label_text(tuple(frame.index.names)), label_text(frame.columns.names[0])
    if frame.columns.nlevels > 1 and len(heads) > max(MOST_COLUMNS, len(names)):
        return Grid(_corner(across, down), names, list(zip(heads, columns, strict=True)))
    rows = map(list, zip(*columns, strict=True))
    return Grid(_corner(down, across), heads, list(zip(names, rows, strict=True)))


def _corner(down: str, across: str) -> str:
    return f"{down} ↓  {across} →" if down and across else down or (across and f"{across} →")


def label_text(label: object) -> str:
    if isinstance(label, tuple):
        return ", ".join(filter(None, map(label_text, label)))
    return "" if label is None else as_text(label)
