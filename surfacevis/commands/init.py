"""Making a workspace."""

import json
import os
from pathlib import Path

from surfacevis.config import yaml_file
from surfacevis.config.catalog import PACKAGED
from surfacevis.config.imagery import SOURCES
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import UserError
from surfacevis.files import write_bytes
from surfacevis.imagery import mapillary_token
from surfacevis.roads.credential import CREDENTIAL_FILE
from surfacevis.runner.workspace import Workspace

IGNORED = [mapillary_token.FILE, CREDENTIAL_FILE, "label_studio_token.txt", "label-studio/", "data/", "*.osm.pbf"]

_SETTINGS = """\
# Where, and with what, this workspace works. Paths are relative to this file.

# The version that commands use when --version is left out.
{version}

# The roads: an OpenStreetMap extract (.osm.pbf or .osm). Leave it out if database_credential.py names an
# osmosis database that holds them.
{osm}

# West, south, east, north, or a polygon file. Default: wherever the roads are.
# area: [13.0, 52.3, 13.8, 52.7]

imagery:
{imagery}

# Test cities are barred from training. Default: Cologne, Dresden, Munich, Heilbronn and Lüneburg; [] for none.
{test_cities}

# Who shares a batch: a number, or names such as [ana, ben]. Without names, the version `city` has one person.
annotators: 3

# With a server here, `run` pushes batches and pulls answers by itself.
# label_studio:
#   url: http://127.0.0.1:8080
"""

_TEST_CITIES = """\
# test_cities:
#   - {name: Dresden, area: [13.57, 50.97, 13.97, 51.18]}"""

_FOLDER = """\
  source: folder
  path: {path}
  # Whom a release credits, and under which licence.
  # creator: City of Lund
  # licence: CC-BY-4.0
  # A release blurs faces and number plates, unless the photos are blurred already.
  # anonymised: true"""

_SERVICE = """\
  # mapillary (put a token in mapillary_token.txt), panoramax, or folder (with `path:`)
  source: {source}
  # Mapillary blocks an address after a few thousand tiles a day. A spent budget means exit code 75: go on tomorrow.
  tiles_per_minute: 40
  tiles_per_day: 4000"""

# The packaged `city` stays as it was first released, so that a workspace that has run it keeps its recipe.
_CITY = """\
# This workspace's version `city`: the packaged one, with these changes.
extends: city
description: {description}
matching: {{rule: track}}   # a sequence is matched as a route through the streets
photos: {{panoramas: true}} # a panorama is used as a view along the direction of travel
"""

_ACTIVE_DESCRIPTION = "One town's own photos: the model chooses what one annotator labels, and one edge is held out"
_ACTIVE = """\
# Up to `total` photos go to people, a round at a time. The model chooses each round among the candidates.
selection: {per_class: null, total: 400, max_per_cell: null, active: {round: 20, candidates: 5000}}
"""


def init(
    folder: str | Path = ".", roads: str | None = None, *, photos: str | Path | None = None, source: str = "mapillary"
) -> str:
    """Write `surfacevis.yaml`, `configs/city.yaml` and `.gitignore`, and say what comes next.

    `roads` is an extract on disk, or a Geofabrik region or URL to download. `photos` is a folder of one's own.
    """
    root = Path(folder)
    if (root / SETTINGS_FILE).exists():
        raise UserError(f"{root / SETTINGS_FILE} exists already, and stays as it is. Edit it, or delete it first.")
    services = [name for name in SOURCES if name != "folder"]
    if source not in services:
        raise UserError(f"--source is '{source}'. Give one of {', '.join(services)}, or a folder with --photos.")
    root.mkdir(parents=True, exist_ok=True)
    extract = _extract(root, roads)
    osm = f"osm: {_quoted(root, extract)}" if extract else "# osm: bremen-latest.osm.pbf"
    imagery = _FOLDER.format(path=_quoted(root, Path(photos))) if photos else _SERVICE.format(source=source)
    # One's own photos of Dresden are not meant as someone else's test set.
    test_cities = "test_cities: []" if photos else _TEST_CITIES
    _ignore_secrets(root / ".gitignore")
    write_bytes(
        root / SETTINGS_FILE,
        _SETTINGS.format(
            version="version: city" if photos else "# version: city", osm=osm, imagery=imagery, test_cities=test_cities
        ).encode(),
    )

    _write_city(Workspace(root), is_active=bool(photos))

    steps = []
    if not (extract or (root / CREDENTIAL_FILE).exists()):
        steps.append(f"Set `osm` in {SETTINGS_FILE} to an extract, or name an osmosis database in {CREDENTIAL_FILE}.")
    token_file = root / mapillary_token.FILE
    if source == "mapillary" and not (photos or os.environ.get(mapillary_token.VARIABLE) or token_file.exists()):
        steps.append(f"Put a Mapillary client token in {token_file}")
    commands = ["map-roads", "label"] if photos else ["run --version city"]
    steps += [f"surfacevis {'' if root == Path() else f'-C {root} '}{command}" for command in commands]
    return "\n".join([f"Wrote {root / SETTINGS_FILE}. Next:", *(f"  {step}" for step in steps)])


def _write_city(workspace: Workspace, *, is_active: bool) -> None:
    """Unless `city` has run here before, or the user has their own."""
    configs = workspace.root / "configs"
    has_run = (workspace.annotations / "city").exists() or workspace.version_dir("city").exists()
    if not (has_run or any(configs.glob("city.y*ml"))):
        description = yaml_file.read(PACKAGED / "city.yaml")["description"]
        recipe = _CITY.format(description=json.dumps(_ACTIVE_DESCRIPTION if is_active else description))
        write_bytes(configs / "city.yaml", (recipe + (_ACTIVE if is_active else "")).encode())


def _extract(root: Path, roads: str | None) -> Path | None:
    if roads is None:
        found = [*root.glob("*.osm.pbf"), *root.glob("*.osm")]
        return found[0] if len(found) == 1 else None
    for path in (Path(roads), root / roads):
        if path.is_file():
            return path
    if roads.lower().endswith((".pbf", ".osm")) and "://" not in roads:
        raise UserError(
            f"The extract {roads} does not exist. Give a file, a Geofabrik region such as bremen, or a URL."
        )
    from surfacevis.roads.geofabrik import fetch_extract

    return fetch_extract(roads, root)


def _quoted(root: Path, path: Path) -> str:
    path, root = path.absolute(), root.absolute()
    return json.dumps((path.relative_to(root) if path.is_relative_to(root) else path).as_posix(), ensure_ascii=False)


def _ignore_secrets(path: Path) -> None:
    """Only adds lines: the file may be the user's."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    lines += [name.encode() for name in IGNORED if name.encode() not in lines]
    write_bytes(path.resolve(), b"\n".join([*lines, b""]))
