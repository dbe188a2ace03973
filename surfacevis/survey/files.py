"""Writing the map: its two layers, their QGIS styles and the page."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio

from surfacevis.config.classes import Classes
from surfacevis.files import atomic, write_bytes
from surfacevis.publish.web.colours import NO_ANSWER
from surfacevis.publish.web.page import render
from surfacevis.survey import page
from surfacevis.tabular import write_table


def write_layers(path: Path, ways: pd.DataFrame, to_check: pd.DataFrame, classes: Classes) -> list[Path]:
    """A GeoPackage holds both layers and their styles. Other formats get a file for each, which QGIS finds by name."""
    types, problems = page.type_colours(ways, classes), page.PROBLEM_COLOURS
    styles = {
        "ways": {"Type": _style("surface_type", types), "Quality": _style("surface_quality", page.grades(classes))},
        "to_check": {"Problem": _style("regexp_substr(problem, '[^;]+')", problems)},
    }
    layers = {"ways": ways, "to_check": to_check}
    if path.suffix.lower() == ".gpkg":
        _write_geopackage(path, layers, styles)
        return [path]
    written = []
    for name, file in (("ways", path), ("to_check", path.with_stem(f"{path.stem}-to-check"))):
        if path.suffix.lower() == ".csv":
            write_table(pd.DataFrame(layers[name].drop(columns="geometry")), file)
            written.append(file)
        else:
            write_table(layers[name], file)
            write_bytes(file.with_suffix(".qml"), next(iter(styles[name].values())).encode())
            written += [file, file.with_suffix(".qml")]
    return written


def _style(field: str, colours: dict[str, str]) -> str:
    return render("style.qml", field=field, colours=colours, no_answer=NO_ANSWER)


def _write_geopackage(path: Path, layers: dict[str, Any], styles: dict[str, dict[str, str]]) -> None:
    rows = [
        {"f_table_catalog": "", "f_table_schema": "", "f_table_name": layer, "f_geometry_column": "geom"}
        | {"styleName": name, "styleQML": style, "styleSLD": "", "useAsDefault": number == 0}
        | {"description": "", "owner": "", "ui": "", "update_time": pd.Timestamp.now("UTC").floor("s")}
        for layer, named in styles.items()
        for number, (name, style) in enumerate(named.items())
    ]
    with atomic(path) as partial:
        for name, table in layers.items():
            pyogrio.write_dataframe(table, partial, name, geometry_type="LineString", use_arrow=True)
        pyogrio.write_dataframe(pd.DataFrame(rows), partial, "layer_styles")
