"""Both papers' ways from a grey screen to an 84x84 frame."""

import cv2
import numpy as np

SIDE = 84
_CROP_TOP = 18


def resize(screen: np.ndarray) -> np.ndarray:
    """Mnih et al. 2015."""
    return cv2.resize(screen, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def resize_and_crop(screen: np.ndarray) -> np.ndarray:
    """Mnih et al. 2013: down to 110x84, then the playing area."""
    smaller = cv2.resize(screen, (SIDE, 110), interpolation=cv2.INTER_AREA)
    return smaller[_CROP_TOP : _CROP_TOP + SIDE]
