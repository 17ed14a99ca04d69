"""Summaries of multimodal posteriors: partitions, mixture components and factor loadings."""

from arviz_multimodal.context import Context
from arviz_multimodal.data.ledger import PACKAGE_VERSION as __version__
from arviz_multimodal.errors import MultimodalWarning, TooLargeError
from arviz_multimodal.registry import register, summarizers
from arviz_multimodal.roles import Allocation, Components, Loadings, Role
from arviz_multimodal.summary import summarize

__all__ = [
    "Allocation",
    "Components",
    "Context",
    "Loadings",
    "MultimodalWarning",
    "Role",
    "TooLargeError",
    "__version__",
    "register",
    "summarize",
    "summarizers",
]
