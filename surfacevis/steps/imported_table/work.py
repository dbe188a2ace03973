from pathlib import Path

from surfacevis.annotation.ledger import Ledger
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.files import remove
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.tiles import tile_table


def run(job: Job, ledger: Ledger, name: str) -> Outcome:
    """Make the job's table `name` from the one that was imported into `ledger`."""
    rows = ledger.table_rows(name)
    table = rows.drop_duplicates("tile" if name == "tiles" else "image_id").sort_values("tile", kind="stable")
    if name == "tiles":
        output = tables.write(
            job, name, tile_table(list(table["tile"]), list(table["images"]), ["imported"] * len(table))
        )
    elif name == "images":
        by_tile = {str(tile): photos for tile, photos in table.groupby("tile")}
        files: dict[str, tuple[Path, int, list[str]]] = {
            tile: (tables.write(job, "imported-images", photos, tile), len(photos), [])
            for tile, photos in by_tile.items()
        }
        output = tables.write_image_files(job, files)
    else:
        remove(job.folder / name)
        output = tables.write(job, name, table, "imported")
    return Outcome(
        len(table),
        "tiles" if name == "tiles" else "photos",
        {"repeated": len(rows) - len(table)},
        ["Imported."],
        [output],
    )
