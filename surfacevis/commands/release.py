"""`release`: a version's usable labels, with photos, credits and a card, ready to publish."""

from collections.abc import Collection
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis import geo
from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.scripted import SCRIPTED
from surfacevis.commands.labelling import refresh_labels
from surfacevis.config.version import TEST_SET, WHOLE
from surfacevis.datasets import leaks, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage, sources, versions_of
from surfacevis.errors import UserError
from surfacevis.imagery.photos import PhotoStore
from surfacevis.pipeline.running import open_version
from surfacevis.publish.card import dataset_card
from surfacevis.publish.release_files import check_target, write_release
from surfacevis.runner.workspace import Where, Workspace

_DATES = {
    "OpenStreetMap data": ("roads", "data_date"),
    "roads read": ("roads", "imported_at"),
    "oldest list of photos": ("step2_metadata", "as_of"),
    "oldest list of test photos": ("step0_test_cities", "as_of"),
}


def release(
    workspace: Where,
    version: str,
    output: str | Path | None = None,
    sizes: Collection[str] | None = None,
) -> list[str]:
    """Write the release, and return what it holds. `sizes=()` writes no photos; the default is the version's size."""
    workspace, target, _ = open_version(workspace, version, None)
    job = Job(workspace, target)
    folder = Path(output).resolve() if output else workspace.root / "releases" / target.name
    check_target(folder)
    sizes = [target.image_size] if sizes is None else list(dict.fromkeys(map(str, sizes)))
    labels = _finished_labels(job)

    left_out = ("unusable: " + labels["unusable"]).mask(labels["unusable"] == REVISE, "undecided")
    photos = labels[left_out.isna()]
    overlaps = leaks.overlaps(photos, _city_tiles(workspace))
    left_out = left_out.fillna("would leak: " + overlaps[~leaks.keeps_its_split(photos)])
    store = PhotoStore(workspace)
    stored = {}
    for size in sizes:
        stored[size] = store.download(labels.loc[left_out.isna(), "image_id"].tolist(), size).set_index("image_id")
        left_out = left_out.fillna("gone: " + labels["image_id"].map(stored[size]["reason"]).astype("str"))
    photos = labels[left_out.isna()]
    if photos.empty:
        raise UserError(f"{target.name} has no photo to release ({left_out.value_counts().index[0]}).")
    credits = stored[sizes[0]] if sizes else store.lookup(photos["image_id"], target.image_size).set_index("image_id")
    photos = _with_credit(photos, credits)

    about = {
        "version": target.name,
        "date": datetime.now(UTC).date().isoformat(),
        "surfacevis": installed_version("surfacevis"),
        "sizes": sizes,
        "left_out": left_out.value_counts().to_dict(),
        "overlaps": {how: ids.tolist() for how, ids in photos["image_id"].groupby(overlaps[photos.index])},
        "scripted": int(photos["who"].str.startswith(SCRIPTED).sum()),
        "open_tasks": sum(chunk["open"] for chunk in job.facts("step7_labels")["chunks"].values()),
        "sources": [_provenance(source) for source in versions_of(lineage(job))],
    }
    files = {size: list(map(workspace.path, rows["path"][photos["image_id"]])) for size, rows in stored.items()}
    write_release(folder, photos, files, dataset_card(photos, about, job.settings.classes), about)
    return _summary(folder, photos, about)


def _finished_labels(job: Job) -> pd.DataFrame:
    name = job.version.name
    if not (job.ledger.stamp("handout", "import") or sources(job)):
        raise UserError(f"{name} has no labels yet. Run: surfacevis run --version {name}")
    lines = refresh_labels(job.workspace, name, required=True)
    labels = tables.read(job, "labels")
    if labels.empty:
        raise UserError(f"{name} has no labels yet. {lines[-1] if lines else ''}".strip())
    return labels


def _city_tiles(workspace: Workspace) -> set[str]:
    areas = (geo.read_area(workspace, city.area) for city in workspace.settings.test_cities)
    return {tile for area in areas for tile in geo.tiles_touching(area)}


def _with_credit(photos: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """What the source said at the download. An imported table's own credit comes first."""
    credits = {name: photos["image_id"].map(stored[name]).astype("str") for name in ("creator", "licence", "page_url")}
    return photos.fillna(credits)


def _provenance(job: Job) -> dict[str, Any]:
    imported = job.ledger.chunks("import")
    recipe = job.version.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"name", "extends"})
    figures = job.facts("step7_labels").get("agreement", {})
    dates = {what: job.facts(step).get(fact) for what, (step, fact) in _DATES.items()}
    return {
        "version": job.version.name,
        "recipe": ({} if WHOLE in imported else recipe) | ({"imported": imported} if imported else {}),
        "agreement": {key: value for key, value in figures.items() if key != "annotators"},  # no names are published
        "dates": {what: day for what, day in dates.items() if day},
    }


def _summary(folder: Path, photos: pd.DataFrame, about: dict[str, Any]) -> list[str]:
    test = int((photos["split"] == "test").sum())
    contents = ", ".join(f"s_{size}" for size in about["sizes"]) or "the table alone"
    lines = [f"Released {len(photos):,} labels ({len(photos) - test:,} train, {test:,} test; {contents}) in {folder}"]
    lines += [f"  left out {count:,}, {reason}" for reason, count in about["left_out"].items()]
    lines += [f"  the imported split has {len(ids):,} training photos {how}" for how, ids in about["overlaps"].items()]
    if not test:
        lines.append(f"  no test photo: to have some, release a labelled set that has `{TEST_SET}` among its `labels`")
    if about["open_tasks"]:
        lines.append(f"  {about['open_tasks']:,} tasks are still open")
    if unlicensed := int(photos["licence"].isna().sum()):
        lines.append(f"  {unlicensed:,} photos have no stated licence")
    return lines
