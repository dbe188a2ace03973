"""What `map-roads` was asked for. Light, like the plan: a run with nothing to do imports no table library."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from surfacevis.config.schema import Area, Box
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import Predictor, Purpose, predictor_for
from surfacevis.errors import UserError
from surfacevis.extras import require_extra

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".gpkg", ".geojson")
_OUTPUTS = (".gpkg", ".geojson", ".parquet", ".csv")
Typed = str | Path | None


@dataclass(frozen=True)
class Request:
    source: Job
    """The version that gives the labels and the model."""
    areas: list[Box | str]
    """A way must touch each."""
    output: Path
    predictor: Predictor
    potholes: Path | None
    overhead: Path | None

    @property
    def page(self) -> Path:
        return self.output.with_suffix(".html")

    @property
    def pothole_model(self) -> Path | None:
        return self.potholes if self.potholes and self.potholes.suffix.lower() not in _TABLES else None


def read_request(
    source: Job, output: Typed, area: Box | Typed, model: Typed, potholes: Typed, overhead: Typed
) -> Request:
    """Refuses what cannot work, before anything is fetched."""
    areas = [_area(area)] if area else [each for each in (source.settings.area, source.version.tiles.area) if each]
    target, predictor = _output(source, output), predictor_for(source, Purpose.MAP, _file(model))
    request = Request(source, areas, target, predictor, _file(potholes), _file(overhead))
    area_files = [source.workspace.path(each).resolve() for each in areas if isinstance(each, str)]
    if request.output in (request.potholes, request.overhead, *area_files):
        raise UserError(f"The map would replace its own input {request.output}. Give -o another name.")
    if request.pothole_model:
        require_extra("vision", "A pothole model")
    return request


def _area(typed: Box | str | Path) -> Box | str:
    try:
        area = TypeAdapter(Area).validate_python(str(typed) if isinstance(typed, Path) else typed)
    except ValidationError as error:
        raise UserError(f"--area is {typed!r}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return str(_file(area)) if isinstance(area, str) else area


def _file(typed: Typed) -> Path | None:
    if typed and not Path(typed).is_file():
        raise UserError(f"There is no file {typed}.")
    return Path(typed).resolve() if typed else None


def _output(source: Job, typed: Typed) -> Path:
    path = Path(typed or source.folder / "road-map").resolve()
    if path.is_dir() or not path.suffix:
        return path / "roads.gpkg"
    if path.suffix.lower() == ".html":
        return path.with_suffix(".gpkg")
    if path.suffix.lower() not in _OUTPUTS:
        raise UserError(f"Cannot tell the format of {path.name}. End its name in one of: {', '.join(_OUTPUTS)}.")
    return path
