"""Verified pictures with their credit, fetched once and shared by all versions of a workspace."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass

import pandas as pd

from surfacevis.errors import TryLaterError
from surfacevis.files import PARTIAL_PREFIX, write_bytes
from surfacevis.imagery.photo_index import SET_ASIDE, PhotoIndex, Record, all_indexes, file_name
from surfacevis.imagery.photo_ledger import WITHDRAWN, PhotoLedger, note_changed_copies, withdrawn
from surfacevis.imagery.source import FaultError, GoneError, Link
from surfacevis.imagery.sources import open_source, outage
from surfacevis.imagery.views import Views
from surfacevis.progress import bar, log, track
from surfacevis.runner.executor import in_threads
from surfacevis.runner.workspace import Workspace
from surfacevis.text import count

CREDIT = ["creator", "licence", "page_url"]
COLUMNS = ["image_id", "path", "reason", *CREDIT]
_ANY_SIZE = "1024"
BATCH = 50
FAILED_RUNS_TO_GIVE_UP = 3
GIVE_UP_AFTER_S = 2 * 24 * 3600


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
        withdrawals = withdrawn(self._workspace)
        rows: list[tuple] = []
        for image_id in ids:
            record = index.get(image_id)
            if withdrawals.covers(image_id, record.get("creator")):
                rows.append((image_id, "", WITHDRAWN, None, None, None))
            elif index.has_file(image_id):
                credit = record | stated
                path = f"{folder}/{file_name(image_id)}"
                rows.append((image_id, path, None, credit["creator"], credit["licence"], credit["page_url"]))
            elif "reason" in record:
                rows.append((image_id, "", record["reason"], None, None, None))
        return pd.DataFrame(rows, columns=COLUMNS, dtype="str")

    def download(self, ids: Iterable[str], size: str) -> pd.DataFrame:
        """One `downloads` row for each id, in their order. Fetches only the photos that are not stored yet."""
        ids, size = list(ids), str(size)
        if self._missing(ids, size):
            with self._lock():
                self._fetch_all(self._missing(ids, size), size)
        return self.lookup(ids, size)

    def credits(self, ids: Iterable[str]) -> pd.DataFrame:
        """`image_id`, `creator`, `licence` and `page_url` for each id, from the store or the ledger. No request."""
        ids, stated = list(ids), self._source.stated_credit()
        known = self._recorded_credits() | self._stored_credits(ids)
        rows = [(image_id, *map((known.get(image_id, {}) | stated).get, CREDIT)) for image_id in ids]
        return pd.DataFrame(rows, columns=["image_id", *CREDIT], dtype="str")

    def record_credits(self, ids: Iterable[str]) -> None:
        """Copy these photos' credits from the store into the ledger, so that they survive the loss of `data/`."""
        recorded, stored = self._recorded_credits(), self._stored_credits(sorted(ids))
        if changed := [
            {"id": image_id} | credit for image_id, credit in stored.items() if recorded.get(image_id) != credit
        ]:
            PhotoLedger(self._workspace).add("credits", photos=changed)

    def _recorded_credits(self) -> dict[str, Record]:
        return {record.pop("id"): record for record in PhotoLedger(self._workspace).photos("credits")}

    def _stored_credits(self, ids: list[str]) -> dict[str, Record]:
        """From the store of any source, since the source may have changed after a photo was labelled."""
        credits: dict[str, Record] = {}
        own = self._source.photos_key
        for index in sorted(all_indexes(self._workspace), key=lambda index: index.folder.parent.name == own):
            for record in map(index.get, ids):
                if credit := {name: record[name] for name in CREDIT if record.get(name)}:
                    credits[record["id"]] = credits.get(record["id"], {}) | credit
        return credits

    def known_gone(self, ids: Iterable[str]) -> dict[str, str]:
        """Id → reason for the photos that an earlier download or scan found gone, in any size. Makes no request."""
        indexes = all_indexes(self._workspace, self._source.photos_key)
        return {
            image_id: reason
            for image_id in ids
            for index in indexes
            if (reason := index.get(image_id).get("reason")) and not any(one.has_file(image_id) for one in indexes)
        }

    def recheck(self, ids: Iterable[str]) -> dict[str, str]:
        """Ask the source which of these photos it no longer has. Returns id → reason, withdrawn photos included.

        A service is asked about 50 photos at a time, and then about each that it left out. Our copies of a folder's
        photos are brought up to date.
        """
        ids = list(dict.fromkeys(ids))
        gone = dict.fromkeys(withdrawn(self._workspace).ids.intersection(ids), WITHDRAWN)
        self.follow_source()
        asked = _located(sorted(set(ids) - set(gone)), lambda batch: self._source.locate(batch, _ANY_SIZE))
        unlisted = [image_id for image_id, link in track(asked, "Checking photos", len(ids) - len(gone)) if not link]
        workers = self._settings.connections
        reasons = dict(in_threads(self._why_gone, unlisted, workers=workers, halt=self._source.halt))
        deleted = {image_id: reason for image_id, reason in reasons.items() if reason}
        if self._source.is_remote and len(deleted) == len(ids) - len(gone) >= self._settings.max_gone_in_a_row:
            raise self._too_many_failures(_Attempt("", 0, GoneError(next(iter(deleted.values())))), len(deleted))
        before = self.found_deleted()
        changed = [one for one in ids if one not in gone and deleted.get(one) != before.get(one)]
        if changed and self._source.is_remote:
            PhotoLedger(self._workspace).add(
                "deleted", photos=[{"id": one, "reason": deleted.get(one)} for one in changed]
            )
        return gone | deleted

    def found_deleted(self) -> dict[str, str]:
        """Id → reason for the photos that the service no longer had when `recheck` last asked. Makes no request."""
        latest = {record["id"]: record["reason"] for record in PhotoLedger(self._workspace).photos("deleted")}
        return {image_id: reason for image_id, reason in latest.items() if reason}

    def follow_source(self) -> None:
        """Update our copies of a folder's photos: replace those that were edited, and set aside those now deleted."""
        if self._source.is_remote:
            return
        self._source.listing()  # a missing folder raises here, before anything is touched
        with self._lock():
            for index in all_indexes(self._workspace, self._source.photos_key):
                size, known = index.folder.name, index.ids()
                links = self._source.locate(known, size)
                left = [image_id for image_id in known if image_id not in links and index.has_file(image_id)]
                self._fetch_all([*left, *self._missing(list(links), size)], size)
                if left:
                    log.warning(
                        f"The folder of photos no longer contains {count(len(left), 'photo')}, such as {left[0]}. The "
                        f"labels are kept, but not used. The stored copies were moved to {index.folder / SET_ASIDE}"
                    )

    def _why_gone(self, image_id: str) -> tuple[str, str | None]:
        try:
            self._source.locate_one(image_id, _ANY_SIZE)
        except GoneError as error:
            return image_id, str(error)
        except FaultError as fault:
            raise outage(self._source, fault) from None
        return image_id, None

    def _lock(self) -> AbstractContextManager[None]:
        """Only one run downloads at a time, so two runs neither exceed `connections` nor fetch the same photo."""
        return self._workspace.lock(f"photos-{self._source.photos_key}", wait=True)

    def _index(self, size: str) -> PhotoIndex:
        folder = self._workspace.data / "photos" / self._source.photos_key / str(size)
        index = self._indexes.setdefault(str(size), PhotoIndex(folder))
        index.catch_up()
        return index

    def _missing(self, ids: list[str], size: str) -> list[str]:
        index = self._index(size)
        withdrawals = withdrawn(self._workspace).ids
        wanted = [image_id for image_id in dict.fromkeys(ids) if image_id not in withdrawals]
        if self._source.is_remote:
            return [
                image_id for image_id in wanted if not (index.has_file(image_id) or "reason" in index.get(image_id))
            ]
        revisions = {image_id: link.revision for image_id, link in self._source.locate(wanted, size).items()}
        return [
            image_id
            for image_id in wanted
            if not (index.has_file(image_id) and index.get(image_id).get("revision") == revisions.get(image_id, ""))
        ]

    def _fetch_all(self, ids: list[str], size: str) -> None:
        if not ids:
            return
        index = self._index(size)
        index.folder.mkdir(parents=True, exist_ok=True)
        for partial in index.folder.glob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        views = Views(self._workspace, self._source, ids, size)
        views.find_mountings()
        attempts = in_threads(
            lambda located: self._fetch(index, views, *located),
            _located(self._source.fetch_order(ids), views.locate),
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
        self._record_failures(index, failed, others_succeeded=bool(last_success))

    def _fetch(self, index: PhotoIndex, views: Views, image_id: str, link: Link | None) -> _Attempt:
        started = time.monotonic()
        try:
            picture, link = views.fetch(image_id, link)
        except (GoneError, FaultError) as error:
            return _Attempt(
                image_id, started, type(error)(str(error))
            )  # a copy, so no traceback keeps a picture in memory
        if withdrawn(self._workspace).covers(image_id, link.creator):
            index.add(image_id, reason=WITHDRAWN)
        else:
            self._keep(index, image_id, picture, link)
        return _Attempt(image_id, started)

    def _keep(self, index: PhotoIndex, image_id: str, picture: bytes, link: Link) -> None:
        path, before = index.folder / file_name(image_id), index.get(image_id)
        is_same = path.exists() and path.read_bytes() == picture
        if not is_same and (path.exists() or "reason" in before):
            note_changed_copies(self._workspace)
            path.unlink(missing_ok=True)  # or a kill would leave the old picture under the new record
        credit = {name: getattr(link, name) for name in CREDIT}
        index.add(image_id, bytes=len(picture), **credit, **({"revision": link.revision} if link.revision else {}))
        if not is_same:
            write_bytes(path, picture)
        if "reason" in before:
            (index.folder / SET_ASIDE / path.name).unlink(missing_ok=True)

    def _note_gone(self, index: PhotoIndex, image_id: str, reason: str) -> None:
        """Our copy may be the last one, so it is set aside rather than deleted."""
        path = index.folder / file_name(image_id)
        if path.exists():
            note_changed_copies(self._workspace)
            (index.folder / SET_ASIDE).mkdir(exist_ok=True)
            path.replace(index.folder / SET_ASIDE / path.name)
        if index.get(image_id).get("reason") != reason:
            credit = {name: value for name, value in index.get(image_id).items() if name in CREDIT}
            index.add(image_id, reason=reason, **credit)

    def _record_failures(self, index: PhotoIndex, failed: list[_Attempt], *, others_succeeded: bool) -> None:
        """Record deleted photos. A photo that fails for another reason is retried in later runs, and then given up.

        So an outage does not lose photos, and one broken photo does not block every run.
        """
        undecided = []
        for attempt in failed:
            earlier = index.get(attempt.image_id)
            runs, since = earlier.get("failed_runs", 0) + 1, earlier.get("since", time.time())
            alone = others_succeeded or earlier.get("alone", False)
            if isinstance(attempt.error, GoneError):
                self._note_gone(index, attempt.image_id, str(attempt.error))
            elif runs >= FAILED_RUNS_TO_GIVE_UP and (alone or time.time() - since > GIVE_UP_AFTER_S):
                index.add(attempt.image_id, reason=f"{self._source.title} keeps failing on it")
            else:
                index.add(attempt.image_id, failed_runs=runs, since=since, alone=alone)
                undecided.append(attempt)
        if undecided:
            first = undecided[0]
            raise outage(self._source, f"{first.error}, for {len(undecided)} of the photos, such as {first.image_id}")

    def _too_many_failures(self, last: _Attempt, failures: int) -> TryLaterError:
        if isinstance(last.error, FaultError):
            return outage(self._source, last.error)
        return TryLaterError(
            f"{count(failures, 'photo')} in a row could not be downloaded ({last.error}). This is probably a problem "
            f"at {self._source.title}, so none were recorded as deleted: try again later. If they really are gone, "
            "raise imagery.max_gone_in_a_row."
        )


def _located(ids: list[str], locate: Callable[[list[str]], Mapping[str, Link]]) -> Iterator[tuple[str, Link | None]]:
    """Links expire, so each batch is looked up only when its turn is near."""
    for start in range(0, len(ids), BATCH):
        links = locate(ids[start : start + BATCH])
        yield from ((image_id, links.get(image_id)) for image_id in ids[start : start + BATCH])
