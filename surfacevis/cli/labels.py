"""`surfacevis labels`: the history behind the labels."""

import json
from pathlib import Path

import click

from surfacevis.cli.options import FILE, chunk_option, json_option, version_as, version_option, workspace


@click.group()
def labels() -> None:
    """Inspect, retract and recheck annotators' answers.

    \b
    Example:
      surfacevis labels agreement --version V0.5
    """


@labels.command()
@click.argument("photo")
@version_as("Only this version. Default: all.")
@json_option
def history(photo: str, version: str | None, as_json: bool) -> None:
    """Show who gave which answer for a photo, and when.

    A star marks the answers that count.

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

    Prints Krippendorff's alpha, and each annotator's agreement with the others and seconds per photo.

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
@click.option("--file", metavar="FILE", help="Only answers from this file in annotations/, even if it was deleted.")
@click.option("--by", metavar="NAME", help="Only this person's answers: a name, an email or a user number.")
@click.option("--undo", is_flag=True, help="Undo the last retraction. Repeat this to undo earlier ones.")
@version_option
def retract(photos: tuple[str, ...], file: str | None, by: str | None, undo: bool, version: str) -> None:
    """Take back answers or corrections.

    They no longer count, but `labels history` still shows them. Choose them by photo id, file or person. Combine these
    to take back fewer answers.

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
    """Have someone else check one person's labels.

    Every photo that only this person labelled goes to another annotator. The old label stays until the new answer
    replaces it.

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
    """Give annotators photos that the filter discarded.

    FILE lists the photos' ids, one on each line.

    \b
    Example:
      surfacevis labels restore wrongly_filtered.txt --version V0.5 --chunk c1
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.restore(workspace(), file, version, chunk)))
