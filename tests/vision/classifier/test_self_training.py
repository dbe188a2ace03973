"""Learning from descriptions, tags and few labels, and knowing what is not known. The features are generated."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

torch = pytest.importorskip("torch")

from surfacevis.config.classes import Classes  # noqa: E402
from surfacevis.config.classifier import Classifier  # noqa: E402
from surfacevis.errors import UserError  # noqa: E402
from surfacevis.prediction.phrases import type_phrases  # noqa: E402
from surfacevis.prediction.splits import grouped_folds  # noqa: E402
from surfacevis.vision.classifier import folders, last_blocks  # noqa: E402
from surfacevis.vision.classifier.embedding import Embedder, Site  # noqa: E402
from surfacevis.vision.classifier.encoder import read_crop  # noqa: E402
from surfacevis.vision.classifier.fitting import fit  # noqa: E402
from surfacevis.vision.classifier.head import Targets  # noqa: E402
from surfacevis.vision.classifier.pseudo_labels import similarities  # noqa: E402
from surfacevis.vision.classifier.scorer import fit_scorer  # noqa: E402
from surfacevis.vision.classifier.self_training import fit_to_pseudo_labels  # noqa: E402
from surfacevis.vision.classifier.words import Reader  # noqa: E402
from tests.prediction.surfaces import TINY, paint, read_by_colour  # noqa: E402

CLASSES = Classes()
TYPES = list(CLASSES.types)
LOOKS = dict(zip(TYPES, np.random.default_rng(0).normal(size=(5, 40)), strict=True))


def town(kinds, seed=0):
    """Ten ways of six photos for each type, their features, and words that are wrong for one photo in six."""
    rng, truth = np.random.default_rng(seed), np.repeat(kinds, 60)
    photos = pd.DataFrame({"truth": truth, "way_id": (np.arange(len(truth)) // 6).astype(str), "is_labelled": False})
    features = (np.stack([LOOKS[kind] for kind in truth]) + 0.5 * rng.normal(size=(len(truth), 40))).astype("float32")
    words = torch.tensor(rng.normal(size=(len(truth), 6)), dtype=torch.float32)
    words[np.arange(len(truth)), list(map(TYPES.index, truth))] += 2.3
    return photos.assign(image_id=photos.index.astype(str)), features, words


def said(photos, features, words):
    taught = fit_to_pseudo_labels(photos, features, similarities(features), words, CLASSES, 30)
    fold_heads = torch.tensor([taught.fold_of_way.get(way, -1) for way in photos["way_id"]])
    return taught.scorer.head.describe(*taught.scorer(torch.from_numpy(features), fold_heads))


def test_the_photos_mend_the_words_mistakes():
    photos, features, words = town(["asphalt", "sett", "unpaved"])
    assert (np.array([*TYPES, ""])[words.argmax(dim=1)] == photos["truth"]).mean() < 0.88
    assert (said(photos, features, words)["surface_type"] == photos["truth"]).mean() > 0.93


def test_a_type_that_the_words_are_unsure_of_stays_unsure():
    photos, features, words = town(["asphalt", "paving_stones", "unpaved"])
    words[60:120] = torch.tensor([0, 2.0, 2, 0, 0, 0])  # concrete or paving stones
    words[120:, 4] += 2
    probability = said(photos, features, words)["type_probability"]
    assert probability[60:120].max() < 0.7 < probability[120:].median()


@pytest.mark.parametrize("seed", range(3))
def test_one_picture_of_no_road_among_few_photos_gets_no_answer(seed):
    photos, features, words = town(["asphalt"], seed)
    words[0, -1] = words[0].max() + 0.5
    assert said(photos, features, words)["type_probability"][0] < 0.3


def test_a_rare_type_whose_photos_vary_more_is_not_doubted():
    photos, features, words = (part[:312] for part in town(["asphalt"] * 5 + ["sett"]))
    features[300:] += np.random.default_rng(1).normal(size=(12, 40)).astype("float32")
    assert said(photos, features, words)["familiarity"][300:].median() > 0.5


def test_labels_correct_one_type_and_leave_the_others_to_the_words():
    photos, features, words = town(["asphalt", "paving_stones", "unpaved"])
    words[:, [1, 2]] = words[:, [2, 1]]  # paving stones are taken for concrete
    assert said(photos, features, words)["surface_type"][60:120].mode().item() == "concrete"
    is_labelled = photos.index.isin([60, 70, 80])
    photos = photos.assign(is_labelled=is_labelled, surface_type=photos["truth"].where(is_labelled))
    assert (said(photos, features, words)["surface_type"] == photos["truth"]).mean() > 0.9


def test_a_ways_own_tag_has_no_say_in_its_answer():
    photos, features, words = town(["asphalt", "sett"])
    features[:6] += 3 * np.random.default_rng(1).normal(size=40).astype("float32")  # easy to learn by heart
    for tag in ("asphalt", "sett", "unpaved"):
        tagged = photos.assign(tag_type=photos["truth"].mask(photos["way_id"] == "0", tag))
        assert set(said(tagged, features, words)["surface_type"][:6]) == {"asphalt"}


def scorer_of(labels, features):
    labels = labels.assign(surface_type=labels["truth"], sequence_id=labels["way_id"])
    return fit_scorer(features, features[:0], Targets.of(labels, CLASSES), CLASSES, grouped_folds(labels), 30)[0]


@pytest.mark.parametrize("taught", [["asphalt"], ["asphalt", "sett"]])
def test_a_surface_that_was_never_taught_gets_a_low_probability(taught):
    labels, features, _ = town(taught)
    scorer = scorer_of(labels.assign(surface_quality=None), features)
    photos, features, _ = town([*taught, "unpaved"], seed=1)
    is_sure = scorer.head.describe(*scorer(torch.from_numpy(features)))["type_probability"] >= 0.7
    assert not is_sure[photos["truth"] == "unpaved"].any()
    assert is_sure[photos["truth"] != "unpaved"].mean() > 0.9


def test_a_grade_is_given_only_where_it_beats_a_constant():
    labels, features, _ = town(["asphalt", "sett", "unpaved"])
    shows = np.where(features[:60, 0] > LOOKS["asphalt"][0], "good", "bad")
    features[:60, :10] += (shows == "good")[:, None]
    labels["surface_quality"] = [*shows, *np.random.default_rng(2).choice(["good", "bad"], 60), *["bad"] * 60]
    scorer = scorer_of(labels, features)
    grades = scorer.head.describe(*scorer(torch.from_numpy(features)))["surface_quality"]
    assert grades[:60].notna().all() and grades[60:].isna().all()


def test_words_train_on_a_flat_folder_and_are_scored_in_plain_words(cli, tmp_path, monkeypatch):
    read_by_colour(monkeypatch)
    for number, kind in enumerate(["asphalt", "sett"] * 12):
        paint(tmp_path / "flat" / f"{number}.jpg", kind)
        paint(tmp_path / "test" / kind / "bad" / f"t{number}.jpg", kind)
    train = ["classifier", "train", "--images", tmp_path / "flat", "-o", tmp_path / "m"]
    train += ["--backbone", TINY["backbone"], "--width", TINY["width"]]
    assert "--labels words" in cli(*train, exit_code=2).stderr
    notes = cli(*train, "--labels", "words").stdout
    assert "weak-" in notes and "How often it is right is not known" in notes and "accuracy" not in notes
    scores = cli("classifier", "evaluate", tmp_path / "m", tmp_path / "test").stdout
    assert scores.startswith("The model tells the types apart well.") and "spearman" not in scores


@pytest.mark.parametrize(("kinds", "prefer_automatic"), [(["asphalt", "sett"], False), (["asphalt"], True)])
def test_a_model_that_lacks_a_type_leaves_the_map_to_the_automatic_one(tmp_path, monkeypatch, kinds, prefer_automatic):
    monkeypatch.setattr("surfacevis.vision.classifier.model.FEW_LABELS", 10)
    monkeypatch.setattr("surfacevis.vision.classifier.model.Classifier", lambda: Classifier(**TINY))
    for number, kind in enumerate(kinds * 10):
        paint(tmp_path / "in" / kind / f"{number}.jpg", kind)
    classes = Classes(types={"asphalt": ["bad"], "sett": ["bad"]})
    model = folders.train(tmp_path / "in", tmp_path / "m", classes, Classifier(**TINY))
    assert model.settings["prefer_automatic"] == prefer_automatic


def test_a_users_own_type_is_described_by_its_name_and_its_descriptions():
    descriptions = {"board_walk": "Holzbohlen.\n\nplanks", "board_walk/bad": "rotten"}
    classes = Classes(types={"board_walk": ["bad"], "sett": ["bad"]}, descriptions=descriptions, renamed={"sett": "x"})
    phrases = type_phrases(classes)
    assert {"board walk", "Holzbohlen", "planks", "board walk, rotten"} <= set(phrases["board_walk"])
    assert "cobblestones" in phrases["x"]


def test_the_reader_agrees_with_the_library_on_a_small_random_model(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    whole = SiglipModel(SiglipConfig(text_config=size | {"vocab_size": 4}, vision_config=size | {"image_size": 32}))
    whole.eval().save_pretrained(tmp_path / "siglip")
    classes, site = Classes(types={"a": ["bad"], "b": ["bad"]}), Site(cache=tmp_path / "cache")
    with pytest.raises(UserError, match=r"has no tokenizer\.json"):
        Reader(str(tmp_path / "siglip"), classes, "none", site)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "photo": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "siglip/tokenizer.json"))
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "1.png")

    logits = Reader(str(tmp_path / "siglip"), classes, "none", site).logits([tmp_path / "1.png", tmp_path / "gone.png"])
    tokenizer.enable_padding(length=64)
    tokens = torch.tensor([each.ids for each in tokenizer.encode_batch(type_phrases(classes)["b"])])
    seen = whole(tokens, torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1)
    expected = torch.cosine_similarity(seen.image_embeds, seen.text_embeds.mean(dim=0, keepdim=True)).item()
    assert logits[0, 1].item() / 110 == pytest.approx(expected, abs=0.02)
    assert logits.shape == (2, 3) and logits[1].isnan().all()


def test_tuned_last_blocks_give_the_features_that_the_whole_encoder_then_does(tmp_path):
    for number, kind in enumerate(["asphalt", "sett"] * 10):
        paint(tmp_path / "in" / kind / f"{number}.jpg", kind)
    settings, labels = (
        Classifier(backbone="untrained:test_vit", width=48),
        folders.read_labels(tmp_path / "in", CLASSES),
    )
    embedder, paths = Embedder.of(settings, Site()), [tmp_path / "in" / name for name in labels["image_id"]]
    features, targets, fold = embedder.embed(paths, [])[1], Targets.of(labels, CLASSES), grouped_folds(labels)[0]
    head, frozen = fit(features, features[:0], targets, CLASSES, [fold], 30)
    inputs = last_blocks.activations(embedder, paths)
    tuned = last_blocks.tune(embedder.source.build(), inputs, features, targets, fold, head, "cpu")
    crops = torch.from_numpy(np.stack([read_crop(path, tuned.encoder.size, "focus") for path in paths]))
    whole = tuned.encoder.eval()(crops).detach().numpy()
    assert np.abs(whole - tuned.features).mean() < np.abs(whole - features).mean() / 2

    outputs, held_out = frozen[fold.held_out], targets.at(fold.held_out)
    assert last_blocks.wins(head, -outputs, outputs, held_out) and not last_blocks.wins(
        head, outputs, outputs, held_out
    )


@pytest.mark.parametrize(("wins", "note"), [(True, "are tuned"), (False, "was undone")])
def test_tuning_is_kept_only_if_it_wins(tmp_path, monkeypatch, wins, note):
    monkeypatch.setattr(last_blocks, "wins", lambda *given: wins)
    for number, kind in enumerate(["asphalt", "sett"] * 10):
        paint(tmp_path / "in" / kind / f"{number}.jpg", kind)
    settings = Classifier(backbone="untrained:test_vit", width=48, tune_last_blocks=True)
    model = folders.train(tmp_path / "in", tmp_path / "m", settings=settings)
    assert note in " ".join(model.notes())
    assert (model.settings["weights_id"] != Embedder.of(settings, Site()).source.weights_id) == wins
    assert folders.evaluate(model.path, tmp_path / "in", tmp_path).model["type"]["accuracy"] == 1


def test_many_tags_of_one_type_do_not_swallow_a_similar_type_that_has_none(monkeypatch):
    monkeypatch.setitem(LOOKS, "unpaved", LOOKS["asphalt"] + 0.35 * LOOKS["unpaved"])
    photos, features, words = town(["asphalt"] * 4 + ["sett", "unpaved"])
    is_unpaved = photos["truth"] == "unpaved"
    before = said(photos, features, words)["surface_type"][is_unpaved].eq("unpaved").mean()
    after = said(photos.assign(tag_type=photos["truth"].mask(is_unpaved)), features, words)["surface_type"]
    assert after[is_unpaved].eq("unpaved").mean() >= before - 0.1 > 0.5
