"""Reading fits, and writing results whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


def check_writable(path: Path) -> None:
    if (path.exists() and not path.is_file()) or not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: name a file in a folder that exists.")


@contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of ``path`` once it is finished."""
    with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
        unfinished = Path(folder, "unfinished")
        yield unfinished
        unfinished.replace(path.resolve())


def save_tree(tree: xr.DataTree, path: Path) -> None:
    with whole_or_nothing(path) as unfinished:
        tree.to_netcdf(unfinished, engine=ENGINE)
