import geopandas
import pandas as pd
import pyogrio
import pytest
import shapely

from surfacevis.errors import UserError
from surfacevis.map_files import read_polygons

pytestmark = pytest.mark.filterwarnings("error")

WEST, EAST = shapely.box(8, 50, 8.5, 50.5), shapely.box(9, 50, 9.5, 50.5)
POLY = """twin towns
1
   8.0E+00   5.0E+01
   8.5 50
   8.5 50.5
   8 50.5
END
!lake
   8.1 50.1
   8.2 50.1
   8.2 50.2
   8.1 50.2
   8.1 50.1
END
east part
   9\t50
   9.5 50
   9.5 50.5
   9 50.5
END
END
"""


def test_every_folder_of_a_kml_file_counts(tmp_path):
    def folder(box):
        corners = " ".join(f"{x},{y},0" for x, y in box.exterior.coords)
        ring = f"<outerBoundaryIs><LinearRing><coordinates>{corners}</coordinates></LinearRing></outerBoundaryIs>"
        return f"<Folder><name>Part</name><Placemark><Polygon>{ring}</Polygon></Placemark></Folder>"

    document = f"<Document>{folder(WEST)}<Folder><name>Empty</name></Folder>{folder(EAST)}</Document>"
    (path := tmp_path / "city.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{document}</kml>')
    assert read_polygons(path).equals(WEST | EAST)


def test_every_layer_of_a_geopackage_counts_in_its_own_coordinate_system(tmp_path, caplog):
    path = tmp_path / "city.gpkg"
    pyogrio.write_dataframe(pd.DataFrame({"note": ["no shapes"]}), path, layer="notes")
    for name, shape, crs in [("west", WEST, 4326), ("town hall", WEST.centroid, 4326), ("east", EAST, 25832)]:
        geopandas.GeoSeries([shape], crs=4326).to_crs(crs).to_file(path, layer=name)
    assert (read_polygons(path) ^ (WEST | EAST)).area < 1e-9
    assert "1 of its 3 features are no readable polygon" in caplog.text


@pytest.mark.parametrize("text", [POLY, POLY.replace("twin towns", ""), POLY.replace("\n", "\r\n\r\n")])
def test_poly_file_has_several_rings_and_holes(tmp_path, text):
    (path := tmp_path / "city.poly").write_bytes(text.encode())
    assert read_polygons(path).equals((WEST | EAST) - shapely.box(8.1, 50.1, 8.2, 50.2))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (POLY.partition("east part")[0], "cut off"),
        (POLY.replace("8.5 50\n", "8,5 50\n"), "line 4: expected a longitude and a latitude"),
        (POLY.replace("8.5 50\n", "464000 5538000\n"), "line 4"),
        ("just a line", "no .poly file"),
        ("", "is empty"),
    ],
)
def test_bad_poly_file_names_the_cause(tmp_path, text, words):
    (path := tmp_path / "city.poly").write_text(text)
    with pytest.raises(UserError, match=words):
        read_polygons(path)
