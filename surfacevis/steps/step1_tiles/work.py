from collections import defaultdict
from pathlib import Path

import pandas as pd

from surfacevis.datasets import leaks, places, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.snapshots import Snapshots, dropped_from
from surfacevis.errors import UserError
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.tiles import StoredTile
from surfacevis.roads.table import tag_counts
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.tiles import Ranking, hold_out, rank, tile_table
from surfacevis.steps.step1_tiles import TileFacts, extra_rounds
from surfacevis.text import count


def run(job: Job) -> Outcome:
    PhotoStore(job.workspace).follow_source()  # this step runs whenever the folder of photos changes
    snapshots = Snapshots(job)
    rankings, dropped = rank_tiles(job, job.roads, snapshots.store.listing())
    seen: dict[str, StoredTile] = {}
    reasons = defaultdict(list)
    for ranking in rankings:
        for tile in _first_with_photos(ranking, job.version.tiles.min_images, snapshots, seen):
            reasons[tile].append(ranking.name)
    tiles = sorted(reasons)
    snapshot = snapshots.save([seen[tile] for tile in tiles])
    if not any(seen[tile].images for tile in tiles):
        raise UserError(_why_no_photos(job, seen))

    held_out, notes = _held_out(job, {tile: seen[tile].images for tile in tiles})
    table = tile_table(tiles, [seen[tile].images for tile in tiles], [", ".join(reasons[tile]) for tile in tiles])
    table["held_out"] = table["tile"].isin(held_out)
    # Step 2 is stale when a tile's content changes, even if its count does not.
    table["content"] = [job.workspace.digests.of(job.workspace.path(seen[tile].path)) for tile in tiles]
    return Outcome(
        kept=len(tiles),
        unit="tiles",
        dropped=dropped | {f"with fewer than {count(job.version.tiles.min_images, 'photo')}": len(seen) - len(tiles)},
        notes=notes,
        outputs=[tables.write(job, "tiles", table)],
        facts=TileFacts(**vars(snapshot), held_out=held_out),
    )


def rank_tiles(job: Job, roads: Path | None, listing: set[str] | None) -> tuple[list[Ranking], dict[str, int]]:
    """The tiles to request, in order, and how many were left out and why. It makes no request."""
    version = job.version
    tiles = places.area_tiles(job, roads, listing)
    if not tiles:
        raise UserError(f"The area of {version.name} has no roads. Check that `area` lies inside the `osm` extract.")
    if listing is not None and not (tiles := tiles & listing):
        raise UserError("None of your photos is near a road in the area. Check `osm`, `area` and `imagery.path`.")
    cities = {name: touching & tiles for name, touching in leaks.city_tiles(job.workspace).items() if touching & tiles}
    barred = set().union(*cities.values())
    if barred == tiles:
        raise UserError(
            f"The whole area belongs to the test city {', '.join(cities)}, which is excluded from training. "
            "To work there, set `test_cities: []` in surfacevis.yaml."
        )
    pools = [job.of(pool) for pool in version.tiles.avoid]
    used = {tile for pool in pools if tables.table_files(pool, "tiles") for tile in tables.read(pool, "tiles")["tile"]}
    tags = tag_counts(roads) if roads else pd.DataFrame(columns=["tile", "highway", "surface", "smoothness", "ways"])
    rankings = rank(tiles - barred - used, tags, version, job.settings.classes)

    rounds = extra_rounds(job)
    for ranking in rankings:
        extra = (
            rounds.get(ranking.name, 0) if version.tiles.strategy == "per_class" else max(rounds.values(), default=0)
        )
        ranking.wanted *= 1 + min(extra, version.tiles.extra_rounds)
    ranked = {tile for ranking in rankings for tile in ranking.tiles}
    return rankings, {
        "that touch a test city": len(barred),
        f"used by {', '.join(version.tiles.avoid)}": len(used & tiles - barred),
        "with too few tagged roads": len(tiles - barred - used - ranked),
    }


def _first_with_photos(
    ranking: Ranking, min_images: int, snapshots: Snapshots, seen: dict[str, StoredTile]
) -> list[str]:
    chosen: list[str] = []
    looked_at = 0
    while batch := ranking.tiles[looked_at : looked_at + ranking.wanted - len(chosen)]:
        seen.update(snapshots.get(batch))
        chosen += [tile for tile in batch if seen[tile].images >= min_images]
        looked_at += len(batch)
    return chosen


def _held_out(job: Job, images: dict[str, int]) -> tuple[list[str], list[str]]:
    share = job.version.tiles.hold_out
    # After the first batch the test tiles are fixed, or photos already used for training could end up in them.
    fixed = job.ledger.entries("holdout")
    tiles = fixed[0].details["tiles"] if fixed else [] if job.ledger.stamp("handout") else hold_out(images, share)
    if tiles:
        photos = sum(images.get(tile, 0) for tile in tiles) / sum(images.values())
        return tiles, [f"Held out for testing: {count(len(tiles), 'tile')}, with {photos:.0%} of the photos."]
    note = "Nothing is held out for testing. That needs photos in at least two tiles, before the first batch."
    return [], [note] if share else []


def _why_no_photos(job: Job, seen: dict[str, StoredTile]) -> str:
    name, rules = job.version.name, job.version.tiles
    if not seen:
        avoided = f" that {', '.join(rules.avoid)} has not used" if rules.avoid else ""
        return (
            f"No tile of the area{avoided} has enough roads tagged with surface and smoothness for {name}. "
            "Choose a larger area, or a version with other `tiles` settings, such as city."
        )
    if most := max(tile.images for tile in seen.values()):
        return f"{name} needs {rules.min_images:,} photos in a tile; the best has {most:,}. Lower `tiles.min_images`."
    dropped = "".join(f" Left out: {number:,} {reason}." for reason, number in dropped_from(seen.values()).items())
    return f"The area has no usable photos in {count(len(seen), 'tile')}.{dropped} Check `area` and `imagery`."
