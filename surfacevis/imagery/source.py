"""The interface of a photo source. The tile and photo stores handle caching, resuming and sharing."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from surfacevis.retry import TransientError

if TYPE_CHECKING:
    import pandas as pd

REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())
PHOTO_COLUMNS = pa.schema(
    {
        "image_id": pa.string(),
        "sequence_id": REPEATED_TEXT,
        "captured_at": pa.int64(),
        "compass_angle": pa.float64(),
        "is_pano": pa.bool_(),
        "creator_id": REPEATED_TEXT,
        "lon": pa.float64(),
        "lat": pa.float64(),
    }
)


@dataclass(frozen=True)
class TileContent:
    photos: pa.Table = field(default_factory=PHOTO_COLUMNS.empty_table)
    """`PHOTO_COLUMNS`. The store drops and counts rows without an id or a position, and repeats."""
    not_found: bool = False
    """The answer was 404, which means an empty tile only if the address is right."""


@dataclass(frozen=True)
class Link:
    """A picture's address, which may expire, and its credit."""

    url: str
    creator: str | None
    licence: str | None
    page_url: str | None
    width: int | None = None
    """What to scale it down to, if the source lacks the size that was asked for."""
    revision: str | None = None
    """Changes whenever the picture may have, if the source can tell."""


class GoneError(Exception):
    """A photo is permanently unavailable. The message is the `reason` of the `downloads` table."""


class FaultError(TransientError):
    """A request failed, and may work when repeated. The message never contains a URL, which may hold a token."""


class ImageSource(Protocol):
    """A module `imagery/NAME.py` with a class `Source(workspace)` that inherits from this is the source NAME.

    Creating one makes no request and needs no token. Its methods are called from several threads at once.
    """

    title: str
    """Its name in messages."""
    tiles_key: str
    photos_key: str
    """The stores' folder names. They differ whenever the tiles, or the photos that ids stand for, do."""
    address: str
    """Where tiles come from."""
    halt: threading.Event
    """While it is set, waiting threads give up and no request starts."""
    is_remote: bool = True

    def read_tile(self, tile: str) -> TileContent:
        """The photos of a zoom-14 tile. A failure raises; it never gives an empty tile."""

    def fetch_order(self, ids: Sequence[str]) -> list[str]:
        """The best order in which to fetch these photos."""
        return sorted(ids, key=short_hash)  # shuffled, so that one deleted sequence does not look like an outage

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        """Links for up to 50 photos, in one request. A photo that is missing from the result may still exist."""

    def locate_one(self, image_id: str, size: str) -> Link:
        """A new link. Raises `GoneError` if the source says that there is no such photo."""
        return self.fetch(image_id, size, None)[1]

    def fetch(self, image_id: str, size: str, link: Link | None) -> tuple[bytes, Link]:
        """A verified JPEG and its credit. Raises `GoneError`, or `FaultError` after the last retry."""

    def check(self) -> str:
        """A line for `doctor`, or else raises the error that a run would raise."""

    def page_url(self, image_id: str) -> str | None:
        """Where people can see the photo. Makes no request."""
        return None

    def listing(self) -> set[str] | None:
        """All tiles with photos, if that is known without a request."""
        return None

    def all_photos(self) -> "pd.DataFrame | None":
        """The `PHOTO_COLUMNS` of every photo, if they are known without a request."""
        return None

    def rides(self) -> list[list[str]]:
        """The ids of each run of photos from one camera in one mounting, if the photos are local."""
        return []

    def stated_focus_bottom(self, image_id: str) -> float | None:
        """Where the settings say that this photo's focus area ends."""
        return None

    def dropped(self) -> dict[str, int]:
        """How many photos belong to no tile, by reason."""
        return {}

    def tile_stamp(self, tile: str) -> str | None:
        """Changes with a tile's photos, if that is known without a request."""
        return None

    def stated_credit(self) -> dict[str, str]:
        """The `creator` and `licence` that the settings give, which hold for stored photos too."""
        return {}


def short_hash(content: str | bytes) -> str:
    encoded = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(encoded).hexdigest()[:12]
