"""surfacevis skeleton"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, json_option

_LOSS = click.Choice(["bce", "dice", "combined"], case_sensitive=False)


@click.group(cls=shared.Group)
def skeleton() -> None:
    """Turn thick, noisy road rasters into connected centre lines.

    \b
    Example:
      surfacevis skeleton predict skeleton.safetensors roads.tif -o lines
    """


@skeleton.command()
@click.argument("roads", type=FILE)
@shared.folder_output
@click.option("--count", type=shared.COUNT, metavar="N", help="How many tiles. Default: 500.")
@shared.seed_option
def generate(**options: Any) -> None:
    """Draw training tiles from the roads of an OSM extract or a map file of lines.

    \b
    Example:
      surfacevis skeleton generate town.osm.pbf -o pairs
    """
    from surfacevis.vision.skeleton.generate import generate

    click.echo(generate(**options).summary("tiles"))


@skeleton.command()
@shared.pair_training_options
@click.option("--loss", type=_LOSS, help="What training minimises. Default: combined (both).")
def train(**options: Any) -> None:
    """Train a model on road rasters and their centre lines. Repeat the command to resume a stopped run.

    \b
    Example:
      surfacevis skeleton train --images pairs/images --masks pairs/masks -o skeleton.safetensors
    """
    from surfacevis.vision.skeleton.model import train

    shared.run_training(train, **options)


@skeleton.command()
@shared.map_options
def predict(**options: Any) -> None:
    """Write centre lines, as a mask and as vectors with junctions.

    INPUT is a picture, a GeoTIFF of any size, or a folder of them, with light roads on black.

    \b
    Example:
      surfacevis skeleton predict skeleton.safetensors roads.tif -o lines
    """
    from surfacevis.vision.skeleton.predict import predict

    click.echo(predict(**options).summary("masks and vectors"))


@skeleton.command()
@shared.pair_evaluation_options
@shared.views_option
def evaluate(**options: Any) -> None:
    """Score a model on tiles that it was not trained on, as they are and with noise and blur added.

    \b
    Example:
      surfacevis skeleton evaluate skeleton.safetensors --images test/images --masks test/masks
    """
    from surfacevis.vision.skeleton.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)


@skeleton.command()
@shared.pair_options
@shared.val_images_option
@click.option(
    "--losses",
    type=shared.CommaSeparated(_LOSS),
    default="bce,dice,combined",
    help="With commas between.",
    show_default=True,
)
@click.option(
    "--epochs", type=shared.CommaSeparated(shared.COUNT), default="1,3", help="With commas between.", show_default=True
)
@shared.tuning_options
@json_option
def ablate(as_json: bool, **options: Any) -> None:
    """Compare training settings: train with each loss for each number of epochs, and print the scores.

    \b
    Example:
      surfacevis skeleton ablate --images pairs/images --masks pairs/masks --epochs 2,6
    """
    from surfacevis.vision.skeleton.evaluate import ablate

    shared.print_measures(ablate(**options), as_json)
