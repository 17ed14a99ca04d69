"""Each item's log density under each component, for a model with a label for each item."""

from collections.abc import Callable

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Shape


def by_label(pointwise: Callable[[Array], list[Array]], shape: Shape, labels: Array) -> Array:
    """As (batch, *items, component), up to a constant for each item.

    ``pointwise`` gives every term of the model, entry by entry, at some labels. All items get the
    same label in turn, which is right if no item's terms depend on another's label.
    """
    size = len(labels)
    by_term = zip(*(pointwise(np.full(shape, label)) for label in labels), strict=True)
    tables = [np.stack(terms, axis=-1) for terms in by_term]
    varying = [place for place, table in enumerate(tables) if (table != table[..., :1]).any()]

    def by_item(values: Array, *last: int) -> Array:
        return values.reshape(len(values), *shape, -1, *last).sum(axis=len(shape) + 1)

    if varying and all(tables[place].shape[1 : len(shape) + 1] == shape for place in varying):
        table = np.sum([by_item(tables[place], size) for place in varying], axis=0)
        chosen = np.random.default_rng(0).integers(size, size=shape)
        mixed = pointwise(labels[chosen])
        found = np.sum([by_item(mixed[place]) for place in varying], axis=0)
        expected = np.take_along_axis(table, chosen[None, ..., None], axis=-1)[..., 0]
        steady = (p for p in range(len(tables)) if p not in varying)
        if np.allclose(found, expected) and all(
            np.allclose(mixed[place], tables[place][..., 0]) for place in steady
        ):
            return table
    raise ValueError(
        "The model's labels are not one for each observation, independent given the parameters. "
        "Describe the components with a distribution; for a hidden Markov model, use "
        "state_probabilities."
    )
