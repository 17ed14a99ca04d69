"""Tables of draws in text files, as samplers write them and as people save them."""

import io
import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from arviz_multimodal.data.flat import as_numbers

WHITESPACE = r"\s+"
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan?|inf(inity)?)", re.IGNORECASE)
QUOTED = r'"[^"]*"'
HAS_CONTENT = re.compile(r'[^\s,;"]')
STAN_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\S+)")
# Fortran leaves the E out of an exponent of three digits, as in 0.155-100.
BARE_EXPONENT = re.compile(r"(?<=\.\d{6})(\d*)([-+]\d{3})\b")
SHARES_ROUND_OFF = 0.005  # STRUCTURE prints three decimals


def parse_table(text: str, names: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each draw. Without a header or known names, the columns are numbered.

    ``names`` are those of a ``.paramnames`` file, which follow a weight and a log density.
    """
    lines = [line for line in text.splitlines() if HAS_CONTENT.search(line)]
    rows = [at for at, line in enumerate(lines) if not _is_comment(line)]
    separator = _separator(lines[rows[len(rows) // 2]]) if rows else ","
    start = next((at for at in rows if _is_data(_fields(lines[at], separator))), None)
    if start is None:
        raise ValueError("it has no row of numbers.")
    body = [lines[at] for at in rows if at >= start]
    width = len(_fields(body[0], separator))
    header = _header(lines[:start], separator, width)
    table = _parsed(body, separator, width, is_fortran=header is None)
    if header is not None:
        table.columns = pd.Index(header)
        return table[_stan_draws(lines, start)]
    table = table.dropna(axis="columns", how="all").apply(as_numbers)
    if not names and not holds_shares(table) and _sums_to_one(table.iloc[:, 0]):
        names = [f"p{number}" for number in range(1, table.shape[1] - 1)]  # MultiNest's layout
    if names:
        if len(names) != table.shape[1] - 2:
            raise ValueError(
                f"its .paramnames file has {len(names)} names for {table.shape[1] - 2} parameters."
            )
        table.columns = pd.Index(["weight", "minuslogl", *names])
    return table


def holds_shares(table: pd.DataFrame) -> bool:
    """Whether it is a Q matrix: with no header, and a row of shares for each item."""
    if any(isinstance(name, str) for name in table) or table.shape[1] < 2:
        return False
    values = table.to_numpy()
    if values.dtype.kind != "f":
        return False
    return bool((values >= 0).all() and (np.abs(values.sum(axis=1) - 1) < SHARES_ROUND_OFF).all())


def _sums_to_one(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and column.min() >= 0 and abs(column.sum() - 1) < 1e-4


def _is_comment(line: str) -> bool:
    """A spreadsheet quotes a comment that has a comma. Its errors, such as #NUM!, are cells."""
    return bool(re.match(r'\s*"?#(?![A-Z/0]+[!?]|N/A)', line))


def _separator(line: str) -> str:
    bare = re.sub(QUOTED, "", line)
    return next((mark for mark in ";\t,|" if mark in bare), WHITESPACE)


def _fields(line: str, separator: str) -> list[str]:
    """JAGS and NIMBLE do not quote the comma in a name such as W[1,2]."""
    whole = rf"{QUOTED}|\[[^\[\]]*\]"
    if separator == WHITESPACE:
        found = re.findall(rf"(?:{whole}|\S)+", line)
    else:
        mark = re.escape(separator)
        found = re.findall(rf"((?:{whole}|[^{mark}])*){mark}", line + separator)
    return [field.strip().strip('"').strip() for field in found]


def _is_data(fields: list[str]) -> bool:
    filled = [field for field in fields if field]
    if len(filled) > 1 and filled == [str(number) for number in range(len(filled))]:
        return False  # the header that pandas gives unnamed columns
    return 2 * sum(bool(NUMBER.fullmatch(field)) for field in filled) >= max(len(filled), 1)


def _header(before: list[str], separator: str, width: int) -> list[str] | None:
    """The line above the numbers. Cobaya, CosmoSIS and NumPy write it as a comment."""
    if plain := [line for line in before if not _is_comment(line)]:
        names = _fields(plain[-1], separator)
        if len(names) not in (width, width - 1):
            raise ValueError(f"its header has {len(names)} names, but its first row {width} cells.")
        if len(plain) > 1 and all(_fields(plain[-2], separator)[1 : width + 1] or [""]):
            raise ValueError(f"it has two rows of headings. Keep one, such as {plain[-2][:60]!r}.")
        return [""] * (width - len(names)) + names  # R gives its row names no heading
    comments = (_fields(line.lstrip("# "), separator) for line in (*before[-1:], *before[:1]))
    return next((n for n in comments if len(n) == width and not _is_data(n)), None)


def _parsed(body: list[str], separator: str, width: int, is_fortran: bool) -> pd.DataFrame:
    text = "\n".join(body)
    has_decimal_commas = separator != "," and "," in text and "." not in text
    try:
        table = pd.read_csv(
            io.StringIO(BARE_EXPONENT.sub(r"\1E\2", text) if is_fortran else text),
            sep=separator,
            header=None,
            decimal="," if has_decimal_commas else ".",
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"its rows of numbers differ in length. {error}") from None
    if (n_cells := len(_fields(body[-1], separator))) < width:
        raise ValueError(
            f"its last row has {n_cells} of {width} cells. If the sampler was still writing, wait "
            "for it to end. Otherwise delete that row."
        )
    return table


def _stan_draws(lines: list[str], start: int) -> slice:
    """The rows that are draws of the posterior, by the settings that Stan wrote above them."""
    settings = {found[1]: found[2] for found in map(STAN_SETTING.match, lines[:start]) if found}
    if "stan_version_major" not in settings:
        return slice(None)
    if settings.get("method") == "variational":
        return slice(1, None)  # the first row is the mean
    if settings.get("method") == "optimize":
        return slice(-1, None)
    if (
        settings.get("save_warmup") not in ("1", "true")
        or settings.get("algorithm") == "fixed_param"
    ):
        return slice(None)
    n_steps = int(settings.get("num_warmup", settings.get("warmup", 0)))
    return slice(math.ceil(n_steps / int(settings.get("thin", 1))), None)
