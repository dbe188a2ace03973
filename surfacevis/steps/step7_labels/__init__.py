"""Step 7: from people's answers to labels and class folders."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from surfacevis.annotation.answers import PAGE
from surfacevis.annotation.ledger import export_files
from surfacevis.annotation.names import listed_names
from surfacevis.annotation.workload import Workload
from surfacevis.config.version import WHOLE
from surfacevis.datasets.chunks import Chunks
from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.runner.stage import Facts, Record
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step5_download import Download
from surfacevis.steps.step6_batches import HAND_OUT_SETTINGS


class ChunkAnswers(Facts):
    open: int = 0
    """Tasks. The other fields count photos."""
    photos: int = 0
    labelled: int = 0
    unusable: int = 0
    unanswered: int = 0


class SearchYield(Facts):
    """How many photos a search proposed for a class, and how many of them people gave that class."""

    chunk: str
    method: str
    class_name: str = Field(alias="class")
    proposed: int
    confirmed: int


class ClassCost(Facts):
    found: int
    """Photos of the class among the audited discards."""
    lost: int
    """The estimate for all discards."""
    interval: list[int]
    """Its 95% interval."""
    kept: int
    share_lost: float


class FilterCost(Facts):
    """What the filter costs each class, as measured by the audit. Empty until the audit has answers."""

    discards: int = 0
    audited: int = 0
    classes: dict[str, ClassCost] = Field({})


class LabelFacts(Facts):
    chunks: dict[str, ChunkAnswers] = Field({})
    only_second_looks: list[str] = Field([])
    """The chunks that still have open tasks, but none that the next chunk must wait for."""
    people: list[Workload] = Field([])
    classes: dict[str, int] = Field({})
    agreement: dict[str, Any] = Field({})
    """As `labels agreement --json` prints it."""
    finds: list[SearchYield] = Field([])
    filter_cost: FilterCost = Field(default_factory=FilterCost)
    older_cases: list[str] | None = None
    """Answers read by release 0.1.0 that today's rules would treat differently. None in that release's records."""
    files_read: int | None = None
    """The number of `answers` entries in the ledger. None in that release's records too."""
    batches_seen: int | None = None
    """The same for `revision` entries, which `labels recheck` adds too."""


class Labels(Step[LabelFacts]):
    key, number, title, table = "step7_labels", 7, "labels", "labels"
    facts_type = LabelFacts
    passive_settings = HAND_OUT_SETTINGS  # it sends undecided photos back to people

    def needs(self) -> Sequence[Step]:
        return list(dict.fromkeys(Labels(self.job.of(source)) for source in Chunks(self.job).sources))

    def waits_for(self, order: Order) -> Sequence[Step]:
        return order.labels_of_sources(self.owner)

    def outdated_by(self, order: Order) -> Sequence[Step]:
        return [*order.hand_outs(self.owner), *self.downloads()]

    def settings(self) -> Sequence[str]:
        return ["classes", "version.labels", "version.types", "version.audit"]

    def inputs(self) -> dict[str, Any]:
        workspace = self.job.workspace
        files = export_files(workspace, self.owner)
        return {
            "exports": {workspace.relative(path): workspace.digests.of(path) for path in files},
            "ledger": self.job.ledger.stamp("handout", "import", "table", "finds", "close", "discard", "retraction"),
            "page_answers": self.job.ledger.stamp("answers", chunk=PAGE),
            "names": listed_names(workspace.settings, self.job.version),
            "own_photos": copies_stamp(workspace),
            # Labels do not wait for photos, but the class folders show those that have come since.
            "downloads": [_run_stamp(record) for step in self.downloads() if (record := step.record)],
        }

    def expiry(self, record: Record) -> str | None:
        """Other commands read files into the ledger too, and such a file may be gone before this step sees it."""
        if self.facts_in(record).files_read not in (None, len(self.job.ledger.stamp("answers"))):
            return "new answers were read"
        if self.facts_in(record).batches_seen not in (None, len(self.job.ledger.stamp("revision"))):
            return "photos went to people again"
        return super().expiry(record)

    def downloads(self) -> list[Download]:
        """The downloads of photos that may have labels."""
        chunks = Chunks(self.job)
        names = [*self.job.ledger.chunks("handout", "import"), *([WHOLE] if chunks.sources else [])]
        return [Download(self.job.for_chunk(name)) for name in names]


def _run_stamp(record: Record) -> list[object]:
    return [record.finished_at, record.seconds]
