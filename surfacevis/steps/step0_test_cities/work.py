from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from surfacevis import geo
from surfacevis.config.settings import TestCity
from surfacevis.config.version import WHOLE
from surfacevis.datasets import leaks, picks, places, tables
from surfacevis.datasets.job import Job, TileSnapshot
from surfacevis.datasets.snapshots import Snapshots, dropped_from, sequences_in
from surfacevis.files import write_json
from surfacevis.imagery.tiles import StoredTile
from surfacevis.roads.table import near_roads
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.candidates import CandidateFilter
from surfacevis.sampling.eligibility import Eligibility, outside
from surfacevis.sampling.selection import select
from surfacevis.steps.step0_test_cities import TestCityFacts
from surfacevis.text import count

MOTORWAY_DISTANCE_M = 10


def run(job: Job) -> Outcome:
    city_tiles = leaks.city_tiles(job.workspace)
    stored: dict[str, StoredTile] = {}
    snapshot, notes = TileSnapshot(), []
    if city_tiles:
        snapshots = Snapshots(job)
        listing = snapshots.store.listing()
        in_area = places.area_tiles(job, job.roads, listing)
        if skipped := [name for name, tiles in city_tiles.items() if not tiles & in_area]:
            notes.append(f"Test cities outside the area, and so skipped: {', '.join(skipped)}.")
        city_tiles = {name: tiles for name, tiles in city_tiles.items() if name not in skipped}
        needed = set().union(*city_tiles.values())
        stored = snapshots.get(sorted(needed if listing is None else needed & listing))
        snapshot = snapshots.save(stored.values())

    dropped = dropped_from(stored.values())
    pool = []
    for city in job.settings.test_cities:
        if tiles := [stored[tile] for tile in sorted(city_tiles.get(city.name, set()) & stored.keys())]:
            pool.append(_candidates_of(job, city, tiles, dropped))
    frozen = picks.frozen(job, "city")
    eligibility = Eligibility(job.version.photos, excluded=picks.excluded(job, frozen))
    candidate_filter = CandidateFilter(job.version.selection, eligibility, job.version.seed, ("city",), None)
    parts = [partial(tables.only, photos) for photos in pool]
    selected = select(parts, candidate_filter, picks.to_arrow(frozen), picks.to_arrow(frozen[:0]))
    photos = picks.unite(frozen, selected.picks).assign(chunk=WHOLE, split="test")

    barred = sorted(sequences_in(job, (tile.path for tile in stored.values())))
    write_json(job.folder / leaks.BARRED_SEQUENCES, barred)
    outputs = [tables.write(job, name, photos) for name in ("test-images", "selection")]
    return Outcome(
        kept=len(photos),
        dropped=dropped + selected.dropped,
        notes=notes + [f"{city}: {count(number, 'photo')}." for city, number in photos["city"].value_counts().items()],
        outputs=[*outputs, job.folder / leaks.BARRED_SEQUENCES],
        parts={"barred": digest(barred), WHOLE: digest(list(photos["image_id"]))},
        facts=TestCityFacts(**vars(snapshot), chunks={WHOLE: len(photos)}),
    )


def _candidates_of(job: Job, city: TestCity, tiles: list[StoredTile], dropped: Counter[str]) -> pa.Table:
    shapes = [geo.read_area(job.workspace, area) for area in (city.area, city.draw_area) if area]
    inside = []
    for tile in tiles:
        photos = pq.read_table(job.workspace.path(tile.path))
        for shape in shapes:
            photos = photos.filter(~outside(shape, photos["lon"].to_numpy(), photos["lat"].to_numpy()))
        dropped["outside the test cities' areas"] += tile.images - len(photos)
        inside.append(photos)
    photos = pa.concat_tables(inside, promote_options="permissive")  # tiles of different dates differ in columns
    if job.roads and len(photos) and (motorways := job.version.photos.exclude_highways):
        near = near_roads(job.roads, photos["lon"].to_numpy(), photos["lat"].to_numpy(), motorways, MOTORWAY_DISTANCE_M)
        dropped[f"within {MOTORWAY_DISTANCE_M} m of a motorway"] += int(near.sum())
        photos = photos.filter(~near)
    return photos.append_column("city", pa.repeat(city.name, len(photos)))
