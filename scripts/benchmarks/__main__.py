"""Time every row beside its peer, at two sizes ten times apart, and print a Markdown table."""

import os
import tempfile
import time
from importlib import import_module
from itertools import product
from pathlib import Path

import click

from scripts.benchmarks.harness import QUICK, Row, Timing

MODULES = ["import_roads", "choose_tiles", "decode_tiles", "intersect", "select_photos", "download", "commands"]
MODULES += ["video", "labels", "pages", "models", "label_studio", "country"]
HEADER = ["Work", "Size", "Python call", "Whole command", "Peers, and our ratio"]


def _cell(timing: Timing | None, cpu: bool = False) -> str:
    if not timing:
        return ""
    return f"{timing.seconds:.3g} s{f' ({timing.cpu_seconds:.3g} s of CPU)' * cpu}, {timing.peak_mb:,.0f} MB"


def _line(row: Row, cpu: bool) -> str:
    ours = row.ours or row.command
    peers = []
    for name, peer in row.peers.items():
        assert ours
        by_cpu = f" (by CPU time {peer.cpu_seconds / max(ours.cpu_seconds, 0.01):.1f}×)" if cpu else ""
        peers.append(f"{name} {_cell(peer)}: **{peer.seconds / ours.seconds:.1f}×**{by_cpu}")
    cells = [row.work, row.size, _cell(row.ours, cpu), _cell(row.command, cpu)]
    cells.append("; ".join(filter(None, [*peers, row.note])))
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("modules", nargs=-1, type=click.Choice(MODULES))
@click.option("--scale", "scales", type=click.Choice([1, 10]), multiple=True, help="Only the small or the large size.")
@click.option("--cpu", is_flag=True, help="Add CPU times, for a machine that is busy with other work.")
@click.option("--quick", is_flag=True, help="Measure once, and leave out the rows and peers that take minutes.")
def main(modules: tuple[str, ...], scales: tuple[int, ...], cpu: bool, quick: bool) -> None:
    if quick:
        os.environ[QUICK] = "1"
    os.environ["SURFACEVIS_TEST_POSTGIS"] = "local"  # a container would have other cores and another disk
    click.echo(f"| {' | '.join(HEADER)} |\n|{' --- |' * len(HEADER)}")
    # Nothing is deleted until the end: ext4 can be slow to make files just after many were deleted.
    with tempfile.TemporaryDirectory(prefix="surfacevis-benchmark-") as scratch:
        for name, scale in product(modules or MODULES, scales or (1, 10)):
            (folder := Path(scratch, f"{name}-{scale}")).mkdir()
            start = time.monotonic()
            for row in import_module(f"scripts.benchmarks.{name}").rows(folder, scale):
                click.echo(_line(row, cpu))
            click.echo(f"{name}, at scale {scale}, took {time.monotonic() - start:.0f} s", err=True)


if __name__ == "__main__":
    main()
