"""Goes once training/ uses callbacks/wandb.py."""

from typing import Any


def holds_rows_back(*_: Any) -> bool:
    return False


class LiveUpload:
    def __init__(self, *_: Any) -> None:
        pass

    def start(self, *_: Any) -> str:
        return ""

    saved = report = finish = close = start
