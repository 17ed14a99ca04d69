"""The probability of an interval or a region, as the user or ArviZ's settings give it."""

from arviz_multimodal.errors import check_probability


def resolve_prob(prob: float | None) -> float:
    """None is ArviZ's ``stats.ci_prob``."""
    if prob is None:
        import arviz  # late, because ArviZ loads pyplot

        prob = arviz.rcParams["stats.ci_prob"]
    check_probability("prob", prob)
    return float(prob)
