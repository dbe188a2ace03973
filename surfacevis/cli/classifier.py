"""classifier train, predict and evaluate."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surfacevis.cli.options import (
    FILE,
    FILE_OR_FOLDER,
    FOLDER,
    OUTPUT,
    chunk_option,
    device_option,
    json_option,
    version_as,
    workspace,
)
from surfacevis.text import count

if TYPE_CHECKING:
    from surfacevis.runner.workspace import Workspace
    from surfacevis.vision.classifier.embedding import Site
    from surfacevis.vision.classifier.evaluation import Evaluation

_TITLES = {
    "type": "Type",
    "quality": "Quality, given the true type",
    "quality_after_type": "Quality, after the predicted type",
    "usable": "Usable",
}
_model = click.option("--model", "model_option", type=FILE, help="A model file. Default: the version's own.")
_crop = click.option(
    "--crop",
    type=click.Choice(["focus", "none"], case_sensitive=False),
    help="focus: the road ahead. none: the whole picture, for close-ups.",
)


def _workspace(**flags: Any) -> "Workspace":
    """Flags override the `classifier` settings."""
    from surfacevis.extras import require_extra

    require_extra("vision", "The classifier")
    opened = workspace()
    given = {name: value for name, value in flags.items() if value is not None}
    changed = opened.settings.classifier.model_copy(update=given)
    opened.settings = opened.settings.model_copy(update={"classifier": changed})
    return opened


def _site(opened: "Workspace") -> "Site":
    from surfacevis.vision.classifier.embedding import Site

    return Site(opened.settings.classifier.device, opened.settings.dask_scheduler)


@click.group()
def classifier() -> None:
    """Train, use and test the model that reads a road's surface from a photo.

    \b
    Example:
      surfacevis classifier train --version V0.4
    """


@classifier.command()
@version_as()
@click.option("--images", type=FOLDER, help="Instead of a version: photos in folders such as asphalt/good/.")
@click.option("-o", "--output", type=OUTPUT, metavar="MODEL", help="The model file. Default: in the version's folder.")
@click.option(
    "--labels",
    type=click.Choice(["people", "osm", "words", "all"], case_sensitive=False),
    default="people",
    help="What to learn from: people's labels (default), OSM's tags, the types' descriptions, or all three.",
)
@click.option("--backbone", metavar="NAME", help="The pretrained network: a name on Hugging Face, or a folder.")
@click.option("--width", type=click.IntRange(32, 1024), help="The width of what the model sees, in pixels.")
@click.option(
    "--fine-tune",
    "fine_tune_epochs",
    type=click.IntRange(0, 1000),
    metavar="EPOCHS",
    help="Train the whole network. It needs a GPU to be quick.",
)
@click.option(
    "--tune-last-blocks/--no-tune-last-blocks",
    default=None,
    help="Also train the network's last layers, if a test shows a gain. Default: from 300 labels.",
)
@_crop
@device_option
def train(version: str | None, images: Path | None, output: Path | None, labels: str, **flags: Any) -> None:
    """Train a model. If it is interrupted, the same command goes on where it stopped.

    \b
    Example:
      surfacevis classifier train --version V0.4
      surfacevis classifier train --images photos/ -o model.safetensors
      surfacevis classifier train --images ride/ --labels words -o model.safetensors
    """
    if not images:
        from surfacevis.commands import classifier as library

        model = library.train(_workspace(**flags), version, labels=labels, output=output)
    elif images and output and not version and labels != "osm":
        opened = _workspace(**flags)
        from surfacevis.vision.classifier import folders

        settings = opened.settings
        model = folders.train(images, output, settings.classes, settings.classifier, _site(opened), labels=labels)
    else:
        raise click.UsageError("Give either --version V, or --images DIR -o MODEL. A folder has no --labels osm.")
    click.echo("\n".join([*model.notes(), f"Model: {model.path}"]))


@classifier.command()
@click.argument("model", type=FILE, required=False)
@click.argument("images", type=FILE_OR_FOLDER, required=False, metavar="[DIR]")
@version_as()
@chunk_option
@_model
@click.option("-o", "--output", type=OUTPUT, metavar="FILE", help="Write the table, as .csv or .parquet.")
@_crop
@device_option
def predict(
    model: Path | None,
    images: Path | None,
    version: str | None,
    chunk: str | None,
    model_option: Path | None,
    output: Path | None,
    crop: str | None,
    device: str | None,
) -> None:
    """Predict type, quality and whether each photo is usable.

    \b
    Example:
      surfacevis classifier predict --version V0.5 --chunk c1
      surfacevis classifier predict model.safetensors photos/ -o predictions.csv
    """
    if output and output.suffix.lower() not in (".csv", ".parquet"):
        raise click.UsageError(f"End the name of {output} in .csv or .parquet.")
    if not (images or crop):
        from surfacevis.commands import classifier as library
        from surfacevis.tabular import write_table

        rows = library.predict(_workspace(device=device), version, chunk, model=model or model_option)
        if output:
            write_table(rows, output)
    elif model and images and output and not (version or chunk):
        site = _site(_workspace(device=device))
        from surfacevis.vision.classifier import folders

        rows = folders.predict(model, images, output, crop=crop, site=site)
    else:
        raise click.UsageError("Give either --version V [--chunk C], or MODEL DIR -o FILE [--crop none].")
    unreadable = f"; {number:,} could not be read" if (number := rows.attrs["unreadable"]) else ""
    click.echo(f"Predicted {count(len(rows), 'photo')}{unreadable}." + (f" Table: {output}" if output else ""))


@classifier.command()
@click.argument("model", type=FILE, required=False)
@click.argument("images", type=FOLDER, required=False, metavar="[DIR]")
@version_as()
@_model
@click.option(
    "-o", "--output", type=OUTPUT, metavar="DIR", help="Where figures and pictures go. Default: beside the model."
)
@_crop
@device_option
@json_option
def evaluate(
    model: Path | None,
    images: Path | None,
    version: str | None,
    model_option: Path | None,
    output: Path | None,
    crop: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Compare a model's answers with people's labels, and show its worst mistakes.

    \b
    Example:
      surfacevis classifier evaluate --version V1.0
      surfacevis classifier evaluate model.safetensors test-photos/
    """
    if not (model or images or crop):
        from surfacevis.commands import classifier as library

        result = library.evaluate(_workspace(device=device), version, model=model_option, output=output)
    elif model and images and not (version or model_option):
        site = _site(_workspace(device=device))
        from surfacevis.vision.classifier import folders

        output = output or model.with_name(f"{model.stem}-evaluation")
        result = folders.evaluate(model, images, output, crop=crop, site=site)
    else:
        raise click.UsageError("Give either --version V [--model FILE], or MODEL DIR [--crop none].")
    click.echo(json.dumps(result.as_dict(), indent=2) if as_json else _worded(result))


def _worded(result: "Evaluation") -> str:
    lines = [result.verdict, f"Scored on {result.scored_on}."]
    for group, scores in result.shown.items():
        title = f"{_TITLES[group]} ({scores['photos']:,.0f} photos)"
        lines += ["", f"{title:<50}{'model':>7}{'guessing':>10}"]
        for name in (name for name in scores if name != "photos"):
            baseline = result.no_image.get(group, {}).get(name)
            guessed = "" if baseline is None else f"{baseline:.2f}"
            lines.append(f"  {name:<48}{scores[name]:>7.2f}{guessed:>10}".rstrip())
    return "\n".join([*lines, "", f"Figures and pictures: {result.folder}"])
