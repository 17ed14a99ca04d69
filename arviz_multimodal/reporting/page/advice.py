"""The verdict's advice: what to report, and what to do next."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from arviz_multimodal.data.steps import Step
from arviz_multimodal.multimodality.known_roles import restored_subject
from arviz_multimodal.reporting.page.findings import Findings, Point, is_doubtful
from arviz_multimodal.reporting.page.methods import rotation_name
from arviz_multimodal.reporting.plan import MOST_MODES
from arviz_multimodal.reporting.wording import counted, joined, named, percent

FEW_EFFECTIVE_DRAWS = 100  # which leave a mean uncertain by a tenth of its standard deviation
CONVENTIONS = {"permutes": "order", "flips": "signs", "mixes": "axes", "shifts": "origin"}


def to_report(found: Findings) -> Iterator[Point]:
    result = found.result
    if not found.verdict.reportable:
        yield Point(f"Nothing yet, as {found.verdict.reason}. All the tables are provisional.")
    elif found.n_rivals > 1:
        weights = "and say that their masses are unknown" if found.is_unweighed else "with its mass"
        more = f" Only the first {MOST_MODES} have tables here; pass mode= to table for the others."
        yield Point(
            f"Each mode that has some mass on its own, {weights} ({found.tables('modes')}). A mean "
            f"over all the draws would describe none of them.{more * (found.n_rivals > MOST_MODES)}"
        )
    elif result.n_modes > 1:
        yield Point(f"Mode 0 alone. Say which chains were left out ({found.tables('modes')}).")
    for name, source in dict.fromkeys((e.about, e.source) for e in found.exhibits if e.about):
        steps = [step for step in found.aligning if name in step.subjects]
        tables = found.tables(source, name)
        if found.unlisted_modes and source not in ("representative", "reweighted"):
            yield Point(f"Not {tables} as it stands: it pools modes, and may describe none.")
            continue
        yield Point(f"{tables}: {_meaning(found, source, name, steps)}")
        if source == "aligned" and any(map(is_doubtful, steps)):
            yield Point(
                "Not the components that the warning below calls doubtful, whose rows mix clusters "
                "or prior noise. Where components are often empty, report clusters: give the role "
                "an allocation, made by membership and draw_allocations if need be, and call "
                "clusters."
            )
    if found.aligning:
        yield Point(
            f"Do not report means of the group {named([result.group])} itself, which az.summary "
            "gives by default. They mix the copies."
        )


def _meaning(found: Findings, source: str, name: str, steps: list[Step]) -> str:
    if source == "partition":
        return f"the clusters of {named([name])}. {_partition(found, name)}"
    if source == "clusters":
        labels = [_partition(found, label) for step in steps for label in step.partitions]
        return " ".join(["the clusters and their own parameters, not the components.", *labels])
    if source == "reweighted":
        meaning = found.result.made(source).attrs["meaning"]
        return f"means and intervals over all modes and orientations. {meaning}"
    if source == "representative":
        return f"one draw exactly as sampled, with nothing rotated or relabelled.{_standing(found)}"
    if not steps:
        return "ordinary means and intervals."
    if found.result.is_redrawn:
        return (
            "means and intervals of the posterior itself, under the names that the prior gave. "
            "They include the uncertainty about the rotation."
        )
    if found.result.is_oriented and any(map(found.differs, steps)):
        return (
            "means and intervals in the heaviest orientation, under the names that the prior gave. "
            "State its mass, which is in the caption."
        )
    return f"means and intervals of the aligned draws.{_conventions(steps)}"


def _standing(found: Findings) -> str:
    """How much of the posterior the one draw stands for."""
    chosen = found.result.written("representative").attrs
    if not found.result.n_modes and chosen.get("n_modes", 1) > 1:
        mass = chosen["mode_mass"]
        return (
            f" Say that it stands for one of {chosen['n_modes']} modes, which holds "
            f"{percent(chosen['mode_share'])} of the draws and has "
            f"{'an unknown mass' if np.isnan(mass) else f'a mass of {mass:.2g}'}."
        )
    if not found.judged.has_unequal_copies or found.result.n_modes > 1:
        return ""
    if np.isnan(mass := chosen.get("mode_mass", np.nan)) or not found.orientations:
        return (
            " It avoids the orientations of lower log density. Say that the probability of its own "
            "is unknown."
        )
    heavier = ("heavier_orientation" in chosen) * ", and that no chain stayed in a heavier one"
    row = f", number {chosen['orientation']}," if "orientation" in chosen else ""
    return f" Say that its orientation{row} has a mass of {mass:.2g}{heavier}."


def _conventions(steps: list[Step]) -> str:
    """What in aligned values is a choice, and no finding."""
    reaches = [step.actions[0]["symmetry"] for step in steps if step.actions]
    free = [word for part, word in CONVENTIONS.items() if any(each.get(part) for each in reaches)]
    parts = [name for step in steps for name in step.writes.get("alignment", ())]
    free += ["scale"] * any(name.endswith("_scale") for name in parts)
    rotations = joined(filter(None, map(rotation_name, steps)))
    return (f" Only convention fixes their {joined(free)}." if free else "") + (
        f" State the rotation, which is {rotations}." if rotations else ""
    )


def _partition(found: Findings, name: str) -> str:
    estimate, ball = found.result.written("partition"), found.result.written("credible_ball")
    if name not in estimate or found.result.n_modes > 1:
        return "Each mode has a best partition of its own."
    sizes, shares = estimate[f"{name}_size"].values, estimate[f"{name}_n_clusters_probability"]
    usual = shares.to_series().idxmax()
    text = (
        f"The estimated partition has {counted(len(sizes), 'cluster')}, of "
        f"{joined(f'{size:,}' for size in sizes)} items. The commonest number of clusters in a "
        f"draw is {usual} ({percent(float(shares.max()))} of draws)."
    )
    if name in ball:
        text += (
            f" The {percent(ball[name].attrs['prob'])} credible ball around the estimate has a "
            f"radius of {float(ball[f'{name}_radius']):.2g}, in the loss "
            f"{named([ball[name].attrs['loss']])}."
        )
    return text


def to_do(found: Findings) -> list[Point]:
    if found.verdict.cause == "stale":
        return [Point("Summarise the draws again, as they now are.")]
    points = [*map(Point, _sampling(found)), *_weighing(found)]
    points += _exploring(found)
    if not (points or found.verdict.reportable):
        points.append(Point(f"Sample again, as {found.verdict.reason}."))
    return points or [Point("Nothing: the tables and the methods paragraph are ready to use.")]


def _exploring(found: Findings) -> Iterator[Point]:
    result, code = found.result, "fit = azm.explore(fit, model=model)"
    if result.exploration:
        if result.exploration.n_untried:
            yield Point("Go on with the search for modes, which left some candidates.", code)
    elif (result.n_modes > 1 and not result.is_resampled) or found.is_one_chain:
        more = f"Start more {result.chain_word}s from scattered points, to look for further modes."
        yield Point(more) if result.is_runs else Point(f"{more} With the model, that is:", code)


def _sampling(found: Findings) -> Iterator[str]:
    result, rows = found.result, found.relevant
    for note, alike in found.unconverged.groupby("note", sort=False):
        if (fault := found.judged.faults[alike.index[0]]) and fault.mend in ("role", "range"):
            yield f"Mend the {fault.mend} for {named(alike.index)} ({note})."
            continue
        if found.n_unsettled or found.verdict.cause == "few":  # the first things to mend
            continue
        faults = filter(None, map(found.judged.faults.get, alike.index))
        worst = np.fmax.reduce([fault.r_hat for fault in faults], initial=np.nan)
        facts = "; ".join(filter(None, ["" if np.isnan(worst) else f"R-hat {worst:.3f}", note]))
        yield f"Sample for longer, or reparameterise, to mend {named(alike.index)} ({facts})."
    if found.verdict.cause == "few":
        yield f"Draw more: {found.verdict.reason}."
    if found.n_unsettled:
        yield "Drop the warm-up, or replace the frozen chains, and summarise again."
    few = rows.index[(rows["ess_bulk"] < FEW_EFFECTIVE_DRAWS) & (rows["verdict"] != "unconverged")]
    if len(few) and not (result.is_resampled or result.n_modes > 1 or found.unlisted_modes):
        yield (
            f"Draw more: the effective sample size of {named(few)} is under "
            f"{FEW_EFFECTIVE_DRAWS}, too few for the ends of an interval."
        )
    if count := int(np.count_nonzero(result.statistics.get("diverging", 0))):
        yield f"Look into the sampler's {counted(count, 'divergence')}, which can bias any summary."


def _weighing(found: Findings) -> Iterator[Point]:
    result = found.result
    roles = [_as_code(step) for step in found.aligning]
    roles += [f"azm.Allocation({name!r})" for name in found.bare_labels]
    is_given = any(not step.assumed for step in found.aligning) or bool(found.bare_labels)
    with_model = _call("summarize", "fit", *roles * is_given, "model=model")
    if found.modes is None:
        others = [name for name in found.unlisted_modes if not result.alignments_of(name)]
        others = [name for name in others if name not in found.bare_labels]
        code = _call("modes", "result", *roles, *map(repr, others))
        yield Point("Look for modes, before any mean is trusted.", code)
    is_unexplained = result.n_modes > 1 or (len(found.unconverged) and not found.n_unsettled)
    if is_unexplained and not (roles or found.had_model or result.is_runs):
        yield Point(
            "Rule out a symmetry first, as it can hide in the draws. Pass the model, in which one "
            "can be found, or state it as a role: Components for a mixture, Loadings for factors.",
            with_model,
        )
    if found.modes and found.is_unweighed and result.is_runs:
        yield Point(f"Compare the modes by their runs' objective. {found.modes.reason}")
    elif found.modes and (found.is_unweighed or found.verdict.cause == "unranked"):
        listed = found.orientations["mass"].attrs if found.orientations else {}
        reason = found.modes.reason or listed.get("reason", "")
        what = "modes" if found.n_rivals > 1 else "orientations"
        is_said = found.had_model or not roles
        yield Point(f"Weigh the {what}. {reason}".strip(), "" if is_said else with_model)
    elif found.untested and not (found.had_model or result.is_runs):
        text = "Pass the model, to weigh the orientations, even those that no chain visited."
        if not found.judged.has_unequal_copies:
            text = (
                "Pass the model to test the symmetry, unless you know that the likelihood and the "
                "prior both have it."
            )
        yield Point(text, with_model)
    masses = (found.orientations or result.written("modes")).get("mass", xr.DataArray(np.nan))
    is_by_share = masses.attrs.get("method") in ("share", "weighted share")
    needs_weights = found.orientations or (result.n_modes > 1 and not is_by_share)
    if needs_weights and not np.isnan(masses).any() and not result.made("reweighted"):
        yield Point(
            "For predictions, or any probability over the whole posterior, resample the draws by "
            "their masses.",
            _call("reweight", "result", *["model=model"] * found.had_model),
        )


def _call(function: str, *arguments: str) -> str:
    return f"result = azm.{function}({', '.join(arguments)})"


def _as_code(step: Step) -> str:
    try:
        return f"azm.{restored_subject(step.role)!r}"
    except ValueError:  # a role of the user's own
        return f"{step.role['type']}(...)"
