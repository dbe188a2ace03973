"""Verified pictures with their credit, fetched once and shared by all versions of a workspace."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import pandas as pd

from surfacevis.errors import TryLaterError
from surfacevis.files import PARTIAL_PREFIX, write_bytes
from surfacevis.imagery.photo_index import PhotoIndex, file_name
from surfacevis.imagery.source import FaultError, GoneError, Link
from surfacevis.imagery.sources import open_source, outage
from surfacevis.progress import bar
from surfacevis.runner.executor import in_threads
from surfacevis.runner.workspace import Workspace

COLUMNS = ["image_id", "path", "reason", "creator", "licence", "page_url"]
BATCH = 50
FAILED_RUNS_TO_GIVE_UP = 3
PATIENCE_S = 2 * 24 * 3600


@dataclass(frozen=True)
class _Attempt:
    image_id: str
    started: float
    error: GoneError | FaultError | None = None


class PhotoStore:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._settings = workspace.settings.imagery
        self._source = open_source(workspace)
        self._indexes: dict[str, PhotoIndex] = {}

    def lookup(self, ids: Iterable[str], size: str) -> pd.DataFrame:
        """The `downloads` rows of the photos that are stored or known to be gone. Makes no request.

        A stored photo has a `path` and no `reason`; one that is gone has the path "" and a `reason`.
        """
        index = self._index(size)
        folder = self._workspace.relative(index.folder)
        stated = self._source.stated_credit()
        rows: list[tuple] = []
        for image_id in ids:
            record = index.get(image_id)
            if index.has_file(image_id):
                credit = record | stated
                path = f"{folder}/{file_name(image_id)}"
                rows.append((image_id, path, None, credit["creator"], credit["licence"], credit["page_url"]))
            elif "reason" in record:
                rows.append((image_id, "", record["reason"], None, None, None))
        return pd.DataFrame(rows, columns=COLUMNS, dtype="str")

    def download(self, ids: Iterable[str], size: str) -> pd.DataFrame:
        """One `downloads` row for each id, in their order. Asks only for what the store lacks."""
        ids, size = list(ids), str(size)
        if self._lacking(ids, size):
            # One download at a time keeps two runs within the connections, and from fetching the same photo.
            with self._workspace.lock(f"photos-{self._source.photos_key}", wait=True):
                self._fetch_all(self._lacking(ids, size), size)
        return self.lookup(ids, size)

    def _index(self, size: str) -> PhotoIndex:
        folder = self._workspace.data / "photos" / self._source.photos_key / str(size)
        index = self._indexes.setdefault(str(size), PhotoIndex(folder))
        index.catch_up()
        return index

    def _lacking(self, ids: list[str], size: str) -> list[str]:
        index = self._index(size)
        return [
            image_id
            for image_id in dict.fromkeys(ids)
            if not (index.has_file(image_id) or ("reason" in index.get(image_id) and self._source.is_remote))
        ]

    def _fetch_all(self, ids: list[str], size: str) -> None:
        index = self._index(size)
        index.folder.mkdir(parents=True, exist_ok=True)
        for partial in index.folder.glob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        attempts = in_threads(
            lambda located: self._fetch(index, size, *located),
            self._located(self._source.fetch_order(ids), size),
            halt=self._source.halt,
            workers=2 * self._settings.connections,  # half of them verify and write while the others wait for bytes
            queued=BATCH,
        )
        failed: list[_Attempt] = []
        last_success, in_a_row = 0.0, 0
        with closing(attempts), bar("Downloading photos", len(ids)) as advance:
            for attempt in attempts:
                advance(1)
                if attempt.error is None:
                    last_success, in_a_row = time.monotonic(), 0
                    continue
                failed.append(attempt)
                in_a_row += attempt.started > last_success and not index.get(attempt.image_id).get("alone")
                if in_a_row >= self._settings.max_gone_in_a_row and self._source.is_remote:
                    raise self._too_many_failures(attempt, in_a_row)
        if 2 * in_a_row >= self._settings.max_gone_in_a_row and not last_success and self._source.is_remote:
            raise self._too_many_failures(failed[-1], in_a_row)
        self._write_off(index, failed, others_came=bool(last_success))

    def _located(self, ids: list[str], size: str) -> Iterator[tuple[str, Link | None]]:
        """Links expire, so each batch is looked up only when its turn is near."""
        for start in range(0, len(ids), BATCH):
            links = self._source.locate(ids[start : start + BATCH], size)
            yield from ((image_id, links.get(image_id)) for image_id in ids[start : start + BATCH])

    def _fetch(self, index: PhotoIndex, size: str, image_id: str, link: Link | None) -> _Attempt:
        started = time.monotonic()
        try:
            picture, link = self._source.fetch(image_id, size, link)
        except (GoneError, FaultError) as error:
            return _Attempt(image_id, started, type(error)(str(error)))  # a copy, whose trace holds on to no picture
        index.add(image_id, bytes=len(picture), creator=link.creator, licence=link.licence, page_url=link.page_url)
        write_bytes(index.folder / file_name(image_id), picture)
        return _Attempt(image_id, started)

    def _write_off(self, index: PhotoIndex, failed: list[_Attempt], *, others_came: bool) -> None:
        """A photo that only faults gets several runs. An outage must not lose it, nor it hold up every run."""
        undecided = []
        for attempt in failed:
            earlier = index.get(attempt.image_id)
            runs, since = earlier.get("failed_runs", 0) + 1, earlier.get("since", time.time())
            alone = others_came or earlier.get("alone", False)
            if isinstance(attempt.error, GoneError):
                index.add(attempt.image_id, reason=str(attempt.error))
            elif runs >= FAILED_RUNS_TO_GIVE_UP and (alone or time.time() - since > PATIENCE_S):
                index.add(attempt.image_id, reason=f"{self._source.title} keeps failing on it")
            else:
                index.add(attempt.image_id, failed_runs=runs, since=since, alone=alone)
                undecided.append(attempt)
        if undecided:
            first = undecided[0]
            raise outage(self._source, f"{first.error}, for {len(undecided)} of the photos, such as {first.image_id}")

    def _too_many_failures(self, last: _Attempt, count: int) -> TryLaterError:
        if isinstance(last.error, FaultError):
            return outage(self._source, last.error)
        return TryLaterError(
            f"{count} photos in a row cannot be had ({last.error}). That is more likely a fault of "
            f"{self._source.title}, so none is written off: try again later. If they really are gone, raise "
            "imagery.max_gone_in_a_row."
        )
