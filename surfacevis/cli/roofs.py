"""surfacevis roofs"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, json_option


@click.group(cls=shared.Group)
def roofs() -> None:
    """Find roofs in aerial imagery, as polygons.

    \b
    Example:
      surfacevis roofs predict roofs.safetensors town.tif -o outlines
    """


@roofs.command()
@click.argument("source", metavar="GEOTIFF", type=FILE)
@click.option("--buildings", required=True, type=FILE, help="An OSM extract, or a map file of polygons.")
@shared.folder_output
@click.option("--size", type=click.IntRange(64, 4096), help="A tile's side in pixels. Default: 256.")
@shared.bands_option
def tiles(**options: Any) -> None:
    """Cut a GeoTIFF into training tiles, and draw the buildings as their masks.

    \b
    Example:
      surfacevis roofs tiles town.tif --buildings town.osm.pbf -o tiles
    """
    from surfacevis.vision.roofs.tiles import cut_tiles

    click.echo(cut_tiles(**options).summary("tiles"))


@roofs.command()
@shared.pair_options
@json_option
def check(as_json: bool, **options: Any) -> None:
    """Report how much is roof, black patches, and masks that do not match their picture.

    \b
    Example:
      surfacevis roofs check --images tiles/images --masks tiles/masks
    """
    from surfacevis.vision.roofs.check import check_pairs, describe
    from surfacevis.vision.segmentation.pairs import read_pairs

    table = check_pairs(read_pairs(**options))
    click.echo(table.to_json(orient="records", double_precision=4) if as_json else describe(table))


@roofs.command()
@shared.pair_training_options
@shared.backbone_option
@click.option("--keep-suspects", is_flag=True, help="Also train on the masks that 'roofs check' finds suspect.")
def train(**options: Any) -> None:
    """Train a model on tiles and their roof masks. Repeat the command to resume a stopped run.

    \b
    Example:
      surfacevis roofs train --images tiles/images --masks tiles/masks -o roofs.safetensors
    """
    from surfacevis.vision.roofs.model import train

    shared.run_training(train, **options)


@roofs.command()
@shared.map_options
def predict(**options: Any) -> None:
    """Write a roof mask and polygons. INPUT is a picture, a GeoTIFF of any size, or a folder of them.

    \b
    Example:
      surfacevis roofs predict roofs.safetensors town.tif -o outlines --format gpkg
    """
    from surfacevis.vision.roofs.predict import predict

    click.echo(predict(**options).summary("masks and polygons"))


@roofs.command()
@shared.pair_evaluation_options
@shared.views_option
def evaluate(**options: Any) -> None:
    """Score a model on tiles that it was not trained on, and draw its best and worst results.

    \b
    Example:
      surfacevis roofs evaluate roofs.safetensors --images test/images --masks test/masks
    """
    from surfacevis.vision.roofs.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)
