"""Which photos may be drawn at all, and why the others may not."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from surfacevis import geo
from surfacevis.config.version import Photos
from surfacevis.sampling.columns import TextSet, encode, per_row

# Cameras whose clock was never set start at 1970, 1980 or New Year 2000.
EARLIEST_PLAUSIBLE = date(2001, 1, 1)
_AREA_LOCK = threading.Lock()  # a prepared shape is not safe in two threads at once


@dataclass(frozen=True)
class Eligibility:
    photos: Photos
    areas: list[shapely.Geometry] = field(default_factory=list)
    """A photo must lie in each."""
    test_tiles: TextSet = field(default_factory=TextSet)
    test_sequences: TextSet = field(default_factory=TextSet)
    held_out_tiles: TextSet = field(default_factory=TextSet)
    held_out_sequences: TextSet = field(default_factory=TextSet)
    excluded: dict[str, TextSet] = field(default_factory=dict)
    """Reason → photo ids."""

    @property
    def columns(self) -> set[str]:
        needed = {"image_id", "sequence_id", "tile", "is_pano", "highway"}
        return needed | ({"lon", "lat"} if self.areas else set()) | ({"captured_at"} if self._timed else set())

    @property
    def _timed(self) -> bool:
        return any((self.photos.since, self.photos.until, self.photos.months, self.photos.hours))

    def drop_reasons(self, table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
        """Each reason to drop photos, with the rows that it applies to."""
        for area in self.areas:
            yield "outside the area", outside(area, table["lon"].to_numpy(), table["lat"].to_numpy())
        if self.test_tiles:
            yield "in a tile of a test city", self.test_tiles.holds(table["tile"])
        if self.test_sequences:
            yield "in a sequence seen in a test city", self.test_sequences.holds(table["sequence_id"])
        if self.held_out_sequences:
            crossing = self.held_out_sequences.holds(table["sequence_id"]) & ~self.held_out_tiles.holds(table["tile"])
            yield "in a sequence seen in the held-out tiles", crossing
        if not self.photos.panoramas:
            yield "panoramas", table["is_pano"].fill_null(False).to_numpy()
        if self.photos.exclude_highways and "highway" in table.column_names:
            yield (
                f"on {' or '.join(self.photos.exclude_highways)}",
                is_among(table["highway"], self.photos.exclude_highways),
            )
        if self._timed:
            yield from self._time_drop_reasons(table)
        for reason, ids in self.excluded.items():
            if ids:
                yield reason, ids.holds(table["image_id"])

    def _time_drop_reasons(self, table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
        rules = self.photos
        taken = table["captured_at"].fill_null(0).to_numpy()
        tomorrow = datetime.now(UTC).date() + timedelta(days=2)
        wrong_clock = (taken < _milliseconds(EARLIEST_PLAUSIBLE)) | (taken >= _milliseconds(tomorrow))
        yield "with no time or a wrong camera clock", wrong_clock
        if rules.since:
            yield f"taken before {rules.since}", taken < _milliseconds(rules.since)
        if rules.until:
            yield f"taken after {rules.until}", taken >= _milliseconds(rules.until) + 86_400_000
        if rules.months or rules.hours:
            local = _local_times(np.where(wrong_clock, 0, taken), table["tile"])
            if rules.months:
                yield "taken in other months", ~np.isin(local.month, rules.months)
            if rules.hours:
                start, end = rules.hours
                yield "taken at other hours", (local.hour - start) % 24 >= ((end - start) % 24 or 24)


def is_among(column: pa.ChunkedArray, wanted: list[str]) -> np.ndarray:
    values, positions = encode(column)
    return per_row([value in wanted for value in values.to_pylist()], positions, False)


def outside(area: shapely.Geometry, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """A photo whose position is unknown is not outside."""
    known = ~np.isnan(lon)
    if not known.any():
        return known
    with _AREA_LOCK:
        if area.covers(shapely.box(np.nanmin(lon), np.nanmin(lat), np.nanmax(lon), np.nanmax(lat))):
            return np.zeros(len(lon), bool)
        return known & ~shapely.intersects_xy(area, lon, lat)


def _milliseconds(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp() * 1000)


def _local_times(taken: np.ndarray, tile_column: pa.ChunkedArray) -> pd.DatetimeIndex:
    tiles, positions = encode(tile_column)
    x, y = geo.tile_numbers(tiles.to_pylist())
    zone_of_tile, zones = pd.factorize(pd.Series(map(geo.time_zone, *geo.lon_lat(x + 0.5, y + 0.5)), dtype=object))
    zone_of_row = per_row(zone_of_tile, positions, -1)
    local = taken.astype("datetime64[ms]")
    for number, zone in enumerate(zones):
        rows = zone_of_row == number
        local[rows] = pd.DatetimeIndex(local[rows], tz="UTC").tz_convert(zone).tz_localize(None)
    return pd.DatetimeIndex(local)
