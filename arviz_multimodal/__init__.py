"""Summaries of multimodal posteriors: partitions, mixture components and factor loadings."""

from arviz_multimodal import accessor
from arviz_multimodal.alignment.carrying import apply_alignment
from arviz_multimodal.context import Context
from arviz_multimodal.data.ledger import PACKAGE_VERSION as __version__
from arviz_multimodal.errors import MultimodalWarning, TooLargeError
from arviz_multimodal.examples import load_example
from arviz_multimodal.factors.aligning import align_loadings
from arviz_multimodal.factors.intervals import summarize_loadings
from arviz_multimodal.mixtures import clusters as _clusters  # noqa: F401  (joins two results)
from arviz_multimodal.mixtures.classification import membership
from arviz_multimodal.mixtures.relabelling import relabel
from arviz_multimodal.mixtures.sampling import draw_allocations
from arviz_multimodal.mixtures.stacking import stack_components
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
    "align_loadings",
    "apply_alignment",
    "draw_allocations",
    "load_example",
    "membership",
    "register",
    "relabel",
    "stack_components",
    "summarize",
    "summarize_loadings",
    "summarizers",
]

accessor.install(globals()[name] for name in __all__)
