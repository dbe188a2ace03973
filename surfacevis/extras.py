"""Optional dependencies, and the message that names the install command."""

from importlib.util import find_spec

from surfacevis.errors import UserError

_MODULES = {"vision": ("torch", "timm", "transformers"), "distributed": ("distributed",)}


def has_extra(extra: str) -> bool:
    """Whether the extra is installed. Imports nothing."""
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise UserError(f"{purpose} needs the '{extra}' extra. In the surfacevis checkout: pip install \".[{extra}]\"")
