"""Fuzz one parser of camera files with Atheris, from generated samples: python -m scripts.fuzz_cameras gpmf

Needs `pip install atheris`. An input fails if it raises anything but a refusal, or takes 5 s.
Whatever points it gives go on through the cleaning of tracks, whose promises are checked.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import click
import numpy as np

with atheris.instrument_imports(include=["surfacevis.imagery.cameras", "gpxpy", "pynmea2"]):
    from surfacevis.imagery.cameras import telemetry, track, track_files, video, xmp
    from surfacevis.imagery.cameras.cache import Cache
    from surfacevis.imagery.cameras.decoding import FrameAddress, FrameExtractor
    from surfacevis.imagery.cameras.geotagging import Geotagger

from surfacevis.config.imagery import Imagery
from tests.imagery import recordings

ROUTE = recordings.route([10] * 8)
VIDEO = Path(tempfile.mkdtemp(prefix="surfacevis-fuzz-")) / "video.mp4"


def _check(points: list) -> None:
    for stretch in track.unbroken_tracks(points):
        assert (np.diff(stretch.seconds) > 0).all()
        lon, lat = stretch.positions(stretch.seconds)
        assert (abs(lon) <= 180).all() and (abs(lat) <= 90).all()
        stretch.headings(stretch.seconds)


def gpmf(data: bytes) -> None:
    _check([fix[:3] for fix in telemetry.gpmf_fixes(data, 0, 1)])


def camm(data: bytes) -> None:
    _check([(second, *fix[1:3]) for second, fix in enumerate(telemetry.camm_fixes(data, 0, recordings.START))])


def gpx(data: bytes) -> None:
    with suppress(track_files.NotATrackError):
        _check(track_files.gpx_points(data.decode("ascii", "ignore")))


def nmea(data: bytes) -> None:
    with suppress(track_files.NotATrackError):
        _check(track_files.nmea_points(data.decode("ascii", "ignore")))


def xmp_packet(data: bytes) -> None:
    json.dumps(xmp.xmp_facts(data), allow_nan=False)


def mp4(data: bytes) -> None:
    """FFmpeg does the parsing. This tries what we make of its results."""
    VIDEO.write_bytes(data)
    with suppress(video.UnreadableVideoError):
        geotagger = Geotagger(VIDEO.parent, [], Imagery(), Cache(VIDEO.parent / "cache"), {})
        geotagger.cache.remove_unused()
        for clip in geotagger.clips([(VIDEO.name, 0, 0)]):
            for frame in (clip.frames or [])[:2]:
                FrameExtractor().jpeg(FrameAddress(VIDEO, frame.key_pts, frame.pts), 256)


def _small_video(packets: list[bytes], **options: str) -> bytes:
    pictures = recordings.numbered_pictures(6, (32, 16))
    return recordings.save_video(VIDEO, pictures, packets=packets, fps=2, key_every=3, options=options).read_bytes()


TARGETS = {
    "mp4": (
        mp4,
        [
            _small_video([recordings.camm_packet(point) for point in ROUTE]),
            _small_video([recordings.gps5_packet([point]) for point in ROUTE], bf="0"),
        ],
    ),
    "xmp": (xmp_packet, [recordings.xmp("50,0.6N", "8,0,39.6W"), recordings.xmp("+50.01", "-8.011")]),
    "gpmf": (gpmf, [recordings.gps5_packet(ROUTE), recordings.gps9_packet(ROUTE)]),
    "camm": (camm, [b"".join(map(recordings.camm_packet, ROUTE)), recordings.camm_position_packet(ROUTE[0])]),
    "gpx": (gpx, [recordings.gpx(ROUTE).encode()]),
    "nmea": (nmea, [recordings.nmea(ROUTE).encode(), recordings.nmea(ROUTE, checksums=False).encode()]),
}


@click.command(help=__doc__)
@click.argument("parser", type=click.Choice(list(TARGETS)))
@click.option("--minutes", default=10.0, show_default=True)
def main(parser: str, minutes: float) -> None:
    target, samples = TARGETS[parser]
    corpus = Path(tempfile.mkdtemp(prefix=f"surfacevis-fuzz-{parser}-"))
    for number, sample in enumerate(samples):
        (corpus / str(number)).write_bytes(sample)
    limits = [f"-max_total_time={round(minutes * 60)}", "-timeout=5", "-rss_limit_mb=8192"]  # Atheris itself grows
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}/", *limits], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
