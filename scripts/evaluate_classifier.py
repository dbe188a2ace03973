"""Measure the classifier, the error review and the search on real photos, with the default settings.

    SURFACEVIS_TEST_DATA=DIR python -m scripts.evaluate_classifier [PART ...] [--cache DIR]

The parts are accuracy, ladder, unknown, tuning, review, search and speed. `review` needs cleanlab.
Embedding takes about ten minutes of one core, once for each cache.
"""

import argparse
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scripts.benchmarks.harness import real_data, stopwatch, timed
from surfacevis.config.classes import Classes
from surfacevis.config.classifier import Classifier
from surfacevis.prediction import measures, review, similarity, table
from surfacevis.prediction.focus import focus_area
from surfacevis.prediction.splits import grouped_folds
from surfacevis.runner.executor import CORES
from surfacevis.vision.classifier import folders, last_blocks, model
from surfacevis.vision.classifier.embedding import Embedder, Site
from surfacevis.vision.classifier.encoder import read_crop
from surfacevis.vision.classifier.fitting import fit
from surfacevis.vision.classifier.head import Targets
from surfacevis.vision.classifier.pseudo_labels import similarities, varied_sample
from surfacevis.vision.classifier.scorer import fit_scorer
from surfacevis.vision.classifier.self_training import fit_to_pseudo_labels
from surfacevis.vision.classifier.transplants import draw_pairs
from surfacevis.vision.classifier.words import Reader
from surfacevis.vision.device import has_bfloat16
from surfacevis.vision.pictures import write_picture

PAVED = "paving_stones_or_sett"  # RTK does not tell the two apart
AS_RTK = {"paving_stones": PAVED, "sett": PAVED}
CLASSES = Classes()
WITH_RTK = Classes(types=CLASSES.types | {PAVED: ["good"]})
SEEDS = range(3)
SURE = 0.7


class Photos:
    """The labelled photos with their features. Street views are cropped; patches and close-ups are all surface."""

    def __init__(self, cache: Path) -> None:
        folder = real_data() / "street/photos"
        rows = pd.read_csv(folder / "labels.csv").rename(columns={"file": "image_id", "surface": "surface_type"})
        is_class = (rows["surface_type"] + "/" + rows["quality"]).isin(CLASSES.names)
        groups = rows["group"].mask(rows["source"] == "deep_pavements", rows["image_id"])
        self.rows = rows.assign(surface_quality=rows["quality"].where(is_class), sequence_id=groups)
        self.embedder, self.paths = Embedder.of(Classifier(crop="none"), Site(cache=cache)), []
        for name, view in zip(rows["image_id"], rows["view"], strict=True):
            self.paths.append(path := cache / f"crops-{self.embedder.source.width}" / f"{name}.png")
            if not path.exists():
                crop = "focus" if view == "street" else "none"
                write_picture(path, read_crop(folder / name, self.embedder.encoder.size, crop))
        self.features = self.embedder.embed(self.paths, [])[1]
        self.summaries = self.features[:, : self.embedder.encoder.widths()[0]].astype(np.float32)

    def of(self, *sources: str) -> pd.DataFrame:
        return self.rows[self.rows["source"].isin(sources)]

    def fit(self, rows: pd.DataFrame, fold_of: pd.DataFrame | None = None, calibrated: bool = True):
        """Folds share the transplants drawn from all their photos, but use none that shows a held-out photo."""
        drawn_from = rows if fold_of is None else fold_of
        pairs = drawn_from.index.to_numpy()[draw_pairs(list(drawn_from["image_id"]))]
        shifts = self.features[:0]
        if rows["surface_type"].nunique() > 1:  # they bear on the type alone
            shifts = self.embedder.shifts(self.paths, self.features, pairs[np.isin(pairs, rows.index).all(axis=1)])
        folds = grouped_folds(rows) if calibrated else []
        return fit(self.features[rows.index], shifts, Targets.of(rows, WITH_RTK), WITH_RTK, folds, 30)

    def predict(self, train: pd.DataFrame, test: pd.DataFrame, fold_of=None, calibrated: bool = False) -> pd.DataFrame:
        """Calibration takes five more fits, and changes only the probabilities."""
        head, _ = self.fit(train, fold_of, calibrated)
        return head.describe(head(torch.from_numpy(self.features[test.index]))).set_axis(test.index)

    def probe(self, train: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
        """The peer: logistic regression on the backbone's usual embedding."""
        fitted = plain_probe().fit(self.summaries[train.index], train["surface_type"])
        return pd.Series(fitted.predict(self.summaries[test.index]), test.index)


def plain_probe():
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000, class_weight="balanced"))


def outer_folds(rows: pd.DataFrame, by: str, seed: int) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(rows, rows[by], rows["sequence_id"])
    return [(rows.iloc[train], rows.iloc[test]) for train, test in folds]


def macro_f1(rows: pd.DataFrame, predicted: pd.Series) -> float:
    truth = rows["surface_type"]
    return f1_score(truth, predicted[rows.index], labels=truth.unique(), average="macro")


def spread(values) -> str:
    return f"{np.mean(values):.3f} ({min(values):.3f}–{max(values):.3f})"


def accuracy(photos: Photos) -> None:
    for source in ("rtk", "deep_pavements"):
        rows, ours, probe = photos.of(source), [], []
        for seed in SEEDS:
            folds = outer_folds(rows, "surface_type", seed)
            said = pd.concat([photos.predict(*fold, rows, seed == SEEDS[-1]) for fold in folds]).sort_index()
            ours.append(macro_f1(rows, said["surface_type"]))
            probe.append(macro_f1(rows, pd.concat([photos.probe(*fold) for fold in folds])))
        error = measures.calibration_error(said["type_probability"], said["surface_type"] == rows["surface_type"])
        print(f"{source}, 5 folds: macro-F1 {spread(ours)}; probe {spread(probe)}; calibration error {error:.3f}")

    rows, ours = photos.of("berlin_asphalt"), []
    for seed in SEEDS:
        said = pd.concat([photos.predict(*fold, rows) for fold in outer_folds(rows, "quality", seed)]).sort_index()
        ours.append(spearmanr(said["quality_value"], table.ranks(rows["quality"], CLASSES))[0])
    print(f"berlin_asphalt, 5 folds: Spearman {spread(ours)}")

    examples, others = photos.of("ssv_examples"), photos.of("deep_pavements", "berlin_asphalt", "streetcomplete", "rtk")
    others = others[others["surface_type"] != PAVED]
    right = [
        (said == examples["surface_type"]).sum()
        for said in (photos.predict(others, examples)["surface_type"], photos.probe(others, examples))
    ]
    print(f"ssv_examples, trained without them: {right[0]} of {len(examples)} types right; probe {right[1]}")

    rtk, others = photos.of("rtk"), photos.rows[photos.rows["source"] != "rtk"]
    both = photos.predict(others, rtk)["surface_type"], photos.probe(others, rtk)
    for concrete, merged in (("wrong", AS_RTK), ("asphalt", AS_RTK | {"concrete": "asphalt"})):
        ours, probe = (macro_f1(rtk, said.replace(merged)) for said in both)
        print(f"rtk, trained without it, concrete counted as {concrete}: macro-F1 {ours:.3f}; probe {probe:.3f}")


class Pool:
    """Photos to learn from without labels, as in a town's map. `truth` is each one's type."""

    def __init__(self, rows: pd.DataFrame, features: np.ndarray, reader: Reader) -> None:
        self.rows, self.features, self.similar = rows.reset_index(drop=True), features, similarities(features)
        sample, self.words = varied_sample(self.similar), torch.full((len(rows), len(CLASSES.types) + 1), torch.nan)
        self.words[sample] = reader.logits(list(self.rows["path"][sample]))
        self.types = self.rows["truth"].replace(PAVED, "paving_stones")

    def predict(self, labelled: Collection[int] = (), **columns) -> pd.DataFrame:
        """The other photos' results, if those at these positions have labels."""
        is_labelled = self.rows.index.isin(labelled)
        rows = self.rows.assign(is_labelled=is_labelled, surface_type=self.types.where(is_labelled), **columns)
        result = fit_to_pseudo_labels(rows, self.features, self.similar, self.words, CLASSES, 30)
        folds = torch.tensor([result.fold_of_way.get(way, -1) for way in rows.get("way_id", rows["image_id"])])
        said = result.scorer.head.describe(*result.scorer(torch.from_numpy(self.features), folds))
        types = said["surface_type"].mask(rows["source"] == "rtk", said["surface_type"].replace(AS_RTK))
        rows = rows.assign(said=types, is_right=types == rows["truth"], is_sure=said["type_probability"] >= SURE)
        return rows[~is_labelled]


class Pools:
    def __init__(self, photos: Photos) -> None:
        street, site = real_data() / "street", photos.embedder.site
        web = pd.read_csv(street / "more_photos/web_sett_unpaved/labels.csv").assign(source="web_sett_unpaved")
        roofs = pd.DataFrame({"path": sorted((real_data() / "roofs/images").glob("*.png"))[:12], "source": "roofs"})
        more = pd.concat([web.assign(path=street / "more_photos/web_sett_unpaved" / web["file"]), roofs])
        labelled = photos.rows.assign(path=street / "photos" / photos.rows["image_id"])
        rows = pd.concat([labelled, more], ignore_index=True)
        self.rows = rows[["source", "sequence_id", "path"]].assign(truth=rows["surface_type"])
        self.rows["image_id"] = rows.index.astype(str)
        more_features = Embedder.of(Classifier(), site).embed(list(more["path"]), [])[1]
        self._features = np.concatenate([photos.features, more_features])
        self._readers = {crop: Reader(Classifier().image_text_model, CLASSES, crop, site) for crop in ("focus", "none")}

    def of(self, *sources: str) -> Pool:
        return self.at(list(self.rows.index[self.rows["source"].isin(sources)]))

    def at(self, index: list[int]) -> Pool:
        rows = self.rows.loc[index]
        crop = "none" if rows["source"].eq("deep_pavements").all() else "focus"
        return Pool(rows, self._features[index], self._readers[crop])


def ladder(photos: Photos) -> None:
    """No labels, a few labels, and tags. The scored photos are among those learnt from."""
    pools, streets = Pools(photos), ["ssv_examples", "web_sett_unpaved", "berlin_asphalt", "rtk"]
    together = pools.of(*streets).predict().groupby("source")["is_right"].mean()
    print(f"no labels, in one pool: {together.round(3).to_dict()}")
    for source in (*streets, "deep_pavements"):
        pool = pools.of(source)
        said = pool.predict()
        right, sure = said["is_right"], said["is_sure"]
        print(
            f"no labels, {source} alone: {right.mean():.3f} ({right.sum()}) right; {sure.mean():.2f} at {SURE} or "
            f"more, and {right[sure].mean():.3f} of those right"
        )
        if len(right) > 50:
            runs = [pool.predict(pool.rows.sample(20, random_state=seed).index)["is_right"] for seed in range(5)]
            gains = [run.mean() - right[run.index].mean() for run in runs]
            print(f"  20 labels: {spread([run.mean() for run in runs])} of the others right; gain {spread(gains)}")

    pool, ours = pools.of("rtk"), []
    ways, truth = pool.rows["sequence_id"] + pool.rows["truth"], pool.rows.assign(surface_type=pool.rows["truth"])
    for seed in range(10):
        tags, rng = pool.types.groupby(ways).first().sample(frac=0.5, random_state=seed), np.random.default_rng(seed)
        for way in tags.sample(frac=0.2, random_state=seed).index:
            tags[way] = rng.choice(sorted(set(pool.types) - {tags[way]}))
        ours.append(macro_f1(truth, pool.predict(way_id=ways, tag_type=ways.map(tags))["said"]))
    print(f"rtk, tags on half of the ways, a fifth of them wrong: macro-F1 {spread(ours)}")

    sources = pools.rows.groupby("source").groups
    roads = [np.random.default_rng(0).choice(sources[source], 57, replace=False) for source in streets[1:]]
    sure = [pools.at([*own, roof]).predict()["is_sure"][57] for own in roads for roof in sources["roofs"]]
    print(f"a picture of roofs among 57 photos: a type at {SURE} or more in {sum(sure)} of {len(sure)} trials")


def unknown(photos: Photos) -> None:
    """Leave a type out of the labels. The map's model has the descriptions too, and the photos without their labels."""
    pools = Pools(photos)
    for source in ("rtk", "deep_pavements"):
        rows, pool = photos.of(source), pools.of(source)
        for kind in rows["surface_type"].unique():
            parts = []
            for train, test in outer_folds(rows, "surface_type", 0)[: 5 if source == "rtk" else 2]:
                train, seen = train[train["surface_type"] != kind], torch.from_numpy(photos.features[test.index])
                features, targets = photos.features[train.index], Targets.of(train, WITH_RTK)
                scorer, *_ = fit_scorer(features, features[:0], targets, WITH_RTK, grouped_folds(train), 30)
                outputs, familiarity = scorer(seen)
                plain, wary = (scorer.head.describe(outputs, each)["type_probability"] for each in (None, familiarity))
                said = pool.predict(rows.index.get_indexer(train.index)).loc[rows.index.get_indexer(test.index)]
                parts.append(said.assign(head=plain.to_numpy() >= SURE, labels=wary.to_numpy() >= SURE))
            said = pd.concat(parts)
            left_out, known = said[said["truth"] == kind], said[said["truth"] != kind]
            wrong = left_out["head"], left_out["labels"], left_out["is_sure"] & ~left_out["is_right"]
            lost = known["head"] & ~known["labels"], known["head"] & ~known["is_sure"]
            print(
                "{} without {}: another type at 0.7 or more: {:.2f} by the head alone, {:.2f} by the model of labels, "
                "{:.2f} by the map's; of the known, {:.3f} and {:.3f} fall below it; the map's names {:.2f}".format(
                    source, kind, *(each.mean() for each in (*wrong, *lost, left_out["is_right"]))
                )
            )


def tuning(photos: Photos) -> None:
    """The last blocks, tuned and frozen, on one fold of five."""
    for source in ("rtk", "deep_pavements", "berlin_asphalt"):
        rows = photos.of(source)
        features, targets, fold = photos.features[rows.index], Targets.of(rows, WITH_RTK), grouped_folds(rows)[0]
        inputs = last_blocks.activations(photos.embedder, [photos.paths[row] for row in rows.index])
        head, frozen = fit(features, features[:0], targets, WITH_RTK, [fold], 30)
        started = time.process_time()
        result = last_blocks.tune(photos.embedder.source.build(), inputs, features, targets, fold, head, "auto")
        seconds, test = time.process_time() - started, rows.iloc[fold.held_out]
        tuned = fit(result.features, features[:0], targets, WITH_RTK, [fold], 30)[1]
        outputs = frozen[fold.held_out], tuned[fold.held_out]
        said = [head.describe(each).set_axis(test.index) for each in outputs]
        if source == "berlin_asphalt":
            scores = [spearmanr(each["quality_value"], table.ranks(test["quality"], CLASSES))[0] for each in said]
        else:
            scores = [macro_f1(test, each["surface_type"]) for each in said]
        is_kept = last_blocks.wins(head, *outputs, targets.at(fold.held_out))
        print(f"tuning, {source}: frozen {scores[0]:.3f}, tuned {scores[1]:.3f}; kept: {is_kept}; {seconds:.0f} CPU s")


def error_review(photos: Photos) -> None:
    """Make 5% of the types wrong, and count those among the first tenth of the photos that each list gives."""
    from cleanlab.filter import find_label_issues

    for source in ("deep_pavements", "rtk"):
        rows, caught = photos.of(source), {}
        names = np.array(sorted(rows["surface_type"].unique()))
        for seed in range(5):
            rng = np.random.default_rng(seed)
            kinds = names.searchsorted(rows["surface_type"].to_numpy(str))
            wrong = rng.choice(len(rows), round(0.05 * len(rows)), replace=False)
            kinds[wrong] = (kinds[wrong] + rng.integers(1, len(names), len(wrong))) % len(names)
            noisy = rows.assign(surface_type=names[kinds], surface_quality=None)
            head, unseen = photos.fit(noisy)
            said = table.complete(head.describe(unseen).assign(image_id=list(rows["image_id"])))
            suspects = review.type_suspects(noisy, said, WITH_RTK)["image_id"]
            lists = {"ours": pd.Index(rows["image_id"]).get_indexer(suspects)}
            folds = StratifiedKFold(5, shuffle=True, random_state=seed)
            for name, probabilities in {
                "cleanlab on a probe": cross_val_predict(
                    plain_probe(), photos.summaries[rows.index], kinds, cv=folds, method="predict_proba"
                ),
                "cleanlab on our probabilities": said[list(map(table.probability_column, names))].to_numpy(),
            }.items():
                lists[name] = find_label_issues(
                    kinds, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1
                )
            for name, order in lists.items():
                caught.setdefault(name, []).append(np.isin(wrong, order[: len(rows) // 10]).mean())
        print(f"review, {source}: " + "; ".join(f"{name} {spread(shares)}" for name, shares in caught.items()))


def search(photos: Photos) -> None:
    """10 examples, 100 rejected photos, and the class at 2% of the rest."""
    patches, berlin = photos.of("deep_pavements"), photos.of("berlin_asphalt")
    for title, rows, column, names in (
        ("each type of deep_pavements", patches, "surface_type", sorted(patches["surface_type"].unique())),
        ("intermediate in berlin_asphalt", berlin, "quality", ["intermediate"]),
    ):
        precisions, proposals = {}, {}
        for name, seed in ((name, seed) for name in names for seed in range(10)):
            rng = np.random.default_rng(seed)
            right, other = (rng.permutation(rows.index[(rows[column] == name) == side]) for side in (True, False))
            pool = rng.permutation([*right[10 : 10 + round((len(other) - 100) * 2 / 98)], *other[100:]])
            is_right = np.isin(pool, right)
            for method, rank, features in (
                ("default", similarity.learnt, photos.features),
                ("highest cosine", similarity.highest_cosine, photos.summaries),
            ):
                scores, threshold = rank(features[right[:10]], features[other[:100]], features[pool])
                precisions.setdefault(method, []).append(average_precision_score(is_right, scores))
                proposed = scores > threshold
                proposals.setdefault(method, []).append([proposed.sum(), is_right[proposed].sum(), is_right.sum()])
        ours, theirs = map(np.mean, precisions.values())
        print(f"search, {title}: average precision {ours:.3f}; highest cosine {theirs:.3f}; {ours / theirs:.2f} times")
        for method, counts in proposals.items():
            proposed, confirmed, there = np.sum(counts, axis=0)
            print(
                f"  {method}, above its threshold: precision {confirmed / proposed:.2f}, recall {confirmed / there:.2f}"
            )


def our_prediction(model_path: Path, folder: Path, warm_up: Path, bfloat16: bool) -> int:
    with mock.patch("surfacevis.vision.device.has_bfloat16", return_value=bfloat16):
        folders.predict(model_path, warm_up, site=Site("cpu"))
        with stopwatch():
            return len(folders.predict(model_path, folder, site=Site("cpu")))


def published_prediction(paths: list[Path]) -> int:
    """A type network, then a quality network: EfficientNetV2-S at 384 px in float32. Weights do not affect the time."""
    networks = [timm.create_model("tf_efficientnetv2_s", num_classes=count).eval() for count in (5, 1)]

    def predict(batch: list[Path]) -> None:
        crops = np.stack([np.asarray(focus_area(Image.open(path), (384, 384))) for path in batch])
        for network in networks:
            network(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255)

    with torch.inference_mode():
        predict(paths[:4])
        with stopwatch():
            for start in range(0, len(paths), 4):
                predict(paths[start : start + 4])
    return len(paths)


def speed() -> None:
    """Photos a second from JPEG files, decoding included and loading the networks not. The better of two runs."""
    sources = sorted((real_data() / "street/photos/berlin_asphalt").rglob("*.jpg"))[:256]
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "photos", f"{number}.jpg") for number in range(len(sources))]
        paths[0].parent.mkdir()
        for source, path in zip(sources, paths, strict=True):
            Image.open(source).resize((1024, 768), Image.Resampling.BICUBIC).save(path, quality=90)
        # What the head has learnt does not affect the time.
        labels = pd.DataFrame({"path": paths[:10], "surface_type": "asphalt", "surface_quality": "good"})
        labels["image_id"] = labels.index.astype(str)
        trained = model.train(labels, Path(scratch, "model"), CLASSES, Classifier(), Site("cpu"))
        large = Path(scratch, "large", "0.jpg")
        large.parent.mkdir()
        Image.open(real_data() / "street/geotagged/berlin_03.jpg").resize((4000, 3000)).save(large, quality=95)
        for number in range(1, len(paths)):
            large.with_stem(str(number)).hardlink_to(large)
        runs = {"published": (published_prediction, paths[:48])}
        for bfloat16 in {has_bfloat16(torch.device("cpu")), False}:
            for size, first in (("1,024 px", paths[0]), ("12 megapixels", large)):
                name = f"{'bfloat16' if bfloat16 else 'float32'}, {size}"
                runs[name] = our_prediction, trained.path, first.parent, first, bfloat16
        rounds = [{name: timed(*run) for name, run in runs.items()} for _ in range(2)]
    ours = {name: min((each[name] for each in rounds), key=lambda timing: timing.seconds) for name in runs}
    theirs = ours.pop("published")
    for precision, timing in ours.items():
        for unit, field in (("a second", "seconds"), ("a CPU second", "cpu_seconds")):
            fast, slow = (each.result / getattr(each, field) for each in (timing, theirs))
            print(
                f"{CORES} cores, {precision}, photos {unit}: {fast:.1f}; published {slow:.2f}; {fast / slow:.1f} times"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="Default: all.")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "surfacevis-embeddings"))
    arguments = parser.parse_args()
    on_features = {"accuracy": accuracy, "ladder": ladder, "unknown": unknown, "tuning": tuning}
    on_features |= {"review": error_review, "search": search}
    parts = arguments.parts or [*on_features, "speed"]
    if mistyped := set(parts) - {*on_features, "speed"}:
        parser.error(f"{mistyped.pop()} is none of {', '.join(on_features)}, speed")
    if wanted := [part for name, part in on_features.items() if name in parts]:
        started, photos = time.monotonic(), Photos(arguments.cache)
        print(f"Features of {len(photos.rows):,} photos: {time.monotonic() - started:.0f} s")
        for part in wanted:
            part(photos)
    if "speed" in parts:
        speed()


if __name__ == "__main__":
    main()
