from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis import errors
from surfacevis.errors import UserError
from surfacevis.roads.credential import CREDENTIAL_FILE, Credential, read_credential

CLEAN = 'database = "osm"\nuser = "me"\nhost = "db"\nport = 5433\npassword = "grüße-2024"\n'


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    monkeypatch.setattr(errors, "_secret_forms", set())


def read(folder, text, encoding="utf-8"):
    (folder / CREDENTIAL_FILE).write_bytes(text.encode(encoding))
    return read_credential(folder)


def test_no_file_means_no_database(tmp_path):
    assert read_credential(tmp_path) is None


def test_the_example_is_valid(tmp_path):
    example = Path(__file__).parents[2] / "database_credential.example.py"
    assert read(tmp_path, example.read_text("utf-8")).identity == "surfacevis@localhost:5432/osm"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN, "cp1252"),
        (f'"""Mine."""\n# not for git\n\n{CLEAN}', "utf-8"),
        ("  " + CLEAN.replace("\n", "\n\t"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("5433", "'5433'").replace("user", "DB_USER: str").replace("database", "dbname"), "utf-8"),
    ],
)
def test_file_as_people_save_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == Credential("osm", "me", "db", 5433, "grüße-2024")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_password_is_read_as_python_would(tmp_path, password):
    assert read(tmp_path, f"{CLEAN}password = {password!a}").password == password


def test_password_is_masked_from_then_on(tmp_path):
    credential = read(tmp_path, CLEAN)
    assert "2024" not in repr(credential) + credential.identity + errors.redact("said: grüße-2024")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "does not set 'database'"),
        (CLEAN.replace("5433", "'x'"), "'port' should be a number"),
        (CLEAN + "password = hunter2", "line 6: 'password' is not a plain value"),
        (CLEAN + 'password = "hunter2', "line 6 cannot be read"),
        (CLEAN + "password = “hunter2”", "line 6 cannot be read.* straight quotes"),
        (CLEAN.replace(" = ", "\N{NO-BREAK SPACE}= "), "line 1 cannot be read.* plain spaces"),
        (CLEAN + 'pasword = "hunter2"', "Did you mean 'password'"),
        (CLEAN + "hunter2", "line 6 is not a setting"),
        (CLEAN + "open('ran', 'w')", "line 6 is not a setting"),
    ],
)
def test_bad_file_is_explained_without_being_quoted_or_run(tmp_path, monkeypatch, text, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=words) as raised:
        read(tmp_path, text)
    assert "hunter2" not in str(raised.value).replace(str(tmp_path), "")
    assert not (tmp_path / "ran").exists()
