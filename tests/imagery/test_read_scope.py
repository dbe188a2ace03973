"""To a Mapillary token without the READ scope, every photo looks deleted."""

import pytest

from surfacevis.errors import UserError
from surfacevis.imagery.mapillary import SAMPLE_PHOTOS
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from tests.stand_ins.mapillary import graph_error
from tests.stand_ins.service import as_json


@pytest.mark.parametrize(
    "answer",
    [None, as_json({"id": "1"}), graph_error(403, 10, "No permission")],
    ids=["as deleted", "without fields", "outright"],
)
def test_doctor_names_the_scope_and_no_photo_is_written_off(server, site, ids, answer):
    server.has_read_scope, server.intercept = False, lambda request: answer
    with pytest.raises(UserError, match="READ scope"):
        check(site())
    with pytest.raises(UserError, match="READ scope"):
        PhotoStore(site()).download(ids[:3], "256")
    server.has_read_scope, server.intercept = True, lambda request: None
    assert PhotoStore(site()).download(ids[:3], "256")["path"].all()


@pytest.mark.parametrize("proof", ["a sample photo", "a stored photo"])
def test_a_deleted_photo_is_written_off_once_the_token_has_read_another(server, site, ids, proof):
    server.deleted = {ids[1], *SAMPLE_PHOTOS[:-1]}
    if proof == "a stored photo":
        server.deleted.add(SAMPLE_PHOTOS[-1])
        PhotoStore(site()).download(ids[:1], "256")
    assert PhotoStore(site()).download(ids[1:2], "256")["reason"].tolist() == ["deleted from Mapillary"]
