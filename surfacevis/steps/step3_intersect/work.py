"""Step 3: give each photo the tags of its road, in units of neighbouring tiles."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from surfacevis.config.classes import Classes
from surfacevis.config.version import Matching
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.files import atomic, remove
from surfacevis.geo import TILES_ACROSS, parse_tile
from surfacevis.progress import bar
from surfacevis.roads.credential import read_credential
from surfacevis.roads.embedded import EmbeddedMatcher
from surfacevis.roads.intersect import TAG_COLUMNS, intersect, intersect_tracks
from surfacevis.roads.matcher import Matcher
from surfacevis.runner.executor import CORES, compute
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Outcome

UNIT_TILES_ACROSS = 8
UNIT_PHOTOS = 200_000  # a larger unit is quartered, down to one tile
WORKERS = min(CORES, 8)  # more would add memory and database connections, and little speed
_SUMMARY_KEY = b"surfacevis"
_IMAGES = pa.schema(
    {"image_id": pa.string(), "sequence_id": pa.string(), "captured_at": pa.int64(), "compass_angle": pa.float64()}
    | {"is_pano": pa.bool_(), "creator_id": pa.string(), "lon": pa.float64(), "lat": pa.float64(), "tile": pa.string()}
)


def run(job: Job) -> Outcome:
    matching, snapshot, classes = job.version.matching, job.roads, job.settings.classes
    if not (matching and snapshot):
        raise UserError(f"{job.version.name} has no roads to match. Run: surfacevis run --version {job.version.name}")
    folder = job.folder / "matches"
    image_files = sorted((row for row in tables.image_files(job) if row["images"]), key=lambda row: row["tile"])
    recipe = digest([snapshot.name, matching, classes])
    blocks = dict(_blocks(image_files, UNIT_TILES_ACROSS)) or {"empty": []}
    # A route continues across a unit's border, so the neighbouring tiles are an input too.
    by_place = {parse_tile(row["tile"])[:2]: row for row in image_files} if matching.rule == "track" else {}
    with_neighbours = {place: (rows, _neighbours(rows, by_place)) for place, rows in blocks.items()}
    units = {
        f"{place}-{digest([recipe, _contents(rows + beyond)])}": (rows, beyond)
        for place, (rows, beyond) in with_neighbours.items()
    }

    matcher = choose_matcher(job, snapshot)
    known = matcher.start(set() if job.force else set(units))
    summaries = {part: summary for part in known if (summary := _read_summary(folder / f"{part}.parquet"))}
    remove(tables.table_path(job, "matches"))
    for path in folder.glob("*"):
        if path.stem not in summaries:
            remove(path)

    match_unit = _MatchUnit(job.workspace.root, folder, snapshot, matcher, matching, classes)
    photos = {part: sum(row["images"] for row in rows) for part, (rows, _) in units.items() if part not in summaries}
    waiting = [(part, *units[part]) for part in sorted(photos, key=lambda part: -photos[part])]
    with bar("Matching photos", sum(photos.values())) as advance:
        for part, summary in compute(match_unit, waiting, job.settings.dask_scheduler, WORKERS) if waiting else ():
            summaries[part] = summary
            advance(photos[part])
    return _outcome([summaries[part] for part in sorted(units)], folder, matching)


def _blocks(image_files: list[dict], across: int) -> Iterator[tuple[str, list[dict]]]:
    """Group tiles into the squares of a fixed grid, so that a new tile changes only its own square."""
    squares = defaultdict(list)
    for row in image_files:
        x, y, _ = parse_tile(row["tile"])
        squares[f"{x - x % across:05}_{y - y % across:05}"].append(row)
    for place, rows in squares.items():
        if across > 1 and sum(row["images"] for row in rows) > UNIT_PHOTOS:
            yield from _blocks(rows, across // 2)
        else:
            yield place, rows


def _neighbours(image_files: list[dict], by_place: dict[tuple[int, int], dict]) -> list[dict]:
    """The tiles that touch these."""
    own = {parse_tile(row["tile"])[:2] for row in image_files}
    around = {((x + east) % TILES_ACROSS, y + south) for x, y in own for east in (-1, 0, 1) for south in (-1, 0, 1)}
    return [by_place[place] for place in sorted(around - own) if place in by_place]


def _contents(image_files: list[dict]) -> list[object]:
    """Leaves out the paths, so that a tile that was fetched again but has not changed is not matched again."""
    return [(row["tile"], row["content"], row["repeats"]) for row in image_files]


def choose_matcher(job: Job, snapshot: Path) -> Matcher:
    credential = read_credential(job.workspace.root)
    if credential is None:
        return EmbeddedMatcher()
    from surfacevis.roads.postgis import PostgisMatcher
    from surfacevis.roads.schema import schema_name

    return PostgisMatcher(job.workspace.root, schema_name(job.workspace), job.version.name, snapshot)


@dataclass(frozen=True)
class _MatchUnit:
    """Writes one part of the table. The part's metadata has its summary, so a part that exists is complete."""

    root: Path
    folder: Path
    snapshot: Path
    matcher: Matcher
    matching: Matching
    classes: Classes

    def __call__(self, unit: tuple[str, list[dict], list[dict]]) -> tuple[str, dict[str, Any]]:
        part, image_files, neighbour_files = unit
        tiles = [tables.read_tile(self.root, row) for row in image_files] or [_IMAGES.empty_table()]
        if self.matching.rule == "track":
            neighbours = [tables.read_tile(self.root, row) for row in neighbour_files]
            result = intersect_tracks(self.matcher, self.snapshot, part, tiles, neighbours, self.matching, self.classes)
        else:
            result = intersect(self.matcher, self.snapshot, part, tiles, self.matching, self.classes)
        summary = {"kept": len(result.matches), "dropped": result.dropped, "unmapped": result.unmapped}
        matches = result.matches.replace_schema_metadata({_SUMMARY_KEY: json.dumps(summary)})
        write_part(matches, self.folder / f"{part}.parquet")
        return part, summary


def write_part(matches: pa.Table, path: Path) -> None:
    repeating = ["sequence_id", "creator_id", "tile", *TAG_COLUMNS]
    with atomic(path) as partial:
        # Compression would save a third of the bytes, and make reading three times as slow.
        pq.write_table(matches, partial, compression="none", use_dictionary=repeating, write_statistics=False)


def _read_summary(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(pq.read_metadata(path).metadata[_SUMMARY_KEY])
    except (OSError, pa.ArrowInvalid):
        return None


def _outcome(summaries: list[dict[str, Any]], folder: Path, matching: Matching) -> Outcome:
    dropped: Counter[str] = Counter()
    unmapped: Counter[str] = Counter()
    for summary in summaries:
        dropped.update(summary["dropped"])
        unmapped.update(summary["unmapped"])
    kept = sum(summary["kept"] for summary in summaries)
    notes = []
    if unmapped:
        commonest = ", ".join(f"{tag} ({photos:,})" for tag, photos in unmapped.most_common(5))
        notes.append(f"The most common tags that give no class (with the number of photos): {commonest}.")
        notes.append("To use such photos, list the values under `classes.surface_tags` or `classes.smoothness_tags`.")
    if not kept and dropped.total():
        or_else = "" if matching.rule == "track" else ", or raise matching.max_distance_m"
        notes.append(f"No photo was matched to a road. Check that the extract covers the area{or_else}.")
    return Outcome(kept=kept, dropped=dict(+dropped), notes=notes, outputs=[folder])
