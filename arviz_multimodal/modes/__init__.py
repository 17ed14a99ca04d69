"""Modes, their mass, a representative draw, and the diagnosis of multimodality.

The public function `modes` hides this subpackage as an attribute of `arviz_multimodal`, so import
from it with ``from arviz_multimodal.modes.search import ...``.
"""
