"""`surfacevis withdraw`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from surfacevis.cli.options import workspace
from surfacevis.errors import TryLaterError
from surfacevis.text import count, some_of

if TYPE_CHECKING:
    from surfacevis.commands.withdraw import Withdrawal


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--creator", metavar="NAME", help="Withdraw all present and future photos of this creator: a name or a creator_id."
)
def withdraw(ids: tuple[str, ...], creator: str | None) -> None:
    """Permanently remove photos from the workspace.

    The photos are removed from all stored data, tasks and tables, and left out of later releases. This cannot be
    undone. Instead of an ID, you can give the photo's file name. Earlier releases and models that contain the photos
    are listed, but not changed.

    \b
    Example:
      surfacevis withdraw 458670231871080 IMG_0042.jpg
      surfacevis withdraw --creator ana
    """
    from surfacevis.commands.withdraw import withdraw as withdraw_photos

    result = withdraw_photos(workspace(), ids, creator=creator)
    click.echo("\n".join(_describe(result, creator)))
    if result.server_problem:
        raise TryLaterError(
            f"The photos' tasks may still be in Label Studio: {result.server_problem} Then repeat this command."
        )


def _describe(result: "Withdrawal", creator: str | None) -> Iterator[str]:
    yield f"Withdrawn: {_photos(result.ids)}."
    if result.already:
        yield f"  {len(result.already):,} of these had already been withdrawn."
    if creator:
        yield f"  All other photos by {creator} are excluded too, including future ones."
    if result.server_tasks:
        yield f"  Tasks deleted from Label Studio: {result.server_tasks:,}"
    for folder, ids in result.releases.items():
        yield f"The release {folder} still contains {_photos(ids)}."
    if result.releases:
        yield "  Release again, delete the folders NAME.earlier-DATE, and replace what you published."
        yield "  Repeat this command to see which releases still contain the photos."
    for path, ids in result.models.items():
        yield f"The model {path} was trained on {_photos(ids)}. Train it again."
    for folder in result.maps:
        yield f"The map in {folder} may still list the photos. Create it again."
    for path in result.pages:
        yield f"The page {path} may still show the photos. Delete it, unless you edited it."
    yield "Exports, maps, reports and models that you wrote to other folders are not changed. Create them again."
    yield "To update the counts and select replacement photos: surfacevis run"


def _photos(ids: list[str]) -> str:
    return f"{count(len(ids), 'photo')} ({some_of(ids)})" if ids else "no photo that was in use"
