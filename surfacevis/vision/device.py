"""Where a network runs, and at what precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import torch
from torch import nn

from surfacevis.errors import UserError

Network = TypeVar("Network", bound=nn.Module)


def available() -> list[str]:
    """The kinds of device on this machine, fastest first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return [kind for kind, is_present in present.items() if is_present]


def choose(name: str = "auto") -> torch.device:
    """The device for 'auto', 'cpu', 'mps', 'cuda' or 'cuda:N'."""
    kinds = available()
    name = kinds[0] if name.lower() == "auto" else name.lower()
    choices = [*kinds, *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in choices:
        raise UserError(f"This machine has no device '{name}'. Use one of: auto, {', '.join(choices)}.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware itself computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=has_bfloat16(device))


def place(network: Network, device: torch.device) -> Network:
    """Move a network to the device, in the memory layout that convolutions are fastest in."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


@contextmanager
def inference(network: nn.Module) -> Iterator[torch.device]:
    """Evaluation mode, no gradients, fast precision. Yields the network's device."""
    device = device_of(network.eval())
    with torch.no_grad(), autocast(device):
        yield device
