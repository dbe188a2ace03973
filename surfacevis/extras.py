"""Optional dependencies, and the message that names the install command."""

import shlex
import sys
from importlib.util import find_spec

from surfacevis.errors import UserError

_MODULES = {"vision": ("torch", "timm", "transformers"), "distributed": ("distributed",)}


def has_extra(extra: str) -> bool:
    """Whether the extra is installed. Imports nothing."""
    return all(find_spec(module) for module in _MODULES[extra])


def install_command(extra: str) -> str:
    """It names this Python, where surfacevis is installed already. So it works from a clone, a wheel or a git URL."""
    return f'{shlex.quote(sys.executable)} -m pip install "surfacevis[{extra}]"'


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise UserError(f"{purpose} needs the '{extra}' extra. Install it with: {install_command(extra)}")
