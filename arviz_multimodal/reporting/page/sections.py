"""The verdict in plain words: what was assumed, what was tested and how many modes remain."""

from collections.abc import Iterator

import numpy as np

from arviz_multimodal.action import Action
from arviz_multimodal.data.steps import Step
from arviz_multimodal.reporting.page.advice import to_do, to_report
from arviz_multimodal.reporting.page.findings import Findings, Point, is_finite, negligible_modes
from arviz_multimodal.reporting.plan import MOST_MODES
from arviz_multimodal.reporting.verdict import R_HAT_LIMIT
from arviz_multimodal.reporting.wording import counted, named, percent, probability

Sections = dict[str, list[Point]]


def verdict_of(found: Findings) -> Sections:
    sections = {
        "What was assumed": list(map(Point, _assumed(found))),
        "What was tested": list(map(Point, _tested(found))),
        "How many modes remain": list(map(Point, _remaining(found))),
        "What to report": list(to_report(found)),
        "What to do next": to_do(found),
        "Warnings when it was computed": list(map(Point, _warned(found))),
    }
    return {head: points for head, points in sections.items() if points}


def as_plain_text(headline: str, sections: Sections) -> str:
    lines = [headline]
    for head, points in sections.items():
        lines += ["", head]
        for point in points:
            lines += [f"  - {point.text}", *([f"      {point.code}"] if point.code else [])]
    return "\n".join(lines)


def _assumed(found: Findings) -> Iterator[str]:
    for name, parts in found.stacked.items():
        yield f"The model's {named(parts)} were joined as {named([name])}."
    for step in found.aligning:
        yield _claim(step)
        if step.assumed:
            evidence = "by the model." if step.tested else f"by the draws. {step.assumed}"
            yield f"No role was given, so that symmetry was suggested {evidence}"
    for name in found.bare_labels:
        yield f"The labels in {named([name])} only say which items are together."
    if found.left_out:
        yield f"The aligned draws leave out {named(found.left_out)}, which the role does not move."
    if not found.aligning:
        yield (
            "No symmetry was removed from the parameters, so their draws were compared as sampled. "
            "If the model has one, such as exchangeable components, modes may be mere copies."
        )


def _claim(step: Step) -> str:
    """What a role says of the model."""
    if not step.actions:
        return f"The role {step.role['type']} removes a symmetry from {named(step.subjects)}."
    action = Action.restore(step.actions[0])
    change = f"{'an' if action.symmetry.name[:1] in 'aeiou' else 'a'} {action.symmetry.name}"
    along = f" along {named(action.dims)}" if action.dims else ""
    cannot = "can hardly" if step.is_near else "cannot"
    together = " together" if len(action.follows) > 1 else ""
    each = f", for each entry of {named(action.within)} on its own" if action.within else ""
    return (
        f"The data {cannot} tell apart values that differ only by {change}{along}, applied to "
        f"{named(action.follows)}{together}{each}. Such values are copies of one solution."
    )


def _tested(found: Findings) -> Iterator[str]:
    for step in found.aligning:
        subject = f"The symmetry of {named(step.subjects)} was"
        if step.tested:
            prior = _prior(found, step)
            yield f"{subject} tested against the model: the likelihood is unchanged. {prior}"
        elif step.is_near:
            yield (
                f"{subject} tested against the model: the likelihood changes a little, so each "
                "copy was weighed by the whole density."
            )
        elif step in found.untested:
            yield f"{subject} not tested against the model's likelihood. {_evidence(found, step)}"
    yield _convergence(found)
    if clustered := list(found.result.made("clusters")):
        yield (
            f"That is of {named(clustered)} by cluster. Empty or split components keep their own "
            "R-hat high, and are not reported."
        )


def _prior(found: Findings, step: Step) -> str:
    if step.copies == "equal":
        return "So is the prior, so all copies of a solution are equally probable."
    if found.result.is_redrawn:
        return (
            "The prior is not, so each draw's rotation was drawn afresh, as the prior weighs them."
        )
    if is_finite(step):
        return "The prior is not, so the copies of a solution need not be equally probable."
    return "The prior is not, and aligning has erased its preference among the copies."


def _evidence(found: Findings, step: Step) -> str:
    """What is known of a symmetry's copies without the likelihood."""
    source = found.rows.attrs["log_density"]
    if not is_finite(step):
        return "If the prior prefers some copies, aligning has erased that preference."
    if found.orientations:
        return "The model's prior differs between the copies."
    if found.differs(step):
        return "The stored log density differs between the copies that chains visited."
    if source == "none":
        return "With no usable log density stored, nothing shows whether copies are equally likely."
    return (
        f"The stored log density ({source}) shows no difference between the copies that chains "
        "visited, but could miss a small one."
    )


def _convergence(found: Findings) -> str:
    rows = found.relevant.dropna(subset="r_hat")
    if found.result.is_resampled:
        return "Convergence was not tested: R-hat says nothing about resampled draws."
    if rows.empty:
        return "Convergence was not tested: R-hat needs several draws from each chain."
    before, after = (f"{rows[column].max():.2f}" for column in ("r_hat_raw", "r_hat"))
    change = after if before == after else f"{before} as sampled and {after} without the symmetry"
    high = rows[rows["r_hat"] > R_HAT_LIMIT]
    is_explained = len(high) and (high["verdict"] != "unconverged").all() and found.modes
    why = "the modes" if found.result.n_modes > 1 else "the lighter orientations"
    return (
        f"The largest R-hat is {change}, against a limit of {R_HAT_LIMIT}. The least effective "
        f"sample size is {rows['ess_bulk'].min():,.0f}."
    ) + (f" Both are poor because of {why}: in the heaviest, chains agree." if is_explained else "")


def _remaining(found: Findings) -> Iterator[str]:
    if found.modes is None:
        yield "Modes were not looked for."
        return
    count, modes, word = len(found.modes), found.modes.group, found.result.chain_word
    among = f" in {named(found.modes.step.subjects)}" if found.modes.step.subjects else ""
    chosen = ", a number that was set by n_modes and not found" if found.is_forced else ""
    yield f"{counted(count, 'mode')}{among}{chosen}. {_search(found)}"
    for mode in found.modes.substantial[:MOST_MODES] if count > 1 else ():
        mass, error = modes["mass"].values[mode], modes["mass_error"].values[mode]
        weight = "" if np.isnan(mass) else f", and has a mass of {probability(mass, error)}"
        differs = str(modes["difference"].values[mode]) if "difference" in modes else ""
        yield (
            f"Mode {mode} holds {percent(modes['share'].values[mode])} of the draws ({word}s: "
            f"{found.modes.chains(mode)}){weight}.{differs and f' What sets it apart: {differs}.'}"
        )
    if found.modes.negligible.any():
        yield f"Of these, {negligible_modes(found.modes, found.result)}."
    if found.is_unweighed:
        yield f"Those shares say where the {word}s started, not how probable the modes are."
    elif count > 1:
        yield "A mass is a posterior probability among the modes found, ± its Monte Carlo error."
    if assumes := modes["mass"].attrs.get("assumes"):
        yield f"The masses rest on this: {assumes}"
    if note := modes["label"].attrs.get("note"):
        yield note
    if found.orientations:
        yield _orientations(found)


def _search(found: Findings) -> str:
    if (search := found.result.exploration) is None:
        return (
            f"No search was made for modes that no {found.result.chain_word} found, so every mass "
            f"is among the modes found. With the model, {named(['explore'])} looks for others."
        )
    failed = f", of which {search.n_failed:,} failed," * bool(search.n_failed)
    new = counted(search.n_new_modes, "mode") if search.n_new_modes else "no mode"
    untried = f" It left {counted(search.n_untried, 'candidate')} without a settled chain."
    return (
        f"A search from {counted(search.n_starts, 'start')}{failed} found {new} that the first "
        f"chains had missed.{untried * bool(search.n_untried)} The estimated chance that one more "
        f"start would find another is {100 * search.unseen:.2g}%."
    )


def _orientations(found: Findings) -> str:
    listed = found.orientations
    mass, error, share = (listed[name].values for name in ("mass", "mass_error", "share"))
    start = "The prior tells apart the copies of a mode, which are called its orientations"
    if np.isnan(mass).any():
        return f"{start}. They could not be weighed. {listed['mass'].attrs['reason']}"
    missed = mass[share == 0].sum() + float(listed["unlisted_mass"])
    return (
        f"{start} ({found.tables('orientations')}). The heaviest has a mass, or posterior "
        f"probability, of {probability(mass[0], error[0])}, and {percent(share[0])} of the draws."
    ) + (f" In all, {percent(missed)} of the mass lies where no chain went." * bool(missed > 0.005))


def _warned(found: Findings) -> Iterator[str]:
    """All but those that repeat what has been said of the modes and their masses."""
    noted = {text: code for step in found.result.steps for text, code in step.warnings.items()}
    said = ["unsettled", "unweighed"]
    if any(name in found.result.written("mode_estimates") for name in found.result.allocations):
        # These are of the partition of all the draws, which the stored modes supersede.
        said += ["multimodal_partition", "seldom_intact"] if found.result.n_modes > 1 else []
    return (text for text, code in noted.items() if code not in said)
