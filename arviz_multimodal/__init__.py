"""Summaries of multimodal posteriors: partitions, mixture components and factor loadings."""

from arviz_multimodal import accessor
from arviz_multimodal.action import Action
from arviz_multimodal.alignment import flipping as _flipping  # noqa: F401  (registers it)
from arviz_multimodal.alignment import recomputing as _recomputing  # noqa: F401  (registers it)
from arviz_multimodal.alignment.other_groups import apply_alignment
from arviz_multimodal.context import Context
from arviz_multimodal.data.steps import PACKAGE_VERSION as __version__
from arviz_multimodal.errors import MultimodalWarning, TooLargeError
from arviz_multimodal.examples import load_example
from arviz_multimodal.exploring.exploration import explore
from arviz_multimodal.factors import factorizing as _factorizing  # noqa: F401  (registers it)
from arviz_multimodal.factors.aligning import align_loadings
from arviz_multimodal.geometry import aligning as _geometry  # noqa: F401  (registers them)
from arviz_multimodal.mixtures import cluster_components as _clusters  # noqa: F401  (registers it)
from arviz_multimodal.mixtures.classification import membership, mixture_density
from arviz_multimodal.mixtures.cluster_parameters import clusters
from arviz_multimodal.mixtures.hidden_states import state_probabilities
from arviz_multimodal.mixtures.relabelling import relabel
from arviz_multimodal.mixtures.runs import concat_runs
from arviz_multimodal.mixtures.sampling import draw_allocations
from arviz_multimodal.mixtures.stacking import stack_components
from arviz_multimodal.model.definition import Model
from arviz_multimodal.multimodality.choosing.factor_likelihood import factor_log_likelihood
from arviz_multimodal.multimodality.choosing.representative import representative
from arviz_multimodal.multimodality.mode_groups import modes
from arviz_multimodal.multimodality.orientations.reweighting import reweight
from arviz_multimodal.multimodality.weighing.evidence import log_evidence
from arviz_multimodal.partitions.api import (
    credible_ball,
    expected_loss,
    partition,
    similarity,
    subpartition,
)
from arviz_multimodal.prior_effects import prior_effect
from arviz_multimodal.registry import register, summarizers
from arviz_multimodal.reordering import reorder
from arviz_multimodal.reporting.diagnosis import diagnose
from arviz_multimodal.reporting.loadings import summarize_loadings
from arviz_multimodal.reporting.mode_selection import select_mode
from arviz_multimodal.reporting.page.rendering import report
from arviz_multimodal.reporting.plots.ball import plot_credible_ball
from arviz_multimodal.reporting.plots.components import plot_components
from arviz_multimodal.reporting.plots.loadings import plot_loadings
from arviz_multimodal.reporting.plots.membership import plot_membership
from arviz_multimodal.reporting.plots.modes import plot_modes
from arviz_multimodal.reporting.plots.n_clusters import plot_n_clusters
from arviz_multimodal.reporting.plots.positions import plot_positions
from arviz_multimodal.reporting.plots.psm import plot_psm
from arviz_multimodal.reporting.plots.trace import plot_aligned_trace
from arviz_multimodal.reporting.raw_intervals import mode_intervals
from arviz_multimodal.reporting.tables import table
from arviz_multimodal.resampling import resample
from arviz_multimodal.roles import (
    Allocation,
    Components,
    Factorization,
    Flip,
    Loadings,
    Periodic,
    Positions,
    Role,
)
from arviz_multimodal.suggestion.suggesting import suggest_roles
from arviz_multimodal.summary import summarize
from arviz_multimodal.symmetry import Symmetry, Transform

__all__ = [
    "Action",
    "Allocation",
    "Components",
    "Context",
    "Factorization",
    "Flip",
    "Loadings",
    "Model",
    "MultimodalWarning",
    "Periodic",
    "Positions",
    "Role",
    "Symmetry",
    "TooLargeError",
    "Transform",
    "__version__",
    "align_loadings",
    "apply_alignment",
    "clusters",
    "concat_runs",
    "credible_ball",
    "diagnose",
    "draw_allocations",
    "expected_loss",
    "explore",
    "factor_log_likelihood",
    "load_example",
    "log_evidence",
    "membership",
    "mixture_density",
    "mode_intervals",
    "modes",
    "partition",
    "plot_aligned_trace",
    "plot_components",
    "plot_credible_ball",
    "plot_loadings",
    "plot_membership",
    "plot_modes",
    "plot_n_clusters",
    "plot_positions",
    "plot_psm",
    "prior_effect",
    "register",
    "relabel",
    "reorder",
    "report",
    "representative",
    "resample",
    "reweight",
    "select_mode",
    "similarity",
    "stack_components",
    "state_probabilities",
    "subpartition",
    "suggest_roles",
    "summarize",
    "summarize_loadings",
    "summarizers",
    "table",
]

accessor.install(globals()[name] for name in __all__)
