"""Scoring predictions against labels: the measures, a confusion matrix, and the worst mistakes as pictures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.files import write_json
from surfacevis.prediction import measures, review
from surfacevis.vision import plots
from surfacevis.vision.pictures import read_each, read_rgb

_SHOWN = 12
_GOOD_F1, _POOR_F1 = 0.85, 0.6


@dataclass
class Evaluation:
    scored_on: str
    model: measures.Scores
    no_image: measures.Scores
    folder: Path
    verdict: str
    """In plain words."""
    shown: measures.Scores
    """The model's scores, less those that mean nothing on these photos."""

    def as_dict(self) -> dict[str, object]:
        return {"verdict": self.verdict, "scored_on": self.scored_on, "model": self.model, "no_image": self.no_image}


def evaluate(
    labels: pd.DataFrame,
    predictions: pd.DataFrame,
    training_counts: dict[str, int],
    classes: Classes,
    scored_on: str,
    folder: Path,
) -> Evaluation:
    """Writes scores.json, confusion.png, type-mistakes.png and quality-mistakes.png into the folder."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give -o a folder for the figures and pictures.")
    labels = labels[labels["image_id"].isin(predictions["image_id"])]
    usable = labels.dropna(subset="surface_type")
    if usable.empty:
        raise UserError(f"There is nothing to score: no labelled photo has a prediction among {scored_on}.")
    scores = measures.measure(labels, predictions, classes)
    # A model of no labels has no commonest type, so guessing gets that of these photos.
    blind = measures.baseline(usable, training_counts or measures.class_counts(usable), classes)
    meaningful = measures.meaningful(scores, usable)
    shown = {group: values for group, values in meaningful.items() if values["photos"] >= measures.TOO_FEW}
    result = Evaluation(scored_on, scores, blind, folder, _verdict(scores, meaningful, blind), shown)
    write_json(folder / "scores.json", result.as_dict())
    counts = measures.confusion(measures.join_predictions(usable, predictions), classes)
    plots.confusion_matrix(folder / "confusion.png", counts.to_numpy(), list(classes.types), "Surface type")
    paths = usable.set_index("image_id")["path"]
    _show(review.type_suspects(usable, predictions, classes), paths, "type", folder)
    _show(review.quality_suspects(usable, predictions, classes, grades_off=0.5), paths, "quality", folder)
    return result


def _verdict(scores: measures.Scores, meaningful: measures.Scores, blind: measures.Scores) -> str:
    types, guessed = scores["type"], blind["type"]["accuracy"]
    right = f"It gets the type of {types['accuracy']:.0%} of {types['photos']:,.0f} photos right"
    if "type" not in meaningful:
        sentences = [f"These photos all have one type, so they cannot show whether the model is any good. {right}."]
    elif types["photos"] < measures.TOO_FEW:
        sentences = [f"There are too few photos to judge the model by. {right}."]
    else:
        lost = [name[3:] for name, f1 in types.items() if name.startswith("f1_") and f1 < _POOR_F1]
        if types["accuracy"] <= guessed:
            finding = "does no better than guessing"
        else:
            finding = "tells the types apart " + (
                "well" if types["macro_f1"] >= _GOOD_F1 and not lost else "only in part"
            )
        sentences = [f"The model {finding}. {right}; always naming the commonest type gets {guessed:.0%}."]
        sentences += [f"Do not rely on it for: {', '.join(lost)}."] if lost else []
    if "quality" not in scores:
        sentences.append("It gives these photos no grades, so its grades cannot be scored.")
    elif "quality" not in meaningful or "quality" not in blind or scores["quality"]["photos"] < measures.TOO_FEW:
        sentences.append("These photos cannot show how well it grades.")
    else:
        own, constant = scores["quality"]["mae"], blind["quality"]["mae"]
        sentences.append(
            f"Its quality is off by {own:.1f} grades on average, which is {'' if own < constant else 'no '}better than "
            f"always naming the commonest grade ({constant:.1f})."
        )
    return " ".join(sentences)


def _show(mistakes: pd.DataFrame, paths: pd.Series, field: str, folder: Path) -> None:
    captions = {
        Path(
            paths[row["image_id"]]
        ): f"{row['image_id'][-30:]}\n{row[f'surface_{field}']}, not {row[f'predicted_{field}']}"
        for _, row in mistakes.head(_SHOWN).iterrows()
    }
    pictures = [(captions[path], picture) for path, picture in read_each(captions, _thumbnail, [])]
    plots.gallery(folder / f"{field}-mistakes.png", pictures, title=f"The worst of {len(mistakes):,} {field} mistakes")


def _thumbnail(path: Path) -> np.ndarray:
    return np.asarray(Image.fromarray(read_rgb(path, at_least=(400, 300))).resize((400, 300)))
