"""Records of format 1, which named their inputs in prose. Each is rewritten the first time that it is read."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from surfacevis.config.version import WHOLE
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job
from surfacevis.files import write_json
from surfacevis.imagery.stamp import folder_files, stamp_of
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.runner import digests_of, inputs_of
from surfacevis.runner.stage import RECORD_FORMAT, Record, Stage
from surfacevis.steps.declaration import Step
from surfacevis.steps.review import Review

_KEYS = ["step0_test_cities", "step1_tiles", "step2_metadata", "step3_intersect", "step4_select", "step5_download"]
_KEYS += ["step6_batches", "step7_labels", "step8_type_review", "step9_quality_review"]
_RESULT = re.compile(r"the result of (?:the roads|step (\d) \((.+)\)) of (.+)")
_RENAMED = {
    "the folder of photos": "photo_folder",
    "the imported table": "imported_table",
    "roads": "road_snapshot",
    "the database": "database",
    "the chunk's photos": "added_photos",
    "the filter": "filter",
    "restored discards": "restored_discards",
    "the ledger": "ledger",
}
_FORMERLY_LISTED = re.compile(r"\.(jpe?g|png|webp|tiff?|hei[cf]|avif|dng|cr[23]|nef|arw|mp4|mov|[ct]sv)$", re.I)
_EMPTY = {digest(value) for value in (None, [], {})}  # type: ignore[var-annotated]


def current_record(stage: Stage) -> Record | None:
    record = stage.record
    if record is None or record.format == RECORD_FORMAT or not isinstance(stage, Step):
        return record
    record = replace(record, inputs=_upgraded_inputs(stage, record), format=RECORD_FORMAT)
    with suppress(OSError):  # `status` works on a workspace that it cannot write to
        if isinstance(stage, Review) and record.inputs == inputs_of(stage, {one: one.record for one in stage.needs()}):
            from surfacevis.steps.review.work import keep_earlier_suspects

            keep_earlier_suspects(stage, record)
        write_json(stage.record_path, asdict(record))
    return record


def _upgraded_inputs(step: Step, record: Record) -> dict[str, str]:
    """Inputs that are named differently keep their digest. Those that are digested differently are compared now."""
    redefined = _redefined_inputs(step)
    inputs = {}
    for name, content in record.inputs.items():
        if found := _RESULT.fullmatch(name):
            number, title, scope = found.groups()
            key = "roads" if number is None else "audit" if title == "audit" else _KEYS[int(number)]
            inputs[f"{scope}:{key}"] = content
        elif name in redefined:
            if content != digest(redefined[name]):
                inputs[name] = content  # no step has this input now, so it stays stale
        elif content not in _EMPTY:
            inputs[_RENAMED.get(name, name)] = content
    _move_to_ledger(step)
    now = step.fingerprint()
    adopted = [*step.settings_fingerprint(), *(way.kind for way in step.feedback())]
    if step.job.settings.classes.renamed:  # which format 1 could not have had
        adopted = [name for name in adopted if not name.startswith("classes")]
    if "photo_folder" in inputs and inputs["photo_folder"] == digest(_former_folder_stamp(step.job)):
        adopted.append("photo_folder")
    if any(map(_has_several_layers, step.area_files())):  # format 1 read the first alone
        adopted.remove("area_files")
    if step.key == "roads":
        adopted.append("database")
    if step.key == "step7_labels" and not any("not on disk" in note for note in record.notes):
        adopted.append("downloads")
    return inputs | digests_of({name: now.get(name) for name in adopted})


def _has_several_layers(path: Path) -> bool:
    if path.suffix.lower() not in (".gpkg", ".kml", ".kmz", ".zip"):
        return False
    import pyogrio

    with suppress(pyogrio.errors.DataSourceError):  # the step says what is wrong with the file
        return sum(bool(shape) for _, shape in pyogrio.list_layers(path)) > 1
    return False


def _former_folder_stamp(job: Job) -> str:
    """Format 1 listed fewer kinds of file. A track that lay there all along must not start a new batch."""
    return stamp_of([file for file in folder_files(job.workspace) if _FORMERLY_LISTED.search(file[0])])


def _redefined_inputs(step: Step) -> dict[str, Any]:
    """What format 1 would have digested for this step today."""
    job = step.job
    settings, version, digests = job.settings, job.version, job.workspace.digests

    def area(value: Any) -> Any:
        return digests.of(job.workspace.path(value)) if isinstance(value, str) else value

    city_areas = [area(city.area) for city in settings.test_cities]
    imagery = {"imagery": settings.imagery.identity, "area": area(settings.area), "test_cities' areas": city_areas}
    draw = {"seed": version.seed, "photos": version.photos, "selection": version.selection}
    draw["unavailable photos"] = digests.of(job.folder / "unavailable.txt")
    cities = [(city.name, area(city.area), area(city.draw_area)) for city in settings.test_cities]
    strategy = version.tiles.strategy
    late = [*job.ledger.chunks("import"), *([WHOLE] if Chunks(job).sources else [])]
    by_key: dict[str, dict[str, Any]] = {
        "roads": {"the source of the roads": settings.osm or job.database},
        "step0_test_cities": imagery | draw | {"test_cities": cities},
        "step1_tiles": imagery
        | {
            "tiles": [version.tiles, area(version.tiles.area), version.matching is None],
            "seed": version.seed if strategy != "all" else None,
            "classes": settings.classes if strategy == "per_class" else None,
            "short quotas": digests.of(job.folder / "short_rounds.json") if version.tiles.extra_rounds else None,
        },
        "step2_metadata": imagery,
        "step3_intersect": {"matching": version.matching, "classes": settings.classes},
        "step4_select": draw
        | {
            "chunks": version.chunk_sizes,
            "classes": settings.classes,
            "area": [area(settings.area), area(version.tiles.area)],
            "test_cities": city_areas,
            "the pools it draws from": [version.top_up, version.draws_from, version.tiles.extra_rounds],
        },
        "step5_download": {"image_size": version.image_size, "imagery": settings.imagery.identity},
        "step7_labels": {
            "classes": settings.classes,
            "labels": [version.labels, version.types],
            "downloads": [digests.of(job.folder / "downloads" / f"{chunk}.parquet") for chunk in late],
        },
        "step8_type_review": {"review_types": version.review_types},
        "step9_quality_review": {"review_types": version.review_types},
        "audit": {"audit": [version.audit, version.seed]},
    }
    return by_key.get(step.key, {})


def _move_to_ledger(step: Step) -> None:
    """Format 1 kept requests for more tiles, and lost photos, in files under `data/`."""
    job = step.job
    short = job.folder / "short_rounds.json"
    if step.key == "step1_tiles" and short.exists() and not job.ledger.stamp("short"):
        job.ledger.add("short", WHOLE, rounds=json.loads(short.read_bytes()))
    if step.key in ("step0_test_cities", "step4_select") and not job.ledger.stamp("lost"):
        _move_lost_photos(job)


def _move_lost_photos(job: Job) -> None:
    listed = job.folder / "unavailable.txt"
    if not listed.exists():
        return
    import pandas as pd

    lost = pd.DataFrame({"image_id": listed.read_text("utf-8").splitlines()}, dtype="str")
    for path in sorted((job.folder / "downloads").glob("[!.]*.parquet")):
        gone = pd.read_parquet(path, columns=["image_id", "reason"]).dropna().merge(lost)
        if len(gone):
            job.ledger.add("lost", path.stem, gone)
            lost = lost[~lost["image_id"].isin(gone["image_id"])]
    if len(lost):
        job.ledger.add("lost", WHOLE, lost.assign(reason=None).astype("str"))
