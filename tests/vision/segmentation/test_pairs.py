import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surfacevis.errors import UserError
from surfacevis.vision.segmentation.pairs import hold_out, read_pairs, read_split
from tests.vision.generated import write_pairs

PICTURE = np.zeros((1, 4, 3), np.uint8)


@pytest.mark.parametrize(
    "mask",
    [
        np.array([[0, 0, 255, 255]], np.uint8),
        np.array([[0, 127, 128, 255]], np.uint8),
        np.array([[0, 0, 1, 1]], np.uint8),
        np.array([[1, 3, 4, 5]], np.uint8),
        np.array([[0, 0, 65535, 65535]], np.uint16),
        np.array([[[0, 0, 0], [0, 0, 0], [0, 0, 255], [200, 0, 0]]], np.uint8),
        np.array([[[255, 255, 255, 0], [0, 0, 0, 255], [255, 0, 0, 255], [255, 0, 0, 255]]], np.uint8),
    ],
    ids=["plain", "soft", "ones", "bit flags", "16 bit", "colour", "transparent"],
)
def test_masks_as_people_save_them_read_alike(tmp_path, mask):
    write_pairs(tmp_path, [(PICTURE, mask)])
    assert read_pairs(tmp_path / "images", tmp_path / "masks")[0].mask.tolist() == [[False, False, True, True]]


def test_each_bad_pair_is_named_and_the_rest_are_read(tmp_path):
    write_pairs(tmp_path, [(PICTURE, np.ones((1, 4), bool))] * 3 + [(PICTURE, np.ones((2, 2), bool))])
    (tmp_path / "images/01.png").write_text("broken")
    (tmp_path / "masks/02.png").unlink()
    Image.fromarray(PICTURE).save(tmp_path / "images/00.webp")
    skipped = []
    assert [pair.name for pair in read_pairs(tmp_path / "images", tmp_path / "masks", skipped=skipped)] == ["00"]
    reasons = ["same name", "Cannot read", "has no mask", "is 2 × 2 pixels, but its picture is 4 × 1"]
    assert all(reason in message for reason, message in zip(reasons, skipped, strict=True))


def test_no_usable_pair_is_an_error(tmp_path):
    write_pairs(tmp_path, [(PICTURE, np.ones((2, 2), bool))])
    with pytest.raises(UserError, match="same size"):
        read_pairs(tmp_path / "images", tmp_path / "masks")


@pytest.mark.parametrize(("values", "bytes_held"), [([0, 0, 255, 255], 48), ([0, 1, 2, 4], 60)], ids=["one", "several"])
def test_memory_limit_counts_side_classes_and_validation_pictures(tmp_path, monkeypatch, values, bytes_held):
    write_pairs(tmp_path, [(PICTURE, np.array([values], np.uint8))] * 3)
    (tmp_path / "val").mkdir()
    (tmp_path / "images/02.png").rename(tmp_path / "val/02.png")
    folders = [tmp_path / name for name in ("images", "masks", "val")]
    limit = "surfacevis.vision.segmentation.pairs.MAX_GIGABYTES"
    monkeypatch.setattr(limit, (bytes_held + 0.5) / 1e9)
    assert [len(pairs) for pairs in read_split(*folders)] == [2, 1]
    monkeypatch.setattr(limit, (bytes_held - 0.5) / 1e9)
    with pytest.raises(UserError, match="GB of memory"):
        read_split(*folders)


@given(st.integers(1, 2000), st.floats(0, 0.5))
def test_holding_out_splits_in_few_runs_and_leaves_something_to_train_on(count, share):
    training, held = hold_out(range(count), share)
    assert training and sorted(training + held) == list(range(count))
    assert len(held) == pytest.approx(count * share, abs=count / 40 + 10)
    assert (np.diff(held) > 1).sum() < 20


def paletted(indices, colours):
    mask = Image.fromarray(np.array([indices], np.uint8))
    mask.putpalette([channel for index in range(256) for channel in colours.get(index, (9, 9, 9))])
    return mask


def grey(*values):
    return Image.fromarray(np.array([values], np.uint8))


BLACK, WHITE = (0, 0, 0), (255, 255, 255)


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ([grey(0, 0, 255, 255), grey(0, 1, 1, 0)], ["0011", "0110"]),
        ([grey(0, 255, 1, 1), grey(0, 255, 0, 0)], ["0011", "0000"]),
        ([grey(0, 1, 2, 4), grey(0, 1, 1, 0)], ["0001", "0000"]),
        ([paletted([0, 255, 1, 1], {0: BLACK, 1: (128, 0, 0), 255: (224, 224, 192)})], ["0011"]),
        ([paletted([0, 255, 0, 0], {0: BLACK, 255: (224, 224, 192)})], ["0000"]),
        ([paletted([0, 0, 1, 1], {0: (68, 1, 84), 1: (0, 0, 60)})], ["0011"]),
        ([paletted([0, 255, 1, 1], {0: BLACK, 1: WHITE, 255: (128, 128, 128)})], ["0011"]),
        ([paletted([1, 1, 0, 0], {0: WHITE, 1: BLACK})], ["0011"]),
        ([paletted([0, 0, 255, 255], {0: BLACK, 255: WHITE})], ["0011"]),
    ],
    ids=["mixed", "ignore", "classes", "palette", "only a rim", "coloured ground", "grey rim", "reordered", "ramp"],
)
def test_masks_are_read_by_their_values(tmp_path, masks, expected):
    write_pairs(tmp_path, [(PICTURE, np.zeros((1, 4), bool))] * len(masks))
    for number, mask in enumerate(masks):
        mask.save(tmp_path / f"masks/{number:02d}.png")
    pairs = read_pairs(tmp_path / "images", tmp_path / "masks")
    assert ["".join(map(str, pair.mask[0].astype(int))) for pair in pairs] == expected
