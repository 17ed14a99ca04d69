"""The probability and the kind of an interval, as the user or ArviZ's settings give them."""

from typing import Any, NamedTuple

from arviz_multimodal.errors import check_choice, check_probability

KINDS = {"eti": "equal-tailed", "hdi": "highest-density"}


class Interval(NamedTuple):
    prob: float
    kind: str  # a key of KINDS

    def __str__(self) -> str:
        return f"{100 * self.prob:g}% {KINDS[self.kind]}"

    @property
    def brief(self) -> str:
        """For a figure."""
        return f"{100 * self.prob:g}% {'HDI' if self.kind == 'hdi' else 'interval'}"


def resolve_prob(prob: float | None) -> float:
    """None is ArviZ's ``stats.ci_prob``."""
    prob = _settings()["stats.ci_prob"] if prob is None else prob
    check_probability("prob", prob)
    return float(prob)


def resolve_interval(prob: float | None) -> Interval:
    """Of ArviZ's ``stats.ci_kind``, which 0.23 lacks."""
    kind = _settings().get("stats.ci_kind", "eti")
    check_choice("stats.ci_kind", kind, KINDS)
    return Interval(resolve_prob(prob), kind)


def _settings() -> Any:
    import arviz  # late, because ArviZ loads pyplot

    return arviz.rcParams
