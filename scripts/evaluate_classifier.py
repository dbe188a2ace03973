"""Measure the classifier, the error review and the search on real photos, with the default settings.

    SURFACEVIS_TEST_DATA=DIR python -m scripts.evaluate_classifier [PART ...] [--cache DIR]

The parts are accuracy, ladder, unknown, tuning, review, search and speed. `review` needs cleanlab.
 Embedding takes about ten minutes of one core, once for each cache.
"""

import argparse
import tempfile
import time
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
from surfacevis.vision.classifier.judge import fit_judge
from surfacevis.vision.classifier.self_teaching import teach
from surfacevis.vision.classifier.teaching import similarities, varied_sample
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


def with_more_photos(photos: Photos) -> tuple[pd.DataFrame, np.ndarray, torch.Tensor]:
    """All street views, with `truth`; their features; and what the image-text model makes of each."""
    folder = real_data() / "street"
    streets = photos.rows[photos.rows["view"] == "street"]
    web = pd.read_csv(folder / "more_photos/web_sett_unpaved/labels.csv").assign(source="web_sett_unpaved")
    web_paths = [folder / "more_photos/web_sett_unpaved" / name for name in web["file"]]
    settings, site = Classifier(), photos.embedder.site
    features = np.concatenate([photos.features[streets.index], Embedder.of(settings, site).embed(web_paths, [])[1]])
    paths = [*(folder / "photos" / name for name in streets["image_id"]), *web_paths]
    rows = pd.concat([streets, web.rename(columns={"file": "image_id"})], ignore_index=True)
    rows = rows[["image_id", "source", "group"]].assign(truth=rows["surface_type"], is_labelled=False)
    return rows, features, Reader(str(settings.image_text_model), CLASSES, "focus", site).logits(paths)


def ladder(photos: Photos) -> None:
    """No labels, tags, and a few labels. The scored photos are among those learnt from, as in a town's map."""
    everything, all_features, all_words = with_more_photos(photos)

    def taught(rows: pd.DataFrame) -> pd.DataFrame:
        """Without transplants, which would take 400 more embeddings for each of some thirty models."""
        features, words = all_features[rows.index], torch.full_like(all_words[: len(rows)], torch.nan)
        similar = similarities(features)
        sample = varied_sample(similar)
        words[sample] = all_words[rows.index[sample].tolist()]
        result = teach(rows, features, similar, words, features[:0], CLASSES, 30)
        spares = torch.tensor([result.spare_of_way.get(way, -1) for way in rows.get("way_id", rows["image_id"])])
        said = result.judge.head.describe(*result.judge(torch.from_numpy(features), spares)).set_axis(rows.index)
        types = said["surface_type"].mask(rows["source"] == "rtk", said["surface_type"].replace(AS_RTK))
        return rows.assign(said=types, is_right=types == rows["truth"], is_sure=said["type_probability"] >= SURE)

    together = taught(everything)
    for source, rows in everything.groupby("source"):
        right, alone = together["is_right"][rows.index], taught(rows)["is_right"]
        print(f"no labels, {source}: {right.mean():.3f} ({right.sum()}) right in one pool; {alone.mean():.3f} alone")

    rtk = everything[everything["source"] == "rtk"]
    rtk = rtk.assign(kind=rtk["truth"].replace(PAVED, "paving_stones"), way_id=rtk["group"] + rtk["truth"])
    scores = []
    for seed in range(5):
        tags, rng = (
            rtk.groupby("way_id")["kind"].first().sample(frac=0.5, random_state=seed),
            np.random.default_rng(seed),
        )
        for way in tags.sample(frac=0.2, random_state=seed).index:
            tags[way] = rng.choice(sorted(set(rtk["kind"]) - {tags[way]}))
        said = taught(rtk.assign(tag_type=rtk["way_id"].map(tags)))["said"]
        scores.append(macro_f1(rtk.assign(surface_type=rtk["truth"]), said))
    print(f"rtk, tags on half of the ways, a fifth of them wrong: macro-F1 {spread(scores)}")

    def labelled(rows: pd.DataFrame, chosen: pd.Index) -> pd.DataFrame:
        is_labelled, kinds = rows.index.isin(chosen), rows["truth"].replace(PAVED, "paving_stones")
        return taught(rows.assign(is_labelled=is_labelled, surface_type=kinds.where(is_labelled)))[~is_labelled]

    for source in ("rtk", "web_sett_unpaved", "berlin_asphalt"):
        rows = everything[everything["source"] == source]
        before = taught(rows)["is_right"]
        runs = (labelled(rows, rows.sample(20, random_state=seed).index)["is_right"] for seed in range(5))
        after, gains = zip(*((right.mean(), right.mean() - before[right.index].mean()) for right in runs), strict=True)
        print(f"{source}, 20 labels: {spread(after)} of the others right; gain over none {spread(gains)}")

    for kind in rtk["truth"].unique():
        said = labelled(rtk, rtk[rtk["truth"] != kind].sample(100, random_state=0).index)
        left_out, known = said[said["truth"] == kind], said[said["truth"] != kind]
        wrong, unanswered = (left_out["is_sure"] & ~left_out["is_right"]).mean(), 1 - known["is_sure"].mean()
        print(
            f"rtk, 100 labels but none of {kind}: {wrong:.2f} of it surely wrong; {unanswered:.2f} of the rest unsure"
        )


def unknown(photos: Photos) -> None:
    """Leave a type out of the labels, with no descriptions to make up for it."""
    for source in ("rtk", "deep_pavements"):
        rows = photos.of(source)
        for kind in rows["surface_type"].unique():
            parts = []
            for train, test in outer_folds(rows, "surface_type", 0)[: 5 if source == "rtk" else 2]:
                train, seen = train[train["surface_type"] != kind], torch.from_numpy(photos.features[test.index])
                features, targets = photos.features[train.index], Targets.of(train, WITH_RTK)
                judge, *_ = fit_judge(features, features[:0], targets, WITH_RTK, grouped_folds(train), 30)
                outputs, familiarity = judge(seen)
                plain, wary = (judge.head.describe(outputs, each)["type_probability"] for each in (None, familiarity))
                parts.append(test.assign(was_sure=plain.to_numpy() >= SURE, is_sure=wary.to_numpy() >= SURE))
            said = pd.concat(parts)
            left_out, known = said[said["surface_type"] == kind], said[said["surface_type"] != kind]
            print(
                f"{source} without {kind}: {left_out['is_sure'].mean():.2f} of it get another type at {SURE} "
                f"({left_out['was_sure'].mean():.2f} by the head alone); "
                f"{(known['was_sure'] & ~known['is_sure']).mean():.3f} of the known lose their answer"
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
    """Photos a second from JPEG files 1,024 px wide, decoding included and loading the networks not."""
    sources = sorted((real_data() / "street/photos/berlin_asphalt").rglob("*.jpg"))[:128]
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "photos", f"{number}.jpg") for number in range(len(sources))]
        paths[0].parent.mkdir()
        for source, path in zip(sources, paths, strict=True):
            Image.open(source).resize((1024, 768), Image.Resampling.BICUBIC).save(path, quality=90)
        # What the head has learnt does not affect the time.
        labels = pd.DataFrame({"path": paths[:10], "surface_type": "asphalt", "surface_quality": "good"})
        labels["image_id"] = labels.index.astype(str)
        trained = model.train(labels, Path(scratch, "model"), CLASSES, Classifier(), Site("cpu"))
        theirs, ours = timed(published_prediction, paths[:24]), {}
        for bfloat16 in {has_bfloat16(torch.device("cpu")), False}:
            timing = timed(our_prediction, trained.path, paths[0].parent, paths[0], bfloat16)
            ours["bfloat16" if bfloat16 else "float32"] = timing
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
