"""The command line's flags for the built-in roles."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from arviz_multimodal.roles import (
    Allocation,
    Components,
    Factorization,
    Loadings,
    Periodic,
    Positions,
    Role,
    factorization,
    loadings,
)

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def add_role_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("mixtures and partitions").add_argument
    add("--components", metavar="DIM", help="names of the axis", **SEVERAL)
    add("--allocation", metavar="VAR", help="cluster or component labels")
    add("--exclude", metavar="VAR", help="cannot be permuted", **SEVERAL)
    add("--shares", metavar="VAR", help="weights less the last", **SEVERAL)
    add("--contrasts", metavar="VAR", help="against the first", **SEVERAL)
    add("--as-stored", action="store_true", help="do not fill in what those two leave implied")
    add("--components-within", metavar="DIM", help="each entry has its own labels", **SEVERAL)
    add("--base", type=int, choices=(0, 1), help="the first label, if unclear")

    add = parser.add_argument_group("factor models").add_argument
    rotations = ", ".join(loadings.ORTHOGONAL + loadings.OBLIQUE)
    add("--loadings", metavar="VAR")
    add("--factor-dims", metavar="DIM", help="omit if there is no axis", **SEVERAL)
    add("--symmetry", choices=loadings.SYMMETRIES, help="required with --loadings")
    add("--linked", metavar="VAR", help="such as scores", **SEVERAL)
    add("--unsigned", metavar="VAR", help="such as factor scales", **SEVERAL)
    add("--rotation", help=f"{rotations}, or a target in a .csv file")
    add("--loadings-within", metavar="DIM", help="each entry has its own factors", **SEVERAL)
    add("--oblique", action="store_true", help="for a target")

    add = parser.add_argument_group("matrix and tensor factorizations").add_argument
    add("--factorization", metavar="VAR", help="the last keeps the scale", **SEVERAL)
    add("--factorization-dims", metavar="DIM", help="summed over", **SEVERAL)
    add("--factorization-symmetry", choices=factorization.SYMMETRIES)

    add = parser.add_argument_group("latent positions").add_argument
    add("--positions", metavar="VAR", help="then any linked points", **SEVERAL)
    add("--item-dim", metavar="DIM", help="of the points", **SEVERAL)
    add("--axis-dim", metavar="DIM", help="omit on a line", **SEVERAL)
    add("--scale", action="store_true", help="their size is unknown too")

    add = parser.add_argument_group("angles").add_argument
    add("--periodic", metavar="VAR", help="angles or phases", **SEVERAL)
    add("--period", type=float, help="two pi by default")


def roles_from_flags(flags: argparse.Namespace) -> list[Role]:
    readers = (_mixture, _loadings, _factorization, _positions, _angles)
    return [role for read in readers for role in read(flags)]


def _mixture(flags: argparse.Namespace) -> list[Role]:
    lists = {name: getattr(flags, name) for name in ("shares", "contrasts")}
    lists |= {"within": flags.components_within, "as_stored": flags.as_stored}
    if flags.components:
        lists["exclude"] = flags.exclude
        return [Components(flags.components, allocation=flags.allocation, **lists)]
    if flags.exclude or flags.base is not None:
        raise ValueError("--exclude and --base need --components.")
    if any(lists.values()):
        raise ValueError(
            "--shares, --contrasts, --as-stored and --components-within need --components."
        )
    return [Allocation(flags.allocation)] if flags.allocation else []


def _loadings(flags: argparse.Namespace) -> list[Role]:
    if not flags.loadings:
        if flags.factor_dims or flags.symmetry or flags.linked or flags.unsigned:
            raise ValueError("--factor-dims, --symmetry, --linked and --unsigned need --loadings.")
        if flags.rotation or flags.oblique or flags.loadings_within:
            raise ValueError("--rotation, --oblique and --loadings-within need --loadings.")
        return []
    if not flags.symmetry:
        raise ValueError(f"--loadings needs --symmetry: one of {', '.join(loadings.SYMMETRIES)}.")
    if not flags.factor_dims and flags.symmetry != "sign":
        raise ValueError(f"--symmetry {flags.symmetry} needs --factor-dims.")
    options = {name: getattr(flags, name) for name in ("linked", "unsigned", "oblique")}
    options |= {"rotation": flags.rotation or "varimax", "within": flags.loadings_within}
    if Path(options["rotation"]).suffix.lower() == ".csv":
        options["rotation"] = pd.read_csv(flags.rotation, index_col=0)
    return [Loadings(flags.loadings, flags.factor_dims, symmetry=flags.symmetry, **options)]


def _factorization(flags: argparse.Namespace) -> list[Role]:
    given = flags.factorization, flags.factorization_dims, flags.factorization_symmetry
    if any(given) and not all(given):
        raise ValueError(
            "--factorization, --factorization-dims and --factorization-symmetry go together."
        )
    return [Factorization(*given[:2], symmetry=given[2])] if all(given) else []


def _positions(flags: argparse.Namespace) -> list[Role]:
    if not flags.positions:
        if flags.item_dim or flags.axis_dim or flags.scale:
            raise ValueError("--item-dim, --axis-dim and --scale need --positions.")
        return []
    if not flags.item_dim:
        raise ValueError("--positions needs --item-dim.")
    name, *linked = flags.positions
    return [Positions(name, flags.item_dim, flags.axis_dim, linked=linked, scale=flags.scale)]


def _angles(flags: argparse.Namespace) -> list[Role]:
    if flags.period is not None and not flags.periodic:
        raise ValueError("--period needs --periodic.")
    period = Periodic.period if flags.period is None else flags.period
    return [Periodic(name, period) for name in flags.periodic]
