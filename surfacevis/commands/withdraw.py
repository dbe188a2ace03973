"""`withdraw`: permanently removing photos from the whole workspace."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

import pandas as pd

from surfacevis.annotation.sync import remove_withdrawn_tasks
from surfacevis.datasets import withdrawals
from surfacevis.datasets.model_header import stored_settings
from surfacevis.datasets.upkeep import catch_up
from surfacevis.errors import SurfacevisError, UserError, explain, nearest
from surfacevis.imagery.photo_ledger import PhotoLedger, names_in, withdrawn
from surfacevis.imagery.sources import open_source
from surfacevis.publish.earlier_releases import releases_holding
from surfacevis.runner.workspace import Where, Workspace, opened


@dataclass(frozen=True)
class Withdrawal:
    """What was withdrawn, and which releases, models and maps the user still has to replace."""

    ids: list[str]
    already: list[str]
    """Those of the `ids` that had been withdrawn before."""
    releases: dict[Path, list[str]]
    models: dict[Path, list[str]]
    """The model files that were trained on any of the photos."""
    maps: list[Path]
    pages: list[Path]
    """Reports and map pages that may show the photos, but were kept because someone may have edited them."""
    server_tasks: int
    """How many tasks were deleted from the Label Studio server."""
    server_problem: str | None
    """Why the server's tasks could not be deleted. The next `run` or `labelstudio push` tries again."""


def withdraw(workspace: Where, ids: Iterable[str] = (), *, creator: str | None = None) -> Withdrawal:
    """Withdraw photos by id or file name, and all photos of a creator. An unknown name raises before any change."""
    workspace = opened(workspace)
    typed = [ids] if isinstance(ids, str) else [str(image_id) for image_id in ids]
    if not (typed or creator):
        raise UserError("Name the photos to withdraw, or their creator: surfacevis withdraw ID... or --creator NAME")
    with ExitStack() as locks:
        for folder in sorted(workspace.data.glob("versions/*/")):
            locks.enter_context(workspace.lock(folder.name))
        with suppress(UserError):  # an unplugged drive must not prevent a withdrawal
            open_source(workspace).listing()  # records the ids of the user's own photos, to exclude them later
        before, photos = withdrawn(workspace), withdrawals.photos_in_use(workspace)
        found = _resolve_ids(workspace, typed, photos)
        names, creator_ids = _resolve_creator(workspace, creator.strip(), photos) if creator else (set(), set())
        in_tiles = withdrawals.photos_in_tiles(workspace, "creator_id", creator_ids)
        in_use = pd.concat([photos, in_tiles[in_tiles["image_id"].isin(photos["image_id"])]])
        found |= withdrawals.photos_of(in_use, names, creator_ids)
        not_yet_withdrawn = {
            "ids": sorted(found - before.ids),
            "creators": sorted(names - before.creators),
            "creator_ids": sorted(creator_ids - before.creator_ids),
        }
        if any(not_yet_withdrawn.values()):
            PhotoLedger(workspace).add("withdrawal", **not_yet_withdrawn)
        catch_up(workspace)
    try:
        server_tasks, server_problem = remove_withdrawn_tasks(workspace), None
    except SurfacevisError as error:
        server_tasks, server_problem = 0, explain(error)
    return Withdrawal(
        ids=sorted(found),
        already=sorted(found & before.ids),
        releases=releases_holding(workspace, found),
        models=_models_trained_on(workspace, found),
        maps=sorted(workspace.data.glob("versions/*/road-map")),
        pages=withdrawals.kept_pages(workspace),
        server_tasks=server_tasks,
        server_problem=server_problem,
    )


def _resolve_ids(workspace: Workspace, typed: list[str], photos: pd.DataFrame) -> set[str]:
    """Accepts an id, or a file in `annotated/`, in a release or in the user's folder of photos."""
    spellings = {name: [name.strip(), unquote(PurePath(name.strip()).name.removesuffix(".jpg"))] for name in typed}
    known = set(photos["image_id"]) | withdrawn(workspace).ids
    unused = {spelling for both in spellings.values() if known.isdisjoint(both) for spelling in both}
    known |= set(withdrawals.photos_in_tiles(workspace, "image_id", unused)["image_id"])
    files = {record["id"]: f"/{record['file']}" for record in PhotoLedger(workspace).photos("ids")}
    found = set()
    for name, both in spellings.items():
        path = "/" + name.strip().replace("\\", "/").removeprefix("./")
        matches = [spelling for spelling in both if spelling in known][:1]
        matches = matches or [
            image_id for image_id, file in files.items() if file.endswith(path) or path.endswith(file)
        ]
        if len(matches) > 1:
            raise UserError(f"{name!r} could be {matches[0]} or {matches[1]}. Give the id. Nothing was withdrawn.")
        if not matches:
            raise UserError(
                f"This workspace has no photo {name!r}, so nothing was withdrawn. The column `image_id` of "
                "`surfacevis export labels` or `export images` has the ids."
            )
        found.add(matches[0])
    return found


def _resolve_creator(workspace: Workspace, typed: str, photos: pd.DataFrame) -> tuple[set[str], set[str]]:
    """The creator's name (as in credits) and ids (as in tiles). The user may have typed either."""
    name, before = typed.casefold(), withdrawn(workspace)
    credited = photos.dropna(subset="creator")
    # If a credit lists several people, the first is the uploader.
    is_uploader = [name in (credit.casefold(), credit.casefold().split(", ")[0]) for credit in credited["creator"]]
    uploads = set(credited.loc[is_uploader, "image_id"])
    rows = pd.concat(
        [
            photos[photos["image_id"].isin(uploads) | (photos["creator_id"].str.casefold() == name)],
            withdrawals.photos_in_tiles(workspace, "image_id", uploads),
            withdrawals.photos_in_tiles(workspace, "creator_id", [typed]),
        ]
    )
    creator_ids = set(rows["creator_id"].dropna()) | ({typed} & before.creator_ids)
    credits = credited["creator"].unique().tolist()
    if not (creator_ids or name in before.creators or any(name in names_in(credit) for credit in credits)):
        raise UserError(
            f"No photo of this workspace is by {typed!r}, so nothing was withdrawn. {nearest(typed, credits)} "
            "Give a `creator` of the downloads table, or a `creator_id` of the images table."
        )
    return {name}, creator_ids


def _models_trained_on(workspace: Workspace, ids: Collection[str]) -> dict[Path, list[str]]:
    """Searches the versions' folders, the workspace's folder and its direct subfolders."""
    patterns = ("*.safetensors", "[!.]*/*.safetensors", "data/versions/*/*.safetensors")
    paths = sorted(path for pattern in patterns for path in workspace.root.glob(pattern))
    learnt = {path: sorted(set(stored_settings(path).get("photos", [])).intersection(ids)) for path in paths}
    return {path: photos for path, photos in learnt.items() if photos}
