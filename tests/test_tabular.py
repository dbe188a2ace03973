import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from surfacevis import UserError
from surfacevis.files import read_text
from surfacevis.tabular import numbers, read_csv, read_header, write_table

KNOWN = ["image_id", "lon"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image_id,lon,by\n9007199254740993,8.5,Jürgen\n", "utf-8"),
        ("Image ID;LON;By\r\n9007199254740993;8,5;Jürgen\r\n;;\r\n", "cp1252"),
        ("image_id\tlon\tby\n\n9007199254740993\t8.5\tJürgen\n", "utf-16"),
        ("sep=;\nMy photos, 2024\n\nimage_id;lon;by\n 9007199254740993 ;8.5;Jürgen", "utf-8-sig"),
        (",image_id,lon,by,\n0,9007199254740993,8.5,Jürgen,\n,image_id,lon,by,\n", "utf-8"),
        ("image_id,lon,by\r9007199254740993,8.5,Jürgen\r", "utf-8"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    table = read_csv(path, KNOWN)
    assert table.assign(lon=numbers(table["lon"], path)).to_dict("records") == [
        {"image_id": "9007199254740993", "lon": 8.5, "by": "Jürgen"}
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no header row"),
        ("a,b\n1,2", "no header row"),
        ("image_id,lon\n1,8,5", "row 2: more cells"),
        ("image_id,lon\n1,2\n1,8,5,6,7", "more cells|not a regular table"),
        ("image_id,lon\n1,8,,6,7", "more cells|not a regular table"),
        ('image_id,lon\n"1,8', "not a regular table"),
        ("image_id,lon,lon\n1,2,3", "appears twice"),
        ("title\nimage_id,lon\n\n1,east", "row 4: lon is 'east'"),
        ("image_id,lon" + "," * 20_000 + "\n1,2", "limit of 1,000"),
        ("image_id,lon" + ",x" * 900 + "\n" * 500_000, "Delete the blank rows"),
        ("image_id,lon\n1,2\n1,2" + "," * 20_000 + "\n" * 100_000, "not a regular table"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, words):
    path = tmp_path / "table.csv"
    path.write_text(text)
    with pytest.raises(UserError, match=words):
        numbers(read_csv(path, KNOWN)["lon"], path)


@given(st.lists(st.text('=+-@ab1,;"\nü(', min_size=1).map(str.strip), min_size=1))
def test_text_comes_back_from_a_csv_and_never_starts_a_formula(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    write_table(pd.DataFrame({"image_id": "1", "name": cells}), path)
    assert list(read_csv(path, KNOWN)["name"]) == cells
    assert not pd.read_csv(path, dtype=str, na_filter=False)["name"].str.match(r"[=+@]|-.*\(").any()


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("lon\n−13.195223\n", "utf-8")
@example("creator\n凯拱炽肺凯拱炽肺凯\n", "utf-8")
@example("# encoding: cp1252\nJürgen", "utf-8")
def test_valid_unicode_is_read_as_written(tmp_path_factory, text, encoding):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_bytes(f"name {text}".encode(encoding))
    assert read_text(path, max_mb=1) == f"name {text}"


def test_real_utf8_tables_are_not_read_as_cp1252(real_data):
    folder = real_data / "odd_files" / "utf8-table"
    assert read_csv(folder / "utf8-chinese-pos.csv", KNOWN)["creator"].iloc[0] == "凯拱炽肺凯拱炽肺凯"
    assert numbers(read_csv(folder / "utf8-minus-pos.csv", KNOWN)["lon"], folder).iloc[1] == -13.195223


def test_overlong_rows_can_be_left_out_and_the_others_keep_their_numbers(tmp_path):
    path, overlong = tmp_path / "table.csv", []
    path.write_text('A,long,title\nimage_id,lon\n1,8,5\n\n"2\n",3,,\n3,8,,6,7\n4,5')
    assert read_csv(path, KNOWN, overlong=overlong)["image_id"].to_dict() == {5: "2", 7: "4"}
    assert overlong == [3, 6]
    assert (read_header(path, KNOWN), read_header(path, ["other"])) == (KNOWN, [])
