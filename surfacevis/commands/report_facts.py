"""The report's data, gathered from the tables and ledgers of a version and of the versions that it builds on."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from surfacevis import geo
from surfacevis.annotation import label_table
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import Kind
from surfacevis.config.version import AUDIT
from surfacevis.datasets import picks, places, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import source_labels, versions_of
from surfacevis.datasets.predictions import read_predictions
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.prediction.table import latest
from surfacevis.publish.report import funnel
from surfacevis.roads.table import tag_counts
from surfacevis.steps.step4_select import Select

_KNOWN = ["sequence_id", "lon", "lat", "captured_at", "creator_id", "creator", "surface", "smoothness", "path"]


def origins(jobs: list[Job]) -> list[Job]:
    """The versions whose tiles and matches the pools drew from."""
    found = []
    for job in jobs:
        pools = [job.of(pool) for pool in filter(None, [job.version.top_up, *job.version.draws_from])]
        found += origins(pools) if pools else [job]
    return versions_of(found)


def _table(job: Job, name: str, columns: list[str]) -> pd.DataFrame:
    parts = [tables.to_pandas(tables.read_part(path, columns)) for path in tables.table_files(job, name)]
    return pd.concat(parts).reindex(columns=columns) if parts else pd.DataFrame(columns=columns, dtype="str")


def _ids(jobs: list[Job], *kinds: Kind) -> pd.Series:
    return pd.concat(job.ledger.rows(*kinds, columns=["image_id"])["image_id"] for job in jobs)


def photos(jobs: list[Job]) -> pd.DataFrame:
    """One row for each selected or labelled photo: its OSM tags, prediction and label, and what became of it.

    `jobs` is a version's `lineage`.
    """
    versions, labels = versions_of(jobs), source_labels(jobs[-1])
    downloads = pd.concat(_table(job, "downloads", ["image_id", "path", "creator"]) for job in versions)
    own = labels.rename(columns={"osm_surface": "surface", "osm_smoothness": "smoothness"})
    members = [own, *(_selected(job, for_people=job is not jobs[-1]) for job in jobs)]
    if jobs[-1].version.types:
        members = [own]  # the pools' other photos were left out, not lost
    stacked = pd.concat([part.reindex(columns=["image_id", *_KNOWN]).astype(own[_KNOWN].dtypes) for part in members])
    # The tables still hold a withdrawn photo until their steps have run again.
    stacked = stacked[~stacked["image_id"].isin(list(withdrawn_ids(jobs[-1].workspace)))]
    table = stacked.groupby("image_id", as_index=False).first()
    fetched = downloads.drop_duplicates("image_id").set_index("image_id").reindex(table["image_id"])
    fetched = fetched.astype("str").set_axis(table.index)
    table = table.merge(labels[["image_id", "surface_type", "surface_quality", "status"]], how="left")
    ids, answered = table["image_id"], table["status"].isin(["labelled", "unusable", "unresolved"])
    is_gone = (fetched["path"] == "") & ~answered
    discarded = is_in(ids, _ids(versions, "discard"))
    is_discarded = discarded & ~answered & ~is_gone & ~is_in(ids, _ids(versions, "handout", "restore"))
    predictions = latest([read_predictions(job) for job in versions])
    predictions = predictions.set_index("image_id").reindex(ids).set_axis(table.index)
    return table.assign(
        path=table["path"].fillna(fetched["path"].where(fetched["path"] != "")),
        creator=table["creator"].fillna(fetched["creator"]),
        osm_class=table["surface"] + "/" + table["smoothness"],
        label=label_table.class_names(table),
        is_answered=answered,
        is_gone=is_gone,
        is_discarded=is_discarded,
        is_open=~(answered | is_gone | is_discarded),
        was_filtered=discarded | is_in(ids, pd.concat([ids[:0], *_filtered(versions)])),
        predicted_type=predictions["surface_type"],
        predicted_quality=predictions["surface_quality"],
    )


def figures(photos: pd.DataFrame) -> dict[str, int]:
    """The number of photos, and the parts that add up to it."""
    labelled = photos["label"].notna()
    losses = {
        "unusable or undecided": (photos["is_answered"] & ~labelled).sum(),
        "discarded by the filter": photos["is_discarded"].sum(),
        "deleted at the source": photos["is_gone"].sum(),
    }
    parts = {"labelled": labelled.sum(), "not yet labelled": photos["is_open"].sum()}
    return {"photos": len(photos), **parts, **{name: count for name, count in losses.items() if count}}


def pool_quotas(jobs: list[Job]) -> dict[str, dict[str, dict] | None]:
    """For each pool, step 4's counts of the classes that have a quota, or None if step 4 has not run."""
    found: dict[str, dict[str, dict] | None] = {}
    for job in versions_of(jobs):
        if job.version.kind == "pool":
            classes = Select(job).facts.classes
            quotas = {name: row.model_dump() for name, row in classes.items() if row.quota}
            found[job.version.name] = quotas if classes else None
    return found


def _selected(job: Job, *, for_people: bool) -> pd.DataFrame:
    """Of a labelled set's source, only the chunks that go to people count."""
    selection = picks.conform(_table(job, "selection", ["image_id", *_KNOWN, "chunk"]))
    if not for_people:
        return selection
    chunks = ([job.chunk] if job.chunk else job.version.chunk_names) if job.version.annotate == "all" else []
    return selection[selection["chunk"].isin(chunks)]


def in_no_chunk(job: Job) -> int:
    """Selected photos that would go to people, but that no chunk has room for."""
    return int(_table(job, "selection", ["chunk"])["chunk"].isna().sum()) if job.version.annotate == "all" else 0


def _filtered(versions: list[Job]) -> Iterator[pd.Series]:
    for job in versions:
        handed = job.ledger.rows("handout", "import", columns=["image_id"])
        chunks = {AUDIT, *job.ledger.chunks("discard"), *filter(job.version.filter_sources, job.version.chunk_names)}
        yield handed.loc[handed["chunk"].isin(chunks), "image_id"]


def tiles(jobs: list[Job]) -> set[str]:
    return {tile for job in jobs for tile in _table(job, "tiles", ["tile"])["tile"]}


def supply(jobs: list[Job]) -> dict[str, Counter[str]]:
    """For each class, what there was to select from. A column that no step has counted is left out."""
    pools = [job for job in versions_of(jobs) if job.version.kind == "pool" and job.version.matching]
    drawn = origins(pools)
    columns = {funnel.ROADS: Counter[str](), funnel.IN_TILES: Counter[str]()}
    if with_roads := next((job for job in drawn if job.roads and job.roads.exists()), None):
        columns = _roads(with_roads, tiles(drawn))
    columns[funnel.MATCHED] = sum(map(_matched, drawn), Counter())
    columns[funnel.ELIGIBLE] = Counter()
    for job in [job for job in pools if job in drawn] or pools:
        selected = Select(job).facts.classes
        columns[funnel.ELIGIBLE].update({name: max(row.eligible, row.selected) for name, row in selected.items()})
    return {column: counts for column, counts in columns.items() if counts}


def _roads(job: Job, chosen: set[str]) -> dict[str, Counter[str]]:
    assert job.roads
    counts, classes = tag_counts(job.roads).dropna(subset=["surface", "smoothness"]), job.settings.classes
    for area in places.areas(job):
        counts = counts[counts["tile"].isin(geo.only_touching(area, set(counts["tile"])))]
    columns = {}
    for column, rows in ((funnel.ROADS, counts), (funnel.IN_TILES, counts[counts["tile"].isin(chosen)])):
        columns[column] = Counter(dict.fromkeys(classes.names if chosen or column == funnel.ROADS else (), 0))
        for surface, smoothness, ways in rows.groupby(["surface", "smoothness"], as_index=False)["ways"].sum().values:
            columns[column][f"{classes.clean_surface(surface)}/{classes.clean_smoothness(smoothness)}"] += ways
    return columns


def _matched(job: Job) -> Counter[str]:
    counts: Counter[str] = Counter()
    for path in tables.table_files(job, "matches"):
        tags: pa.Table = tables.read_part(path, ["surface", "smoothness"]).unify_dictionaries()
        for row in tags.group_by(["surface", "smoothness"]).aggregate([([], "count_all")]).to_pylist():
            counts[f"{row['surface']}/{row['smoothness']}"] += row["count_all"]
    return counts
