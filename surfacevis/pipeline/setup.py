"""What a folder still needs before the pipeline can run in it, as instructions for the user."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from surfacevis.annotation.names import annotators
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import UserError
from surfacevis.extras import has_extra, install_command
from surfacevis.imagery import mapillary_token
from surfacevis.roads.credential import CREDENTIAL_FILE
from surfacevis.runner.stage import record_path
from surfacevis.runner.workspace import Workspace


def is_workspace(workspace: Workspace) -> bool:
    """An import or a database is enough to work with, so the settings file is not the only sign."""
    signs = (SETTINGS_FILE, CREDENTIAL_FILE, "annotations", "data/versions")
    return any((workspace.root / name).exists() for name in signs)


def require_workspace(workspace: Workspace, version: str | None, until: int | None = None) -> None:
    """Refuse before anything is written, and give the whole way to `run` the version."""
    if is_workspace(workspace):
        return
    if hint := nearby_workspace(workspace):
        raise UserError(hint)
    run = f"run --version {version or 'NAME'}" + ("" if until is None else f" --until {until}")
    dataset = [*missing_setup(workspace, "" if version else " --dataset NAME"), command(workspace, run)]
    town = ["init town.osm.pbf --photos FOLDER", "map-roads"]
    raise UserError(
        f"{workspace.root} is not a workspace: it has no {SETTINGS_FILE}. If yours is elsewhere, add -C FOLDER.\n"
        f"To build a dataset here:\n{numbered(dataset)}\n"
        f"To map a town from your own photos or video:\n{numbered(command(workspace, one) for one in town)}"
    )


def nearby_workspace(workspace: Workspace) -> str | None:
    """What to tell someone who is in a subfolder of their workspace, where `init` would only make a second one."""
    above = next((folder for folder in workspace.root.parents if (folder / SETTINGS_FILE).exists()), None)
    if above is None or is_workspace(workspace):
        return None
    return f"{workspace.root} is inside the workspace {above}. Go there, or add -C {shlex.quote(str(above))}"


def version_or_default(workspace: Workspace, version: str | None) -> str:
    if name := version or workspace.settings.version:
        return name
    require_workspace(workspace, None)
    raise UserError(f"Say which version, with --version V or with `version: V` in {SETTINGS_FILE}.")


def missing_setup(workspace: Workspace, init_options: str = "") -> list[str]:
    """What to do so that there are roads and access to photos, in order."""
    steps, root = [], workspace.root
    if not is_workspace(workspace):
        init = command(workspace, f"init REGION{init_options}")
        steps.append(f"{init}   # REGION is an .osm.pbf file, or a Geofabrik region such as bremen or germany")
    elif not (workspace.settings.osm or (root / CREDENTIAL_FILE).exists()):
        steps.append(f"Set `osm` in {SETTINGS_FILE} to an extract, or name an osmosis database in {CREDENTIAL_FILE}.")
    has_token = os.environ.get(mapillary_token.VARIABLE) or (root / mapillary_token.FILE).exists()
    if workspace.settings.imagery.source == "mapillary" and not has_token:
        steps.append(f"Put a Mapillary client token ({mapillary_token.DASHBOARD}) in {root / mapillary_token.FILE}")
    return steps


def first_steps(workspace: Workspace, version: str | None = None) -> list[str]:
    """How to begin in a workspace where nothing has run. A town begins with its map, and a lab with `run`."""
    version = version or workspace.settings.version or "city"
    town = ["label", "map-roads"] if has_map(workspace, version) else ["map-roads", "label"]
    option = version_option(workspace, version)
    steps = missing_setup(workspace)
    if (is_town(workspace, version) or workspace.versions[version].review) and not has_extra("vision"):
        steps.append(f"{install_command('vision')}   # the models that recognise surfaces")
    return [*steps, *(command(workspace, name + option) for name in (town if is_town(workspace, version) else ["run"]))]


def is_town(workspace: Workspace, version: str) -> bool:
    """Whether the version is for mapping a town from one's own photos, rather than for a dataset."""
    return workspace.settings.imagery.source == "folder" and version == "city"


def has_map(workspace: Workspace, version: str) -> bool:
    return record_path(workspace.version_dir(f"{version}.map"), "layers").exists()


def how_to_label(workspace: Workspace, version: str) -> str:
    option = version_option(workspace, version)
    who = " --as NAME" if annotators(workspace.settings, workspace.versions[version])[1:] else ""
    return f"To label in your browser: {command(workspace, f'label{option}{who}')}"


def version_option(workspace: Workspace, version: str) -> str:
    """What to add to a command for this version: nothing if it is the workspace's default."""
    return "" if version == workspace.settings.version else f" --version {version}"


def command(workspace: Workspace, arguments: str) -> str:
    """The command as it must be typed in the current folder."""
    elsewhere = "" if workspace.root == Path.cwd() else f" -C {shlex.quote(str(workspace.root))}"
    return f"surfacevis {arguments}{elsewhere}"


def numbered(steps: Iterable[str]) -> str:
    return "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1))
