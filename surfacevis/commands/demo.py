"""`demo`: the real pipeline on a generated town, with scripts in place of the annotators and the model."""

import random
import shlex
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyogrio

from surfacevis.annotation.label_table import class_names
from surfacevis.annotation.rounds import Task
from surfacevis.annotation.scripted import Label, answer_each_task
from surfacevis.commands import demo_town
from surfacevis.commands.demo_town import CLASSES, YEARS, Photo, Town
from surfacevis.commands.export import read_table
from surfacevis.commands.importing import import_files
from surfacevis.commands.map_roads import map_roads
from surfacevis.commands.report import report as write_report
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX
from surfacevis.outputs import CLUTTER, MARKS, place_to_keep, write_output
from surfacevis.pipeline.running import Report, run
from surfacevis.pipeline.status import status
from surfacevis.runner.workspace import DEMO_HEADING, Workspace
from surfacevis.text import count, some_of

POOL, REVIEWED, PRACTICE = "demo", "reviewed", "practice"

_MISTAKEN_FOR = {"asphalt": "concrete", "concrete": "asphalt", "sett": "paving_stones", "paving_stones": "sett"}
_SETTINGS = f"""\
{DEMO_HEADING} The town, its photos and the predictions are generated, and the annotators are scripts.
version: {REVIEWED}
osm: {demo_town.ROADS}
imagery: {{source: folder, path: {demo_town.PHOTOS}, creator: the demo (generated), licence: CC0-1.0, anonymised: true}}
test_cities: []
annotators: [ana, ben, cara]
checks: {{second_opinions: 0.2}}
"""
_VERSIONS = {
    POOL: """\
description: Generated photos of a generated town, labelled by scripts
matching: {rule: track}
selection: {per_class: 18}
chunks:
  c0: {per_class: 1, inter_rater: true}  # everyone labels these
  c1: {per_class: 11}
  c2: {per_class: all, filter: {}}       # only those on which OSM and the model agree
""",
    REVIEWED: f"""\
description: Generated photos of a generated town, labelled and then reviewed by scripts
kind: labelled
labels: [{POOL}]
review: [type, quality]
""",
    PRACTICE: f"""\
description: More generated photos, for you to label
top_up: {POOL}
selection: {{total: 60}}
annotators: [you]
""",
}


def demo(folder: str | Path = "demo", *, report: Report = lambda line: None) -> Workspace:
    """Make the town in `folder`, or go on with the one that is there. `report` gets the story, a line at a time."""
    root = Path(folder)

    def tell(heading: str, *paragraphs: str) -> None:
        report(f"\n{heading}")
        for line in (line for text in paragraphs for line in textwrap.wrap(text, 76, break_on_hyphens=False)):
            report(f"   {line}")

    _prepare_folder(root, report)
    report("The town, its photos and the predictions are generated, and the annotators are")
    report("scripts. The pipeline is the real one, and the figures are what it finds.")
    town = demo_town.generate()
    tell("1. A town", *_describe(town))
    demo_town.write(town, root)
    story = _Story(Workspace(root), town)
    tell("2. Choosing photos", *story.choose())
    tell("3. Labelling", *story.label())
    tell("4. Finding wrong labels", *story.review())
    tell("5. Surveying the streets", *story.survey())
    run(story.workspace, PRACTICE)
    write_report(story.workspace, REVIEWED, root / "report.html")

    report("\nLabel some photos yourself:")
    report(f"   {shlex.join(['surfacevis', '-C', str(root), 'label', '--version', PRACTICE])}")
    report("Open in a browser:")
    report(f"   {root / 'survey.html'}   the map, the worst streets and what changed")
    report(f"   {root / 'report.html'}   the dataset, and how far to trust its labels")
    return story.workspace


def _prepare_folder(root: Path, report: Report) -> None:
    present = [path for path in root.glob("*") if not path.name.startswith((MARKS, PARTIAL_PREFIX, *CLUTTER))]
    if present and not Workspace(root).is_demo:
        raise UserError(f"{root} holds other files, and stays as it is. Give an empty folder: surfacevis demo DIR")
    if (root / "configs" / "demo-filtered.yaml").exists():  # release 0.1.0 generated another town
        kept = place_to_keep(present)
        for path in present:
            path.rename(kept / path.name)
        report(f"The demo of an earlier release has moved to {kept}.\n")
    write_output(root / SETTINGS_FILE, _SETTINGS.encode())
    for name, recipe in _VERSIONS.items():
        write_output(root / "configs" / f"{name}.yaml", recipe.encode())


def _describe(town: Town) -> list[str]:
    rides = {Path(photo.file).parent for photo in town.photos}
    return [
        f"It has {len({way.name for way in town.ways})} streets. On {len(rides)} bicycle rides in {YEARS[0]} and "
        f"{YEARS[1]}, a camera with a drifting GPS takes {len(town.photos):,} photos."
    ]


@dataclass
class _Story:
    """Each part does its work, and returns its paragraphs. A second run finds the work done, and tells the same."""

    workspace: Workspace
    town: Town

    def choose(self) -> list[str]:
        run(self.workspace, POOL, until=4)
        matches, chosen = (read_table(self.workspace, table, POOL) for table in ("matches", "selection"))
        tagged = matches.dropna(subset=["surface", "smoothness"])
        return [
            f"Each ride is matched to the streets. {len(tagged):,} photos lie on a street whose OpenStreetMap (OSM) "
            f"tags suggest a surface type and a quality. {len(chosen):,} of them are chosen, spread evenly over the "
            f"{len(CLASSES.pairs)} classes."
        ]

    def label(self) -> list[str]:
        predictions = self.workspace.root / "predictions.csv"
        rows = pd.DataFrame([{"image_id": name, **_predict(photo)} for name, photo in self._photos.items()])
        write_output(predictions, rows.to_csv(index=False).encode())
        for version in (POOL, REVIEWED):
            import_files(self.workspace, [predictions], version)
        labels, state = self._work_through(POOL), status(self.workspace, POOL)
        vetoed = len(read_table(self.workspace, "selection", POOL)) - len(labels)
        flagged = [person for person in state.people if person["flags"]]
        return [
            f"The model holds back {count(vetoed, 'photo')} whose tags it doubts. Ana, Ben and Cara label the other "
            f"{len(labels):,}. They make mistakes, so some photos get a second opinion. Opinions "
            f"differ on {count((labels['round'] == 'revision').sum(), 'photo')}, which go back for another look.",
            *(f"The checks flag {person['name'].title()}, who {'; '.join(person['flags'])}." for person in flagged),
        ]

    def review(self) -> list[str]:
        before, after = read_table(self.workspace, "labels", POOL), self._work_through(REVIEWED)
        doubted = read_table(self.workspace, "review", REVIEWED)["image_id"].nunique()
        changed = (_verdicts(before) != _verdicts(after).reindex(before["image_id"])).sum()
        return [
            f"The model doubts {count(doubted, 'label')}. People look at those again, and change {changed:,}. In a "
            f"generated town we know the truth: {self._wrong(before):,} labels were wrong before this review, and "
            f"{self._wrong(after):,} are now."
        ]

    def survey(self) -> list[str]:
        root = self.workspace.root
        made = map_roads(
            self.workspace,
            REVIEWED,
            root / "survey.gpkg",
            compare=f"{YEARS[1]}-01-01",
            districts=root / demo_town.DISTRICTS,
        )
        segments, streets = (pyogrio.read_dataframe(made.path, layer=name) for name in ("segments", "streets"))
        km = segments.groupby("change")["length_m"].sum() / 1000
        return [
            f"Labels and predictions cover {made.surveyed_km:.1f} of {made.length_km:.1f} km. {made.poor_km:.1f} km "
            f"are poor, and the worst street is {streets['name'].iloc[0]}. Since {YEARS[0]}, "
            f"{km.get('resurfaced', 0) + km.get('better', 0):.1f} km were resurfaced or repaired, and "
            f"{km.get('worse', 0):.1f} km got worse."
        ]

    @cached_property
    def _photos(self) -> dict[str, Photo]:
        """By id."""
        images, by_file = read_table(self.workspace, "images", POOL), {photo.file: photo for photo in self.town.photos}
        if others := sorted(set(images["source_file"]) - set(by_file)):
            raise UserError(
                f"The demo's scripts can label only its own photos. Take {some_of(others)} out of "
                f"{self.workspace.root / demo_town.PHOTOS}. For your own photos, see: surfacevis init --help"
            )
        return dict(zip(images["image_id"], images["source_file"].map(by_file), strict=True))

    def _work_through(self, version: str) -> pd.DataFrame:
        """Run the version, with scripted answers whenever it waits for some. Returns its labels."""
        while run(self.workspace, version).waiting:
            if not answer_each_task(self.workspace, version, lambda task: _answer(task, self._photos[task.image_id])):
                break
        return read_table(self.workspace, "labels", version)

    def _wrong(self, labels: pd.DataFrame) -> int:
        given = class_names(labels).set_axis(labels["image_id"]).dropna()
        return sum(label != "/".join(self._photos[photo].label or ()) for photo, label in given.items())


def _verdicts(labels: pd.DataFrame) -> pd.Series:
    return class_names(labels).fillna(labels["unusable"]).set_axis(labels["image_id"])


def _answer(task: Task, photo: Photo) -> Label | None:
    """Cara accepts whatever is suggested. Otherwise people are right, but now and then take a similar class."""
    rng = random.Random(f"{task.annotator} {task.batch.name} {photo.file}")
    suggested = task.batch.suggestion(task.annotator, task.image_id)
    if task.annotator == "cara" and "smoothness" in suggested:
        return suggested["surface"], suggested["smoothness"]
    if photo.label and rng.random() < 0.05:
        kind, quality = photo.label
        others = [pair for pair in CLASSES.pairs if pair != photo.label]
        return rng.choice([pair for pair in others if pair[0] == kind or pair == (_MISTAKEN_FOR.get(kind), quality)])
    return photo.label


def _predict(photo: Photo) -> dict[str, object]:
    """What a decent model might say: usually the true type, and a quality near the true one."""
    rng = random.Random(f"model {photo.file}")
    is_guess = photo.is_hidden or rng.random() < 0.06
    kind, quality = rng.choice(CLASSES.pairs) if is_guess else photo.surface
    return {
        "predictor": "generated",
        "surface_type": kind,
        "type_probability": round(rng.uniform(0.4, 0.8) if is_guess else rng.uniform(0.75, 1), 2),
        "quality_value": round(rng.gauss(CLASSES.rank(quality), 0.3), 2),
        "usable_probability": 0.1 if photo.is_hidden else 0.95,
    }
