"""`release`: a version's usable labels, with photos, credits and a card, ready to publish."""

from collections.abc import Collection
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.ledger import unread_files
from surfacevis.annotation.scripted import SCRIPTED
from surfacevis.commands.release_result import Released
from surfacevis.config.version import WHOLE
from surfacevis.datasets import leaks, tables
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage, versions_of
from surfacevis.datasets.sharing import SharedPictures
from surfacevis.errors import UserError
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.imagery.photos import CREDIT, PhotoStore
from surfacevis.pipeline.running import open_version, refresh_labels
from surfacevis.publish.earlier_releases import EarlierRelease, known_releases, remember_folder
from surfacevis.publish.publishing import publish
from surfacevis.publish.release_folder import check_target, drafting
from surfacevis.runner.workspace import Where, Workspace
from surfacevis.steps.roads import Roads
from surfacevis.steps.step0_test_cities import TestCities
from surfacevis.steps.step2_metadata import Metadata
from surfacevis.steps.step7_labels import Labels
from surfacevis.text import count


def release(
    workspace: Where,
    version: str | None = None,
    output: str | Path | None = None,
    sizes: Collection[str] | None = None,
) -> Released:
    """Write the release. `sizes=()` writes no photos; the default is the version's `image_size`."""
    workspace, target, _ = open_version(workspace, version, None)
    job = Job(workspace, target)
    folder = Path(output or workspace.root / "releases" / target.name).resolve()
    check_target(folder, is_default=not output)
    sizes = list(dict.fromkeys(map(str, [target.image_size] if sizes is None else sizes)))
    pictures, store = SharedPictures(workspace), PhotoStore(workspace)
    if sizes and pictures.obstacle:
        raise UserError(f"{pictures.obstacle} With --table-only, a release has no photos.")
    with drafting(folder) as draft:
        labels = _finished_labels(job)
        left_out = ("unusable: " + labels["unusable"]).mask(labels["unusable"] == REVISE, "undecided")
        photos = labels[left_out.isna()]
        overlaps = leaks.overlaps(workspace, photos)
        left_out = left_out.fillna("would leak: " + leaks.leaking(workspace, photos))
        ids, earlier = labels.loc[left_out.isna(), "image_id"].tolist(), EarlierRelease(folder)
        _gather_hand_edits(workspace, pictures, store, earlier, set(ids))
        stored, gone = _stored_photos(workspace, store, ids, sizes)
        if not sizes:
            gone |= _known_to_be_gone(job, store, labels[left_out.isna()])
        left_out = left_out.fillna("gone: " + labels["image_id"].map(gone).astype("str"))
        photos = labels[left_out.isna()]
        if photos.empty:
            raise UserError(f"{target.name} has no photo to release ({left_out.value_counts().index[0]}).")
        photos = _with_credit(photos, store.credits(photos["image_id"]).set_index("image_id"))
        about = _about(job, photos, sizes, left_out, overlaps)
        remember_folder(workspace, folder)

        def picture(image_id: str, size: str) -> bytes:
            return pictures.jpeg(image_id, stored[size][image_id])

        published = publish(draft, earlier, photos, about, job.settings.classes, picture)
    ids, test = sorted(photos["image_id"]) if sizes else [], int(leaks.is_test(photos).sum())
    was_unblurred = earlier.about.get("sizes") and earlier.about.get("blurred_by") != "surfacevis"
    return Released(
        folder=folder,
        train=len(photos) - test,
        test=test,
        sizes=sizes,
        left_out=about["left_out"],
        overlaps=about["overlaps"],
        open_tasks=about["open_tasks"],
        unread_files=[line for source in about["sources"] for line in unread_files(workspace, source["version"])],
        unlicensed=int(photos["licence"].isna().sum()),
        edited_by_hand=list(filter(pictures.hand_edits, ids)),
        mostly_blurred=list(filter(pictures.is_mostly_blurred, ids)),
        earlier=published,
        earlier_is_unblurred=bool(pictures.blurs and was_unblurred),
    )


def _finished_labels(job: Job) -> pd.DataFrame:
    name = job.version.name
    if not (job.ledger.stamp("handout", "import") or Chunks(job).sources):
        raise UserError(f"{name} has no labels yet. Run: surfacevis run --version {name}")
    lines = refresh_labels(job.workspace, name, required=True)
    labels = tables.read(job, "labels")
    if labels.empty:
        raise UserError(f"{name} has no labels yet. {lines[-1] if lines else ''}".strip())
    return labels


def _stored_photos(
    workspace: Workspace, store: PhotoStore, ids: list[str], sizes: list[str]
) -> tuple[dict[str, dict[str, Path]], dict[str, str]]:
    """The files by size and id, and the reason for each missing photo. Without sizes, it makes no request."""
    stored: dict[str, dict[str, Path]] = {}
    gone = store.recheck(ids) if sizes else dict.fromkeys(withdrawn_ids(workspace).intersection(ids), "withdrawn")
    for size in sizes:
        rows = store.download([image_id for image_id in ids if image_id not in gone], size).set_index("image_id")
        gone |= rows["reason"].dropna().to_dict()
        stored[size] = {image_id: workspace.path(path) for image_id, path in rows["path"].items()}
    return stored, gone


def _known_to_be_gone(job: Job, store: PhotoStore, photos: pd.DataFrame) -> dict[str, str]:
    """For a release without pictures: the photos to leave out, found without any request."""
    if job.settings.imagery.source == "folder":
        return store.known_gone(photos["image_id"])
    photos = _with_credit(photos, store.credits(photos["image_id"]).set_index("image_id"))
    uncredited = photos.loc[photos[CREDIT].isna().all(axis=1) & ~photos["imported"].fillna(False), "image_id"]
    gone = store.known_gone(uncredited)
    if unknown := len(uncredited) - len(gone):
        raise UserError(
            f"The creator and licence of {count(unknown, 'photo')} are unknown, and a release must credit every photo. "
            f"To download them: surfacevis run --version {job.version.name}"
        )
    return store.found_deleted() | gone


def _gather_hand_edits(
    workspace: Workspace, pictures: SharedPictures, store: PhotoStore, replaced: EarlierRelease, ids: set[str]
) -> None:
    """Collect the edits that the user made to photos in any earlier release."""
    others = (release for release in known_releases(workspace) if release.folder != replaced.folder)
    for release in (replaced, *others):
        for image_id, size, path in release.touched_photos(trust_clock=release is not replaced):
            if image_id in ids:
                stored = [workspace.path(name) for name in store.lookup([image_id], size)["path"] if name]
                pictures.remember_hand_edit(image_id, path, stored[0] if stored else None)


def _with_credit(photos: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Fill in missing credits from the download. Credits from an imported table are kept."""
    credits = {name: photos["image_id"].map(stored[name]).astype("str") for name in CREDIT}
    return photos.fillna(credits)


def _about(
    job: Job, photos: pd.DataFrame, sizes: list[str], left_out: pd.Series, overlaps: pd.Series
) -> dict[str, Any]:
    """The facts for the card and for `release.json`. They name no annotator and no path."""
    card, imagery = job.settings.release, job.settings.imagery
    return {
        "version": job.version.name,
        "title": " ".join((card.title or f"Road surface type and quality, {job.version.name}").split()),
        "authors": card.authors,
        "citation": card.citation,
        "date": datetime.now(UTC).date().isoformat(),
        "surfacevis": installed_version("surfacevis"),
        "sizes": sizes,
        "blurred_by": "service" if imagery.source != "folder" else "creator" if imagery.anonymised else "surfacevis",
        "left_out": left_out.value_counts().to_dict(),
        "overlaps": {how: ids.tolist() for how, ids in photos["image_id"].groupby(overlaps[photos.index])},
        "scripted": int(photos["who"].str.startswith(SCRIPTED).sum()),
        "open_tasks": sum(chunk.open for chunk in Labels(job).facts.chunks.values()),
        "sources": [_provenance(source) for source in versions_of(lineage(job))],
    }


def _provenance(job: Job) -> dict[str, Any]:
    imported = job.ledger.chunks("import")
    private = {"name", "extends", "annotators"}
    recipe = job.version.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=private)
    if isinstance(area := recipe.get("tiles", {}).get("area"), str):
        recipe["tiles"]["area"] = PureWindowsPath(area).name  # it accepts both / and \
    figures, roads = Labels(job).facts.agreement, Roads(job).facts
    dates = {
        "OpenStreetMap data": roads.data_date,
        "roads read": roads.imported_at,
        "oldest list of photos": Metadata(job).facts.as_of,
        "oldest list of test photos": TestCities(job).facts.as_of if job.version.kind == "test" else None,
    }
    return {
        "version": job.version.name,
        "recipe": ({} if WHOLE in imported else recipe) | ({"imported": imported} if imported else {}),
        "agreement": {key: value for key, value in figures.items() if key != "annotators"},  # no names are published
        "dates": {what: day for what, day in dates.items() if day},
    }
