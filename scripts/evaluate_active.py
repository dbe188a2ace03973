"""What chosen labels are worth against random ones, on real photos whose public labels answer for the annotator."""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import pandas as pd

from scripts.benchmarks.harness import real_data
from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.prediction.active import Labelled, choose, guess, macro_f1
from surfacevis.prediction.similarity import standardised
from surfacevis.text import columns
from surfacevis.vision.classifier.embedding import Embedder, Site

ROUND = 20
SIZES, PEER_LABELS = (20, 40, 80, 160, 320), 80
ASPHALT = "berlin_asphalt"
SETS = ["deep_pavements", "rtk", ASPHALT]


def split(photos: pd.DataFrame, source: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A pool in random order, and a third of the set's groups to test on.

    Neither set has enough asphalt for a pool that is four fifths asphalt, so Berlin's is added.
    """
    rng, own = np.random.default_rng(seed), photos[photos["source"] == source]
    groups = own["group"] if own["group"].nunique() > 1 else own["file"]
    by_type = (rng.permutation(sorted(set(part))) for _, part in groups.groupby(own["surface"]))
    is_test = groups.isin([group for part in by_type for group in part[: len(part) // 3]])
    pool = own.index[~is_test].to_numpy()
    if source != ASPHALT:
        is_asphalt = photos["surface"][pool].to_numpy() == "asphalt"
        asphalt = np.concatenate([pool[is_asphalt], photos.index[photos["source"] == ASPHALT]])
        pool = np.concatenate([asphalt, rng.permutation(pool[~is_asphalt])[: len(asphalt) // 4]])
    return rng.permutation(pool), own.index[is_test].to_numpy()


def at(photos: Labelled, positions: list[int]) -> Labelled:
    return Labelled(*(column[np.array(positions, int)] for column in photos))


def chosen(pool: Labelled, behind: int) -> list[int]:
    """The picks in order. The last `behind` of them have no label yet when a round is chosen."""
    order: list[int] = []
    while len(order) < SIZES[-1]:
        answered = max(0, len(order) - behind)
        picks = choose(pool.rows, at(pool, order[:answered]), at(pool, order[answered:]).rows, ROUND)
        if not picks:
            break
        order += picks
    return order


def peer_picks(python: Path, pool: Labelled, seed: int, by_grade: bool) -> dict[str, list[int]]:
    # A rotation into as many dimensions as there are photos keeps every distance, and saves the peer much time.
    values, vectors = np.linalg.eigh(pool.rows @ pool.rows.T)
    with tempfile.TemporaryDirectory() as folder:
        path, classes = Path(folder, "pool.npz"), pd.factorize(pool.ranks if by_grade else pool.types)[0]
        np.savez(path, rows=vectors * values.clip(0) ** 0.5, types=classes)
        command = [python, Path(__file__).with_name("activeml_peer.py"), path, seed, ROUND, PEER_LABELS // ROUND]
        found = json.loads(subprocess.check_output(list(map(str, command))))
    return {f"scikit-activeml: {name}": order for name, order in found.items()}


def score(known: Labelled, test: Labelled, by_grade: bool) -> float:
    guesses = guess(known, test.rows)
    if by_grade:
        return pd.Series(guesses.ranks).rank().corr(pd.Series(test.ranks).rank())
    return macro_f1(test.types, guesses.types)


def features_of(photos: pd.DataFrame, folder: Path, cache: Path) -> np.ndarray:
    found = {}
    for view, part in photos.groupby("view"):
        embedder = Embedder.of(Classifier(crop="focus" if view == "street" else "none"), Site(cache=cache))
        positions, features = embedder.embed([folder / file for file in part["file"]], [])
        found |= dict(zip(part.index[positions], features, strict=True))
    return np.stack([found[number] for number in photos.index])


@click.command(help=__doc__)
@click.argument("sources", nargs=-1, type=click.Choice(SETS))
@click.option("--seeds", type=click.IntRange(2), default=5)
@click.option("--peer", type=Path, metavar="PYTHON", help="An interpreter that has scikit-activeml.")
@click.option("--cache", type=Path, default=Path(tempfile.gettempdir(), "surfacevis-embeddings"))
def main(sources: tuple[str, ...], seeds: int, peer: Path | None, cache: Path) -> None:
    folder = real_data() / "street" / "photos"
    photos = pd.read_csv(folder / "labels.csv").query("source in @SETS").reset_index(drop=True)
    features = features_of(photos, folder, cache)
    ranks = photos["quality"].map({name: rank for rank, name in enumerate(Classes().qualities)}).to_numpy(float)
    for source in sources or SETS:
        by_grade, scores = source == ASPHALT, defaultdict(list)
        for seed in range(seeds):
            in_pool, in_test = split(photos, source, seed)
            both = np.concatenate([in_pool, in_test])
            everything = Labelled(standardised(features[both]), photos["surface"].to_numpy(str)[both], ranks[both])
            pool, test = everything.first(len(in_pool)), at(everything, list(range(len(in_pool), len(both))))
            orders = {"random": list(range(len(in_pool))), "chosen": chosen(pool, 0)}
            orders["chosen a round ahead"] = chosen(pool, ROUND)
            for name, order in (orders | (peer_picks(peer, pool, seed, by_grade) if peer else {})).items():
                row = [
                    score(at(pool, order[:size]), test, by_grade) if size <= len(order) else np.nan for size in SIZES
                ]
                scores[name].append(row)
        measure = "Spearman of quality" if by_grade else "macro-F1 of the type"
        click.echo(f"\n{source}: {measure}, mean ± standard error. A pool of about {len(in_pool)} photos.")
        click.echo(columns(["labels", *map(str, SIZES)], ([name, *cells(rows)] for name, rows in scores.items())))


def cells(rows: list[list[float]]) -> list[str]:
    means, errors = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1) / len(rows) ** 0.5
    return ["" if np.isnan(mean) else f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True)]


if __name__ == "__main__":
    main()
