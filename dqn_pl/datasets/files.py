"""Where a Minari dataset lies, and what stands for its content."""

import hashlib
from pathlib import Path

import xxhash

from dqn_pl.runs import storage
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import require_extra

OURS = "dqn_pl"  # in the metadata of a dataset that `collect` made: its format and its env keys


def folder_of(dataset_id: str) -> Path:
    require_extra("datasets", "minari", "h5py")
    from minari.storage import get_dataset_path

    return Path(get_dataset_path(dataset_id))


def find(name: str) -> Path:
    """The folder with metadata.json. An existing folder wins over an id."""
    given, by_id = Path(name).expanduser(), folder_of(name)
    for folder in given, given / "data", by_id / "data":
        if (folder / "metadata.json").is_file():
            return folder
    raise InputError(f"replay.dataset: there is no Minari dataset in {given}, nor in {by_id}.")


def digest(name: str) -> str:
    whole, folder = xxhash.xxh3_64(), find(name)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / "metadata.json":
            with storage.reading(path), path.open("rb") as file:
                hashlib.file_digest(file, lambda: whole)
    return whole.hexdigest()
