import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.annotation.answers import Reader, standing
from surfacevis.annotation.exports import read_export
from surfacevis.annotation.ids import exact_id, id_in_url
from surfacevis.config.classes import Classes
from surfacevis.errors import UserError

EXPORTS = ["original/export", "original/export-all", *(f"recommended/annotator{number}" for number in (1, 2, 3))]
HEADER = "annotation_id,annotator,image,image_id,smoothness,surface,updated_at\n"


def as_stated(path):
    """Each row as `expected.csv` states it."""
    answers, read = read_export(path).answers, Reader(Classes())
    current = set(standing(answers).values())
    return sorted(
        (
            *(answer.image_id, answer.annotator, answer.task_id, answer.annotation_id),
            *read(answer)[:3],
            answer.roadtype if read(answer).status == "labelled" else "",
            answer.nostreet if read(answer).status == "nostreet" else "",
            "yes" if answer in current else "no",
        )
        for answer in answers
    )


@pytest.mark.parametrize("suffix", [".json", ".min.json", ".csv", ".tsv"])
@pytest.mark.parametrize("export", EXPORTS)
def test_every_row_of_the_real_exports_is_read_as_stated(real_data, export, suffix):
    table = pd.read_csv(real_data / "labelstudio/expected.csv", dtype=str, keep_default_na=False)
    assert set(table["export"]) == set(EXPORTS)
    rows = table[(table["export"] == export) & ((table["in_flat"] == "yes") | (suffix == ".json"))]
    columns = "image_id annotator_id task_id annotation_id status surface smoothness roadtype nostreet current"
    expected = sorted(rows[columns.split()].itertuples(index=False, name=None))
    assert as_stated(real_data / f"labelstudio/{export}{suffix}") == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_export_that_a_spreadsheet_saved_again_reads_the_same(real_data, tmp_path, encoding):
    original = real_data / "labelstudio/recommended/annotator1.csv"
    header, *rows = csv.reader(original.open(newline=""))
    for row in rows:
        row[header.index("image_id")] = f"{float(row[header.index('image_id')]):.5E}".replace(".", ",")
        row[header.index("lead_time")] = row[header.index("lead_time")].replace(".", ",")
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([["Export März"], [name.upper() for name in header], *rows[::-1], []])
    (tmp_path / "saved.csv").write_bytes(text.getvalue().encode(encoding))
    saved = read_export(tmp_path / "saved.csv")
    assert saved.answers[::-1] == read_export(original).answers
    assert "rounded the id" in saved.problems[0]


@pytest.mark.parametrize(
    ("image", "cell", "read"),
    [("", "9.0072E+15", []), ("/data/local-files/?d=v/9007199254740993.jpg", "9007199254740990", ["9007199254740993"])],
)
def test_a_rounded_id_is_reported_and_never_guessed(tmp_path, image, cell, read):
    (tmp_path / "a.csv").write_text(f"{HEADER}1,2,{image},{cell},bad,sett,\n")
    export = read_export(tmp_path / "a.csv")
    assert [answer.image_id for answer in export.answers] == read
    assert export.problems[0].startswith("a.csv, row 2: ")


def test_times_in_other_spellings_keep_their_order(tmp_path):
    times = ["05.02.2024 10:00", "2024-02-06T10:00:00+01:00", "", "never"]
    (tmp_path / "a.csv").write_text(HEADER + "".join(f"1,2,,7,bad,sett,{time}\n" for time in times))
    read = [answer.updated_at[:16] for answer in read_export(tmp_path / "a.csv").answers]
    assert read == ["2024-02-05T10:00", "2024-02-06T09:00", "", ""]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/data/local-files/?d=v5/123.jpg",
        "/data/local-files/?d=v5%5C123.jpg",
        "/data/upload/3/0a1b2c3d-123.jpg",
        "https://example.org/photos/123.JPG?expires=5",
    ],
)
def test_the_id_is_the_stem_of_the_image(url):
    assert id_in_url(url) == "123"


@pytest.mark.parametrize("cell", ["900,000,000,000,001", "900.000.000.000.001,0", "900\xa0000\xa0000\xa0000\xa0001"])
def test_an_id_in_groups_of_thousands_is_read_whole(cell):
    assert exact_id(cell) == "900000000000001"


def test_an_id_written_as_a_float_counts_only_where_a_float_is_exact():
    assert [exact_id(cell) for cell in ("900000000000001.0", "9007199254740992.0", "007")] == [
        "900000000000001",
        None,
        "007",
    ]


_KEYS = st.sampled_from(
    [
        "data",
        "annotations",
        "result",
        "from_name",
        "value",
        "choices",
        "image",
        "id",
        "tasks",
        "annotation_id",
        "annotator",
        "updated_at",
        "completed_by",
    ]
)
_VALUES = st.recursive(
    st.sampled_from([None, 1, "", "surface", "[", "{", "0001-01-01", True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=4),
)


@given(_VALUES, _VALUES)
def test_any_json_is_read_passed_over_or_refused_by_name(tmp_path_factory, item, field):
    path = tmp_path_factory.mktemp("json") / "odd.json"
    annotation = dict.fromkeys(["id", "completed_by", "updated_at", "lead_time"], field) | {
        "result": [{"from_name": "surface", "value": field}]
    }
    path.write_text(json.dumps([{"data": {"image": "1.jpg"}, "annotations": [annotation]}, item]))
    try:
        assert read_export(path).answers[0].image_id == "1"
    except UserError as error:
        assert "odd.json, task 2" in str(error)
