import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX, atomic, remove, write_json
from surfacevis.roads import extract
from surfacevis.roads.credential import CREDENTIAL_FILE, Credential, read_credential
from surfacevis.roads.prepare import write_snapshot
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Outcome
from surfacevis.runner.workspace import FORMAT, check_format
from surfacevis.steps.roads import RoadFacts

_ABOUT = "snapshot.json"


def run(job: Job) -> Outcome:
    folder = snapshot(job)
    about = _about(folder)
    dates = {key: about[key] for key in ("source_digest", "imported_at", "data_date")}
    return Outcome(
        kept=about["roads"],
        unit="roads",
        dropped=about["dropped"],
        notes=[f"The OSM data is from {about['data_date'][:10]}."] if about["data_date"] else [],
        outputs=[path for path in sorted(folder.iterdir()) if path.name != _ABOUT],
        facts=RoadFacts(snapshot=job.workspace.relative(folder), **dates),
    )


def snapshot(job: Job) -> Path:
    """The folder with the road table. Imports the roads, unless another version already has."""
    credential = None if job.settings.osm else read_credential(job.workspace.root)
    if not (job.settings.osm or credential):
        raise UserError(
            "No source of roads is set. Set 'osm' in surfacevis.yaml to an extract (.osm.pbf or .osm), "
            f"or name an osmosis database in {CREDENTIAL_FILE}."
        )
    with job.workspace.lock("roads", wait=True):
        for leftover in (job.workspace.data / "roads").glob(f"{PARTIAL_PREFIX}*"):
            remove(leftover)
        return _from_database(job, credential) if credential else _from_extract(job)


def _from_extract(job: Job) -> Path:
    path = job.workspace.path(str(job.settings.osm))
    extract.file_format(path)
    source_digest = job.workspace.digests.of(path)
    folder = job.workspace.data / "roads" / str(source_digest)
    if not _is_complete(folder):
        _import(folder, lambda target, scratch: extract.import_roads(path, target, scratch), source_digest, path)
    return folder


def _from_database(job: Job, credential: Credential) -> Path:
    from surfacevis.roads import osmosis

    source_digest = digest(credential.identity)
    snapshots = job.workspace.data / "roads"
    newest = max(filter(_is_complete, snapshots.glob(f"{source_digest}-*")), default=None)
    if newest and not (job.roads_after and datetime.fromisoformat(_about(newest)["imported_at"]) < job.roads_after):
        return newest
    folder = snapshots / f"{source_digest}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
    ways, source = osmosis.read_ways(credential), f"The database {credential.identity}"
    _import(folder, lambda target, scratch: write_snapshot(ways, target, scratch, source), source_digest)
    return folder


def _import(
    folder: Path,
    write: Callable[[Path, Path], tuple[int, Mapping[str, int]]],
    source_digest: str | None,
    file: Path | None = None,
) -> None:
    with atomic(folder) as partial:
        scratch = partial / "scratch"
        scratch.mkdir(parents=True)
        roads, dropped = write(partial, scratch)
        remove(scratch)
        about = {
            "format": FORMAT,
            "source_digest": source_digest,
            "imported_at": datetime.now(UTC).isoformat(),
            "data_date": file and extract.data_date(file),
            "roads": roads,
            "dropped": dropped,
            "sizes": {path.name: path.stat().st_size for path in partial.iterdir()},
        }
        write_json(partial / _ABOUT, about)


def _about(folder: Path) -> dict[str, Any]:
    about = json.loads((folder / _ABOUT).read_bytes())
    check_format(about, folder)
    return about


def _is_complete(folder: Path) -> bool:
    try:
        return all((folder / name).stat().st_size == size for name, size in _about(folder)["sizes"].items())
    except (FileNotFoundError, ValueError):
        return False
