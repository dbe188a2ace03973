"""Writing a layer as a Shapefile, which allows only 10 bytes for a column's name and 254 for a text."""

import itertools
from pathlib import Path

import pyogrio
from geopandas import GeoDataFrame

from surfacevis import outputs
from surfacevis.progress import log
from surfacevis.text import count

_NAME_BYTES, _TEXT_BYTES = 10, 254
_SHORT_NAMES = {
    "surface_type": "type",
    "surface_quality": "quality",
    "quality_value": "qual_value",
    "osm_surface": "osm_surf",
    "osm_smoothness": "osm_smooth",
    "photos_available": "photos_all",
    "register_id": "reg_id",
    "register_name": "reg_name",
    "before_type": "was_type",
    "before_quality": "was_qual",
    "before_date": "was_date",
    "before_photo_ids": "was_photos",
    "surface_contradicted": "surf_wrong",
    "smoothness_contradicted": "smoo_wrong",
    "surface_missing": "surf_none",
    "smoothness_missing": "smoo_none",
    "type_probability": "type_prob",
    "way_probability": "way_prob",
    "learnt_from": "learnt",
    "source_file": "src_file",
    "source_seconds": "src_secs",
    "worst_quality": "worst_qual",
    "worst_segment_id": "worst_seg",
    "worst_photo_id": "worst_pic",
    "surveyed_km": "surv_km",
    "unsurveyed_km": "unsurv_km",
    "ungraded_km": "nograde_km",
    "pothole_checked": "ph_checked",
    "pothole_photos": "ph_photos",
    "pothole_share": "ph_share",
    "pothole_ids": "ph_ids",
    "crack_photos": "cr_photos",
    "crack_share": "cr_share",
}


def write_shapefile(layer: GeoDataFrame, path: Path, geometry_type: str) -> list[Path]:
    """Returns the files written."""
    layer = layer.copy()
    for name in layer.select_dtypes("str"):
        too_long = layer[name].fillna("").map(lambda text: len(text.encode())) > _TEXT_BYTES
        if too_long.any():
            layer.loc[too_long, name] = layer.loc[too_long, name].map(_shortened)
            values = count(int(too_long.sum()), "value")
            log.warning("%s: shortened %s of %s. To keep them whole, write a GeoPackage.", path.name, values, name)
    with outputs.replacing(path) as partial:
        options = {"driver": "ESRI Shapefile", "geometry_type": geometry_type, "encoding": "UTF-8"}
        pyogrio.write_dataframe(layer.set_axis(_short_names(layer.columns), axis="columns"), partial, **options)
        return [path.with_name(file.name) for file in partial.parent.iterdir()]


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _shortened(text: str) -> str:
    """Cut at a space, so that a list keeps only whole ids."""
    return _cut(_cut(text, _TEXT_BYTES + 1).rsplit(" ", 1)[0], _TEXT_BYTES)


def _short_names(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        name = _SHORT_NAMES.get(name, name)
        numbered = (f"{_cut(name, _NAME_BYTES - len(str(number)))}{number}" for number in itertools.count(2))
        taken.append(
            next(short for short in itertools.chain([_cut(name, _NAME_BYTES)], numbered) if short not in taken)
        )
    return taken
