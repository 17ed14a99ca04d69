"""Reading fits, and writing results whole or not at all."""

import tempfile
from pathlib import Path
from typing import Final

import xarray as xr

from arviz_multimodal.data.containers import LEGACY_ARVIZ, Data, inference_data_class

ENGINE: Final = "h5netcdf"


def load_tree(path: Path) -> xr.DataTree:
    """The whole file in memory, so that the file itself may then be replaced."""
    with xr.open_datatree(path, engine=ENGINE) as tree:
        return tree.load()


def as_native(tree: xr.DataTree) -> Data:
    """The installed ArviZ's own container."""
    return inference_data_class().from_datatree(tree) if LEGACY_ARVIZ else tree


def save_tree(tree: xr.DataTree, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
        finished = Path(folder, "result.nc")
        tree.to_netcdf(finished, engine=ENGINE)
        finished.replace(path.resolve())
