"""Where photos come from, and the limits on requests."""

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
    """The setting's value for a file in the folder of photos. The most specific path wins."""
    if not isinstance(setting, dict):
        return setting
    stated, path = _by_path(setting), PurePosixPath(file)
    return next((stated[name] for name in (path, *path.parents) if name in stated), None)


class Imagery(Schema):
    source: SourceName = "mapillary"
    """Where photos come from. `folder` means your own geotagged photos or videos."""
    path: str | None = None
    """The folder of photos, for `source: folder`."""
    creator: str | None = None
    """The name to credit for your own photos."""
    licence: str | None = None
    """The licence of your own photos, such as `CC-BY-4.0`."""
    anonymised: bool = False
    """Set to `true` if faces and number plates in your own photos are already blurred. surfacevis then does not blur
    them."""
    every_m: Number = Field(10, ge=0.5, le=1000)
    """Take one frame from your videos every this many metres."""
    clock_offset_s: Offset | dict[str, Offset] | None = None
    """The camera's time minus the GPS track's time (UTC), in seconds. For a camera on UTC+2 that is 30 s fast, it is
    7230. It can be set by subfolder or file: `{june: 7230, november: 3600}`."""
    focus_bottom: Share | dict[str, Share] | None = None
    """Where the focus area of your own photos ends, as a share of the height from the top. Use 0.8 if a bonnet fills
    the lowest fifth. It can be set by subfolder or file: `{car: 0.8, bike: 1}`. Default: detected for each ride."""
    tile_set: Literal["mly1_public", "mly1_computed_public"] = "mly1_public"
    """Which Mapillary positions to use. `mly1_public`: as uploaded. `mly1_computed_public`: from 3D reconstruction,
    which can be further from the road."""
    tiles_url: Url = "https://tiles.mapillary.com"
    """Mapillary's tile server, or a proxy of it."""
    graph_url: Url = "https://graph.mapillary.com"
    """Mapillary's Graph API server, or a proxy of it."""
    panoramax_url: Url = "https://api.panoramax.xyz/api"
    """The Panoramax catalogue, or one instance's API."""
    tiles_per_minute: Number = Field(40, gt=0)
    """The most tile requests in a minute."""
    tiles_per_day: PositiveInt = 4000
    """The most tile requests in any 24 hours, including retries. At this limit, a run exits with code 75."""
    connections: int = Field(10, ge=1, le=64)
    """The most requests at the same time. Tiles use at most five, and Panoramax at most four."""
    timeout_s: Number = Field(20, gt=0, le=3600)
    """How many seconds to wait for a silent server before trying again."""
    retry_wait_s: Number = Field(0.1, ge=0, le=600)
    """The seconds to wait after a failed request. The wait doubles with each of the ten tries, up to 20 times this
    value."""
    block_hours: Number = Field(24, ge=0, le=720)
    """How many hours to send no requests after a service has blocked your IP address."""
    max_gone_in_a_row: PositiveInt = 20
    """If this many photos in a row appear deleted, the run assumes that the service has a fault, and exits with code
    75."""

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
        """The settings that decide which photos exist. Changing request limits or proxies must not repeat a step."""
        identity = {name: getattr(self, name) for name in ["source", *SOURCES[self.source]]}
        for name in ("every_m", "clock_offset_s", "focus_bottom") if self.source == "folder" else ():
            if getattr(self, name) != Imagery.model_fields[name].default:
                identity[name] = getattr(self, name)
        return identity
