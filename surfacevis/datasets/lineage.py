"""Which versions and chunks a version's labels come from."""

from typing import TYPE_CHECKING

from surfacevis.config.version import WHOLE
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job

if TYPE_CHECKING:
    import pandas as pd


def lineage(job: Job) -> list[Job]:
    """Every version or chunk whose labels this one unites, each after its own sources, and last itself."""
    behind = [other for source in Chunks(job).sources for other in lineage(job.of(source))]
    return list({(other.version.name, other.chunk): other for other in (*behind, job)}.values())


def versions_of(jobs: list[Job]) -> list[Job]:
    """Each of their versions once, and whole."""
    return [job.of(name) for name, job in {job.version.name: job for job in jobs}.items()]


def with_batches(job: Job) -> list[Job]:
    """The version and those whose labels it unites, as far as they have given photos to people. Sources come first."""
    return [one for one in versions_of(lineage(job)) if one.ledger.stamp("handout")]


def source_labels(source: Job) -> "pd.DataFrame":
    # Imported here, because an idle run needs the rest of this module, and must not load pandas.
    import pandas as pd

    from surfacevis.annotation import label_table
    from surfacevis.datasets import tables

    if not tables.table_files(source, "labels"):
        return label_table.typed(pd.DataFrame())
    labels = label_table.typed(tables.read(source, "labels"))
    if source.chunk is None or source.ledger.chunks("handout", "import") == [WHOLE]:
        return labels
    members = source.ledger.rows("handout", "import", chunk=source.chunk, columns=["image_id"])["image_id"]
    return labels[label_table.is_in(labels["image_id"], members) | (labels["chunk"] == source.chunk)]
