"""What stands for a dataset's content, in the identity of an experiment."""

import hashlib

import xxhash

from dqn_pl.config import recorded
from dqn_pl.runs import storage


def digest(name: str) -> str:
    whole, folder = xxhash.xxh3_64(), recorded.find(name)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / "metadata.json":
            with storage.reading(path), path.open("rb") as file:
                hashlib.file_digest(file, lambda: whole)
    return whole.hexdigest()
