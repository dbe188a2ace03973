"""The commands that use the street-photo model, on small generated photos.

The backbone is tiny and untrained, and the vision-language model is a stand-in. So these rows time the work around
the networks. `scripts/evaluate_classifier.py` times the real backbone.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import surfacevis
from scripts.benchmarks.harness import Row, timed_call, timed_cli
from surfacevis.annotation.scripted import answer_open_tasks
from tests.annotation.world import World
from tests.prediction.surfaces import TINY, paint_all
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.stand_ins.vlm import VlmServer

CLASSES = ["asphalt/good", "asphalt/bad", "sett/good", "sett/bad"]
PHOTOS_A_CLASS = 25
COMMANDS = [
    ("classifier train", "train_classifier", "pool"),
    ("classifier predict", "predict", "pool"),
    ("find similar", "find_similar", "similar"),
    ("find vlm", "find_vlm", "vlm"),
]


def rows(folder: Path, scale: int) -> Iterator[Row]:
    """The call and the command each have a copy of the workspace, so neither finds the other's features."""
    os.environ["MAPILLARY_TOKEN"] = TOKEN
    root, counts = folder / "call", dict.fromkeys(CLASSES, PHOTOS_A_CLASS * scale)
    labelled = paint_all(root, counts)
    candidates = paint_all(root, counts | dict.fromkeys(CLASSES[:2], 2 * PHOTOS_A_CLASS * scale), first=10**6)
    candidates = candidates[candidates["surface"] == "asphalt"].drop(columns="path")
    candidates = candidates.assign(smoothness="bad", chunk="all", lon=13.4, lat=52.5, tile="8801_5374_14")
    searches = {"similar": candidates[::2], "vlm": candidates[1::2]}

    def picture(photo: str, size: str) -> bytes:
        return (root / "photos" / f"{photo}.jpg").read_bytes()

    with Mapillary(candidates, picture=picture) as imagery, VlmServer() as vlm:
        model = TINY | {"image_text_model": None, "vlm": {"url": vlm.url, "api_key_variable": "NO_KEY_NEEDED"}}
        versions = {name: {"annotate": "finds", "learn_from": ["pool"]} for name in searches}
        world = World(root, versions, annotators=1, classifier=model, imagery=imagery.settings())
        world.hand_out(labelled)
        truth = {row.image_id: (row.surface, row.smoothness) for row in labelled.itertuples()}
        answer_open_tasks(world.workspace, "pool", truth.get)
        world.step7()
        for name, photos in searches.items():
            world.job(name).ledger.add("table", "selection", photos)
            surfacevis.run(root, name, until=5)
        copy = shutil.copytree(root, folder / "command")
        for command, call, version in COMMANDS:
            size = f"{len(searches[version]):,} candidates" if version in searches else f"{len(labelled):,} labels"
            timing = timed_call(call, root, version, with_torch=True)
            yield Row(f"`{command}`", size, timing, timed_cli(copy, *command.split(), "--version", version))
        assert len(vlm.bodies) == 2 * len(searches["vlm"])
