"""The linear schedule of epsilon, the learning rate and prioritised replay's beta."""


def linear(start: float, end: float, length: int, step: int) -> float:
    """From `start` to `end` in `length` steps, and then level. np.interp is slow for one value."""
    return end if step >= length else start + (end - start) * step / length
