"""`surfacevis labels`: the history behind the labels."""

import json
from pathlib import Path

import click

from surfacevis.cli.options import FILE, chunk_option, json_option, version_as, version_option, workspace


@click.group()
def labels() -> None:
    """See who said what, measure agreement, retract or recheck answers, put discards back.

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
        + (f"  {event['taken_back']}" if event["taken_back"] else "")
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
@click.argument("photos", nargs=-1, metavar="[ID]...")
@click.option("--file", metavar="FILE", help="Only what was read from this file in annotations/, even a deleted one.")
@click.option("--by", metavar="NAME", help="Only this person's: a name, an email or a user number.")
@click.option("--undo", is_flag=True, help="Count the last retraction's answers again. Repeat for earlier ones.")
@version_option
def retract(photos: tuple[str, ...], file: str | None, by: str | None, undo: bool, version: str) -> None:
    """Stop counting answers or corrections. The history keeps them.

    Give photo ids, a file, a person, or several of these to narrow it down.

    \b
    Example:
      surfacevis labels retract --file corrections.csv --version V0.5
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.retract(workspace(), version, photos, file=file, by=by, undo=undo)))


@labels.command()
@click.option("--by", metavar="NAME", required=True, help="The person: a name, an email or a user number.")
@version_option
def recheck(by: str, version: str) -> None:
    """Send the photos that one person decided alone to someone else.

    Each label stands until its new answer replaces it.

    \b
    Example:
      surfacevis labels recheck --by annotator2 --version V0.5
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.recheck(workspace(), version, by=by)))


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
