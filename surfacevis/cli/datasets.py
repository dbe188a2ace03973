"""`surfacevis import` and `surfacevis release`: datasets in, datasets out."""

from pathlib import Path

import click

from surfacevis.cli.options import FILE, OUTPUT, chunk_option, version_option, workspace

_SIZES = ("256", "1024", "2048", "original")


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=FILE)
@version_option
@chunk_option
def import_(files: tuple[Path, ...], version: str, chunk: str | None) -> None:
    """Import labels and tables that you already have.

    FILES can be Label Studio exports, tables of labels, the published V1.0 table, or the id lists and CSV files of the
    StreetSurfaceVis scripts. surfacevis then uses your files, and does not build that part of the version itself. If
    the version does not exist, it is created. No roads and no token are needed.

    \b
    Example:
      surfacevis import streetSurfaceVis_v1_0.csv --version V1.0
      surfacevis import c1_*ids.txt annotations_*.csv --version V0.5 --chunk c1
    """
    from surfacevis.commands.importing import import_files

    click.echo("\n".join(import_files(workspace(), files, version, chunk)) or "Nothing new.")


@click.command()
@version_option
@click.option("-o", "--output", type=OUTPUT, help="The folder to write. Default: releases/V in the workspace.")
@click.option(
    "--size",
    "sizes",
    multiple=True,
    type=click.Choice([*_SIZES, "all"]),
    help="The width of the photos. Can be repeated. Default: the version's image_size.",
)
@click.option("--table-only", is_flag=True, help="Leave out the photos. This needs no token and makes no request.")
def release(version: str, output: Path | None, sizes: tuple[str, ...], table_only: bool) -> None:
    """Write a dataset that is ready to publish.

    The folder has the labels, photos, credits, checksums and a dataset card. Metadata is removed from the photos. In
    your own photos, faces and number plates are blurred. If the folder has a different release, that release is kept
    next to the new one.

    \b
    Example:
      surfacevis release --version V1.0 --size all -o StreetSurfaceVis
      surfacevis release --version V1.0 --table-only
    """
    from surfacevis.commands.release import release as write_release

    if table_only and sizes:
        raise click.UsageError("Give --size or --table-only, not both.")
    chosen = () if table_only else (_SIZES if "all" in sizes else sizes or None)
    click.echo("\n".join(write_release(workspace(), version, output, chosen)))
