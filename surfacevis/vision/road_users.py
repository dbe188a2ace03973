"""Finding people and vehicles in a photo, so that faces and number plates can be blurred."""

from functools import cache
from typing import Any

import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

from surfacevis.errors import UserError
from surfacevis.imagery.blurring import RoadUser
from surfacevis.vision import device

MODEL = "facebook/detr-resnet-50"
LONG_SIDE = 1024
MIN_SCORE = 0.3
_KINDS = ("person", "car", "truck", "bus", "motorcycle")
_BONNET_TOP = 0.6  # a bonnet begins further down than this share of the height
_IMAGENET_MEAN, _IMAGENET_SPREAD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def find_road_users(picture: Image.Image, device_name: str = "auto") -> list[RoadUser]:
    """Every person and vehicle, but not the car that the camera is in.

    The model gives that car a box around its bonnet, or around the whole picture. A second look at the middle of the
    picture, where neither bonnet nor mirror shows, tells it from a vehicle that really fills the view.
    """
    found = _detect(picture, device_name)
    if any(user.spans_the_foreground and user.top < _BONNET_TOP for user in found):
        middle = picture.crop((0.1 * picture.width, 0.1 * picture.height, 0.9 * picture.width, 0.8 * picture.height))
        vehicles = (user for user in _detect(middle, device_name) if user.kind != "person")
        if any(user.right - user.left > 0.6 and user.top < _BONNET_TOP for user in vehicles):
            return found
    return [user for user in found if not user.spans_the_foreground]


def _detect(picture: Image.Image, device_name: str) -> list[RoadUser]:
    network = _network(device_name)
    scale = LONG_SIDE / max(picture.size)
    scaled = picture.convert("RGB").resize(
        (max(32, round(picture.width * scale)), max(32, round(picture.height * scale)))
    )
    pixels = normalize(to_tensor(scaled), _IMAGENET_MEAN, _IMAGENET_SPREAD)[None]
    with torch.no_grad():
        found = network(pixel_values=pixels.to(device.device_of(network), memory_format=torch.channels_last))
    # A van may be half "car" and half "truck", so the kinds' scores count together.
    scores = found.logits[0].softmax(-1)[:, [network.config.label2id[kind] for kind in _KINDS]]
    centres, sizes = found.pred_boxes[0].split(2, dim=1)
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
    return [
        RoadUser(_KINDS[int(score.argmax())], *(round(side, 4) for side in box.tolist()))
        for score, box in zip(scores, boxes, strict=True)
        if score.sum() >= MIN_SCORE
    ]


@cache
def _network(device_name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        try:
            network = transformers.DetrForObjectDetection.from_pretrained(MODEL, local_files_only=True)
        except OSError:
            network = transformers.DetrForObjectDetection.from_pretrained(MODEL)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Cannot download {MODEL} from huggingface.co ({type(error).__name__}), which finds the faces and number "
            "plates to blur. Check the network, or set `imagery.anonymised: true` if the photos are blurred already."
        ) from None
    return device.place(network.eval(), device.choose(device_name))
