"""`apply_alignment`: a stored alignment, carried to another group with the same draws."""

import xarray as xr

from arviz_multimodal.alignment.label_spelling import read_coding
from arviz_multimodal.alignment.omissions import warn_of_omissions
from arviz_multimodal.alignment.variables import moved, read_transform, recoded
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    get_variable,
    is_sampled,
    with_sample_dims,
)
from arviz_multimodal.data.ledger import Step, is_result
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.roles import Components, Joint, Loadings, restore, variables_along

DENSITY_GROUPS = ("log_prior", "log_likelihood")


def apply_alignment(
    result: Data,
    group: str,
    *,
    allocation: Names = (),
    linked: Names = (),
    unsigned: Names = (),
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> Data:
    """Carry the stored alignments to another group that has the same draws.

    Variables move as those of the same name did, and any with a component dim are permuted. Log
    densities are only ever permuted: they have no sign, and are left out after a rotation.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `relabel`, `align_loadings` or `summarize`.
    group : str
        Such as ``"log_prior"`` or ``"posterior_predictive"``.
    allocation, linked, unsigned : str or list of str, optional
        Further variables of that group: component labels, and those that follow the factors.
    n_jobs, progressbar
        As for every function.

    Returns
    -------
    InferenceData or DataTree
        With a group ``<group>_aligned``.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> azm.apply_alignment(out, "log_prior")["log_prior_aligned"]["mu"].dims
    ('chain', 'draw', 'component')
    """
    opened = Context(result, {"group": group})
    steps = opened.ledger.alignments()
    if not steps or not all(restore(step.role) and opened.ledger.outputs(step) for step in steps):
        raise ValueError(
            "There is no stored transform to apply. Pass the whole result of relabel or "
            "align_loadings; a role of your own stores none."
        )
    if group == steps[0].source["group"] or is_result(opened.ledger.groups[group]):
        raise ValueError(
            f"{group!r} is already aligned, or is itself a result. Name another group."
        )
    if group.startswith(("prior", "warmup")) and not steps[0].source["group"].startswith(group[:5]):
        raise ValueError(f"{group!r} holds other draws than those aligned. Align it on its own.")
    settings = Settings(group=steps[0].source["group"], n_jobs=n_jobs, progressbar=progressbar)
    context = Context(result, settings)
    extra = {"allocation": allocation, "linked": linked, "unsigned": unsigned}
    options = {"name": group} | {option: as_names(names) for option, names in extra.items()}
    context.record(Joint(()), "apply_alignment", _apply_alignment, options)
    return context.result()


def _apply_alignment(context: Context, role: Joint, *, name: str, **extra: tuple) -> Outputs:
    steps, alignment = context.ledger.alignments(), context.groups["alignment"]
    draws = with_sample_dims(context.groups[name], steps[0].source["sample_dims"])
    whole = with_sample_dims(context.groups[context.group], steps[0].source["sample_dims"])
    if not all(draws.indexes[dim].equals(whole.indexes[dim]) for dim in SAMPLE_DIMS):
        raise ValueError(
            f"{name!r} has other chains or draws than {context.group!r}. A transform belongs to "
            "one draw, so the two must match exactly."
        )
    draws = draws.sel({dim: alignment[dim].values for dim in SAMPLE_DIMS})
    for option, names in extra.items():
        kind = "Components" if option == "allocation" else "Loadings"
        if names and [step.role["type"] for step in steps].count(kind) != 1:
            raise ValueError(f"{option}= needs exactly one stored alignment of {kind}.")
        for variable in names:
            get_variable(draws, variable)
    for step in steps:
        draws = _follow(context, step, draws, name in DENSITY_GROUPS, extra)
    return {f"{name}_aligned": draws.drop_attrs(deep=False)}


def _follow(
    context: Context, step: Step, draws: xr.Dataset, densities: bool, extra: dict[str, tuple]
) -> xr.Dataset:
    """The group after one stored alignment."""
    role, alignment, workers = restore(step.role), context.groups["alignment"], context.workers
    if isinstance(role, Loadings):
        dims, symmetry = role.factor_dims or (), role.symmetry if role.factor_dims else "flip"
        signed = [role.var_name, *role.linked, *extra["linked"]]
        plain, labels, excluded = [*role.unsigned, *extra["unsigned"]], [], []
    else:
        assert isinstance(role, Components)
        dims, symmetry, signed, excluded = role.dims, "permutation", [], list(role.exclude)
        plain, labels = variables_along(draws, dims), [role.allocation, *extra["allocation"]]
    if densities:
        plain, signed, labels = variables_along(draws, dims), [], []
    transform = read_transform(alignment, step.name, symmetry)
    if any(draws.sizes.get(dim, transform.size) != transform.size for dim in dims):
        raise ValueError(f"The group must have size {transform.size} along {listing(dims)}.")
    ways = dict.fromkeys(plain if symmetry != "rotation" else (), transform.unsigned())
    ways |= dict.fromkeys(signed, transform)
    aligned = {
        name: moved(draws[name], dims, way, workers)
        for name, way in ways.items()
        if name in draws and is_sampled(draws[name]) and (not dims or {*dims} & {*draws[name].dims})
    }
    for name in {*labels} & {*draws.data_vars}:
        base = alignment[f"{step.name}_permutation"].attrs.get("base")
        coding = read_coding(draws[name], alignment[step.name], base, workers)
        aligned[str(name)] = recoded(draws[name], coding, transform, workers)
    stuck = {*variables_along(draws, dims), *({*signed} & {*draws})} - {*aligned, *excluded}
    if stuck:
        warn(
            f"{listing(sorted(stuck))} cannot follow the alignment along {listing(dims)}, so it "
            "is left out. If it is not a log density, list it in linked or unsigned."
        )
    draws = draws.assign(aligned).drop_vars([*stuck, *excluded], errors="ignore")
    if not densities:
        warn_of_omissions(draws.drop_vars(list(aligned)), transform, symmetry, dims)
    return draws
