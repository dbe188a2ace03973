"""What the pothole, overhead, roof and skeleton commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surfacevis.cli.options import FILE, FILE_OR_FOLDER, FOLDER, device_option, json_option

if TYPE_CHECKING:
    import pandas as pd

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = click.IntRange(1, 100_000)
SEED = click.IntRange(0, 2**32 - 1)


class Command(click.Command):
    """Checks for the vision extra when it runs, and drops unset options so that the library's defaults apply."""

    def invoke(self, ctx: click.Context) -> Any:
        from surfacevis.extras import require_extra

        require_extra("vision", f"'{ctx.command_path}'")
        ctx.params = {name: value for name, value in ctx.params.items() if value is not None}
        return super().invoke(ctx)


class Group(click.Group):
    command_class = Command


class CommaSeparated(click.ParamType):
    """Values of one type, with commas between."""

    name = "list"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        return [self.each.convert(part.strip(), param, ctx) for part in value.split(",")]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


model_argument = click.argument("model", type=FILE)
source_argument = click.argument("source", metavar="INPUT", type=FILE_OR_FOLDER)
model_output = click.option("-o", "--output", required=True, type=NEW_FILE, metavar="MODEL", help="The model to write.")
folder_output = click.option(
    "-o", "--output", required=True, type=NEW_FOLDER, metavar="DIR", help="The folder to write to."
)
seed_option = click.option("--seed", type=SEED, metavar="N", help="The same seed gives the same result. Default: 0.")
epochs_option = click.option(
    "--epochs", type=COUNT, metavar="N", help="Passes over the training data. The manual has the default."
)
backbone_option = click.option(
    "--backbone", metavar="NAME", help="Start from this pretrained timm model: a name on huggingface.co, or a folder."
)
bands_option = click.option(
    "--bands",
    type=CommaSeparated(COUNT),
    metavar="R,G,B[,NIR]",
    help="A GeoTIFF's band numbers, if it does not name them.",
)
views_option = click.option(
    "--views", type=click.IntRange(1, 8), help="Average the results for this many rotations. 1 is fastest. Default: 4."
)
val_images_option = click.option(
    "--val-images", type=FOLDER, metavar="DIR", help="Pictures to validate on. Their masks are in --masks too."
)
pair_options = together(
    click.option("--images", required=True, type=FOLDER, metavar="DIR", help="The folder of pictures."),
    click.option(
        "--masks", required=True, type=FOLDER, metavar="DIR", help="Masks, named and sized like their pictures."
    ),
    click.option(
        "--mask-threshold",
        type=click.IntRange(1, 255),
        help="Mask values from this up count as marked. Default: 128, or 1 for masks of 0 and 1.",
    ),
)
tuning_options = together(
    click.option("--batch", type=click.IntRange(2, 4096), help="How many samples one training step uses."),
    click.option(
        "--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The highest learning rate of the run."
    ),
    click.option("--val-share", type=click.FloatRange(0, 0.5), help="The share kept for validation; 0 for none."),
    seed_option,
    device_option,
)
training_options = together(
    model_output,
    epochs_option,
    click.option("--patience", type=COUNT, metavar="N", help="Stop after N epochs without a better score."),
    tuning_options,
)
map_options = together(
    model_argument,
    source_argument,
    folder_output,
    click.option(
        "--format", "vector_format", type=click.Choice(["geojson", "gpkg"]), help="Of the vectors. Default: geojson."
    ),
    bands_option,
    views_option,
    device_option,
)
evaluation_options = together(
    model_argument,
    click.option("-o", "--output", type=NEW_FOLDER, metavar="DIR", help="Where plots go. Default: MODEL-evaluation."),
    json_option,
    device_option,
)
pair_training_options = together(pair_options, val_images_option, training_options)
pair_evaluation_options = together(pair_options, evaluation_options)


def run_training(train: Callable[..., Any], output: Path, **options: Any) -> None:
    """`train` is any function that writes a model to `output` and returns it, with its `history`."""
    from surfacevis.vision.trainer import best_epoch

    history = train(output=output, **options).history
    best = best_epoch(history)
    score = f", with a validation score of {best['score']:.3f}" if "score" in best else ""
    click.echo(f"Wrote {output}: the model after epoch {best['epoch']} of {len(history)}{score}.")


def print_measures(table: "pd.DataFrame", as_json: bool) -> None:
    click.echo(table.to_json(double_precision=4) if as_json else table.to_string(float_format="%.3f", na_rep="-"))


def run_evaluation(evaluate: Callable[..., "pd.DataFrame"], model: Path, as_json: bool, **options: Any) -> None:
    output = options.setdefault("output", model.with_name(f"{model.stem}-evaluation"))
    print_measures(evaluate(model, **options), as_json)
    click.echo(f"The plots are in {output}.", err=True)
