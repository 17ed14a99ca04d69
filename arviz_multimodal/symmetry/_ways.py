"""The ways in which a variable's (sample, ...) values can follow a transform along some axes."""

from collections.abc import Callable, Sequence

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._transform import Transform

Way = Callable[[Transform, Array, Sequence[int]], Array]


def _unsigned(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return transform.unsigned().move(values, axes)


def _inverse(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return transform.dual().move(values, axes)


def _labels(transform: Transform, codes: Array, axes: Sequence[int]) -> Array:
    return transform.recode(codes)


WAYS: dict[str, Way] = {
    "along": Transform.move,
    "unsigned": _unsigned,
    "inverse": _inverse,
    "labels": _labels,
}
