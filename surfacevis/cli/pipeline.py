"""run, run-step, status, versions and export."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from surfacevis.cli import process, wording
from surfacevis.cli.options import OUTPUT, chunk_option, json_option, version_as, version_option, workspace
from surfacevis.text import columns, count

quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print errors only, for cron.")
STEP = click.IntRange(0, 9)


def printer(quiet: bool) -> Callable[[object], None]:
    if quiet:
        process.be_quiet()
    return (lambda line: None) if quiet else click.echo


@click.command()
@version_option
@chunk_option
@click.option("--until", type=STEP, default=9, metavar="N", help="Stop after this step.")
@click.option("--dry-run", is_flag=True, help="Show the steps, requests and photos to expect. Fetches nothing.")
@click.option("--refresh", is_flag=True, help="Fetch roads and imagery again, for this version and its sources.")
@quiet_option
def run(version: str, chunk: str | None, until: int, dry_run: bool, refresh: bool, quiet: bool) -> None:
    """Run every step that is not up to date, until people have to label.

    Exit codes: 0 done or waiting for people, 1 failed, 2 a setting or file must be mended, 75 try again later.

    \b
    Example:
      surfacevis run --version V0.5
    """
    say = printer(quiet)
    if dry_run:
        from surfacevis.pipeline.preview import preview

        say(wording.preview(preview(workspace(), version, chunk, until=until, refresh=refresh)))
    else:
        from surfacevis.pipeline import running
        from surfacevis.pipeline.setup import how_to_label

        opened = workspace()
        result = running.run(opened, version, chunk, until=until, refresh=refresh, report=say)
        say(wording.run_result(result, until if until < running.LAST_STEP else None))
        if any("in annotations/" in what for what in result.waiting) and not opened.settings.label_studio:
            say(how_to_label(opened, result.version))


@click.command("run-step")
@click.argument("step", type=STEP, metavar="N")
@version_option
@chunk_option
@click.option("--force", is_flag=True, help="Run it even if it is done. Nothing is fetched again.")
@quiet_option
def run_step(step: int, version: str, chunk: str | None, force: bool, quiet: bool) -> None:
    """Run one step.

    \b
    0 test cities   1 tiles     2 metadata   3 intersect     4 select
    5 download      6 batches   7 labels     8 type review   9 quality review

    \b
    Example:
      surfacevis run-step 3 --version V0.5
    """
    from surfacevis.pipeline import running

    say = printer(quiet)
    say(wording.run_result(running.run_step(workspace(), step, version, chunk, force=force, report=say), step))


@click.command()
@version_as("The dataset version. Default: every one that has been started.")
@json_option
def status(version: str | None, as_json: bool) -> None:
    """Show each step's state and each class's counts.

    \b
    Example:
      surfacevis status --version V0.5
    """
    from surfacevis.pipeline import status as library

    opened = workspace()
    found = [library.status(opened, name) for name in ([version] if version else library.started(opened))]
    if as_json:
        click.echo(json.dumps(asdict(found[0]) if version else [asdict(one) for one in found], indent=2))
    else:
        click.echo("\n\n\n".join(map(wording.status, found)) or wording.nothing_started(opened))


@click.command()
@json_option
def versions(as_json: bool) -> None:
    """List the dataset versions, and what each builds on.

    \b
    Example:
      surfacevis versions
    """
    from surfacevis.pipeline import status as library

    rows = library.versions(workspace())
    header = ["version", "kind", "builds on", ""]
    click.echo(json.dumps(rows, indent=2) if as_json else columns(header, (row.values() for row in rows)))


@click.command()
@click.argument("table")
@version_option
@chunk_option
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="FILE", help="A .csv, .parquet, .gpkg or .geojson.")
@click.option("--layer", metavar="NAME", help="The layer of a .gpkg to write. Default: the name of the file.")
def export(table: str, version: str, chunk: str | None, output: Path, layer: str | None) -> None:
    """Write one of a version's tables to a file.

    TABLE is test-images, tiles, images, matches, selection, downloads, predictions, labels or review.

    \b
    Example:
      surfacevis export selection --version V0.5 -o selection.gpkg
    """
    from surfacevis.commands import export as library

    rows = library.export(workspace(), table, version, output, chunk, layer=layer)
    where = f"the layer '{layer or output.stem}' of {output}" if output.suffix.lower() == ".gpkg" else output
    click.echo(f"Wrote {count(rows, 'row')} to {where}")
