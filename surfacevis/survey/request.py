"""The validated options of `map-roads`. It imports no table library, so that a run with nothing to do stays quick."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from surfacevis.config.schema import Area, Box
from surfacevis.config.version import Day
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import Predictor
from surfacevis.errors import UserError
from surfacevis.extras import require_extra

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".gpkg", ".geojson")
_OUTPUTS = (".gpkg", ".xlsx", ".shp", ".geojson", ".parquet", ".csv")
LAYERS = ["ways", "to_check", "segments", "photos", "streets", "districts"]
SEGMENT_M, SEGMENT_RANGE_M = 50, (10, 5000)
OptionalPath = str | Path | None


@dataclass(frozen=True, eq=False)
class TownFile:
    """The town's districts or its street register. Columns that are not given are detected by name.

    Instances compare by identity, so a file that was cached for one request is read again for the next.
    """

    path: Path
    layer: str | None = None
    name_column: str | None = None
    id_column: str | None = None


@dataclass(frozen=True)
class Request:
    source: Job
    """The version that gives the labels and the model."""
    areas: list[Box | str]
    """A way is mapped only if it touches all of these."""
    output: Path
    predictor: Predictor
    potholes: Path | None
    overhead: Path | None
    segment_m: float
    compare: date | None
    districts: TownFile | None
    streets: TownFile | None
    crs: str | None
    share: bool

    def __post_init__(self) -> None:
        """Refuse invalid options before anything is downloaded."""
        least, most = SEGMENT_RANGE_M
        if not least <= self.segment_m <= most:
            raise UserError(f"--segment is {self.segment_m:g}. Give a length in metres, from {least} to {most:,}.")
        area_files = [self.source.workspace.path(each).resolve() for each in self.areas if isinstance(each, str)]
        town_files = [file.path for file in (self.districts, self.streets) if file]
        if clash := {self.potholes, self.overhead, *area_files, *town_files} & set(self.layer_files.values()):
            raise UserError(f"The map would replace its own input file {clash.pop()}. Give -o another name.")
        if self.pothole_model:
            require_extra("vision", "A pothole model")

    @property
    def layer_files(self) -> dict[str, Path]:
        """A GeoPackage or a workbook holds every layer. Other formats have a file for each."""
        path, names = self.output, [name for name in LAYERS if name != "districts" or self.districts]
        if path.suffix.lower() in (".gpkg", ".xlsx"):
            return dict.fromkeys(names, path)
        return {name: path.with_stem(f"{path.stem}-{name.replace('_', '-')}") for name in names} | {"ways": path}

    @property
    def page(self) -> Path:
        return self.output.with_suffix(".html")

    @property
    def pothole_model(self) -> Path | None:
        return self.potholes if self.potholes and self.potholes.suffix.lower() not in _TABLES else None


def read_areas(source: Job, typed: Box | OptionalPath) -> list[Box | str]:
    return [_area(typed)] if typed else [each for each in (source.settings.area, source.version.tiles.area) if each]


def read_day(typed: str | date | None) -> date | None:
    try:
        return TypeAdapter(Day).validate_python(typed.strip() if isinstance(typed, str) else typed) if typed else None
    except ValidationError:
        raise UserError(f"--compare is '{typed}'. Give a date as year-month-day, such as 2025-06-01.") from None


def town_file(
    option: str, typed: OptionalPath, layer: str | None, name_column: str | None, id_column: str | None = None
) -> TownFile | None:
    path = existing_file(typed)
    if not path and (layer or name_column or id_column):
        raise UserError(f"A layer or column is named, but no file. Add {option} FILE.")
    return TownFile(path, layer, name_column, id_column) if path else None


def _area(typed: Box | str | Path) -> Box | str:
    try:
        area = TypeAdapter(Area).validate_python(str(typed) if isinstance(typed, Path) else typed)
    except ValidationError as error:
        raise UserError(f"--area is {typed!r}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return str(existing_file(area)) if isinstance(area, str) else area


def existing_file(typed: OptionalPath) -> Path | None:
    if typed and not Path(typed).is_file():
        raise UserError(f"There is no file {typed}.")
    return Path(typed).resolve() if typed else None


def output_path(source: Job, typed: OptionalPath) -> Path:
    path = Path(typed or source.folder / "road-map").resolve()
    if path.is_dir() or not path.suffix:
        return path / "roads.gpkg"
    if path.suffix.lower() == ".html":
        return path.with_suffix(".gpkg")
    if path.suffix.lower() not in _OUTPUTS:
        raise UserError(f"Cannot tell the format of {path.name}. End its name in one of: {', '.join(_OUTPUTS)}.")
    return path
