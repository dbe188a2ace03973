"""`surfacevis labels`: the history behind the labels."""

import json
from pathlib import Path

import click

from surfacevis.cli.options import FILE, chunk_option, json_option, version_as, version_option, workspace


@click.group()
def labels() -> None:
    """See who said what, measure agreement, put discards back.

    \b
    Example:
      surfacevis labels agreement --version V0.5
    """


@labels.command()
@click.argument("photo")
@version_as("Only this version. Default: all.")
@json_option
def history(photo: str, version: str | None, as_json: bool) -> None:
    """Who said what about a photo, and when. A star marks the answers that count.

    \b
    Example:
      surfacevis labels history 673574629625456
    """
    from surfacevis.commands.labelling import photo_history

    events = photo_history(workspace(), photo, version)
    lines = (
        f"{'*' if event['counts'] else ' '} {event['at'][:19]}  {event['version']} {event['round']}  "
        f"{event['who']}: {event['said'] or event['status']}  ({event['file']})"
        for event in events
    )
    click.echo(json.dumps(events, indent=2) if as_json else "\n".join(lines))


@labels.command()
@version_option
@json_option
def agreement(version: str, as_json: bool) -> None:
    """Measure how well annotators agree.

    Gives Krippendorff's alpha, and each annotator's agreement and seconds a photo.

    \b
    Example:
      surfacevis labels agreement --version V0.5
    """
    from surfacevis.annotation.agreement import describe
    from surfacevis.commands.labelling import agreement_of

    figures = agreement_of(workspace(), version)
    click.echo(json.dumps(figures, indent=2) if as_json else "\n".join(describe(figures)) or "No answers yet.")


@labels.command()
@click.argument("file", type=FILE)
@version_option
@chunk_option
def restore(file: Path, version: str, chunk: str | None) -> None:
    """Put back photos that the filter discarded. FILE lists their ids, one a line.

    \b
    Example:
      surfacevis labels restore wrongly_filtered.txt --version V0.5 --chunk c1
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.restore(workspace(), file, version, chunk)))
