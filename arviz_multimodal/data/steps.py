"""The record of one run of a summarizer, as saved results hold it in every format."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

FORMAT_VERSION = 3
PACKAGE_VERSION = version("arviz_multimodal")
LARGEST_RECORDED_ARRAY = 100
FORMAT_2_KINDS = (
    "allocation",
    "components",
    "factorization",
    "joint",
    "loadings",
    "periodic",
    "positions",
)
DRAW_GROUPS = ("_aligned", "_reweighted", "_clusters")  # named after their source already


@dataclass
class Step:
    """One run of one summarizer. It is stored as JSON in each group that it wrote to."""

    summarizer: str
    name: str
    role: dict[str, Any]
    options: dict[str, Any]
    source: dict[str, Any]  # group, sample_dims, coords and shape of the draws
    subjects: list[str]
    axis: list[str]
    needs: list[str] = field(default_factory=list)
    omits: list[str] = field(default_factory=list)
    recomputed: list[str] = field(default_factory=list)  # aligned variables that a model gave
    overlooked: dict[str, str] = field(default_factory=dict)  # variables that follow, with the fix
    writes: dict[str, list[str]] = field(default_factory=dict)
    actions: list[dict[str, Any]] = field(default_factory=list)  # of the role, or of its members
    partitions: list[str] = field(default_factory=list)  # the subjects that hold cluster labels
    reads: list[str] = field(default_factory=list)  # the user's other groups that it looked at
    fingerprints: dict[str, Any] = field(default_factory=dict)  # by name, or by "group/name"
    columns: dict[str, list[str]] = field(default_factory=dict)  # labels along the aligned dims
    kind: str = ""  # of its role; "joint" for a step on all subjects at once
    tested: bool = False  # whether a model's likelihood was shown to keep an alignment's symmetry
    copies: str = ""  # "equal" or "unequal" in mass under that symmetry, where that is known
    scales: list[str] = field(default_factory=list)  # by which a model multiplies each column
    seams: list[float] | None = None  # where a model's bounds cut an angle's circle, if known
    is_ordered: bool = False  # whether the user asked for an alignment's order or signs
    is_open: bool = False  # whether a later call may align again, from these options, by mode
    assumed: str = ""  # the evidence for its role, if that was suggested and not given
    warnings: dict[str, str] = field(default_factory=dict)  # raised while it ran, with their codes
    scope: str = ""  # the prefix of its groups, where other draws' results have the plain names

    @property
    def key(self) -> str:
        return f"{self.scope}{self.scope and '/'}{self.summarizer}:{self.name}"

    @property
    def aligned_group(self) -> str:
        return f"{self.source['group']}_aligned"

    @property
    def is_alignment(self) -> bool:
        return self.aligned_group in self.writes

    @property
    def is_near(self) -> bool:
        """Whether a model's likelihood was shown to change a little under its symmetry."""
        return "near" in self.warnings.values()

    def scoped(self, group: str) -> str:
        """The name under which it keeps a result group."""
        is_plain = not self.scope or group.endswith(DRAW_GROUPS)
        return group if is_plain else f"{self.scope}_{group}"

    def unscoped(self, group: str) -> str:
        return group if group.endswith(DRAW_GROUPS) else group.removeprefix(f"{self.scope}_")


def is_result(dataset: xr.Dataset) -> bool:
    return "arviz_multimodal_version" in dataset.attrs


def stamped(dataset: xr.Dataset, steps: Iterable[Step]) -> xr.Dataset:
    """A result group, with the record of the steps that wrote it."""
    return dataset.assign_attrs(
        arviz_multimodal_version=PACKAGE_VERSION,
        format_version=FORMAT_VERSION,
        steps=json.dumps([vars(step) for step in steps]),
    )


def read_steps(name: str, dataset: xr.Dataset) -> list[Step]:
    """The steps that wrote a group. A result group passed under another name is plain draws."""
    if not is_result(dataset):
        return []
    if dataset.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"Group {name!r} was written by arviz_multimodal "
            f"{dataset.attrs['arviz_multimodal_version']}. Upgrade to read it."
        )
    steps = [Step(**record) for record in json.loads(dataset.attrs["steps"])]
    for migrate in (_migrate_from_1, _migrate_from_2)[dataset.attrs["format_version"] - 1 :]:
        for step in steps:
            migrate(step)
    return [step for step in steps if name in step.writes]


def _migrate_from_1(step: Step) -> None:
    """Format 1 recorded only a role's fields, from which its action follows."""
    for role in step.role.get("subjects", [step.role]):
        if isinstance(role, str):
            continue
        if role["type"] == "Allocation":
            step.partitions.append(role["var_name"])
        elif role.keys() >= {"dims", "allocation", "exclude"}:
            labels = [role["allocation"]] if role["allocation"] else []
            step.partitions += labels
            follows = {name: "labels" if name in labels else "along" for name in step.subjects}
            action = _action("permutation", role["dims"], follows)
            step.actions.append(action | {"excluded": role["exclude"], "takes_all": True})
        elif role.keys() >= {"var_name", "factor_dims", "symmetry", "linked", "unsigned"}:
            follows = dict.fromkeys([role["var_name"], *role["linked"]], "along")
            follows |= dict.fromkeys(role["unsigned"], "unsigned")
            symmetry = role["symmetry"] if role["factor_dims"] else "sign"
            step.actions.append(_action(symmetry, role["factor_dims"] or [], follows))


def _migrate_from_2(step: Step) -> None:
    """Format 2 had no kinds or codes, and one word for the test and its outcome.

    Its roles left out the options that format 1 lacked, if they were unused.
    """
    for role in step.role.get("subjects", [step.role]):
        if isinstance(role, str):
            continue
        if role.keys() >= {"dims", "allocation", "exclude"}:
            role |= {"shares": [], "contrasts": [], "as_stored": False, "within": []} | role
        elif role.keys() >= {"var_name", "factor_dims", "symmetry", "linked", "unsigned"}:
            role |= {"rotation": "varimax", "oblique": False, "within": []} | role
    kind = step.role["type"].lower()
    step.kind = kind if kind in FORMAT_2_KINDS else "custom"
    step.copies = {"exact": "equal", "approximate": "unequal"}.get(str(step.tested), "")
    step.tested = bool(step.tested)
    for action in step.actions if step.assumed else ():  # it took the first of two for implied
        action["as_stored"] = any(len(step.columns.get(dim, ())) == 2 for dim in action["dims"][:1])
    step.fingerprints = {
        name: {"layout": layout, "sample": sample}
        for name, (layout, sample) in step.fingerprints.items()
    }
    step.warnings = {
        text: "doubtful_match" if text.startswith("The match is doubtful") else ""
        for text in step.warnings
    }


def _action(name: str, dims: list[str], follows: dict[str, str]) -> dict[str, Any]:
    mixes = name == "rotation"
    reach = {"permutes": name != "sign", "flips": name != "permutation", "mixes": mixes}
    symmetry = {"name": name.replace("_", " "), "finite": not mixes} | reach
    return {"symmetry": symmetry, "dims": dims, "follows": follows}


def describe(role: Any) -> Any:
    """A role as JSON: its type and its fields, however the class keeps them."""
    if isinstance(role, str):
        return role
    if is_dataclass(role):
        names = [each.name for each in fields(role)]
    else:
        slots = [name for kind in type(role).__mro__ for name in _slots(kind)]
        names = [*getattr(role, "_fields", ()), *slots, *getattr(role, "__dict__", ())]
    return recorded({name: getattr(role, name, None) for name in names}) | {
        "type": type(role).__name__
    }


def _slots(kind: type) -> list[str]:
    slots = vars(kind).get("__slots__", ())
    return [name for name in ([slots] if isinstance(slots, str) else slots) if name[:2] != "__"]


def recorded(value: Any) -> Any:
    """A value as JSON would return it. Large arrays and functions are only described."""

    def describe(item: Any) -> Any:
        if hasattr(item, "shape"):
            small = np.prod(item.shape) <= LARGEST_RECORDED_ARRAY
            return np.asarray(item).tolist() if small else f"array of shape {item.shape}"
        if isinstance(item, Mapping):
            return dict(item)
        if is_dataclass(item) and not callable(item):
            return {each.name: getattr(item, each.name) for each in fields(item)}
        if callable(item):
            return getattr(item, "__name__", type(item).__name__)
        return str(item)

    return json.loads(json.dumps(value, default=describe, skipkeys=True))


def storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Attrs as strings and numbers, which both netCDF and Zarr return unchanged."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bool):
            return int(value)
        return value if isinstance(value, str | Real) else json.dumps(recorded(value))

    return {str(name): convert(value) for name, value in attrs.items()}
