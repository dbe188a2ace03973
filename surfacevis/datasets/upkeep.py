"""Keeping `data/` and the photo ledger consistent, before and after every run. Fast when nothing has changed."""

import json
from typing import Any

from surfacevis.annotation.ledger import all_ledgers
from surfacevis.files import write_json
from surfacevis.imagery.photo_ledger import PhotoLedger, withdrawal_stamp
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import Workspace


def catch_up(workspace: Workspace) -> None:
    """Apply withdrawals that have not reached `data/` yet, and copy new credits into the ledger.

    Such a withdrawal came with a colleague's `annotations/`, or its command was killed.
    """
    if _read_state(workspace) == _state(workspace):
        return
    from surfacevis.datasets import withdrawals
    from surfacevis.imagery.photos import PhotoStore

    with workspace.lock("photo.upkeep", wait=True):
        withdrawals.follow_creators(workspace)
        state = _state(workspace)
        if state["withdrawals"] != _read_state(workspace).get("withdrawals"):
            withdrawals.remove_everywhere(workspace)
        tables = (ledger.rows("handout", "import", columns=["image_id"]) for ledger in all_ledgers(workspace))
        if ids := {image_id for table in tables for image_id in table["image_id"].tolist()}:
            PhotoStore(workspace).record_credits(ids)
        write_json(workspace.data / "upkeep.json", state | {"credits": _credits_stamp(workspace)})


def _state(workspace: Workspace) -> dict[str, Any]:
    entries = [ledger.stamp("handout", "import", "table") for ledger in all_ledgers(workspace)]
    stores = [index.stat().st_size for index in sorted(workspace.data.glob("photos/*/*/index.jsonl"))]
    return {
        "withdrawals": withdrawal_stamp(workspace),
        "photos": digest([entries, stores]) if any(entries) else None,
        "credits": _credits_stamp(workspace),
    }


def _credits_stamp(workspace: Workspace) -> int:
    return len(PhotoLedger(workspace).paths("credits"))


def _read_state(workspace: Workspace) -> dict[str, Any]:
    try:
        return json.loads((workspace.data / "upkeep.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return {"withdrawals": None, "photos": None, "credits": 0}
