"""Errors, warnings and the checks of simple arguments that every layer shares."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Integral, Real

SHOWN_NAMES = 25
_NOTED: ContextVar[tuple[dict[str, str], bool] | None] = ContextVar("noted", default=None)
_IS_SILENCED = ContextVar("is_silenced", default=False)


class MultimodalWarning(UserWarning):
    """The result stands, but something about it needs a look before it is used."""


class TooLargeError(ValueError):
    """A result would need more memory than allowed. `summarize` carries on without it."""


def warn(message: str, code: str = "") -> None:
    """Warn, pointing at the first line outside this package. A result keeps the code too."""
    noted, hold = _NOTED.get() or ({}, False)
    noted.setdefault(message, code)
    if hold or _IS_SILENCED.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MultimodalWarning, stacklevel=level)


@contextmanager
def noting_warnings(noted: dict[str, str], *, hold: bool = False) -> Iterator[None]:
    """Also keep what `warn` says, whatever the user's filters let through; or only ``hold`` it."""
    token = _NOTED.set((noted, hold))
    try:
        yield
    finally:
        _NOTED.reset(token)


@contextmanager
def silenced() -> Iterator[None]:
    """Keep `warn` quiet on this thread. Python's own filters are shared by all threads."""
    token = _IS_SILENCED.set(True)
    try:
        yield
    finally:
        _IS_SILENCED.reset(token)


def listing(names: Iterable[object]) -> str:
    """Quoted names for a message."""
    shown = [repr(str(name)) for name in islice(names, SHOWN_NAMES + 1)]
    if len(shown) > SHOWN_NAMES:
        shown[-1] = "..."
    return ", ".join(shown) or "none"


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {argument} {value!r}. Choose from {listing(choices)}.")


def check_probability(argument: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{argument} must be above 0 and at most 1, such as 0.95; got {value!r}.")


def check_count(argument: str, value: object) -> None:
    """Accept a positive integer, or None."""
    if value is not None and (not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(f"{argument} must be a positive integer; got {value!r}.")
