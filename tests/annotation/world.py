"""A tiny workspace with generated photos, and scripted exports in Label Studio's shape."""

import itertools
import json

import pandas as pd
import yaml
from PIL import Image

from surfacevis.annotation.batches import choice_results, read_batches, write_task_files
from surfacevis.annotation.dealing import hand_out
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.step7_labels import work as step7_labels

SKIP = "skip"
_numbers = itertools.count(1)


class World:
    def __init__(self, root, versions=None, **settings):
        self.root = root
        (root / "configs").mkdir(parents=True)
        (root / "surfacevis.yaml").write_text(yaml.safe_dump({"test_cities": []} | settings, sort_keys=False))
        for name, recipe in ({"pool": {"seed": 1}} | (versions or {})).items():
            (root / "configs" / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
        self.workspace = Workspace(root)

    def set(self, **settings):
        file = self.root / "surfacevis.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings, sort_keys=False))
        self.workspace = Workspace(self.root)

    def job(self, version="pool"):
        return Job(self.workspace, self.workspace.versions[version])

    def photos(self, ids, surface="asphalt", smoothness="good", **columns):
        (self.root / "photos").mkdir(exist_ok=True)
        for number, photo in enumerate(ids):
            Image.new("RGB", (32, 24), (number * 9 % 256, 90, 90)).save(self.root / "photos" / f"{photo}.jpg")
        paths = [f"photos/{photo}.jpg" for photo in ids]
        return pd.DataFrame(
            {"image_id": list(ids), "path": paths, "surface": surface, "smoothness": smoothness} | columns
        )

    def hand_out(self, photos, chunk="c0", version="pool", **options):
        photos = photos if isinstance(photos, pd.DataFrame) else self.photos(photos)
        job = self.job(version)
        hand_out(self.workspace, job.version, chunk, photos, **options)
        return write_task_files(self.workspace, job.version, chunk)

    def batches(self, version="pool"):
        return read_batches(self.job(version).ledger)

    def answer(self, answers, annotator=1, version="pool", batch=-1, user=None, name=None):
        """`answers` maps a photo to `type/quality`, to a dict of fields, or to SKIP. The newest batch by default."""
        export = []
        for task in self.batches(version)[batch].tasks(f"annotator{annotator}"):
            given, number = answers.get(task["data"]["image_id"]), next(_numbers)
            if isinstance(given, str) and given != SKIP:
                given = dict(zip(("surface", "smoothness"), given.split("/"), strict=False))
            annotation = {
                "id": number,
                "completed_by": user or annotator,
                "result": choice_results(given) if isinstance(given, dict) else [],
                "was_cancelled": given == SKIP,
                "updated_at": f"2025-01-01T00:00:00.{number:06d}Z",
                "lead_time": 2.0 * annotator,
            }
            export.append({"id": number, "data": task["data"], "annotations": [annotation] if given else []})
        return self.drop(name or f"export{next(_numbers)}.json", json.dumps(export), version)

    def drop(self, name, text, version="pool"):
        path = self.workspace.annotations / version / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def correct(self, *rows, name="corrections.csv", version="pool"):
        return self.drop(name, "\n".join(["image_id,surface_type,surface_quality", *rows]), version)

    def step7(self, version="pool"):
        return step7_labels.run(self.job(version))

    def table(self, version="pool"):
        return tables.read(self.job(version), "labels").set_index("image_id")

    def labels(self, version="pool"):
        """Run step 7, and give each photo's class or unusable folder."""
        self.step7(version)
        table = self.table(version)
        return (table["surface_type"] + "/" + table["surface_quality"]).fillna(table["unusable"]).to_dict()

    def open_tasks(self, chunk="c0", version="pool"):
        return self.step7(version).facts.chunks[chunk].open

    def folders(self, version="pool"):
        folder = self.job(version).folder / "annotated"
        return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.jpg"))
