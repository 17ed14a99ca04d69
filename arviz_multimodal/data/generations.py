"""Which generation of ArviZ is installed."""

from importlib.metadata import version
from typing import Any

LEGACY_ARVIZ = version("arviz").startswith("0.")


def inference_data_class() -> Any:
    """ArviZ 0.x's container. Imported late, because ArviZ loads pyplot."""
    import arviz

    return arviz.InferenceData
