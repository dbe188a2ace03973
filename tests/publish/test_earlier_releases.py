"""A second release loses nothing of the first, nor of what people did to it."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys

import filelock
import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw

from surfacevis.datasets.sharing import forget
from surfacevis.publish import release_files
from surfacevis.publish.earlier_releases import releases_holding
from tests.annotation.world import World
from tests.stand_ins.mapillary import TOKEN, Mapillary

HEADER = "mapillary_image_id,user_id,user_name,captured_at,longitude,latitude,train,surface_type,surface_quality"
LEFT, RIGHT = (0.1, 0.1, 0.3, 0.4), (0.6, 0.5, 0.9, 0.9)


def white(image_id, size):
    Image.new("RGB", (int(size) // 4, int(size) // 8), "white").save(output := io.BytesIO(), "JPEG")
    return output.getvalue()


class Publisher(World):
    """Has imported three photos as V1.0."""

    def __init__(self, root, cli, server):
        super().__init__(root, imagery=server.settings())
        self.cli, self.server, self.out = cli, server, root / "releases/V1.0"
        rows = [f"{photo},42,rider,1656837000000,13.4{photo},52.5,True,sett,bad" for photo in (1, 2, 3)]
        (root / "published.csv").write_text("\n".join([HEADER, *rows]))
        cli("-C", root, "import", root / "published.csv", "--version", "V1.0")

    def release(self, *arguments, **options):
        return self.cli("-C", self.root, "release", "--version", "V1.0", *arguments, **options).output

    def kept(self):
        return sorted(self.out.parent.glob("V1.0.earlier-*"))


@pytest.fixture
def site(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with Mapillary(tiles={}, picture=white) as server:
        yield Publisher(tmp_path / "work", cli, server)


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checksums_hold(folder):
    lines = (folder / "SHA256SUMS").read_text().splitlines()
    return all(hashlib.sha256((folder / line[66:]).read_bytes()).hexdigest() == line[:64] for line in lines)


def pixel_box(picture, area):
    return [round(side * length) for side, length in zip(area, picture.size * 2, strict=True)]


def black_out(path, area):
    picture = Image.open(path).copy()
    ImageDraw.Draw(picture).rectangle(pixel_box(picture, area), fill="black")
    picture.save(path)


def is_hidden(path, area):
    picture = Image.open(path)
    return np.mean(picture.crop(pixel_box(picture, area))) < 60


def test_the_same_release_again_changes_no_file(site):
    site.release()
    before = files(site.out.parent)
    assert "nothing has changed" in site.release()
    assert files(site.out.parent) == before


def test_other_labels_keep_the_earlier_release_beside_and_the_card_says_what_changed(site):
    site.release()
    (site.out / "notes.txt").write_text("mine")
    before = files(site.out)
    site.correct("1,sett,good", version="V1.0")
    site.server.deleted = {"2"}
    printed = site.release("--size", "256")
    (kept,) = site.kept()
    assert files(kept) | {"notes.txt": (site.out / "notes.txt").read_bytes()} == before
    assert str(kept) in printed and "notes.txt" in printed
    assert "photos: 1 removed, 1 relabelled; sizes: 256, and earlier 1024" in (site.out / "README.md").read_text()
    assert checksums_hold(site.out)


def test_a_photo_deleted_on_the_service_is_not_released_from_our_copy(site):
    site.release()
    site.server.deleted = {"2"}
    assert "left out 1 photo (gone" in site.release()
    assert sorted(files(site.out / "s_1024")) == ["1.jpg", "3.jpg", "metadata.jsonl"]


def test_the_table_alone_keeps_the_earlier_photos(site):
    site.release()
    before = files(site.out)
    assert str(site.out) + ".earlier-" in site.release("--table-only")
    assert [files(kept) for kept in site.kept()] == [before]


def test_an_edited_card_stays_while_it_is_true_and_is_kept_after_that(site):
    site.release()
    (site.out / "README.md").write_text("my card")
    assert "your edited README.md stays" in site.release()
    assert (site.out / "README.md").read_text() == "my card" and checksums_hold(site.out)
    site.correct("1,sett,good", version="V1.0")
    assert "edited or added: README.md" in site.release()
    assert (site.kept()[0] / "README.md").read_text() == "my card"
    assert "| sett | good | 1 | 0 |" in (site.out / "README.md").read_text()


def test_the_title_authors_and_citation_can_be_set(site):
    card = {"title": "Lund: streets", "authors": ["Åsa Berg", "Bo Ek"], "citation": "@misc{lund}"}
    with (site.root / "surfacevis.yaml").open("a") as settings:
        settings.write(yaml.safe_dump({"release": card}))
    site.release("--table-only")
    text = (site.out / "README.md").read_text("utf-8")
    assert "# Lund: streets\n\nBy Åsa Berg, Bo Ek." in text and "```bibtex\n@misc{lund}\n```" in text
    assert yaml.safe_load(text.split("---")[1])["pretty_name"] == "Lund: streets"


def test_a_photo_blurred_by_hand_stays_so_in_every_size_and_folder_until_it_is_forgotten(site, tmp_path):
    site.release()
    black_out(site.out / "s_1024/1.jpg", LEFT)
    edited = (site.out / "s_1024/1.jpg").read_bytes()
    assert "your edits are kept in 1 photo" in site.release()
    assert (site.out / "s_1024/1.jpg").read_bytes() == edited and checksums_hold(site.out)

    shutil.rmtree(site.root / "releases")
    shutil.rmtree(site.root / "data")
    site.release("--size", "256", "--size", "1024", "--size", "2048", "-o", out := tmp_path / "elsewhere")
    assert [is_hidden(path, LEFT) for path in out.glob("s_*/1.jpg")] == [True] * 3
    assert Image.open(out / "s_256/1.jpg").width == 64
    assert not is_hidden(out / "s_1024/2.jpg", LEFT)

    forget(site.workspace, ["1"])
    assert not list(site.workspace.annotations.rglob("*.jpg"))


def test_edits_in_two_releases_are_united(site, tmp_path):
    site.release()
    site.release("-o", other := tmp_path / "other")
    black_out(site.out / "s_1024/1.jpg", LEFT)
    black_out(other / "s_1024/1.jpg", RIGHT)
    site.release()
    assert is_hidden(site.out / "s_1024/1.jpg", LEFT) and is_hidden(site.out / "s_1024/1.jpg", RIGHT)


@pytest.mark.parametrize("renews_checksums", [False, True])
def test_an_edit_in_a_release_of_the_first_surfacevis_is_found(site, renews_checksums):
    site.release()
    about = json.loads((site.out / "release.json").read_text())
    (site.out / "release.json").write_text(json.dumps({name: about[name] for name in ("surfacevis", "date", "sizes")}))
    black_out(site.out / "s_1024/1.jpg", LEFT)
    os.utime(site.out / "s_1024/1.jpg", (about["written_at"] + 60,) * 2)
    if renews_checksums:
        sums = [f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files(site.out).items()]
        (site.out / "SHA256SUMS").write_text("".join(sums))
    assert "your edits are kept in 1 photo" in site.release()
    assert is_hidden(site.out / "s_1024/1.jpg", LEFT)


@pytest.mark.parametrize(("function", "call"), [("Path.write_bytes", 3), ("Path.rename", 1), ("Path.rename", 2)])
def test_a_killed_release_loses_nothing_and_the_next_one_clears_up(site, function, call):
    site.release()
    before = files(site.out)
    site.correct("1,sett,good", version="V1.0")
    script = f"""
import itertools, os, surfacevis
from pathlib import Path
real, calls = {function}, itertools.count(1)
def dying(path, *arguments):
    if "releases" in path.parts and next(calls) == {call}:
        os._exit(9)
    return real(path, *arguments)
{function} = dying
surfacevis.release({str(site.root)!r}, "V1.0")
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert before in [files(folder) for folder in (site.out, *site.kept())]
    site.release()
    assert [files(kept) for kept in site.kept()] == [before]
    assert "1 relabelled" in (site.out / "README.md").read_text() and checksums_hold(site.out)
    assert not list(site.out.parent.glob(".partial*"))


def test_half_a_release_is_completed(site, tmp_path):
    site.release("-o", out := tmp_path / "out")
    for name in ("release.json", "SHA256SUMS", "s_1024/2.jpg"):
        (out / name).unlink()
    site.release("-o", out)
    assert checksums_hold(out) and (out / "s_1024/2.jpg").exists()


def test_only_one_release_at_a_time_is_written_to_a_folder(site):
    site.release()
    with filelock.FileLock(site.out.with_name(".V1.0.lock")):
        assert "Another release" in site.release("--table-only", exit_code=75)
    assert not site.kept()


def test_the_releases_that_hold_a_photo_are_found_wherever_they_were_written(site, tmp_path):
    site.release("--table-only")
    site.release("-o", out := tmp_path / "out [1]")
    site.server.deleted = {"2"}
    site.release("--size", "256", "-o", out)
    shutil.rmtree(site.root / "data")
    (kept,) = tmp_path.glob("out*.earlier-*")
    assert releases_holding(site.workspace, ["2", "9"]) == {kept: ["2"], site.out: ["2"]}


def test_a_release_too_large_for_one_folder_is_divided_and_still_loads(site, monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(release_files, "MAX_FILES_A_FOLDER", 2)
    site.release()
    assert sorted(files(site.out / "s_1024")) == ["000/1.jpg", "000/2.jpg", "001/3.jpg", "metadata.jsonl"]
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    for arguments in ({"path": str(site.out)}, {"path": "imagefolder", "data_dir": str(site.out / "s_1024")}):
        photos = datasets.load_dataset(**arguments, split="train", cache_dir=str(tmp_path / "cache"))
        assert [(row["mapillary_image_id"], row["image"].width) for row in photos] == [(id, 256) for id in "123"]
