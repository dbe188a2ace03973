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
    """Bring in labels and tables that you already have.

    FILES are Label Studio exports, tables of labels, the published V1.0 table, and the id lists and the tile,
    metadata, selection and prediction CSVs of StreetSurfaceVis. They replace the recipe of the version or chunk;
    a new name makes a new version. No roads and no token are needed.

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
    help="A width of photos to include. Repeatable. Default: the version's own, which is on disk.",
)
@click.option("--table-only", is_flag=True, help="No photos, and so no token and no request.")
def release(version: str, output: Path | None, sizes: tuple[str, ...], table_only: bool) -> None:
    """Write the dataset to publish.

    It has the table, photos, credits, checksums and a dataset card. Pictures lose their metadata, and faces and number
    plates in your own photos are blurred. An earlier release that differs is kept beside the new one.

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
