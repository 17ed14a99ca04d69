"""Reading fits, and writing results whole or not at all."""

import gzip
import io
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, TypeAlias

import h5py
import pandas as pd
import xarray as xr

from arviz_multimodal.data.generations import LEGACY_ARVIZ, inference_data_class
from arviz_multimodal.data.text_tables import parse_table

ENGINE: Final = "h5netcdf"
ENCODING = "utf-8-sig"
ZARR_MARKS = ("zarr.json", ".zgroup")
CLASSIC_NETCDF = (b"CDF\x01", b"CDF\x02")

PathLike = str | os.PathLike[str]
Loaded: TypeAlias = xr.DataTree | pd.DataFrame


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def load(given: PathLike) -> dict[str, Loaded]:
    """What a file holds, by its name: a fit, a table, or each table of a zip archive."""
    path = Path(given).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    try:
        return _load(path)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. From a spreadsheet, save it as 'CSV UTF-8'."
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error)
    raise ValueError(f"Cannot read {path} as netCDF, Zarr or a table of draws: {cause}")


def _load(path: Path) -> dict[str, Loaded]:
    if path.is_dir():
        if not any((path / mark).exists() for mark in ZARR_MARKS):
            raise ValueError("it is a folder. List the files in it.")
        return {str(path): xr.open_datatree(path, engine="zarr", consolidated=False).load()}
    if is_netcdf(path):
        return {str(path): load_tree(path)}
    if path.suffix == ".zip":
        return _load_archive(path)
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content.startswith(CLASSIC_NETCDF):
        return {str(path): xr.DataTree(xr.load_dataset(io.BytesIO(content), engine="scipy"))}
    return {str(path): parse_table(content.decode(ENCODING), _listed_names(path))}


def _load_archive(path: Path) -> dict[str, Loaded]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
        if not files:
            raise ValueError("it is empty.")
        return {f"{path}/{n}": parse_table(archive.read(n).decode(ENCODING)) for n in sorted(files)}


def _listed_names(path: Path) -> list[str]:
    """CosmoMC, MultiNest and PolyChord name the columns of root_1.txt in root.paramnames."""
    for root in (path.stem, re.sub(r"[._]\d+$", "", path.stem)):
        if (listed := path.with_name(f"{root}.paramnames")).is_file():
            lines = filter(str.strip, listed.read_text(ENCODING).splitlines())
            return [line.split()[0].rstrip("*") for line in lines]
    return []


def as_native(tree: xr.DataTree) -> Any:
    """The installed ArviZ's own container."""
    return inference_data_class().from_datatree(tree) if LEGACY_ARVIZ else tree


def is_netcdf(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


def load_tree(path: Path) -> xr.DataTree:
    """The whole file in memory, so that the file itself may then be replaced."""
    with xr.open_datatree(path, engine=ENGINE) as tree:
        return tree.load()


def check_writable(path: Path) -> None:
    path = path.expanduser()
    if (path.exists() and not path.is_file()) or not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: name a file in a folder that exists.")


@contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of ``path``, and its permissions, once finished."""
    path = path.expanduser().resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder, "unfinished")
        yield unfinished
        if path.exists():
            shutil.copymode(path, unfinished)
        unfinished.replace(path)


def save_tree(tree: xr.DataTree, path: Path) -> None:
    # Through memory, because HDF5 crashes the process when a disk fills up under it.
    content = io.BytesIO()
    tree.to_netcdf(content, engine=ENGINE)
    with whole_or_nothing(path) as unfinished:
        unfinished.write_bytes(content.getbuffer())
