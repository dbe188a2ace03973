"""init, doctor, versions and export."""

import json

import geopandas
import pandas as pd
import pytest

import surfacevis
from surfacevis.tabular import read_csv


def test_init_writes_settings_that_load_and_ignores_the_secrets(tmp_path, cli):
    (tmp_path / ".gitignore").write_text("notes.txt")
    (tmp_path / "my town.osm").touch()
    assert "run --version city" in cli("-C", tmp_path, "init").stdout
    assert surfacevis.Workspace(tmp_path).settings.osm == "my town.osm"
    assert {"notes.txt", "mapillary_token.txt", "database_credential.py"} < set(
        (tmp_path / ".gitignore").read_text().split()
    )
    (tmp_path / "surfacevis.yaml").write_text("annotators: 5")
    cli("-C", tmp_path, "init", exit_code=2)
    assert surfacevis.Workspace(tmp_path).settings.annotators == 5


def test_doctor_passes_a_sound_workspace_without_a_tile_request(site, cli):
    assert cli("-C", site.root, "doctor").stdout.count("ok ") == 9
    assert site.server.asked("tile") == []


def test_versions_lists_a_broken_file_beside_the_others(site, cli):
    site.version("broken", sed=1)
    rows = {row["version"]: row for row in json.loads(cli("-C", site.root, "versions", "--json").stdout)}
    assert (rows["V0.6"]["kind"], rows["V0.6"]["builds_on"]) == ("labelled", ["V0.4", "V0.5"])
    assert "Did you mean 'seed'?" in rows["broken"]["description"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".gpkg", ".geojson"])
def test_every_table_exports_in_every_format(site, cli, suffix):
    site.run("mine")
    site.answer("mine")
    site.run("mine")
    read = {".csv": lambda path: pd.read_csv(path, dtype=str), ".parquet": pd.read_parquet}.get(
        suffix, geopandas.read_file
    )
    sizes = {
        "test-images": 0,
        "tiles": 4,
        "images": 288,
        "matches": 288,
        "selection": 54,
        "downloads": 54,
        "labels": 54,
        "predictions": 0,
    }
    for table, size in sizes.items():
        path = site.root / "out" / f"{table}{suffix}"
        cli("-C", site.root, "export", table, "--version", "mine", "-o", path)
        written, key = read(path), "tile" if table == "tiles" else "image_id"
        assert len(written) == size
        assert size == 0 or list(written[key]) == list(site.table(table, "mine")[key])


def test_a_formula_in_a_tag_stays_text_in_a_csv(site):
    extract = site.root / "town.osm"
    extract.write_text(extract.read_text().replace('"residential"', '"=1+cmd|x"'))
    site.run("mine", until=3)
    surfacevis.export(site.root, "matches", "mine", site.root / "matches.csv")
    assert set(pd.read_csv(site.root / "matches.csv")["highway"]) == {"'=1+cmd|x"}
    assert set(read_csv(site.root / "matches.csv", ["highway"])["highway"]) == {"=1+cmd|x"}
