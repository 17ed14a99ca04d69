"""How an allocation variable spells each component."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array


@dataclass(frozen=True)
class Spelling:
    """``names[k]`` is the label stored for the component at position ``k``."""

    names: Array

    @property
    def base(self) -> int | None:
        return int(self.names[0]) if self.names.dtype.kind in "biuf" else None

    def encode(self, labels: Array) -> Array:
        """Positions of the labelled components."""
        if self.base is None:
            codes = pd.Index(self.names).get_indexer(labels.ravel()).reshape(labels.shape)
            return codes.astype(np.int32)
        codes = np.array(labels, np.int32, order="C")
        codes -= self.base
        return codes
