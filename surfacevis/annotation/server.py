"""Running an installed Label Studio on loopback, for one workspace."""

import json
import os
import secrets
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

from surfacevis.errors import UserError, protect
from surfacevis.files import atomic, write_bytes
from surfacevis.runner.workspace import FORMAT, Workspace, check_format

PROGRAM_VARIABLE = "SURFACEVIS_LABEL_STUDIO"
HOST = "127.0.0.1"
INSTALL = (
    "python3 -m venv ~/.cache/surfacevis/label-studio && "
    "~/.cache/surfacevis/label-studio/bin/pip install label-studio==1.23.2"
)

# Label Studio looks for Redis on localhost at every start, and no variable turns that off.
_DJANGO_SETTINGS = b"""from core.settings.base import *

for queue in RQ_QUEUES.values():
    queue["UNIX_SOCKET_PATH"] = BASE_DATA_DIR + "/unused.sock"

from label_studio.core.settings.label_studio import *
"""


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    url: str
    login_file: Path


def served_folder(workspace: Workspace) -> Path:
    """Label Studio's document root. It holds the photos of tasks and nothing else."""
    return workspace.data / "served"


def login_file(workspace: Workspace) -> Path:
    """Not in data/, because the Label Studio database next to it has answers that cannot be rebuilt."""
    return workspace.root / "label-studio" / "login.json"


def read_login(workspace: Workspace) -> dict[str, str]:
    """The address, account and token of this workspace's own server. Empty if it was never started."""
    path = login_file(workspace)
    if not path.exists():
        return {}
    try:
        login = json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from None
    check_format(login, path)
    protect(login["password"])
    protect(login["token"])
    return login


def find_program() -> str | None:
    """The path of Label Studio's executable. The variable may name the executable or its virtual environment."""
    named = os.environ.get(PROGRAM_VARIABLE)
    place = Path(named or "~/.cache/surfacevis/label-studio").expanduser()
    found = shutil.which(place) or shutil.which(place / "bin" / "label-studio")
    return found if named else shutil.which("label-studio") or found


def prepare(workspace: Workspace, port: int | None = None) -> Launch:
    """Set up the server's folder and account, and return how to start it. The default port is the last one used."""
    program = find_program()
    if not program:
        raise UserError(
            f"Label Studio was not found. Set {PROGRAM_VARIABLE} to its path, or install it with: {INSTALL}"
        )
    new = {"email": "admin@example.org", "password": secrets.token_hex(12), "token": secrets.token_hex(20)}
    login = new | read_login(workspace)
    port = port or int(login.get("url", ":8080").rpartition(":")[2])
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        raise UserError(f"Port {port} is taken. Is Label Studio running already? If not, choose a --port.") from None
    login["url"] = f"http://{HOST}:{port}"
    home = login_file(workspace).parent
    home.mkdir(mode=0o700, exist_ok=True)
    with atomic(login_file(workspace), durable=True) as partial:
        partial.touch(mode=0o600)
        partial.write_text(json.dumps({**login, "format": FORMAT}, indent=1))
    write_bytes(home / ".gitignore", b"*\n")
    write_bytes(home / "settings" / "surfacevis_settings.py", _DJANGO_SETTINGS)
    served_folder(workspace).mkdir(parents=True, exist_ok=True)
    # Secrets go in the environment, because anyone on the machine can read a command line.
    options = {
        "USERNAME": login["email"],
        "PASSWORD": login["password"],
        "USER_TOKEN": login["token"],
        "BASE_DATA_DIR": str(home),
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(served_folder(workspace)),
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "FEATURE_FLAGS_OFFLINE": "true",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "PORT": str(port),
    }
    environment = os.environ | {f"LABEL_STUDIO_{name}": value for name, value in options.items()}
    environment |= {"PYTHONPATH": str(home / "settings"), "DJANGO_SETTINGS_MODULE": "surfacevis_settings"}
    command = [program, "start", "--no-browser", "--internal-host", HOST, "--port", str(port)]
    return Launch([*command, "--enable-legacy-api-token"], environment, login["url"], login_file(workspace))
