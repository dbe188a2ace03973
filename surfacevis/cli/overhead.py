"""surfacevis overhead"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, FOLDER, device_option

_roads_option = click.option("--roads", required=True, type=FILE, help="An OSM extract, or a map file of lines.")
_chips_option = click.option(
    "--chips", required=True, type=FOLDER, metavar="DIR", help="With rgb/, mask/, labels.csv and perhaps nir/."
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
@click.option("--per-surface", type=shared.COUNT, metavar="N", help="At most N ways of a surface. Default: 5000.")
@shared.bands_option
@shared.seed_option
def chips(**options: Any) -> None:
    """Cut a training chip for each way with a surface tag. INPUT is a GeoTIFF or a folder of them.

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
@click.option("--mask/--no-mask", "use_way", default=True, help="--no-mask hides the way's line, for a baseline.")
def train(**options: Any) -> None:
    """Train on chips, with whole regions held out. A run that is stopped goes on where it was.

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
    """Write a table by way id: paved or not, the material, and how much of the road is hidden.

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
    """Print recall beside the baselines, and draw confusion matrices and right and wrong cases.

    \b
    Example:
      surfacevis overhead evaluate overhead.safetensors --chips other-region
    """
    from surfacevis.vision.overhead.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)
