"""`surfacevis withdraw`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from surfacevis.cli.options import workspace
from surfacevis.errors import TryLaterError

if TYPE_CHECKING:
    from surfacevis.commands.withdraw import Withdrawal

_IDS_SHOWN = 5


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--creator", metavar="NAME", help="All photos of this creator, later ones too. A name or a creator_id.")
def withdraw(ids: tuple[str, ...], creator: str | None) -> None:
    """Take photos out of the whole workspace, for good.

    They leave every store, task, table and later release, also after a rebuild. An ID may be the name of a photo's
    file. Earlier releases and models that hold them are named, and left as they are.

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
            f"Their tasks may still be in Label Studio: {result.server_problem} Then give this command again."
        )


def _describe(result: "Withdrawal", creator: str | None) -> Iterator[str]:
    yield f"Withdrawn: {_photos(result.ids)}."
    if result.already:
        yield f"  {len(result.already):,} had been withdrawn before."
    if creator:
        yield f"  All other photos by {creator} stay out too, now and later."
    if result.server_tasks:
        yield f"  Tasks deleted from Label Studio: {result.server_tasks:,}"
    for folder, ids in result.releases.items():
        yield f"The release {folder} still holds {_photos(ids)}."
    if result.releases:
        yield "  Release again, which keeps the present release as NAME.earlier-DATE. Then delete the earlier ones, and"
        yield "  replace what you published. To see which are left, give this command again."
    for path, ids in result.models.items():
        yield f"The model {path} learnt from {_photos(ids)}. Train it again."
    for folder in result.maps:
        yield f"The map in {folder} may still list them. Make it again."
    for path in result.pages:
        yield f"The page {path} may still show them. Delete it, unless you edited it."
    yield "Exports, maps, reports and models that you wrote elsewhere are not changed: make them again."
    yield "To bring the counts up to date and fill the gaps: surfacevis run"


def _photos(ids: list[str]) -> str:
    shown = ", ".join(ids[:_IDS_SHOWN]) + (", …" if ids[_IDS_SHOWN:] else "")
    return f"{len(ids):,} {'photo' if len(ids) == 1 else 'photos'} ({shown})" if ids else "no photo that was in use"
