"""The result of `import`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from surfacevis.text import Lines, count


@dataclass
class Addition:
    """What one file, or the files of one table or chunk, added to the ledger."""

    source: str
    """The files' names, or `V/chunk` for its photos and discards."""
    kind: Literal["table", "predictions", "photos", "discards", "answers"]
    count: int
    was_imported_before: bool = False
    left_out: int = 0
    """Repeated rows of a table, or empty predictions."""
    table: str | None = None
    replaces_table: bool = False


@dataclass
class Imported(Lines):
    version: str
    additions: list[Addition]
    labels: list[str]
    """What step 7 reported afterwards."""

    def describe(self) -> Iterator[str]:
        yield from (f"{addition.source}: {self._what(addition)}" for addition in self.additions)
        yield from self.labels

    def _what(self, added: Addition) -> str:
        match added.kind:
            case "predictions" if added.was_imported_before:
                return f"{self.version} already has these predictions ({added.count:,})."
            case _ if added.was_imported_before:
                return "imported before"
            case "table":
                replaced = ", replacing the earlier import" if added.replaces_table else ""
                repeats = f"; dropped {count(added.left_out, 'duplicate')}" if added.left_out else ""
                return f"{count(added.count, 'row')} as the table '{added.table}'{replaced}{repeats}"
            case "predictions":
                empty = f"; left out {added.left_out:,} with an empty prediction" if added.left_out else ""
                return f"imported predictions for {count(added.count, 'photo')} into {self.version}{empty}."
            case "answers":
                return count(added.count, "new answer") if added.count else "no new answers"
            case "photos":
                return f"{count(added.count, 'photo')}, marked as finished"
        return count(added.count, "discarded photo")
