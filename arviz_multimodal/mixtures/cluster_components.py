"""Which component each cluster of a partition is, once its labels have been aligned."""

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime.passes import TASK_ENTRIES, spaced_rows
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.data.ledger import Step
from arviz_multimodal.roles import Allocation

SUMMARIZER = "cluster_components"
MOST_ENTRIES = 32 * TASK_ENTRIES


def add_cluster_components(context: Context) -> None:
    """A step of its own, so that redoing either of the other two leaves the other in place."""
    ledger = context.ledger
    for partition in ledger.find("partition"):
        for relabelling in ledger.find("relabel"):
            same_labels = relabelling.role.get("allocation") == partition.subjects[0]
            same_draws = relabelling.source == partition.source == context.source
            new = f"{SUMMARIZER}:{partition.name}" not in ledger.steps
            whole = ledger.outputs(partition) and ledger.outputs(relabelling)
            if same_labels and same_draws and new and whole:
                _add(context, partition, relabelling)


def _add(context: Context, partition: Step, relabelling: Step) -> None:
    def summarizer(context: Context, role: Allocation, *, name: str) -> Outputs:
        context.depend_on([partition, relabelling])
        estimate = context.ledger.groups["partition"][name]
        aligned = context.ledger.groups[relabelling.aligned_group][role.var_name]
        labels = flatten(aligned, event_dims(estimate))
        rows = spaced_rows(len(labels), max(1, MOST_ENTRIES // estimate.size))
        codes, names = pd.factorize(
            np.asarray(labels[rows]).ravel().astype(labels.dtype.newbyteorder("=")), sort=True
        )
        sizes = context.ledger.groups["partition"][f"{name}_size"]
        cells = np.tile(estimate.values.ravel().astype(np.intp), len(rows)) * len(names) + codes
        counts = np.bincount(cells, minlength=sizes.size * len(names)).reshape(sizes.size, -1)
        commonest = xr.DataArray(names[counts.argmax(axis=1)], sizes.coords, sizes.dims)
        return {"partition": commonest.to_dataset(name=f"{name}_component")}

    role = Allocation(partition.subjects[0])
    context.record(role, SUMMARIZER, summarizer, {"name": partition.name})


Context.finishers.append(add_cluster_components)
