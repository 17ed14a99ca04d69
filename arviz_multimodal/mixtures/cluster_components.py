"""Which component each cluster of a partition is, once its labels have been aligned."""

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime.passes import TASK_ENTRIES, spaced_rows
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.registry import closing, register
from arviz_multimodal.roles import Allocation
from arviz_multimodal.roles.base import complete

MOST_ENTRIES = 32 * TASK_ENTRIES


@closing
def _link_clusters_to_components(context: Context) -> None:
    """A step of its own, so that redoing the partition or the labels leaves the other be."""
    if context.aligned_group not in context.groups:
        return
    labels = {
        n for call in context.calls.values() for n in complete(call.role).partitions(context.draws)
    }
    for step in context.ledger.find("partition"):
        if step.subjects[0] in labels and step.source == context.source:
            context.results(Allocation(step.subjects[0]), "cluster_components", name=step.name)


@register(Allocation, "cluster_components")
def _cluster_components(context: Context, role: Allocation, *, name: str | None = None) -> Outputs:
    """Nothing, unless there are both a partition of that name and aligned labels."""
    name, ledger = name or role.var_name, context.ledger
    partitions = [step for step in ledger.find("partition") if step.name == name]
    alignments = [step for step in ledger.alignments() if role.var_name in step.partitions]
    steps = [*partitions[:1], *alignments[:1]]
    found = [
        outputs for s in steps if s.source == context.source and (outputs := ledger.outputs(s))
    ]
    if len(found) < 2:
        return {}
    context.depend_on(steps)
    estimate, sizes = found[0]["partition"][name], found[0]["partition"][f"{name}_size"]
    labels = flatten(found[1][context.aligned_group][role.var_name], event_dims(estimate))
    rows = spaced_rows(len(labels), max(1, MOST_ENTRIES // estimate.size))
    sample = np.asarray(labels[rows]).ravel()
    sample = sample if sample.dtype.isnative else sample.astype(sample.dtype.newbyteorder())
    codes, names = pd.factorize(sample, sort=True)
    cells = np.tile(estimate.values.ravel().astype(np.intp), len(rows)) * len(names) + codes
    counts = np.bincount(cells, minlength=sizes.size * len(names)).reshape(sizes.size, -1)
    commonest = xr.DataArray(names[counts.argmax(axis=1)], sizes.coords, sizes.dims)
    return {"partition": commonest.to_dataset(name=f"{name}_component")}
