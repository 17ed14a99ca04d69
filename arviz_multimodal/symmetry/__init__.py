"""Groups of transforms, on plain arrays: how each matches, acts, samples and counts."""

from arviz_multimodal.symmetry._group import Match, Reach, Symmetry
from arviz_multimodal.symmetry._rotation import ROTATION
from arviz_multimodal.symmetry._signed_permutation import PERMUTATION, SIGN, SIGNED_PERMUTATION
from arviz_multimodal.symmetry._transform import Transform

__all__ = [
    "PERMUTATION",
    "ROTATION",
    "SIGN",
    "SIGNED_PERMUTATION",
    "Match",
    "Reach",
    "Symmetry",
    "Transform",
]
