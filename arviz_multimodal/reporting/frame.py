"""`Table`, the DataFrame that says what it holds, and its rows and columns."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.verdict import Verdict
from arviz_multimodal.reporting.wording import ROUND_OFF, as_text, labels_along

# pdfLaTeX stops at a Greek letter, which PyMC's users like as a name.
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
GREEK |= {letter: GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
SIGNS = {"ϕ": "phi", "ϵ": "epsilon", "ϑ": "vartheta", "ς": "varsigma", "ℓ": "ell", "∞": "infty"}
SIGNS |= {"≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "∈": "in", "√": "surd", "′": "prime"}
LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "‘": "`",
        "’": "'",
    }
    | {letter: rf"\ensuremath{{\{name}}}" for letter, name in (GREEK | SIGNS).items()}
    | {"−": r"\ensuremath{-}"}
    | {low: rf"\textsubscript{{{digit}}}" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
NOT_MATHS = "tex2jax_ignore mathjax_ignore"  # or a notebook typesets what lies between two $
DIGITS = 3
FORMULA = re.compile(r"\s*([=@]|[-+](?!\d*\.?\d*$))")  # a signed number is none


class Table(pd.DataFrame):
    """A DataFrame that shows its ``attrs["caption"]``, and whose LaTeX compiles as it is."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        return "\n".join(filter(None, [repr(_printed(self)), self.attrs.get("caption")]))

    def _repr_html_(self) -> str | None:
        caption, cells = html.escape(self.attrs.get("caption", "")), _printed(self)._repr_html_()
        return cells and f'<div class="{NOT_MATHS}">{cells}<p>{caption}</p></div>'

    def to_csv(self, path_or_buf: Any = None, **options: Any) -> Any:
        """As in pandas, with an apostrophe before text that a spreadsheet would run."""
        if options.get("columns") is not None:
            options["columns"] = list(map(_inert, options["columns"]))
        return _with_text(self, _inert).to_csv(path_or_buf, **options)

    def to_latex(self, buf: Any = None, *, escape: bool = True, **options: Any) -> Any:
        """As in pandas, but names are escaped, numbers rounded, and only booktabs is needed.

        ``caption=True`` adds the table's own.
        """
        plain = pd.DataFrame(self)
        if options.get("caption") is True:
            options["caption"] = _latex(self.attrs["caption"])
        if escape:  # pandas leaves out the names of the axes, and some signs
            plain = _with_text(plain, _latex)
            if options.get("columns") is not None:
                options["columns"] = list(map(_latex, options["columns"]))
        usual = {"float_format": rounded, "na_rep": "", "multirow": False}
        return plain.to_latex(buf, escape=False, **usual | {"multicolumn_format": "c"} | options)


def _printed(frame: pd.DataFrame) -> pd.DataFrame:
    """With only the decimals that its narrowest interval needs, unless the user has a format."""
    plain, parts = pd.DataFrame(frame), frame.columns.get_level_values(-1)
    lower, upper = (plain.loc[:, parts == end].to_numpy(float) for end in ("lower", "upper"))
    if lower.shape != upper.shape or pd.get_option("display.float_format"):
        return plain
    if not (widths := (upper - lower)[upper > lower + ROUND_OFF * np.abs(lower)]).size:
        return plain
    digits = max(int(np.ceil(-np.log10(widths.min(initial=1)))) + 1, DIGITS)
    return plain.apply(lambda x: x.round(digits) + 0.0 if x.dtype.kind == "f" else x)


def _with_text(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """With every label, name and cell changed."""
    plain = pd.DataFrame(frame).rename(index=change, columns=change)
    return plain.rename_axis(index=change, columns=change).map(change)


def _inert(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_inert, value))
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _latex(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_latex, value))
    if not isinstance(value, str | bytes):
        return value
    text = as_text(value).translate(LATEX)
    return "{}" + text if text.startswith(("[", "*")) else text  # which \\ would take as its own


def rounded(number: float) -> str:
    """To three decimals, or to three digits where those would hide it."""
    if number == 0 or 0.001 <= abs(number) < 1e7:
        return f"{number:z.{DIGITS}f}"
    return f"{number:.{DIGITS - 1}e}"


def captioned(
    frame: pd.DataFrame, source: str, verdict: Verdict, *sentences: str, **attrs: Any
) -> Table:
    found, caption = Table(frame), " ".join(filter(None, [verdict.sentence, *sentences]))
    found.attrs = {"source": source, "caption": caption} | verdict.attrs | attrs
    return found


def index_along(like: xr.Dataset | xr.DataArray, dims: Sequence[str]) -> pd.Index:
    """Every combination of the user's own labels."""
    indexes = [like.get_index(dim).to_flat_index().rename(dim) for dim in dims]
    return indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes)


def entry_names(name: str, like: xr.Dataset | xr.DataArray, dims: Sequence[str]) -> list[str]:
    """Such as ``mu[a, b]``."""
    return indexed(name, [labels_along(like, dim) for dim in dims])


def indexed(name: str, labels: Sequence[Sequence[str]]) -> list[str]:
    return [f"{name}[{', '.join(each)}]" if labels else name for each in product(*labels)]


def statistic_names(shown: Shown) -> list[str]:
    return ["mean" if shown.position is None else "draw", "lower", "upper"]


def cells(summary: xr.Dataset, row_dims: Sequence[str]) -> Array:
    """The estimate and the interval's ends, as (row, other entry, statistic)."""
    estimate = summary["estimate"]
    values = np.stack([summary[name].values for name in ("estimate", "lower", "upper")], axis=-1)
    axes = [estimate.dims.index(dim) for dim in row_dims]  # two dims may share a name
    values = np.moveaxis(values, axes, range(len(axes)))
    return values.reshape(int(np.prod(values.shape[: len(axes)])), -1, values.shape[-1])


def with_intervals(shown: Shown, values: Array, index: pd.Index, heads: Any) -> pd.DataFrame:
    """Three columns under each head, from what `cells` gives."""
    columns = [(head, name) for head in heads for name in statistic_names(shown)]
    return pd.DataFrame(values.reshape(len(index), -1), index, two_levels(columns))


def two_levels(columns: Sequence[tuple[Any, str]]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(
        [pd.Index(level, dtype=object, tupleize_cols=False) for level in zip(*columns, strict=True)]
    )


def others(dims: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Without the first occurrence of each."""
    rest = list(dims)
    for dim in taken:
        rest.remove(dim)
    return rest
