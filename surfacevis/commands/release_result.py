"""The result of `release`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from surfacevis.config.version import TEST_SET
from surfacevis.publish.publishing import Published
from surfacevis.publish.release_files import CARD
from surfacevis.text import Lines, count, some_of


@dataclass
class Released(Lines):
    folder: Path
    train: int
    test: int
    sizes: list[str]
    left_out: dict[str, int]
    """By reason."""
    overlaps: dict[str, list[str]]
    """Training photos of an imported split that are close to its test photos, by reason."""
    open_tasks: int
    unread_files: list[str]
    """A sentence for each file that may hold answers, but is in the wrong place or format."""
    unlicensed: int
    edited_by_hand: list[str]
    mostly_blurred: list[str]
    earlier: Published
    """What happened to the release that was in the folder before."""
    earlier_is_unblurred: bool

    def describe(self) -> Iterator[str]:
        contents = ", ".join(f"s_{size}" for size in self.sizes) or "no photos"
        counts = f"{count(self.train + self.test, 'label')} ({self.train:,} train, {self.test:,} test; {contents})"
        yield f"Released {counts} in {self.folder}"
        yield from (f"  {line}" for line in (*self._remarks(), *self._about_the_earlier()))

    def _remarks(self) -> Iterator[str]:
        yield from (f"left out {count(number, 'photo')} ({reason})" for reason, number in self.left_out.items())
        for how, ids in self.overlaps.items():
            yield f"the imported split has {count(len(ids), 'training photo')} {how}"
        if not self.test:
            yield f"no test photos: to add them, release a labelled set whose `labels` include `{TEST_SET}`"
        if self.open_tasks:
            yield f"{count(self.open_tasks, 'task')} still open"
        yield from self.unread_files
        if self.unlicensed:
            yield f"{count(self.unlicensed, 'photo')} with no stated licence"
        if edited := self.edited_by_hand:
            yield f"your edits are kept in {count(len(edited), 'photo')}: {some_of(edited)}"
        if hidden := self.mostly_blurred:
            yield f"in {count(len(hidden), 'photo')}, blurring covers most of the focus area: {some_of(hidden)}"

    def _about_the_earlier(self) -> Iterator[str]:
        earlier = self.earlier
        if earlier.is_unchanged:
            yield "nothing has changed since the last release in this folder"
        if earlier.has_edited_card:
            yield f"your edited {CARD} stays, since the facts in it have not changed"
        if earlier.own_files:
            yield f"your own files are still there: {some_of(earlier.own_files)}"
        if earlier.change:
            yield f"changed since the earlier release: {earlier.change}"
        if not earlier.kept:
            return
        yield f"the earlier release is kept in {earlier.kept}"
        if earlier.edited_in_kept:
            yield f"  including the files that you edited or added: {some_of(earlier.edited_in_kept)}"
        if CARD in earlier.edited_in_kept and not earlier.has_edited_card:
            yield "  the new card lacks your edits: set its title, authors and citation under `release` in the settings"
        if self.earlier_is_unblurred:
            yield "  surfacevis did not blur the photos of the earlier release: check them before you share it"
        if restored := [name for name in earlier.restored if name.endswith(".jpg")]:
            yield f"put back {count(len(restored), 'deleted photo')} ({some_of(restored)}); `withdraw` removes them"
