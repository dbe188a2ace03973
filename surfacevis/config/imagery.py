"""Where photos come from, and how politely."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from surfacevis.config.schema import Number, Schema, Url

Size = Literal["256", "1024", "2048", "original"]
Share = Annotated[Number, Field(ge=0.3, le=1)]
Offset = Annotated[Number, Field(ge=-2e9, le=2e9)]

# Each source is the module `imagery/NAME.py`. The settings beside its name decide which photos it has.
SOURCES = {
    "mapillary": ["tile_set"],
    "panoramax": ["panoramax_url"],
    "folder": ["path", "creator", "licence"],
}
if TYPE_CHECKING:
    SourceName = str
else:
    SourceName = Literal[*SOURCES]

ByPath = float | dict[str, float] | None


def _by_path(setting: ByPath) -> dict[PurePosixPath, float]:
    stated = setting if isinstance(setting, dict) else {}
    return {PurePosixPath(name.replace("\\", "/")): value for name, value in stated.items()}


def _value_for(setting: ByPath, file: str) -> float | None:
    """For a path in the folder of photos. The longest name that fits counts."""
    if not isinstance(setting, dict):
        return setting
    stated, path = _by_path(setting), PurePosixPath(file)
    return next((stated[name] for name in (path, *path.parents) if name in stated), None)


class Imagery(Schema):
    source: SourceName = "mapillary"
    """The service that has the photos, or `folder` for your own geotagged ones."""
    path: str | None = None
    """The folder of photos, for `source: folder`."""
    creator: str | None = None
    """Whom to credit for a folder's photos."""
    licence: str | None = None
    """The licence of a folder's photos, such as `CC-BY-4.0`."""
    anonymised: bool = False
    """Whether faces and number plates in a folder's photos are blurred already, so that a release need not do it."""
    every_m: Number = Field(10, ge=0.5, le=1000)
    """Metres between the frames that are taken from a folder's videos."""
    clock_offset_s: Offset | dict[str, Offset] | None = None
    """The camera's clock minus the GPS track's, which is UTC: 7230 for a camera on UTC+2 that is 30 s fast. By
    subfolder or file: `{june: 7230, november: 3600}`."""
    focus_bottom: Share | dict[str, Share] | None = None
    """Where the focus area of a folder's photos ends, as a share of their height: 0.8 keeps it above a bonnet that
    fills the lowest fifth. By subfolder or file: `{car: 0.8, bike: 1}`. Default: found for each ride."""
    tile_set: Literal["mly1_public", "mly1_computed_public"] = "mly1_public"
    """Mapillary's positions: as uploaded, or as corrected by 3D reconstruction, which can be further off."""
    tiles_url: Url = "https://tiles.mapillary.com"
    """Mapillary's tile server, or a proxy of it."""
    graph_url: Url = "https://graph.mapillary.com"
    """Mapillary's look-up server, or a proxy of it."""
    panoramax_url: Url = "https://api.panoramax.xyz/api"
    """The Panoramax catalogue, or one instance's API."""
    tiles_per_minute: Number = Field(40, gt=0)
    """The pace of tile requests."""
    tiles_per_day: PositiveInt = 4000
    """Tile requests in any 24 hours, retries included. When they are spent, a run exits with 75."""
    connections: int = Field(10, ge=1, le=64)
    """Requests at once. Tiles use five at most, and Panoramax four."""
    timeout_s: Number = Field(20, gt=0, le=3600)
    """How long a server may stay silent before the request is tried again."""
    retry_wait_s: Number = Field(0.1, ge=0, le=600)
    """The wait after a failed request. It doubles with each of the ten tries, up to 20 times this."""
    block_hours: Number = Field(24, ge=0, le=720)
    """How long to leave a host alone after it has blocked this address."""
    max_gone_in_a_row: PositiveInt = 20
    """When this many photos in a row seem deleted, the service is taken to be at fault, and a run exits with 75."""

    @model_validator(mode="after")
    def _folder_has_a_path(self) -> Self:
        if self.source == "folder" and not self.path:
            raise ValueError("`source: folder` needs `path:`, the folder of photos")
        if self.source != "folder" and self.focus_bottom is not None:
            raise ValueError("`focus_bottom` is for your own photos, with `source: folder`. Remove it")
        return self

    def paths_named_by(self, setting: str) -> list[PurePosixPath]:
        return list(_by_path(getattr(self, setting)))

    def focus_bottom_for(self, file: str) -> float | None:
        return _value_for(self.focus_bottom, file)

    def clock_offset_for(self, file: str) -> float | None:
        return _value_for(self.clock_offset_s, file)

    @property
    def identity(self) -> dict[str, object]:
        """The settings that decide which photos there are. Pace, budget and proxies make no step stale."""
        identity = {name: getattr(self, name) for name in ["source", *SOURCES[self.source]]}
        for name in ("every_m", "clock_offset_s", "focus_bottom") if self.source == "folder" else ():
            if getattr(self, name) != Imagery.model_fields[name].default:
                identity[name] = getattr(self, name)
        return identity
