"""What environments and wrappers had remembered, in a checkpoint of format 3 or older."""

from typing import Any


def upgrade_wrappers(checkpoint: dict[str, Any]) -> None:
    """In place. Its arrays are NumPy's by now, and the best agent within it gets its own call."""
