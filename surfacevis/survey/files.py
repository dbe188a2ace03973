"""Writing the survey's tables in each format, with their QGIS styles."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import shapely
from geopandas import GeoDataFrame

from surfacevis import outputs
from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.geopackage import write_geopackage
from surfacevis.publish.web.colours import NO_ANSWER
from surfacevis.publish.web.page import render
from surfacevis.survey.page_map import CHANGE_COLOURS, PROBLEM_COLOURS, grades, type_colours
from surfacevis.survey.request import Request
from surfacevis.survey.result import Survey
from surfacevis.survey.shapefile import write_shapefile
from surfacevis.survey.workbook import write_workbook
from surfacevis.tabular import write_table

SHAPES = dict.fromkeys(["ways", "to_check", "segments"], "LineString")
SHAPES |= {"photos": "Point", "streets": "MultiLineString", "districts": "MultiPolygon"}
_CRS_MARGIN = 3  # degrees. Countries use one UTM zone well beyond its edges


def read_crs(code: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(code.strip())
    except pyproj.exceptions.CRSError:
        raise UserError(f"--crs {code} is not a known coordinate system. Give a code such as EPSG:25832.") from None
    if not (crs.is_projected or crs.is_geographic):
        raise UserError(f"--crs {code} ({crs.name}) is not a map projection. Give a code such as EPSG:25832.")
    return crs.to_2d()


def check_crs_fits(code: str, lon: float, lat: float) -> None:
    """Refuse a system meant for another region, which one wrong digit in the code can cause."""
    crs = read_crs(code)
    if area := crs.area_of_use:
        width = area.east - area.west + 360 * (area.east < area.west)
        fits = (lon - area.west + _CRS_MARGIN) % 360 <= width + 2 * _CRS_MARGIN
        if not (fits and area.south - _CRS_MARGIN <= lat <= area.north + _CRS_MARGIN):
            raise UserError(
                f"--crs {code} is {crs.name}, which is not meant for the roads at longitude {lon:.1f}, "
                f"latitude {lat:.1f}. Check the code."
            )


def write_layers(request: Request, survey: Survey, classes: Classes) -> list[Path]:
    """A GeoPackage holds its styles. The other map formats get one beside each file, which QGIS finds by name."""
    path, crs = request.output, request.crs
    layers = {name: getattr(survey, name) for name in request.layer_files}
    layers = {name: layer.to_crs(read_crs(crs)) if crs else layer for name, layer in layers.items()}
    suffix = path.suffix.lower()
    styles = _styles(survey, classes, is_shapefile=suffix == ".shp")
    if suffix == ".gpkg":
        write_geopackage(path, layers, styles=styles, geometry_types=SHAPES, obsolete=set(SHAPES) - set(layers))
        return [path]
    if suffix == ".xlsx":
        write_workbook(path, survey, {name: _without_geometry(name, layer) for name, layer in layers.items()})
        return [path]
    written = []
    for name, layer in layers.items():
        file = request.layer_files[name]
        if suffix == ".shp":
            written += write_shapefile(layer, file, SHAPES[name])
        else:
            write_table(_without_geometry(name, layer) if suffix == ".csv" else layer, file)
            written.append(file)
        if name in styles and suffix != ".csv":
            outputs.write_output(file.with_suffix(".qml"), next(iter(styles[name].values())).encode())
            written.append(file.with_suffix(".qml"))
    return written


def _without_geometry(name: str, layer: GeoDataFrame) -> pd.DataFrame:
    """A photo keeps its position, and a segment its middle, as `x` and `y`."""
    table, shapes = pd.DataFrame(layer.drop(columns="geometry")), layer.geometry.to_numpy()
    if name == "segments":
        shapes = shapely.line_interpolate_point(shapes, 0.5, normalized=True)
    if name in ("segments", "photos"):
        table["x"], table["y"] = np.round(shapely.get_coordinates(shapes), 7 if layer.crs.is_geographic else 2).T
    return table


def _styles(survey: Survey, classes: Classes, *, is_shapefile: bool = False) -> dict[str, dict[str, str]]:
    """For each layer its QGIS styles by name, the default first."""

    def style(field: str, colours: dict[str, str]) -> str:
        return render("style.qml", field=field, colours=colours, no_answer=NO_ANSWER)

    by_type = style("type" if is_shapefile else "surface_type", type_colours(survey.segments, classes))
    by_quality = style("quality" if is_shapefile else "surface_quality", grades(classes))
    by_change = {"Change": style("change", CHANGE_COLOURS)} if survey.compared_at else {}
    return {
        "ways": {"Type": by_type, "Quality": by_quality},
        "to_check": {"Problem": style("regexp_substr(problem, '[^;]+')", PROBLEM_COLOURS)},
        "segments": {"Quality": by_quality, "Type": by_type, **by_change},
        "streets": {"Quality": by_quality, "Type": by_type},
    }
