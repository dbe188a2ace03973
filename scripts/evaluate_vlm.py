"""Run one whole `find vlm` against a real llama.cpp server, and score its grades on real photos of asphalt.

    SURFACEVIS_TEST_DATA=DIR python -m scripts.evaluate_vlm MODEL.gguf MMPROJ.gguf [--per-grade 20] [--threads N]

`llama-server` must be on the PATH. The examples are those of StreetSurfaceVis; the photos to grade are from Berlin.
"""

import argparse
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import requests

from scripts.benchmarks.harness import SURFACEVIS, real_data
from surfacevis.annotation.scripted import answer_open_tasks
from tests.annotation.world import World
from tests.stand_ins.mapillary import TOKEN, Mapillary


@contextmanager
def llama_server(model: Path, mmproj: Path, threads: int, log: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = ["llama-server", "-m", model, "--mmproj", mmproj, "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "4096", "-np", "1", "--no-webui", "--no-warmup", "--offline", "--threads", str(threads)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    if requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok:
                        break
                time.sleep(0.5)
            else:
                raise SystemExit(log.read_text())
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def asphalt_photos(root: Path, per_grade: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The examples and the photos to grade, as selection rows whose `smoothness` is the true grade."""
    folder = real_data() / "street/photos"
    rows = pd.read_csv(folder / "labels.csv").query("surface == 'asphalt'").rename(columns={"quality": "smoothness"})
    rows = rows.assign(image_id=(rows.index + 1).astype(str), sequence_id=rows["group"])
    rows["path"] = "photos/" + rows["image_id"] + ".jpg"
    examples = rows[rows["source"] == "ssv_examples"]
    pool = rows[rows["source"] == "berlin_asphalt"].groupby("smoothness").sample(per_grade, random_state=0)
    (root / "photos").mkdir()
    for photo in pd.concat([examples, pool]).itertuples():
        shutil.copy(folder / photo.file, root / photo.path)
    columns = ["image_id", "path", "surface", "smoothness", "sequence_id"]
    return examples[columns], pool[columns]


def search(root: Path, examples: pd.DataFrame, pool: pd.DataFrame, vlm: dict) -> pd.Series:
    """The grade that the search gives each photo. All are tagged alike, so the tags give nothing away."""
    selection = pool.drop(columns="path").assign(smoothness="good", chunk="all", lon=13.4, lat=52.5)
    selection["tile"] = "8801_5374_14"
    versions = {"rare": {"annotate": "finds", "learn_from": ["pool"]}}
    with Mapillary(selection, picture=lambda photo, _: (root / f"photos/{photo}.jpg").read_bytes()) as service:
        world = World(root, versions, annotators=1, classifier={"vlm": vlm}, imagery=service.settings())
        world.hand_out(examples)
        labels = {row.image_id: (row.surface, row.smoothness) for row in examples.itertuples()}
        answer_open_tasks(world.workspace, "pool", labels.get)
        world.step7()
        world.job("rare").ledger.add("table", "selection", selection)
        find = ["find", "vlm", "--class", "asphalt"]
        for command in (["run", "--until", "5"], [*find, "--dry-run"], find):
            subprocess.run([*SURFACEVIS, "-C", root, *command, "--version", "rare"], check=True)
    finds = world.job("rare").ledger.rows("finds", columns=["image_id", "smoothness"])
    return pool["image_id"].map(finds.set_index("image_id")["smoothness"]).fillna("no grade")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("mmproj", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--per-grade", type=int, default=20, help="at most 27")
    arguments = parser.parse_args()
    os.environ |= {"MAPILLARY_TOKEN": TOKEN, "OPENAI_API_KEY": ""}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        examples, pool = asphalt_photos(root, arguments.per_grade)
        with llama_server(arguments.model, arguments.mmproj, arguments.threads, root / "server.log") as url:
            said = search(root, examples, pool, {"url": url, "model": arguments.model.stem, "workers": 1})
    truth = pool["smoothness"]
    print(pd.crosstab(truth.rename("true"), said.rename("said")))
    print(f"Right: {(said == truth).sum()} of {len(pool)}. One fixed answer gets {truth.value_counts().max()}.")


if __name__ == "__main__":
    main()
