"""We replace only what we wrote: in plain files, and layer by layer in a GeoPackage."""

import os
import sqlite3
from contextlib import closing

import geopandas
import pandas as pd
import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.errors import TryLaterError, UserError
from surfacevis.geopackage import write_geopackage
from surfacevis.outputs import remove_output, replacing, write_output
from surfacevis.tabular import write_parts


def kept(folder):
    return sorted(folder.glob("kept-*/*"))


def points(*values):
    where = geopandas.points_from_xy(range(len(values)), range(len(values)))
    return geopandas.GeoDataFrame({"value": list(values)}, geometry=where, crs=4326)


def values(path, layer):
    return pyogrio.read_dataframe(path, layer=layer)["value"].tolist()


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("has_attributes", [True, False])
@given(actions=st.lists(st.sampled_from(["write", "edit", "remove"]), max_size=8))
def test_every_edit_survives_and_none_of_our_own_files_is_kept(tmp_path_factory, monkeypatch, has_attributes, actions):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    path, edits = tmp_path_factory.mktemp("out") / "roads.csv", set()
    for number, action in enumerate([*actions, "write"]):
        if action == "write":
            write_output(path, b"ours %d" % number)
        elif action == "remove":
            remove_output(path)
        elif not (path.exists() and path.read_bytes() in edits):
            path.write_bytes(b"mine %d" % number)
            edits.add(path.read_bytes())
    assert path.read_bytes() == b"ours %d" % len(actions)
    assert sorted(file.read_bytes() for file in kept(path.parent)) == sorted(edits)


def test_files_that_belong_together_are_kept_together_and_named(tmp_path, caplog):
    for content in ("first", "second"):
        with replacing(tmp_path / "roads.shp") as partial:
            partial.write_text(content)
            partial.with_suffix(".dbf").write_text(content)
        (tmp_path / "roads.dbf").write_text("edited")
    assert [file.read_text() for file in kept(tmp_path)] == ["edited", "first"]
    assert all(str(file) in caplog.text for file in kept(tmp_path))


def test_a_failed_write_changes_nothing_and_what_a_killed_one_left_goes_later(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    (abandoned := tmp_path / ".partial-0123456789ab").mkdir()
    os.utime(abandoned, (0, 0))
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "a.csv") as partial:
        partial.write_text(str(1 / 0))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "mine")]
    with pytest.raises(UserError, match="is a folder"):
        write_output(tmp_path, b"")


@pytest.mark.filterwarnings("error")
def test_other_layers_and_styles_of_a_geopackage_survive(tmp_path):
    path, styles = tmp_path / "project.gpkg", {"ways": {"Type": "<qgis/>", "Quality": "<qgis />"}}
    write_geopackage(path, {"ways": points(1), "old": pd.DataFrame({"value": [1]})}, styles=styles)
    assert sql(path, "PRAGMA user_version") == [(10200,)]
    pyogrio.write_dataframe(points(7), path, "hydrants")
    sql(path, "UPDATE layer_styles SET styleQML = 'mine' WHERE styleName = 'Type'")

    parts = iter([points(2), points(3, 4)])
    write_geopackage(path, {"ways": parts}, styles=styles, obsolete=["old", "hydrants"])

    assert (values(path, "ways"), values(path, "hydrants")) == ([2, 3, 4], [7])
    assert set(pyogrio.list_layers(path)[:, 0]) == {"ways", "hydrants", "layer_styles"}
    assert len(pyogrio.read_dataframe(path, layer="ways", bbox=(0.5, 0.5, 2, 2))) == 1
    found = sql(path, "SELECT styleQML, useAsDefault FROM layer_styles")
    assert found == [("mine", 1), ("<qgis/>", 0), ("<qgis />", 0)]
    assert not kept(tmp_path)


def test_an_edited_layer_is_kept(tmp_path, caplog):
    path = tmp_path / "roads.gpkg"
    write_geopackage(path, {"ways": points(1)})
    sql(path, "ALTER TABLE ways ADD COLUMN note TEXT DEFAULT 'resurface in May'")
    write_geopackage(path, {"ways": points(2)})
    (copy,) = kept(tmp_path)
    assert sql(copy, "SELECT note FROM ways") == [("resurface in May",)]
    assert values(path, "ways") == [2]
    assert str(copy) in caplog.text


@pytest.mark.parametrize(
    "edit",
    [
        None,
        "UPDATE photos SET note = '' WHERE fid = 1",
        "UPDATE photos SET lat = lat + 1e-13 WHERE fid = 69998",
        "UPDATE photos SET is_pano = 0 WHERE fid = 3",
        "UPDATE photos SET geom = NULL WHERE fid = 2",
        "DELETE FROM photos WHERE fid = 70000",
    ],
)
def test_the_smallest_edit_of_a_long_layer_is_noticed_and_no_edit_keeps_no_copy(tmp_path, edit):
    path = tmp_path / "photos.gpkg"
    columns = {"lon": [0.0, 8.0, None, 1.5], "lat": [0.0, 50.0, None, 2.0], "note": [None, "a", None, "b"]}
    rows = pd.DataFrame(columns | {"is_pano": pd.array([True, False, None, None])}).iloc[[0, 1, 2, 3] * 17_500]
    write_parts([rows], path)
    shapes = pyogrio.read_dataframe(path, max_features=4).geometry
    assert [shape and (shape.x, shape.y) for shape in shapes] == [(0, 0), (8, 50), None, (1.5, 2)]
    if edit:
        for (trigger,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name LIKE 'rtree%'"):
            sql(path, f"DROP TRIGGER {trigger}")  # they call functions that only GDAL has
        sql(path, edit)
    write_parts([rows[:1]], path)
    assert len(kept(tmp_path)) == bool(edit)


@pytest.mark.parametrize(
    "make", [lambda path: points(1).to_file(path, layer="ways"), lambda path: path.write_text("x")]
)
def test_a_file_with_no_record_is_kept_whole(tmp_path, make):
    make(path := tmp_path / "roads.gpkg")
    before = path.read_bytes()
    write_geopackage(path, {"ways": points(2)})
    assert [file.read_bytes() for file in kept(tmp_path)] == [before]
    assert sql(path, "PRAGMA user_version") == [(10200,)]


def test_a_program_that_has_the_geopackage_open_sees_the_new_layer_and_loses_no_edit(tmp_path):
    path = tmp_path / "roads.gpkg"
    write_geopackage(path, {"ways": points(1)})
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as qgis:
        qgis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text); INSERT INTO notes VALUES ('a')")
        write_geopackage(path, {"ways": points(2)})
        assert qgis.execute("SELECT value FROM ways").fetchall() == [(2,)]

        def saved_meanwhile():
            qgis.execute("INSERT INTO notes VALUES ('b')")
            yield points(3)

        with pytest.raises(TryLaterError, match="Another program"):
            write_geopackage(path, {"ways": saved_meanwhile()})
    assert sql(path, "SELECT * FROM notes") == [("a",), ("b",)]


def test_a_fault_in_a_later_part_leaves_the_geopackage_as_it_was(tmp_path):
    def parts():
        yield points(2)
        raise UserError("the second part")

    write_geopackage(path := tmp_path / "roads.gpkg", {"ways": points(1)})
    with pytest.raises(UserError, match="the second part"):
        write_geopackage(path, {"ways": parts()})
    assert values(path, "ways") == [1]
