"""Both papers' ways from a grey screen to an 84x84 frame."""

import cv2
import numpy as np

SIDE = 84
_CROP_TOP = 18


def grey(image: np.ndarray) -> np.ndarray:
    """From [H, W, 1], [H, W, RGB] or [H, W, RGBA]."""
    if image.shape[2] == 1:
        return np.ascontiguousarray(image[..., 0])
    return cv2.cvtColor(np.ascontiguousarray(image[..., :3]), cv2.COLOR_RGB2GRAY)


def resize(screen: np.ndarray) -> np.ndarray:
    """Mnih et al. 2015."""
    return cv2.resize(screen, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def resize_and_crop(screen: np.ndarray) -> np.ndarray:
    """Mnih et al. 2013: down to 110x84, then the playing area."""
    smaller = cv2.resize(screen, (SIDE, 110), interpolation=cv2.INTER_AREA)
    return smaller[_CROP_TOP : _CROP_TOP + SIDE]


def uncropped(frame: np.ndarray) -> np.ndarray:
    """With zeros for the rows that `resize_and_crop` took off."""
    return np.pad(frame, ((_CROP_TOP, 110 - SIDE - _CROP_TOP), (0, 0)))


RESIZERS = {"nature2015": resize, "nips2013": resize_and_crop}
