"""Time every row beside its peer, at two sizes ten times apart, and print a Markdown table."""

import os
import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from scripts.benchmarks.harness import QUICK, Row, Timing

MODULES = ["import_roads", "choose_tiles", "decode_tiles", "intersect", "select_photos", "download", "commands"]
MODULES += ["video", "labels", "pages", "models", "label_studio", "country"]
HEADER = ["Work", "Size", "Python call", "Whole command", "Peers, and our ratio"]


def _cell(timing: Timing | None) -> str:
    return f"{timing.seconds:.3g} s, {timing.peak_mb:,.0f} MB" if timing else ""


def _line(row: Row, cpu: bool) -> str:
    ours = row.ours or row.command
    peers = []
    for name, peer in row.peers.items():
        assert ours
        by_cpu = f" (by CPU time {peer.cpu_seconds / max(ours.cpu_seconds, 0.01):.1f}×)" if cpu else ""
        peers.append(f"{name} {_cell(peer)}: **{peer.seconds / ours.seconds:.1f}×**{by_cpu}")
    cells = [row.work, row.size, _cell(row.ours), _cell(row.command), "; ".join(filter(None, [*peers, row.note]))]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("modules", nargs=-1, type=click.Choice(MODULES))
@click.option("--scale", "scales", type=click.Choice([1, 10]), multiple=True, help="Only the small or the large size.")
@click.option("--cpu", is_flag=True, help="Add ratios of CPU time, for a machine that is busy with other work.")
@click.option("--quick", is_flag=True, help="Measure once, and leave out the rows and peers that take minutes.")
def main(modules: tuple[str, ...], scales: tuple[int, ...], cpu: bool, quick: bool) -> None:
    if quick:
        os.environ[QUICK] = "1"
    os.environ["SURFACEVIS_TEST_POSTGIS"] = "local"  # a container would have other cores and another disk
    click.echo(f"| {' | '.join(HEADER)} |\n|{' --- |' * len(HEADER)}")
    for name in modules or MODULES:
        for scale in scales or (1, 10):
            start = time.monotonic()
            with tempfile.TemporaryDirectory(prefix="surfacevis-benchmark-") as folder:
                for row in import_module(f"scripts.benchmarks.{name}").rows(Path(folder), scale):
                    click.echo(_line(row, cpu))
            click.echo(f"{name}, at scale {scale}, took {time.monotonic() - start:.0f} s", err=True)


if __name__ == "__main__":
    main()
