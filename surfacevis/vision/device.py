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


class _OneDnnLinear(nn.Linear):
    """In float32, torch multiplies with MKL, which takes up to twice as long as oneDNN on AMD's processors."""

    activation = "none"

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, self.activation, [], "none")


def speed_up(network: nn.Module, device: torch.device) -> None:
    """Give a network the fastest arithmetic that the device has. It can then predict, but no longer learn."""
    from timm.layers import GELU, Mlp

    is_cpu = device.type == "cpu"
    if has_bfloat16(device):
        network.bfloat16()  # quicker than autocast, which converts back and forth in every layer
        for layer in network.modules():
            if is_cpu and hasattr(layer, "fused_attn"):
                layer.fused_attn = False  # type: ignore[assignment]  # the CPU's fused kernel takes twice as long
    elif is_cpu and torch.backends.mkldnn.is_available():
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _OneDnnLinear
        for mlp in network.modules():
            if type(mlp) is Mlp and isinstance(mlp.fc1, _OneDnnLinear) and type(mlp.act) in (nn.GELU, GELU):
                mlp.fc1.activation, mlp.act = "gelu", nn.Identity()  # in one pass over the memory


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


@contextmanager
def inference(network: nn.Module) -> Iterator[torch.device]:
    """Evaluation mode, no gradients, fast precision. Yields the network's device."""
    device = device_of(network.eval())
    with torch.no_grad(), autocast(device):
        yield device
