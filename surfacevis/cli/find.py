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
    help="A class to look for; may be repeated. Default: the pool's own classes, or the rarest.",
)
_potholes = click.option("--potholes", type=FILE, help="A table from `potholes predict`, to rank bad and very_bad by.")


@click.group()
def find() -> None:
    """Propose photos of rare classes, as a chunk for people to confirm.

    \b
    Example:
      surfacevis find similar --version V0.101
    """


@find.command()
@version_option
@chunk_option
@_classes
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="The most photos for each class.")
@click.option("--cosine", is_flag=True, help="The original's search: the highest cosine to any example.")
@click.option("--backbone", metavar="NAME", help="Embed with this pretrained backbone, by name or from a folder.")
@click.option("--model", type=FILE, help="Embed with a trained classifier instead.")
@_potholes
def similar(version: str, chunk: str | None, backbone: str | None, model: Path | None, **options: Any) -> None:
    """Find photos that look like a class's examples, and unlike those that people rejected.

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
@click.option("--max-requests", type=click.IntRange(1), help="The budget. Default: classifier.vlm.max_requests.")
@click.option("--examples/--no-examples", default=True, help="Show the model a labelled photo of each grade.")
@_potholes
@click.option("--dry-run", is_flag=True, help="Print the estimate. Asks the model nothing.")
def vlm(version: str, chunk: str | None, **options: Any) -> None:
    """Ask a vision-language model, on the server that classifier.vlm names, to rate each candidate.

    \b
    Example:
      surfacevis find vlm --version V0.101 --dry-run
    """
    from surfacevis.commands import find as library

    click.echo("\n".join(library.vlm(workspace(), version, chunk, **options).notes))
