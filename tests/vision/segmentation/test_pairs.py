import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surfacevis.errors import UserError
from surfacevis.vision.segmentation.pairs import hold_out, read_pairs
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


@given(st.integers(1, 2000), st.floats(0, 0.5))
def test_holding_out_splits_in_few_runs_and_leaves_something_to_train_on(count, share):
    training, held = hold_out(range(count), share)
    assert training and sorted(training + held) == list(range(count))
    assert len(held) == pytest.approx(count * share, abs=count / 40 + 10)
    assert (np.diff(held) > 1).sum() < 20
