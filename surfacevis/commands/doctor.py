"""Checking what a run relies on, before it runs."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from surfacevis import geo
from surfacevis.annotation.class_changes import check_classes
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.config.version import Version
from surfacevis.datasets.chunks import Chunks, check_references
from surfacevis.datasets.job import Job
from surfacevis.errors import SurfacevisError, UserError, explain
from surfacevis.extras import has_extra, install_command
from surfacevis.pipeline.false_starts import refuse_lost_recipes
from surfacevis.pipeline.setup import require_workspace
from surfacevis.roads.credential import CREDENTIAL_FILE, read_credential
from surfacevis.runner.workspace import Where, Workspace, opened
from surfacevis.text import count

MIN_FREE_GB = 1


@dataclass
class Check:
    name: str
    finding: str
    """What was found or, for a problem, how to mend it."""
    exit_code: int = 0


def doctor(workspace: Where = ".") -> list[Check]:
    """Check the settings, extract, database, token, disk, Label Studio and device. It costs no tile request."""
    workspace = opened(workspace)
    settings = _check("settings", _settings, workspace)
    others = {
        "versions": _versions,
        "extract": _extract,
        "database": _database,
        "imagery": _imagery,
        "focus area": _focus_area,
        "disk": _disk,
        "Label Studio": _label_studio,
        "device": _device,
    }
    return [settings, *([] if settings.exit_code else (_check(name, look, workspace) for name, look in others.items()))]


def _check(name: str, look: Callable[[Workspace], str], workspace: Workspace) -> Check:
    try:
        return Check(name, look(workspace))
    except SurfacevisError as error:
        return Check(name, explain(error), error.exit_code)


def _settings(workspace: Workspace) -> str:
    require_workspace(workspace, None)
    if not (workspace.root / SETTINGS_FILE).exists():
        raise UserError(f"{workspace.root} has no {SETTINGS_FILE}. Run: surfacevis init")
    cities = workspace.settings.test_cities
    for area in filter(
        None, [workspace.settings.area, *(area for city in cities for area in (city.area, city.draw_area))]
    ):
        geo.read_area(workspace, area)
    check_classes(workspace, read_only=True)
    return f"{SETTINGS_FILE} is valid."


def _versions(workspace: Workspace) -> str:
    """A packaged version that the user has not started is no problem, even if their own recipes have broken it."""
    catalog, broken = workspace.versions, []
    chunks_of = cache(lambda name: Chunks(Job(workspace, catalog[name])))
    for name in catalog.names():
        references = [] if chunks_of(name).is_imported_whole else catalog[name].references
        try:
            check_references(Job(workspace, catalog[name]), references, chunks_of)
        except UserError:
            if catalog.own_file(name) or workspace.has_started(name):
                raise
            broken.append(name)
        if catalog.own_file(name) or name == workspace.settings.version:
            refuse_lost_recipes(Job(workspace, catalog[name]))
    if not broken:
        return f"{count(len(catalog.names()), 'version')} are valid."
    return (
        f"The versions in use are valid. {', '.join(broken)} and all that build on them cannot run: "
        "they need chunks that your files in configs/ leave out."
    )


def _extract(workspace: Workspace) -> str:
    from surfacevis.roads import extract

    if not workspace.settings.osm:
        if not read_credential(workspace.root):
            raise UserError(
                f"There are no roads. Set `osm` in {SETTINGS_FILE}, or name a database in {CREDENTIAL_FILE}."
            )
        return "Not used: the roads come from the database."
    path = workspace.path(workspace.settings.osm)
    extract.check(path)
    if workspace.settings.imagery.source == "folder":
        _check_same_town(workspace)
    return f"{path.name} is complete ({path.stat().st_size / 1e6:,.1f} MB)."


def _database(workspace: Workspace) -> str:
    if not (credential := read_credential(workspace.root)):
        return f"Not used. To match photos to roads in PostGIS, add {CREDENTIAL_FILE}."
    from surfacevis.roads import database

    return database.check(credential)


def _imagery(workspace: Workspace) -> str:
    from surfacevis.imagery import sources

    return sources.check(workspace)


def _check_same_town(workspace: Workspace) -> None:
    """It imports the roads, which the first run then need not do."""
    from surfacevis.datasets.places import refuse_roads_of_another_town
    from surfacevis.imagery.sources import open_source
    from surfacevis.steps.roads.work import snapshot

    try:
        photos = open_source(workspace).all_photos()
    except UserError:
        return  # the check of the imagery says why
    job = Job(workspace, Version(name="doctor"))
    refuse_roads_of_another_town(job, snapshot(job), photos)


def _focus_area(workspace: Workspace) -> str:
    from surfacevis.commands.crop_sheet import MAX_ROWS, write_sheet

    try:
        sheet = write_sheet(workspace)
    except UserError:
        sheet = None  # the check of the imagery says why
    if sheet is None:
        return "There is no photo to show yet."
    finding = f"Open {workspace.relative(sheet.path)}. The model sees only the yellow box: it should show road."
    if sheet.rides:
        finding += f" It shows {min(sheet.rides, MAX_ROWS):,} of {count(sheet.rides, 'ride')}."
    if sheet.raised:
        finding += f" In {sheet.raised:,}, a bonnet or handlebar was cut off; imagery.focus_bottom sets that by hand."
    return finding


def _disk(workspace: Workspace) -> str:
    free_gb = shutil.disk_usage(workspace.data if workspace.data.exists() else workspace.root).free / 1e9
    if free_gb < MIN_FREE_GB:
        raise UserError(f"Only {free_gb:.1f} GB are free. Make room, or link data/ to a larger disk.")
    return f"{free_gb:,.0f} GB are free."


def _label_studio(workspace: Workspace) -> str:
    from surfacevis.annotation import client

    if not workspace.settings.label_studio:
        return "Not used. Label with `surfacevis label`, or exchange files."
    return client.check(workspace)


def _device(workspace: Workspace) -> str:
    if not has_extra("vision"):
        return f"The models are not installed. To get them: {install_command('vision')}"
    from surfacevis.vision import device

    return f"Models run on {device.choose().type}."
