"""The aligner of a `Factorization`."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.aligning import aligned_groups, as_table, check_draws
from arviz_multimodal.alignment.composing import composing
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.factors._factorizing import DEAD, align_linear, align_scaled
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Factorization


@register(Factorization, "align_factorization")
@composing
def _align_factorization(context: Context, role: Factorization) -> Outputs:
    draws, action = context.draws, role.action(context.draws)
    present = check_draws(context, action, absent=role.symmetry == "scale")
    factors = [as_table(draws[name], role.dims)[1] for name in role.var_names]
    if present is not None:  # an absent term adds nothing to the product
        factors = [np.nan_to_num(factor) for factor in factors]
    if role.symmetry == "linear":
        _check_rank(role, factors)
    align = align_linear if role.symmetry == "linear" else align_scaled
    found, weak, by_position = align(factors, context.workers, context.rng(), context.modes)
    if present is not None:
        found = found.among(present)
        weak &= found.transform.unsigned().move(present, [1])
    if weak.any():
        _warn_of_weak_terms(context, role, weak)
    parts = action.symmetry.store(found.transform)
    if role.symmetry == "linear":  # which matches no columns
        parts = {"rotation": parts["rotation"]}
    rescaling = {role.var_names[position]: values for position, values in by_position.items()}
    return aligned_groups(
        context,
        role,
        action,
        found,
        role.symmetry,
        parts=parts,
        rescaling=rescaling,
        present=present,
    )


def _check_rank(role: Factorization, factors: list[Array]) -> None:
    for name, (_, n_rows, size) in zip(role.var_names, (f.shape for f in factors), strict=True):
        if n_rows < size:
            raise ValueError(
                f"{name!r} has {size} columns along {listing(role.dims)} but only {n_rows} rows, "
                "so every draw is singular. Check that dims names the axis that is summed over, "
                "or fit fewer columns."
            )


def _warn_of_weak_terms(context: Context, role: Factorization, weak: Array) -> None:
    share = f"In {weak.any(axis=1).sum()} of {len(weak)} draws, {listing(role.var_names)}"
    if role.symmetry == "linear":
        cause = f"are nearly singular, with a dead direction that is under {DEAD:g} of the largest"
    else:
        labels = context.draws[role.dims[0]].values[weak.any(axis=0)]
        cause = (
            f"have a dead column ({listing(labels)} once aligned), under {DEAD:g} of the largest"
        )
    warn(
        f"{share} {cause}. The product is kept, but that column's direction means nothing, and its "
        "length may be below 1. The data may support fewer columns."
    )
