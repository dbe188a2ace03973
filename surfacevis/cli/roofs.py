"""surfacevis roofs"""

from typing import Any

import click

from surfacevis.cli import companions as shared
from surfacevis.cli.options import FILE, json_option


@click.group(cls=shared.Group)
def roofs() -> None:
    """Outline roofs in aerial pictures.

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
    """Cut a GeoTIFF into training tiles, with OSM's buildings as masks.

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
    """Show class balance, black patches, and labels that do not fit their picture.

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
@click.option("--keep-suspects", is_flag=True, help="Also train on labels that the data check doubts.")
def train(**options: Any) -> None:
    """Check the data, then train on tiles and their roof masks. A run that is stopped goes on where it was.

    \b
    Example:
      surfacevis roofs train --images tiles/images --masks tiles/masks -o roofs.safetensors
    """
    from surfacevis.vision.roofs.model import train

    shared.run_training(train, **options)


@roofs.command()
@shared.map_options
def predict(**options: Any) -> None:
    """Write a mask and straight outlines for a tile, a GeoTIFF of any size, or a folder of either.

    \b
    Example:
      surfacevis roofs predict roofs.safetensors town.tif -o outlines --format gpkg
    """
    from surfacevis.vision.roofs.predict import predict

    click.echo(predict(**options).summary("masks with outlines"))


@roofs.command()
@shared.pair_evaluation_options
@shared.views_option
def evaluate(**options: Any) -> None:
    """Print IoU, Dice and accuracy, and draw learning curves, outlines, and the best and worst tiles.

    \b
    Example:
      surfacevis roofs evaluate roofs.safetensors --images test/images --masks test/masks
    """
    from surfacevis.vision.roofs.evaluate import evaluate

    shared.run_evaluation(evaluate, **options)
