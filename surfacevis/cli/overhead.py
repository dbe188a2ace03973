"""surfacevis overhead"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, FOLDER, device_option

_roads_option = click.option("--roads", required=True, type=FILE, help="An OSM extract, or a map file of lines.")
_chips_option = click.option(
    "--chips", required=True, type=FOLDER, metavar="DIR", help="A folder as 'overhead chips' writes it."
)


@click.group(cls=shared.Group)
def overhead() -> None:
    """Tell paved from unpaved ways in aerial imagery.

    \b
    Example:
      surfacevis overhead predict overhead.safetensors imagery --roads town.osm.pbf -o ways.csv
    """


@overhead.command()
@shared.source_argument
@_roads_option
@shared.folder_output
@click.option("--per-surface", type=shared.COUNT, metavar="N", help="At most N ways of each material. Default: 5000.")
@shared.bands_option
@shared.seed_option
def chips(**options: Any) -> None:
    """Cut a square of imagery (a chip) round each way with a surface tag, for training.

    INPUT is a GeoTIFF or a folder of them.

    \b
    Example:
      surfacevis overhead chips imagery --roads town.osm.pbf -o chips
    """
    from surfacevis.vision.overhead.dataset import cut_chips

    click.echo(cut_chips(**options).summary("chips"))


@overhead.command()
@_chips_option
@shared.training_options
@shared.backbone_option
@click.option("--mask/--no-mask", "use_way", default=True, help="--no-mask hides the way's line, for comparison.")
def train(**options: Any) -> None:
    """Train a model on chips. Repeat the command to resume a stopped run.

    \b
    Example:
      surfacevis overhead train --chips chips -o overhead.safetensors
    """
    from surfacevis.vision.overhead.model import train

    shared.run_training(train, **options)


@overhead.command()
@shared.model_argument
@shared.source_argument
@_roads_option
@click.option("-o", "--output", required=True, type=shared.NEW_FILE, help="A .csv, .parquet, .gpkg or .geojson.")
@shared.bands_option
@device_option
def predict(**options: Any) -> None:
    """Write a row for each way: paved or not, the material, and how much of the road is hidden.

    INPUT is a GeoTIFF or a folder of them.

    \b
    Example:
      surfacevis overhead predict overhead.safetensors imagery --roads town.osm.pbf -o ways.csv
    """
    from surfacevis.vision.overhead.predict import predict

    click.echo(predict(**options).summary("ways"))


@overhead.command()
@_chips_option
@shared.evaluation_options
def evaluate(**options: Any) -> None:
    """Score a model on chips that it was not trained on, and draw right and wrong examples.

    \b
    Example:
      surfacevis overhead evaluate overhead.safetensors --chips other-region
    """
    from surfacevis.vision.overhead.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)
