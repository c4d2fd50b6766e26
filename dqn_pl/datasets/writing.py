"""Writes episodes as a Minari dataset, which appears whole or not at all."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gymnasium import spaces

from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.datasets import files
from dqn_pl.runs import storage
from dqn_pl.support.errors import InputError


def new_folder(dataset_id: str) -> Path:
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id, re.ASCII):
        raise InputError(f"--dataset takes an id such as pong/mine-v0, not {dataset_id[:80]!r}.")
    if (folder := files.folder_of(dataset_id)).exists():
        raise InputError(f"The dataset {dataset_id} exists, in {folder}. Choose another id.")
    return folder


def write_dataset(
    dataset_id: str,
    env: EnvConfig,
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    player: str,
    episodes: Iterable[dict[str, Any]],
) -> Path:
    """Each episode has the fields of Minari's `EpisodeBuffer`."""
    folder = new_folder(dataset_id)
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces

    recorded = env.model_dump(include={"id", "frame_skip", "preprocessing"})
    with (
        storage.writing(folder),
        tempfile.TemporaryDirectory(prefix=".partial", dir=files.folder_of("")) as scratch,
    ):
        (partial := Path(scratch, "dataset")).mkdir()
        # Minari would store screens as JPEG, which blurs them.
        data = MinariStorage.new(
            partial / "data", observation_space, action_space, jpeg_encoding=False
        )
        data.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": player,
                files.OURS: {"format_version": storage.FORMAT_VERSION, "env": recorded},
            }
        )
        data.update_episodes(EpisodeBuffer(**episode) for episode in episodes)
        if (
            namespace := dataset_id.rpartition("/")[0]
        ) and namespace not in list_local_namespaces():
            create_namespace(namespace)
        partial.rename(new_folder(dataset_id))
    return folder
