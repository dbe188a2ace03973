import errno
import io
import struct
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surfacevis.errors import SurfacevisError, TryLaterError, UserError
from surfacevis.imagery.photo_index import file_name
from surfacevis.imagery.photos import PhotoStore
from tests.imagery.world import jpeg, make_workspace, some_photos
from tests.stand_ins.mapillary import SIZES, graph_error
from tests.stand_ins.panoramax import LICENCES, Panoramax, as_uuid, licence_of
from tests.stand_ins.service import Response, as_json, generated_picture


def download(workspace, ids, size="1024"):
    return PhotoStore(workspace).download(ids, size).set_index("image_id")


def reasons(downloads):
    return downloads["reason"].dropna().to_dict()


def test_photos_are_looked_up_in_batches_and_fetched_at_once(server, site, ids):
    server.latency_s = 0.05
    workspace = site(connections=6)
    downloads = download(workspace, ids)
    assert [len(key.split(",")) for key in server.asked("lookup")] == [50, 10]
    assert 1 < server.most_at_once <= 6
    for image_id, row in downloads.iterrows():
        assert workspace.path(row["path"]).read_bytes() == generated_picture(image_id)
        assert (row["creator"], row["licence"]) == (server.creator(image_id), "CC-BY-SA-4.0")
        assert row["page_url"].endswith(f"pKey={image_id}")


def test_panoramax_photos_keep_their_own_licence_and_creator(tmp_path):
    photos = some_photos(30)
    ids = photos["image_id"].map(as_uuid).tolist()
    with Panoramax(photos.assign(image_id=ids)) as server:
        server.deleted = {ids[0]}
        downloads = download(make_workspace(tmp_path, server.settings()), ids)
    assert reasons(downloads) == {ids[0]: "deleted from Panoramax"}
    assert downloads["licence"].tolist()[1:] == list(map(licence_of, ids[1:]))
    assert set(downloads["licence"].dropna()) == set(LICENCES)
    assert downloads["creator"].tolist()[1:] == list(map(server.creator, ids[1:]))
    assert len(server.asked("lookup")) == 2


def test_deleted_photos_are_confirmed_singly_and_remembered(server, site, ids, monkeypatch):
    server.deleted = set(ids[:25])
    assert reasons(download(site(), ids)) == dict.fromkeys(ids[:25], "deleted from Mapillary")
    assert server.deleted <= set(server.asked("lookup"))
    server.log.clear()
    monkeypatch.delenv("MAPILLARY_TOKEN")
    assert len(reasons(download(site(), ids))) == 25
    assert not server.log


@pytest.mark.parametrize("count", [12, 60])
def test_all_photos_deleted_is_taken_for_a_fault_of_the_service(server, site, ids, count):
    server.deleted = set(ids)
    with pytest.raises(TryLaterError, match="max_gone_in_a_row"):
        download(site(), ids[:count])
    assert PhotoStore(site()).lookup(ids, "1024").empty
    assert len(reasons(download(site(max_gone_in_a_row=200), ids[:count]))) == count


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_a_token_refused_midway_writes_no_photo_off(server, site, ids, status):
    refusal = graph_error(status, 190, "Invalid OAuth access token")
    server.intercept = lambda request: refusal if request.kind == "lookup" and request is not server.log[0] else None
    with pytest.raises(UserError, match="refused the token"):
        download(site(), ids)
    assert len(server.asked("lookup")) == 2
    server.intercept = lambda request: None
    assert not reasons(download(site(), ids))
    assert sorted(server.asked("picture")) == ids


def test_403_with_code_4_is_a_rate_limit_to_wait_out(server, site, ids):
    limit = graph_error(403, 4, "Application request limit reached", is_transient=True)
    server.intercept = lambda request: limit if len(server.log) <= 7 else None
    assert not reasons(download(site(), ids[:5]))
    assert len(server.asked("lookup")) == 8


def test_a_rejected_field_stops_the_run(server, site, ids):
    server.intercept = lambda request: graph_error(400, 100, "Tried accessing nonexisting field")
    with pytest.raises(SurfacevisError, match="nonexisting field"):
        download(site(), ids)
    assert len(server.log) == 1


def test_a_wrong_look_up_address_writes_no_photo_off(server, site, ids):
    with pytest.raises(UserError, match="graph_url"):
        download(site(graph_url=f"{server.url}/wrong"), ids[:1])


@pytest.mark.parametrize("batch", [as_json({"data": []}), as_json({"data": [None, 3]}), as_json([]), "500"])
def test_photos_that_a_batch_lacks_are_asked_for_singly(server, site, ids, batch):
    server.intercept = lambda request: batch if "image_ids" in request.query else None
    assert not reasons(download(site(), ids[:5]))


def test_a_photo_that_fails_on_a_list_of_fields_still_comes_with_credit(server, site, ids):
    server.intercept = lambda request: (
        "500" if ids[0] in request.key and "," in request.query.get("fields", "") else None
    )
    assert download(site(), ids[:3])["creator"].tolist() == list(map(server.creator, ids[:3]))


def test_another_size_stands_in_for_a_missing_one(server, site, ids):
    server.picture = lambda _, size: jpeg(int(size), 40)
    server.missing_sizes = {ids[0]: {"1024"}, ids[1]: {"1024", "2048", "original"}, ids[2]: SIZES}
    workspace = site()
    downloads = download(workspace, ids[:3])
    widths = [Image.open(io.BytesIO(workspace.path(path).read_bytes())).width for path in downloads["path"][:2]]
    assert widths == [1024, 256]
    assert reasons(downloads) == {ids[2]: "no picture in any size"}


def test_an_expired_link_is_renewed_and_none_is_stored(server, site, ids, tmp_path):
    def intercept(request):
        server.link_lifetime_s = -1 if "image_ids" in request.query else 3600

    server.intercept = intercept
    assert not reasons(download(site(), ids[:5]))
    assert sum(request.status == 403 for request in server.log) == 5
    assert not any(b"signature" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def with_claimed_size(content, width, height):
    start = content.index(b"\xff\xc0") + 5
    return content[:start] + struct.pack(">HH", height, width) + content[start + 4 :]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (jpeg(640, 480)[:-400], "damaged picture"),
        (b"", "damaged picture"),
        (with_claimed_size(jpeg(), 13_100, 13_100), "over the limit"),
        (with_claimed_size(jpeg(), 60_000, 60_000), "over the limit"),
    ],
    ids=["truncated", "empty", "large", "huge"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_picture_that_is_not_whole_is_never_stored(server, site, ids, tmp_path, content, reason):
    server.picture = lambda image_id, size: content if image_id == ids[0] else generated_picture(image_id)
    assert reasons(download(site(), ids[:3]))[ids[0]].startswith(reason)
    assert len(list(tmp_path.rglob("*.jpg"))) == 2


def test_a_silent_server_is_asked_again(server, site, ids):
    server.stall_s = 60
    server.intercept = lambda request: "timeout" if len(server.log) == 2 else None
    assert not reasons(download(site(timeout_s=0.3), ids[:1]))


@pytest.mark.parametrize("failure", ["500", Response(503)])
def test_one_failing_photo_holds_up_two_runs_and_no_other_photo(server, site, ids, failure):
    server.intercept = lambda request: failure if (request.kind, request.key) == ("picture", ids[0]) else None
    for _ in range(2):
        with pytest.raises(TryLaterError, match=ids[0]):
            download(site(), ids[:5])
        assert len(PhotoStore(site()).lookup(ids, "1024")) == 4
    assert reasons(download(site(), ids[:5])) == {ids[0]: "Mapillary keeps failing on it"}


@pytest.mark.parametrize(("count", "runs"), [(2, 4), (25, 1)])
def test_an_outage_loses_no_photo(server, site, ids, count, runs):
    server.intercept = lambda request: "500" if request.kind == "picture" else None
    for _ in range(runs):
        with pytest.raises(TryLaterError, match="keeps failing"):
            download(site(), ids[:count])
    server.intercept = lambda request: None
    assert not reasons(download(site(), ids[:count]))


def test_a_photo_that_always_fails_alone_is_given_up_after_days(server, site, ids, monkeypatch):
    server.intercept = lambda request: "500" if request.kind == "picture" else None
    for _ in range(2):
        with pytest.raises(TryLaterError):
            download(site(), ids[:1])
    later = time.time() + 3 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert list(reasons(download(site(), ids[:1]))) == ids[:1]


def test_a_removed_or_shortened_file_is_fetched_again(server, site, ids):
    workspace = site()
    before = download(workspace, ids[:3])
    workspace.path(before["path"].iloc[0]).unlink()
    workspace.path(before["path"].iloc[1]).write_bytes(b"")
    server.log.clear()
    assert download(workspace, ids[:3]).equals(before)
    assert sorted(server.asked("picture")) == ids[:2]


def test_a_full_disk_leaves_no_half_photo_and_loses_no_credit(server, site, ids, tmp_path, monkeypatch):
    def half_write(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    download(site(), ids[:2])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", half_write)
        download(site(), ids[:5])
    assert len(list(tmp_path.rglob("*.jpg"))) == 2
    with next(tmp_path.rglob("index.jsonl")).open("a") as index:
        index.write('\n{"format": 1, "id": "10')
    assert download(site(), ids[:5])["creator"].tolist() == list(map(server.creator, ids[:5]))


@given(st.lists(st.text() | st.text("aA./\\_", max_size=3), unique=True))
def test_every_id_has_a_plain_file_name_of_its_own(ids):
    names = [file_name(image_id) for image_id in ids]
    assert len({name.lower() for name in names}) == len(ids)
    assert all(Path(name).name == name and name[0] != "." and "\\" not in name and len(name) < 110 for name in names)
