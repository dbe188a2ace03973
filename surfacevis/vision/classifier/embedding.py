"""Embedding many photos: on this machine's cores or a Dask cluster, and each photo only once."""

import sqlite3
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from surfacevis.config.classifier import Classifier
from surfacevis.errors import UserError
from surfacevis.outputs import sha256
from surfacevis.progress import bar
from surfacevis.runner.executor import compute
from surfacevis.vision import backbones, modelfile
from surfacevis.vision import device as devices
from surfacevis.vision.classifier.encoder import RECIPE, Encoder, read_crop
from surfacevis.vision.classifier.transplants import Transplant, paint
from surfacevis.vision.pictures import skip
from surfacevis.vision.trainer import fingerprint

TASK = "classifier"
UNIT = 32  # photos that a worker takes at a time
_CPU_BATCH = 8  # more would not stay in the processor's cache
_loading, _on_gpu = threading.Lock(), threading.Lock()

Photo = Path | Transplant
Batch = tuple[list[int], np.ndarray]  # positions among the paths, and their features


class Buildable(Hashable, Protocol):
    """What a worker needs to build a network with a `backbone` and a `size`, which turns crops into features."""

    @property
    def weights_id(self) -> str: ...

    @property
    def width(self) -> int: ...

    def build(self) -> Any: ...


@dataclass(frozen=True)
class Source:
    """What a worker needs to build the encoder: a backbone's name or folder, or a model file."""

    location: str
    is_model: bool
    weights_id: str
    width: int

    @staticmethod
    def of_backbone(name: str, width: int) -> "Source":
        backbone = backbones.fetch(name)
        weights_id = fingerprint(backbone.architecture, backbone.weights and sha256(backbone.weights))
        return Source(str(Path(name).resolve()) if Path(name).is_dir() else name, False, weights_id, width)

    def build(self) -> Encoder:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # an untrained backbone must be the same on every worker
            if not self.is_model:
                encoder = Encoder(backbones.fetch(self.location), self.width)
                encoder.widths()  # refuses a backbone that does not fit
                return encoder
            file = modelfile.load(Path(self.location), TASK)
            encoder = Encoder(backbones.Backbone(file.settings["architecture"]), self.width)
        replace(file, weights=part_of(file.weights, "encoder")).load_into(encoder)
        return encoder


def part_of(weights: modelfile.Weights, name: str) -> modelfile.Weights:
    return {key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")}


@dataclass(frozen=True)
class Site:
    """Where the work is done. None of it belongs to a model."""

    device: str = "auto"
    scheduler: str | None = None
    cache: Path | None = None
    """A folder for embeddings. They are keyed by a file's content, so it may be moved, shared or deleted."""

    def __post_init__(self) -> None:
        if self.scheduler is None:  # a cluster's workers may have devices that this machine lacks
            devices.choose(self.device)


@dataclass(frozen=True)
class Embedder:
    source: Buildable
    crop: str
    site: Site

    @staticmethod
    def of(settings: Classifier, site: Site) -> "Embedder":
        return Embedder(Source.of_backbone(settings.backbone, settings.width), settings.crop, site)

    @property
    def encoder(self) -> Encoder:
        return _encoder(self.source, self.site.device)

    def shifts(self, paths: Sequence[Path], features: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """For each pair of positions, how the first photo's features change in the second one's surroundings."""
        done, moved = self.embed([Transplant(paths[first], paths[second]) for first, second in pairs], [])
        return moved.astype(np.float32) - features[pairs[done, 0]]

    def embed(self, paths: Sequence[Photo], skipped: list[str]) -> Batch:
        """The positions of the readable photos, in order, and their features."""
        batches = list(self.batches(paths, skipped))
        if not batches:
            raise UserError(f"None of the {len(paths):,} photos can be read. {' '.join(skipped[:1])}")
        positions = np.concatenate([positions for positions, _ in batches])
        order = np.argsort(positions)
        return positions[order].tolist(), np.concatenate([features for _, features in batches])[order]

    def batches(self, paths: Sequence[Photo], skipped: list[str]) -> Iterator[Batch]:
        """Features as float16, in no set order. An unreadable photo is logged and added to `skipped`."""
        if self.site.cache is None:
            yield from self._computed(dict(enumerate(paths)), skipped)
            return
        self.site.cache.mkdir(parents=True, exist_ok=True)
        name = fingerprint(RECIPE, self.source.weights_id, self.source.width, self.crop)[:16]
        try:
            with closing(sqlite3.connect(self.site.cache / f"{name}.sqlite", timeout=600)) as cache:
                yield from self._through(cache, paths, skipped)
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot use the cache {self.site.cache} ({error}). It is safe to delete.") from None

    def _through(self, cache: sqlite3.Connection, paths: Sequence[Photo], skipped: list[str]) -> Iterator[Batch]:
        cache.execute("CREATE TABLE IF NOT EXISTS features (photo TEXT PRIMARY KEY, vector BLOB)")
        lacking, digests = {}, {}
        for start in range(0, len(paths), UNIT):
            known = {}
            for position, path in enumerate(paths[start : start + UNIT], start):
                with suppress(OSError):  # the worker says what is wrong with it
                    digests[position] = "+".join(map(sha256, _files(path)))
                if row := cache.execute(
                    "SELECT vector FROM features WHERE photo=?", [digests.get(position)]
                ).fetchone():
                    known[position] = np.frombuffer(row[0], np.float16)
                else:
                    lacking[position] = path
            if known:
                yield list(known), np.stack(list(known.values()))
        for positions, features in self._computed(lacking, skipped):
            with cache:
                rows = zip(map(digests.get, positions), map(np.ndarray.tobytes, features), strict=True)
                cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
            yield positions, features

    def _computed(self, paths: dict[int, Photo], skipped: list[str]) -> Iterator[Batch]:
        items = [(position, path.absolute()) for position, path in paths.items()]
        if not items:
            return
        units = (items[start : start + UNIT] for start in range(0, len(items), UNIT))
        work, threads = partial(_embed_unit, self.source, self.crop, self.site.device), torch.get_num_threads()
        try:
            with bar("Looking at photos", len(items)) as advance:
                for positions, features, problems in compute(work, units, self.site.scheduler):
                    for problem in problems:
                        skip(problem, skipped)
                    advance(len(positions) + len(problems))
                    if positions:
                        yield positions, features
        finally:
            torch.set_num_threads(threads)


def _files(photo: Photo) -> tuple[Path, ...]:
    return photo if isinstance(photo, Transplant) else (photo,)


@lru_cache(maxsize=2)
def _encoder(source: Buildable, device_name: str) -> Encoder:
    device, encoder = devices.choose(device_name), source.build()
    devices.speed_up(encoder.backbone, device)
    return devices.place(encoder, device).eval()


def _embed_unit(
    source: Buildable, crop: str, device_name: str, unit: list[tuple[int, Photo]]
) -> tuple[list[int], np.ndarray, list[str]]:
    # One thread a unit wastes no time at barriers, and sums in the same order however many workers there are.
    torch.get_num_threads()  # a new thread would otherwise undo the next line at its first operation
    torch.set_num_threads(1)
    with _loading:
        encoder = _encoder(source, device_name)
    crops, problems = {}, []
    for position, path in unit:
        try:
            parts = [read_crop(file, encoder.size, crop) for file in _files(path)]
            crops[position] = paint(*parts) if isinstance(path, Transplant) else parts[0]
        except UserError as error:
            problems.append(str(error))
    if not crops:
        return [], np.empty(0), problems
    device, pixels = devices.device_of(encoder), torch.from_numpy(np.stack(list(crops.values())))
    is_cpu = device.type == "cpu"
    with torch.inference_mode(), nullcontext() if is_cpu else _on_gpu:
        features = [encoder(batch.to(device)).cpu() for batch in pixels.split(_CPU_BATCH if is_cpu else UNIT)]
    return list(crops), torch.cat(features).clamp(-6e4, 6e4).half().numpy(), problems
