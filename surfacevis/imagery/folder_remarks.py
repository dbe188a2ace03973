"""Telling the user which of a folder's files were left out, why, and what to do about it."""

from surfacevis.imagery.cameras import geotagging, video
from surfacevis.imagery.positions import EXPECTED
from surfacevis.text import count, some_of

NOTES_SHOWN = 20
ADVICE = {
    "GoPro .360 file": "Export them as equirectangular MP4 with GoPro Player.",
    "Insta360 file": "Export them as MP4 or JPEG with Insta360 Studio.",
    "DJI .osv file": "Export them as MP4 with DJI Studio.",
    "video that is not MP4 or MOV": "Convert each: ffmpeg -i IN -c:v copy OUT.mp4",
    "raw photo": "Export them as JPEG, with their metadata.",
    "AVIF or JPEG XL photo": "Convert them to JPEG, with their metadata.",
    "track that is not GPX or NMEA": "Export them as GPX, from the device's app or with GPSBabel.",
    "no position": f"Add the ride's GPX or NMEA track, or a CSV with the columns {EXPECTED}.",
    geotagging.NO_POSITION: "Add the ride's GPX or NMEA track.",
    geotagging.NO_TIME: "Without a time, they cannot be placed on a track. Use the camera's original files.",
    geotagging.NO_CLOCK: "To place them on a track, put the start time in the file name, as in 20240531_143000.mp4.",
    video.CUT_OFF: "If the battery ran out, the camera may repair the file when the card is put back.",
}


def remarks(notes: list[str], left_out: dict[str, list[str]]) -> list[str]:
    lines = notes[:NOTES_SHOWN]
    if len(notes) > NOTES_SHOWN:
        lines.append(f"Not shown: {count(len(notes) - NOTES_SHOWN, 'more note')}.")
    lines += [f"Left out ({why}): {some_of(names)}. {ADVICE.get(why, '')}".strip() for why, names in left_out.items()]
    return [line.encode(errors="replace").decode() for line in lines]
