"""Where the road can be seen, guessed from colour: the target for the network's road mask."""

import cv2
import numpy as np
from scipy.special import expit


def pseudo_truth(rgb: np.ndarray, nir: np.ndarray | None, way: np.ndarray) -> np.ndarray:
    """0–255: high within 5 m of the way where a pixel is no plant, no deep shadow, and like the rest of the way."""
    lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    if nir is None:
        bare = expit((lab[..., 1] + 6) / 1.5)  # a* is negative for green
    else:
        red, infrared = rgb[..., 0].astype(np.float32), nir.astype(np.float32)
        bare = expit((0.15 - (infrared - red) / (infrared + red + 1)) / 0.04)  # NDVI is high for leaves
    lightness = lab[..., 0]
    usual = np.median(lightness[lightness > 0]) if lightness.any() else 1
    visible = bare * expit((lightness / usual - 0.3) / 0.07)  # relative, or new asphalt in a dark scene would be shadow
    on_show = way & (visible > 0.5)
    if on_show.any():
        visible *= expit((28 - np.linalg.norm(lab - np.median(lab[on_show], axis=0), axis=2)) / 4)
    metres = cv2.distanceTransform((~way).astype(np.uint8), cv2.DIST_L2, 3)
    return np.rint(255 * visible * np.clip((5 - metres) / 3, 0, 1)).astype(np.uint8)


def hidden_share(truth: np.ndarray, way: np.ndarray) -> float:
    """The share of the way's pixels where the road is not seen."""
    return float((truth[way] <= 127).mean()) if way.any() else 1.0
