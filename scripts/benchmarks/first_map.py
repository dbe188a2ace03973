"""Time `init` and `map-roads` on 2,000 photos with no label, and count the ways that come out right.

    SURFACEVIS_TEST_DATA=DIR python -m scripts.benchmarks.first_map FOLDER

The extract and the photos are real, but the rides are generated: each way gets photos of the type that its tag names,
or of a random one. There are fewer than 2,000 street photos, so they repeat, each time as a file of its own.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import geopandas
import numpy as np
import osmium
import pandas as pd
import shapely

from scripts.benchmarks.harness import real_data
from surfacevis.config.classes import Classes

PHOTOS, DEGREES_A_PHOTO = 2000, 1e-4
EXTRACT = "street/osm/berlin-miraustr.osm.pbf"


def pictures() -> dict[str, list[Path]]:
    street = real_data() / "street"
    rows = pd.read_csv(street / "photos/labels.csv").query("view == 'street'")
    kinds = rows["surface"].replace("paving_stones_or_sett", "paving_stones")
    found = {kind: [street / "photos" / name for name in files] for kind, files in rows["file"].groupby(kinds)}
    return {kind: found[kind] for kind in ("asphalt", "paving_stones", "unpaved")}


def ride(folder: Path) -> dict[int, str]:
    """Writes the photos and their positions. Returns each way's true type."""
    rng, stock, truth, rows = np.random.default_rng(0), pictures(), {}, list[tuple]()
    folder.mkdir(parents=True)
    for way in osmium.FileProcessor(real_data() / EXTRACT).with_locations():
        if not way.is_way() or way.tags.get("highway") not in ("residential", "service", "track"):
            continue
        line = shapely.LineString([(node.lon, node.lat) for node in way.nodes])
        kind = Classes().clean_surface(way.tags.get("surface", "")) or str(rng.choice(list(stock)))
        if kind not in stock or line.length < 8 * DEGREES_A_PHOTO or len(rows) == PHOTOS:
            continue
        truth[way.id], first = kind, rng.integers(len(stock[kind]))
        for step, along in enumerate(np.arange(0, line.length, DEGREES_A_PHOTO)[: min(20, PHOTOS - len(rows))]):
            name, point = f"{len(rows)}.jpg", line.interpolate(along)
            source = stock[kind][(first + step) % len(stock[kind])]
            (folder / name).write_bytes(source.read_bytes() + name.encode())
            rows.append((name, point.x, point.y, way.id, pd.Timestamp(2025, 6, 1) + pd.Timedelta(seconds=len(rows))))
    pd.DataFrame(rows, columns=["file", "lon", "lat", "sequence_id", "captured_at"]).to_csv(
        folder / "positions.csv", index=False
    )
    return truth


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    truth, started = ride(root / "photos"), time.monotonic()
    for command in (["init", real_data() / EXTRACT, "--photos", root / "photos"], ["map-roads", "-o", root / "m.gpkg"]):
        subprocess.run([sys.executable, "-m", "surfacevis", "-C", root, *command], check=True)
    times = os.times()
    print(f"{time.monotonic() - started:.0f} s; CPU {times.children_user + times.children_system:.0f} s")
    said = geopandas.read_file(root / "m.gpkg", layer="ways").set_index("way_id")["surface_type"].reindex(list(truth))
    print(f"{len(truth)} ways ridden, {said.count()} answered, {(said == pd.Series(truth)).sum()} right")


if __name__ == "__main__":
    main()
