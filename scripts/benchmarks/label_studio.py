"""`labelstudio push` and `pull`, with a real Label Studio on the same cores. Most of the time is the server's."""

from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks.harness import Row, is_quick, timed_call, timed_cli
from surfacevis.annotation.client import TOKEN_FILE
from tests.annotation.world import World
from tests.label_studio import started_in

TASKS = 200


def rows(folder: Path, scale: int) -> Iterator[Row]:
    if is_quick():
        return
    (folder / "server").mkdir()
    with started_in(folder / "server") as server:
        world = World(folder / "workspace", {"other": {"seed": 2}}, annotators=1, label_studio={"url": server.url})
        (world.root / TOKEN_FILE).write_text(server.token)
        for version in ("pool", "other"):
            world.hand_out([f"{version}{number}" for number in range(TASKS * scale)], version=version)
        for name, work in (("push", "photos are uploaded"), ("pull", "no new answer")):
            timing = timed_call(name, world.root, "pool")
            command = timed_cli(world.root, "labelstudio", name, "--version", "other")
            yield Row(f"`labelstudio {name}`", f"{TASKS * scale:,} tasks", timing, command, note=work)
        (project,) = server.projects("pool ").values()
        assert server.admin.get(f"/api/projects/{project}")["task_number"] == TASKS * scale
