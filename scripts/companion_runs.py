"""What the scripts that measure the companion models share."""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd


def start(description: str | None, name: str, parts: tuple[str, ...] = ()) -> tuple[Path, Path, list[str]]:
    """The task's data folder, the folder to work in, and the parts to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--output", type=Path, help="Models found here are measured, not trained again.")
    if parts:
        parser.add_argument("--only", choices=parts, action="append")
    arguments = parser.parse_args()
    data = Path(os.environ.get("SURFACEVIS_TEST_DATA", "")).resolve() / name
    if not data.is_dir():
        sys.exit(f"Set SURFACEVIS_TEST_DATA to the folder that holds {name}/.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("surfacevis").setLevel(logging.INFO)
    output = arguments.output or Path(tempfile.mkdtemp(prefix=f"{name}-"))
    print(f"Models and plots go to {output}.", flush=True)
    return data, output, getattr(arguments, "only", None) or list(parts)


def linked(folder: Path, files: Iterable[Path]) -> Path:
    """A folder of links to the files."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).unlink(missing_ok=True)
        (folder / file.name).symlink_to(file.resolve())
    return folder


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.monotonic(), time.process_time()
    yield
    print(f"{what}: {time.monotonic() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU", flush=True)


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='%.3f', na_rep='-')}\n", flush=True)
