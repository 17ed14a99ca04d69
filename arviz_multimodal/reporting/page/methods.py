"""A methods paragraph: a sentence or two for each step that ran, from what it recorded."""

import json
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.probability import Interval
from arviz_multimodal.data.steps import Step
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.wording import counted, named

# A method that is missing from these tables is named as it was recorded, with no citation.
RELABELLING = {
    "parameters": "by matching each draw's components to their iteratively updated mean "
    "parameters, in units of each component's spread",
    "stephens": "by minimising the Kullback–Leibler divergence of each draw's classification "
    "probabilities from their mean (Stephens 2000)",
    "ecr": "by matching each draw's allocations to those of a pivot draw (the ECR algorithm; "
    "Papastamoulis and Iliopoulos 2010)",
    "ecr_iterative": "by matching each draw's allocations to an iteratively updated pivot (the "
    "iterative ECR algorithm; Papastamoulis and Iliopoulos 2010; Rodríguez and Walker 2014)",
    "pivot": "by minimising the squared distance of each draw's parameters from a pivot draw's",
    "data": "by minimising the standardised distance of the observations from their clusters' "
    "centres (Rodríguez and Walker 2014)",
    "order": "by sorting each draw's components on one parameter",
}
MATCHING = {
    "rsp": "matched by {} to an iteratively updated mean (Papastamoulis and Ntzoufras 2022)",
    "match_align": "matched by {} to a pivot draw, by an exact assignment in place of the greedy "
    "one of MatchAlign (Poworoznek et al. 2025)",
    "procrustes": "turned towards an iteratively updated mean by orthogonal Procrustes rotation",
    "weighted_procrustes": "turned towards an iteratively updated mean by weighted orthogonal "
    "Procrustes rotation (Aßmann et al. 2016)",
}
ROTATIONS = {
    "varimax": "varimax (Kaiser 1958)",
    "promax": "promax (Hendrickson and White 1964)",
    "principal": "principal axes",
}
LOSSES = {
    "vi": "variation of information (Meilă 2007; Wade and Ghahramani 2018)",
    "vi_lb": "variation of information, as approximated from the similarity matrix (Wade and "
    "Ghahramani 2018)",
    "binder": "Binder loss (Binder 1978)",
    "omari": "value of one minus the adjusted Rand index",
    "nvi": "normalised variation of information",
    "id": "information distance",
    "nid": "normalised information distance",
}
SEARCHES = {
    "search": "a randomised greedy search modelled on SALSO (Dahl et al. 2022)",
    "draws": "a search among the sampled partitions (as in Dahl 2006)",
    "linkage": "a search among the cuts of an average-linkage tree of the similarity matrix",
}
WEIGHING = {
    "share": "Chains crossed between the modes, so each one's posterior mass was estimated by its "
    "share of the draws.",
    "weighted share": "Each mode's posterior mass was estimated by its share of the weights.",
    "log density": "Each mode's posterior mass was estimated from the draws' log density by "
    "truncated reciprocal importance sampling (see Metodiev et al. 2025).",
    "bridge sampling": "Each mode's posterior mass was estimated from the model's density by "
    "bridge sampling (Meng and Wong 1996).",
    "bound": "The modes were ranked by their log density, whose gaps bound their masses.",
    "none": "The modes' posterior masses were not estimated.",
}
TARGET = "towards a target"
RULES = {
    "density": "the draw at which a kernel estimate of the marginal posterior density was highest",
    "marginal": "the draw of highest marginal posterior density in a shortlist, with the other "
    "parameters integrated out by a Laplace approximation corrected by importance sampling",
    "medoid": "the draw of least posterior expected loss",
    "log_density": "the draw of highest joint log density",
    "best_partition": "the draw whose partition had the least posterior expected loss",
}
TESTS = {
    "equal": "Applying the symmetry to some draws left the model's likelihood and prior unchanged.",
    "unequal": "Applying the symmetry to some draws left the model's likelihood unchanged, but "
    "not its prior.",
}


def methods_paragraph(
    result: Result, sources: Collection[str], interval: Interval, has_r_hat: bool
) -> str:
    """``sources`` are those of the page's tables: a draw that none shows needs no mention."""
    first, sizes = result.steps[0], result.raw.sizes
    version = _group(result, first).attrs["arviz_multimodal_version"]
    sample = counted(sizes["chain"], result.chain_word)
    sample += "" if result.is_runs else f" of {counted(sizes['draw'], 'draw')}"
    sentences = [f"We summarised {sample} with arviz_multimodal {version}."]
    if result.is_resampled:
        sentences.append("The draws had been resampled from weighted ones to equal weights.")
    if search := result.exploration:
        sentences.append(
            "To look for modes that the first chains had missed, we maximised the posterior "
            f"density from {counted(search.n_starts, 'start')} and ran chains from new optima, "
            f"which added {counted(search.n_new_chains, 'chain')} in "
            f"{counted(search.n_new_modes, 'new mode')}."
        )
    for step in result.steps:
        if step is not result.representative or {"representative", "draw"} & {*sources}:
            sentences += [SENTENCES.get(step.summarizer, _other)(result, step)]
            sentences += [TESTS.get(step.copies, "") if step.tested else ""]
    if "representative" in sources:
        sentences.append("Its intervals come from the raw draws in its own mode and orientation.")
    if result.is_redrawn:
        sentences.append(
            "That alignment served only to search for modes. For means and intervals, each draw's "
            "rotation was drawn afresh in proportion to the prior, by a generalised Gibbs step "
            "(Liu and Sabatti 2000), and the draws were weighted for the rotations that their "
            "chains had missed."
        )
    elif result.is_oriented and "aligned" in sources:
        sentences.append(
            "Means and intervals are those of each mode's most probable copy under the symmetry, "
            "to which the draws were moved and weighted."
        )
    if has_r_hat:
        sentences.append(
            "Convergence was assessed by the rank-normalised split R-hat and the bulk effective "
            "sample size (Vehtari et al. 2021)"
            + (", with R-hat also taken within each mode." if result.n_modes > 1 else ".")
        )
    if result.is_runs:
        sentences.append(f"Intervals are {interval} ranges of the runs' estimates.")
    elif {*sources} - {"partition", "modes", "orientations"}:
        sentences.append(f"Intervals are {interval} credible intervals.")
    return " ".join(filter(None, sentences))


def _group(result: Result, step: Step) -> xr.Dataset:
    return result.ledger.groups[
        step.aligned_group if step.is_alignment else next(iter(step.writes))
    ]


def _method(result: Result, step: Step) -> str:
    """The one that ran, which under "auto" is not the one in the options."""
    written = step.writes.get("alignment", [])
    kept = [name for name in written if name in result.written("alignment")]
    return str(result.written("alignment")[kept[0]].attrs["method"] if kept else step.summarizer)


def _action(step: Step) -> Action:
    return Action.restore(step.actions[0])


def _separately(action: Action) -> str:
    return f", separately for each entry of {named(action.within)}" if action.within else ""


def _relabel(result: Result, step: Step) -> str:
    action, method = _action(step), _method(result, step)
    return (
        f"Label switching along {named([action.name])} was undone "
        f"{RELABELLING.get(method, f'by the method {method!r}')}{_separately(action)}."
    )


def rotation_name(step: Step) -> str:
    """Of the orientation that loadings were given; empty if they were not rotated."""
    if step.kind != "loadings" or step.actions[0]["symmetry"]["finite"]:
        return ""
    rotation = step.role.get("rotation", "varimax")
    return rotation if isinstance(rotation, str) else TARGET


def _align_loadings(result: Result, step: Step) -> str:
    action, method = _action(step), _method(result, step)
    permutes = step.actions[0]["symmetry"]["permutes"]
    match = MATCHING.get(method, f"aligned by the method {method!r}")
    match = match.format("sign and column order" if permutes else "sign")
    if rotation := rotation_name(step):
        is_oblique = bool(step.role.get("oblique"))
        search = f"gradient projection (Jennrich {2002 if is_oblique else 2001})"
        turn = f"an {'oblique' if is_oblique else 'orthogonal'} rotation "
        aim = rotation if rotation == TARGET else f"to the {rotation} criterion"
        turn += f"to {ROTATIONS[rotation]}" if rotation in ROTATIONS else f"{aim} by {search}"
        turn += ", with Kaiser normalisation," if step.options.get("normalize") else ""
        matrices = result.written("alignment").get(f"{action.name}_rotation")
        counts = 0 if matrices is None else matrices.attrs.get("n_shrunk_items", 0)
        if n_shrunk := int(np.max(json.loads(str(counts)))):  # within= gives several
            turn = (
                f"{turn.rstrip(',')}, computed with the loadings of {n_shrunk} "
                f"item{'s' * (n_shrunk > 1)} of unusually large posterior spread scaled down,"
            )
        if "procrustes" in method:
            match = f"{match}, and that mean was given {turn.rstrip(',')}"
        else:
            match = f"given {turn} and then {match}"
    followers = [name for name in action.follows if name != action.lead]
    return f"Each draw of {named([action.lead])} was {match}{_separately(action)}." + (
        f" The same transform was carried to {named(followers)}." if followers else ""
    )


def _align_positions(result: Result, step: Step) -> str:
    scaled = " and scaled" if step.role.get("scale") else ""
    return (
        f"The points of {named(step.subjects[:1])} were centred{scaled}, aligned by generalised "
        "Procrustes analysis (Gower 1975) and oriented along their principal axes."
    )


def _align_factorization(result: Result, step: Step) -> str:
    return (
        f"{_align(result, step)} Their product is unchanged, and every factor but the last has "
        "columns of unit length."
    )


def _align(result: Result, step: Step) -> str:
    action = _action(step)
    return (
        f"Each draw of {named(action.follows)} was matched to an iteratively updated mean by the "
        f"best {action.symmetry.name}{_separately(action)}."
    )


def _unwrap(result: Result, step: Step) -> str:
    return (
        f"The angles {named(step.subjects)}, of period {step.role['period']:.4g}, were unwrapped "
        "around their circular means, which are the means reported."
    )


def _align_flip(result: Result, step: Step) -> str:
    return (
        f"A flip of {named(step.subjects)}, which is its own inverse, was applied to each draw "
        "that it brought nearer the others."
    )


def _loss(recorded: dict[str, Any]) -> str:
    return LOSSES.get(recorded["loss"], f"loss {recorded['loss']!r}")


def _partition(result: Result, step: Step) -> str:
    found, options = result.written("partition")[step.name].attrs, step.options
    limits = [
        f" with the cost a = {found['a']:.3g}" if found.get("a", 1) != 1 else "",
        f", aiming at {options['n_clusters']} clusters" if options.get("n_clusters") else "",
        f", with at most {options['max_clusters']} clusters" if options.get("max_clusters") else "",
    ]
    return (
        f"The partition of {named(step.subjects[:1])} was estimated by minimising the posterior "
        f"expected {_loss(options)}{''.join(limits)}, using "
        f"{SEARCHES.get(found['method'], found['method'])}."
    )


def _credible_ball(result: Result, step: Step) -> str:
    prob = result.written("credible_ball")[step.name].attrs["prob"]
    return (
        f"The partition's uncertainty was described by a {100 * prob:g}% credible ball (Wade and "
        "Ghahramani 2018)."
    )


def _subpartition(result: Result, step: Step) -> str:
    return (
        "A greedy search, like CHIPS in the R package salso, gave a subset of items whose "
        f"clustering holds with probability at least {step.options['prob']}."
    )


def _clusters(result: Result, step: Step) -> str:
    count = step.options.get("n_clusters")
    return (
        "In each draw, each estimated cluster took the parameters of the components that held its "
        "items"
        + (
            f", using only draws with {count} occupied components (Malsiner-Walli et al. 2016)."
            if count
            else "."
        )
    )


def _modes(result: Result, step: Step) -> str:
    modes, forced = result.written("modes"), step.options.get("n_modes")
    if forced:
        sentences = [f"The draws were divided into {counted(forced, 'group')}, a number we chose."]
    else:
        which = "aligned draws" if result.alignments else "draws"
        sentences = [
            f"We searched the {which} for modes, as groups that a valley of low density "
            f"separates, and found {result.n_modes}."
        ]
    assert result.modes is not None
    if count := result.modes.n_unsettled:
        sentences.append(f"We left out {counted(count, 'draw')} from drifting or frozen chains.")
    if result.n_modes > 1:
        if result.alignments and result.modes.is_ranked:
            sentences.append("Each mode was aligned to a reference of its own.")
        if forced and step.partitions and step.subjects == step.partitions[:1]:
            sentences.append(
                "Each mode was represented by one partition, as in WASABI (Balocchi and Wade 2025)."
            )
        method = modes["mass"].attrs["method"]
        sentences.append(WEIGHING.get(method, f"The modes' masses were estimated by {method}."))
        if count := int(result.modes.negligible.sum()):
            sentences.append(f"We left out {counted(count, 'mode')} of negligible mass.")
    if (listed := result.written("orientations")) and listed["mass"].notnull().any():
        sentences.append(
            "The mass of each copy of a mode under the symmetry was estimated from ratios of prior "
            "densities, by Pareto smoothed importance sampling (Vehtari et al. 2024)."
        )
    return " ".join(sentences)


def _representative(result: Result, step: Step) -> str:
    rule = step.options["rule"]
    return (
        f"We report one draw exactly as sampled: {RULES.get(rule, f'that of the rule {rule!r}')}."
    )


def _reweight(result: Result, step: Step) -> str:
    found = result.made("reweighted").attrs
    if found["method"] == "stacking":
        weights = (
            "the modes' stacking weights (Yao et al. 2022), which are chosen for prediction and "
            "are not posterior masses"
        )
    else:
        weights = "those masses"
    return (
        f"For summaries over all modes, the draws were resampled in proportion to {weights}; the "
        f"weights' effective sample size was {found['effective_size']:,.0f}."
    )


def _other(result: Result, step: Step) -> str:
    if step.is_alignment:
        return f"The symmetry of {named(step.subjects)} was removed by a method of our own."
    return f"We also ran our own summarizer {named([step.summarizer])}."


def _silent(result: Result, step: Step) -> str:
    return ""


SENTENCES: dict[str, Callable[[Result, Step], str]] = {
    "relabel": _relabel,
    "align_loadings": _align_loadings,
    "align_positions": _align_positions,
    "align_factorization": _align_factorization,
    "align_flip": _align_flip,
    "align": _align,
    "unwrap": _unwrap,
    "similarity": _silent,
    "partition": _partition,
    "cluster_components": _silent,
    "credible_ball": _credible_ball,
    "subpartition": _subpartition,
    "clusters": _clusters,
    "modes": _modes,
    "representative": _representative,
    "reweight": _reweight,
}
