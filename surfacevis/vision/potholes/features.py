"""The backbone's features of the training photos. They are computed once and kept on disk, a file a photo."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from surfacevis.errors import UserError
from surfacevis.files import atomic
from surfacevis.progress import log, track
from surfacevis.vision import device as devices
from surfacevis.vision.potholes.network import Encoder
from surfacevis.vision.trainer import fingerprint


def compute(encoder: Encoder, pictures: Sequence[np.ndarray], folder: Path) -> list[Path]:
    """Each picture's file. It is named after the picture and the encoder, so one that exists is used as it is."""
    weights = (tensor.float().cpu().numpy() for tensor in encoder.state_dict().values())
    identity = fingerprint(encoder.layers, encoder.size, *weights)
    files = [folder / f"{fingerprint(identity, picture.shape, picture)[:32]}.npy" for picture in pictures]
    missing = {file: picture for file, picture in zip(files, pictures, strict=True) if not file.exists()}
    if missing:
        _check_space(folder, 2 * len(missing) * sum(encoder.widths) * encoder.grid[0] * encoder.grid[1])
    for file, picture in track(missing.items(), "Features", len(missing)):
        with atomic(file) as partial, partial.open("wb") as stream:
            np.save(stream, encoder.describe(picture)[0].permute(1, 2, 0).half().contiguous().cpu().numpy())
    return files


def _check_space(folder: Path, size: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    needed = f"The new features take {size / 1e6:,.0f} MB in {folder}"
    if size > shutil.disk_usage(folder).free:
        raise UserError(f"{needed}, which has less space. Give --cache a folder on another disk.")
    log.info("%s.", needed)


def read(file: Path) -> np.ndarray:
    """Rows × columns × channels. Only the part that is used comes from the disk."""
    return np.load(file, mmap_mode="r")


def as_batch(features: Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    precision = torch.bfloat16 if devices.has_bfloat16(device) else torch.float32
    return torch.from_numpy(np.stack(features)).permute(0, 3, 1, 2).to(device, precision)


def remove(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()
