"""For `--dry-run`: how many tile requests pools need, and the most photos that they can select."""

import math
from datetime import datetime
from pathlib import Path

from surfacevis.datasets import leaks, places
from surfacevis.datasets.job import Job
from surfacevis.imagery.tiles import TileStore
from surfacevis.sampling.tiles import Ranking, wanted_classes
from surfacevis.steps.roads import Roads, roads_of
from surfacevis.steps.roads.work import snapshot
from surfacevis.steps.step0_test_cities import TestCities
from surfacevis.steps.step1_tiles.work import rank_tiles
from surfacevis.text import count


def estimate(jobs: list[Job]) -> list[str]:
    """A tile that several pools use is counted once, because they share it."""
    store = TileStore(jobs[0].workspace)
    listing, lines, to_fetch = store.listing(), [], set()
    for job in jobs:
        roads = _roads(job)
        rankings, _ = rank_tiles(job, roads, listing)
        tiles = {tile for ranking in rankings for tile in ranking.tiles[: ranking.wanted]}
        in_area = places.area_tiles(job, roads, listing)
        test_tiles = {
            tile for touching in leaks.city_tiles(job.workspace).values() if touching & in_area for tile in touching
        }
        counts = f"Tiles: {len(tiles):,} for the pool, if each has enough photos, "
        counts += f"and {len(test_tiles):,} for the test cities."
        prefix = f"{job.version.name}: " if len(jobs) > 1 else ""
        lines += [prefix + line for line in (counts, _most_photos(job, rankings)) if line]
        if listing is None:
            to_fetch |= {tile for tile in tiles if not _is_stored(store, tile, job.imagery_after)}
            test_set = TestCities(job).job
            to_fetch |= {tile for tile in test_tiles if not _is_stored(store, tile, test_set.imagery_after)}
    if to_fetch:
        days = math.ceil(len(to_fetch) / jobs[0].settings.imagery.tiles_per_day)
        lines.append(f"Tiles still to fetch: at least {len(to_fetch):,}, or {count(days, 'day')} at the daily limit.")
    elif listing is None:
        lines.append("Tiles still to fetch: none of these.")
    return lines


def _roads(job: Job) -> Path | None:
    if not roads_of(job):
        return None
    record = Roads(job).record
    return job.roads if record and not Roads(job).expiry(record) else snapshot(job)


def _is_stored(store: TileStore, tile: str, oldest_allowed: datetime | None) -> bool:
    stored = store.cached(tile)
    return bool(stored and (oldest_allowed is None or datetime.fromisoformat(stored.fetched_at) >= oldest_allowed))


def _most_photos(job: Job, rankings: list[Ranking]) -> str | None:
    rules = job.version.selection
    classes = len(wanted_classes(job.version, job.settings.classes)) if job.version.matching else 1
    quota = min(filter(None, (rules.per_class and rules.per_class * classes, rules.total)), default=None)
    # An empty tile is replaced by the next in its ranking, which may not be shared with another class.
    wanted = sum(min(ranking.wanted, len(ranking.tiles)) for ranking in rankings)
    most_tiles = min(wanted, len({tile for ranking in rankings for tile in ranking.tiles}))
    by_tiles = rules.max_per_tile and most_tiles * rules.max_per_tile * (classes if rules.caps == "per_class" else 1)
    if by_tiles is not None and (quota is None or by_tiles < quota):
        asked = f"; the quotas ask for {quota:,}" if quota else ""
        return (
            f"At most {count(by_tiles, 'photo')}: {count(most_tiles, 'tile')} at {rules.max_per_tile} per tile{asked}."
        )
    return f"At most {count(quota, 'photo')}, as the quotas ask." if quota else None
