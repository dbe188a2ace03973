"""find similar and find vlm."""

from pathlib import Path
from typing import Any

import click

from surfacevis.cli.options import FILE, chunk_option, version_option, workspace

_classes = click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="TYPE/QUALITY",
    help="A class to look for. Can be repeated. Default: the classes that the pool selects, or the rarest.",
)
_potholes = click.option(
    "--potholes", type=FILE, help="A table from `potholes predict`. For bad and very_bad, prefer photos with potholes."
)


@click.group()
def find() -> None:
    """Search for photos of rare classes, and give them to people to label.

    \b
    Example:
      surfacevis find similar --version V0.101
    """


@find.command()
@version_option
@chunk_option
@_classes
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="The most photos for each class.")
@click.option("--cosine", is_flag=True, help="Rank by cosine similarity to the examples, as StreetSurfaceVis does.")
@click.option("--backbone", metavar="NAME", help="Compare photos with this pretrained backbone: a name or a folder.")
@click.option("--model", type=FILE, help="Compare photos with this trained classifier.")
@_potholes
def similar(version: str, chunk: str | None, backbone: str | None, model: Path | None, **options: Any) -> None:
    """Find photos that look like the labelled photos of a class.

    The search also learns from its wrong proposals, so repeat it after people have labelled them.

    \b
    Example:
      surfacevis find similar --version V0.101 --class asphalt/bad
    """
    if backbone and model:
        raise click.UsageError("Give --backbone or --model, not both.")
    from surfacevis.commands import find as library

    finds = library.similar(workspace(), version, chunk, backbone=backbone, model=model, **options)
    click.echo("\n".join(finds.notes))


@find.command()
@version_option
@chunk_option
@_classes
@click.option(
    "--max-requests", type=click.IntRange(1), help="The most requests to send. Default: classifier.vlm.max_requests."
)
@click.option("--examples/--no-examples", default=True, help="Show the model a labelled photo of each quality.")
@_potholes
@click.option("--dry-run", is_flag=True, help="Only estimate the requests and tokens. Send nothing.")
def vlm(version: str, chunk: str | None, **options: Any) -> None:
    """Ask a vision-language model for the quality of each photo.

    Set the server and the model under classifier.vlm in surfacevis.yaml. The photos are sent to that server.

    \b
    Example:
      surfacevis find vlm --version V0.101 --dry-run
    """
    from surfacevis.commands import find as library

    click.echo("\n".join(library.vlm(workspace(), version, chunk, **options).notes))
