"""Making a workspace."""

import json
from pathlib import Path

from surfacevis.commands.init_recipes import dataset_recipes, write_city
from surfacevis.config.imagery import SOURCES
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.errors import UserError
from surfacevis.files import write_bytes
from surfacevis.imagery import mapillary_token
from surfacevis.pipeline.setup import command, first_steps, numbered, version_option
from surfacevis.roads.credential import CREDENTIAL_FILE
from surfacevis.runner.workspace import Workspace

IGNORED = [mapillary_token.FILE, CREDENTIAL_FILE, "label_studio_token.txt", "label-studio/", "data/", "*.osm.pbf"]

_SETTINGS = """\
# The settings of this workspace. Paths are relative to this file.

# The version that commands use when --version is left out.
{version}

# The roads: an OpenStreetMap extract (.osm.pbf or .osm). Leave it out if database_credential.py names an
# osmosis database that holds them.
{osm}

# West, south, east, north, or a polygon file. Default: wherever the roads are.
# area: [13.0, 52.3, 13.8, 52.7]

imagery:
{imagery}

# The test set is drawn from these places, and no model learns from them. Give each a box or a polygon file.
# Default: Cologne, Dresden, Munich, Heilbronn and Lüneburg. Write [] for none.
{test_cities}

# The people who label: a number, or names such as [ana, ben]. Without names, the version `city` has one person.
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
  # Mapillary blocks an address after a few thousand tiles a day. Past these limits, `run` stops and goes on later.
  tiles_per_minute: 40
  tiles_per_day: 4000"""


def init(
    folder: str | Path = ".",
    roads: str | None = None,
    *,
    photos: str | Path | None = None,
    source: str = "mapillary",
    dataset: str | None = None,
) -> str:
    """Write `surfacevis.yaml`, recipes in `configs/` and `.gitignore`, and say what comes next.

    `roads` is an extract on disk, or a Geofabrik region or URL to download. `photos` is a folder of one's own.
    `dataset` names a dataset to write the recipes for. Given alone, it adds them to a workspace that exists.
    """
    root = Path(folder)
    is_new = not (root / SETTINGS_FILE).exists()
    if not is_new and (roads or photos or not dataset):
        raise UserError(
            f"{root / SETTINGS_FILE} exists already, and stays as it is. To use other roads or photos, change `osm` "
            "or `imagery` in that file. To start again, delete it.\n"
            "To add the recipes for a dataset: surfacevis init --dataset NAME"
        )
    services = [name for name in SOURCES if name != "folder"]
    if source not in services:
        raise UserError(f"--source is '{source}'. Give one of {', '.join(services)}, or a folder with --photos.")
    root.mkdir(parents=True, exist_ok=True)
    recipes = dataset_recipes(Workspace(root), dataset) if dataset is not None else {}
    if is_new:
        _write_settings(root, _extract(root, roads), photos, source, dataset or ("city" if photos else None))
        write_city(Workspace(root), is_active=bool(photos))
    for version, recipe in recipes.items():
        write_bytes(root / "configs" / f"{version}.yaml", recipe.encode())

    written = [*([SETTINGS_FILE] if is_new else []), *(f"configs/{version}.yaml" for version in recipes)]
    lines = [f"Wrote {', '.join(str(root / name) for name in written)}. Next:", _next_steps(Workspace(root), dataset)]
    if not (photos or dataset):
        offer = command(Workspace(root), "init --dataset NAME")
        lines.append(f"For a larger dataset, with a filter, a search for rare classes and error reviews: {offer}")
    return "\n".join(lines)


def _write_settings(
    root: Path, extract: Path | None, photos: str | Path | None, source: str, version: str | None
) -> None:
    settings = _SETTINGS.format(
        version=f"version: {json.dumps(version, ensure_ascii=False)}" if version else "# version: city",
        osm=f"osm: {_quoted(root, extract)}" if extract else "# osm: bremen-latest.osm.pbf",
        imagery=_FOLDER.format(path=_quoted(root, Path(photos))) if photos else _SERVICE.format(source=source),
        # One's own photos of Dresden are not meant as someone else's test set.
        test_cities="test_cities: []" if photos else _TEST_CITIES,
    )
    _ignore_secrets(root / ".gitignore")
    write_bytes(root / SETTINGS_FILE, settings.encode())


def _next_steps(workspace: Workspace, dataset: str | None) -> str:
    settings = workspace.settings
    *steps, run = first_steps(workspace, dataset)
    if not dataset:
        return numbered([*steps, run])
    if not (settings.test_cities and "test_cities" in settings.model_fields_set):
        steps.append(f"Under `test_cities` in {SETTINGS_FILE}, name a town in your area to draw the test set from.")
    release = command(workspace, f"release{version_option(workspace, dataset)}")
    return numbered([*steps, f"{run}   # again after each round of labelling; it says what is next", release])


def _extract(root: Path, roads: str | None) -> Path | None:
    if roads is None:
        found = [*root.glob("*.osm.pbf"), *root.glob("*.osm")]
        return found[0] if len(found) == 1 else None
    for path in (Path(roads), root / roads):
        if path.is_file():
            from surfacevis.roads.extract import file_format

            file_format(path)  # refuses a file of another kind, before it gets into the settings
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
