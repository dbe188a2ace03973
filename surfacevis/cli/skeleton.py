"""surfacevis skeleton"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, json_option

_LOSS = click.Choice(["bce", "dice", "combined"], case_sensitive=False)


@click.group(cls=shared.Group)
def skeleton() -> None:
    """Turn thick, noisy road rasters into centre lines and a graph.

    \b
    Example:
      surfacevis skeleton predict skeleton.safetensors roads.tif -o lines
    """


@skeleton.command()
@click.argument("roads", type=FILE)
@shared.folder_output
@click.option("--count", type=shared.COUNT, metavar="N", help="How many pairs. Default: 500.")
@shared.seed_option
def generate(**options: Any) -> None:
    """Draw training pairs from the roads of an OSM extract or a map file.

    \b
    Example:
      surfacevis skeleton generate town.osm.pbf -o pairs
    """
    from surfacevis.vision.skeleton.generate import generate

    click.echo(generate(**options).summary("pairs"))


@skeleton.command()
@shared.pair_training_options
@click.option("--loss", type=_LOSS, help="Default: combined.")
def train(**options: Any) -> None:
    """Train on thick roads and their centre lines, adding noise and blur. A stopped run goes on where it was.

    \b
    Example:
      surfacevis skeleton train --images pairs/images --masks pairs/masks -o skeleton.safetensors
    """
    from surfacevis.vision.skeleton.model import train

    shared.run_training(train, **options)


@skeleton.command()
@shared.map_options
def predict(**options: Any) -> None:
    """Write one-pixel lines and their graph for a tile, a GeoTIFF of any size, or a folder of either.

    \b
    Example:
      surfacevis skeleton predict skeleton.safetensors roads.tif -o lines
    """
    from surfacevis.vision.skeleton.predict import predict

    click.echo(predict(**options).summary("masks with graphs"))


@skeleton.command()
@shared.pair_evaluation_options
@shared.views_option
def evaluate(**options: Any) -> None:
    """Print the measures on clean and distorted tiles, beside those of thinning.

    \b
    Example:
      surfacevis skeleton evaluate skeleton.safetensors --images test/images --masks test/masks
    """
    from surfacevis.vision.skeleton.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)


@skeleton.command()
@shared.pair_options
@shared.val_images_option
@click.option("--losses", type=shared.CommaSeparated(_LOSS), default="bce,dice,combined", show_default=True)
@click.option("--epochs", type=shared.CommaSeparated(shared.COUNT), default="1,3", show_default=True)
@shared.tuning_options
@json_option
def ablate(as_json: bool, **options: Any) -> None:
    """Train with each loss for each number of epochs, and print the validation measures side by side.

    \b
    Example:
      surfacevis skeleton ablate --images pairs/images --masks pairs/masks --epochs 2,6
    """
    from surfacevis.vision.skeleton.evaluate import ablate

    shared.print_measures(ablate(**options), as_json)
