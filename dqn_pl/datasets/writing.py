"""Records what an environment gives, as a Minari dataset that appears whole or not at all."""

import copy
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from dqn_pl.config import recorded
from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.datasets.playback import Spaces
from dqn_pl.envs import masks
from dqn_pl.envs.making import GymEnv
from dqn_pl.envs.wrappers import Tap, short_name
from dqn_pl.runs import storage
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import require_extra

_BYTES_AN_ARRAY = 8000  # for HDF5's own records
_GROUP_BYTES = 20_000_000


def _batched(space: spaces.Space[Any], values: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _batched(part, [one[key] for one in values]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_batched(part, [one[at] for one in values]) for at, part in enumerate(space))
    return list(values) if isinstance(space, spaces.Text) else np.array(values, space.dtype)


def _arrays(data: Any) -> list[np.ndarray]:
    if isinstance(data, dict | tuple):
        parts = data.values() if isinstance(data, dict) else data
        return [array for part in parts for array in _arrays(part)]
    return [np.asarray(data)]


class Recorder:
    """Listens to one level of a stack of wrappers. Episodes gather in `finished`."""

    def __init__(self, env: GymEnv) -> None:
        self.spaces: Spaces = env.observation_space, env.action_space
        self.finished: list[Any] = []
        self._mask_method = masks.method_of(env)
        self._seen: list[tuple[Any, dict[str, Any]]] = []  # each observation and its info
        self._steps: list[
            tuple[Any, float, bool]
        ] = []  # action, reward, and whether it ended there
        Tap(env, "reset", self._on_reset)
        Tap(env, "step", self._on_step)

    def _see(self, observation: Any, info: dict[str, Any]) -> None:
        numbers = np.ndarray, np.number, np.bool_, int, float
        kept = {key: np.array(v) for key, v in info.items() if isinstance(v, numbers)}
        if (mask := masks.find(None, info, self._mask_method)) is not None:
            kept["action_mask"] = np.hstack(list(mask)).astype(np.int8)
        self._seen.append((copy.deepcopy(observation), kept))

    def _on_reset(self, result: Any, **options: Any) -> None:
        self.end_episode()
        self._see(*result)

    def _on_step(self, result: Any, action: Any) -> None:
        observation, reward, terminated, _, info = result
        self._steps.append((np.array(action), float(np.sum(reward)), bool(terminated)))
        self._see(observation, info)

    def end_episode(self) -> None:
        from minari.data_collector import EpisodeBuffer

        seen, steps, self._seen, self._steps = self._seen, self._steps, [], []
        if not steps:
            return
        observations, infos = zip(*seen, strict=True)
        actions, rewards, terminations = map(np.array, zip(*steps, strict=True))
        columns = {}
        for key, example in {key: v for info in infos for key, v in info.items()}.items():
            absent = np.full_like(example, key in masks.KEYS)  # without a mask, all is legal
            rows = [info.get(key, absent) for info in infos]
            if example.dtype.kind in "biuf" and all(row.shape == example.shape for row in rows):
                columns[str(key)] = np.array(rows)
        is_last = np.arange(len(steps)) == len(steps) - 1
        episode = EpisodeBuffer(
            observations=_batched(self.spaces[0], observations),
            actions=actions,
            rewards=rewards,
            terminations=terminations,
            truncations=is_last & ~terminations,
            infos=columns,
        )
        self.finished.append(episode)


def _env_spec(config: EnvConfig, applied: int) -> EnvSpec:
    """From the config, which holds no secret, and not from the environment, which may."""
    wrappers = []
    for wrapper in config.wrappers[:applied]:
        name = short_name(wrapper.class_path)
        module = wrapper.class_path.removesuffix(name)[:-1]
        wrappers.append(WrapperSpec(name, f"{module}:{name}", wrapper.init_args))
    if not is_atari(config.id):
        known, kwargs = recorded.registration(config.id), dict(config.kwargs)
        limit = kwargs.pop("max_episode_steps", known and known.max_episode_steps)
        # A class in the place of its path cannot be stored.
        path = known.entry_point if known and isinstance(known.entry_point, str) else None
        kwargs = recorded.as_json((known.kwargs if known else {}) | kwargs)
        name = recorded.bare_id(config.id)
        return EnvSpec(
            name, path, max_episode_steps=limit, kwargs=kwargs, additional_wrappers=tuple(wrappers)
        )
    kwargs = {name: getattr(config, key) for name, key in recorded.EMULATOR_KEYS.items()}
    kwargs |= {"game": config.id, "frameskip": config.frame_skip}
    kwargs["obs_type"] = "ram" if config.observation == "ram" else "grayscale"
    if config.preprocessing == "nature2015":  # Gymnasium's wrapper gives the very same frames
        kwargs["frameskip"] = 1
        arguments = {"frame_skip": config.frame_skip, "noop_max": config.noop_max}
        name = recorded.PREPROCESSORS["nature2015"]
        wrappers.insert(0, WrapperSpec(name, f"gymnasium.wrappers:{name}", arguments))
    elif config.preprocessing == "nips2013":  # it has none for these, and None says so
        name = recorded.PREPROCESSORS["nips2013"]
        wrappers.insert(0, WrapperSpec(name, "gymnasium.wrappers:TransformObservation", None))
    name = f"ALE/{config.id.title().replace('_', '')}-v5"
    return EnvSpec(name, "ale_py.env:AtariEnv", kwargs=kwargs, additional_wrappers=tuple(wrappers))


def new_folder(dataset_id: str) -> Path:
    require_extra("datasets", "minari", "h5py")
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id, re.ASCII):
        raise InputError(f"--dataset takes an id such as pong/mine-v0, not {dataset_id[:80]!r}.")
    with storage.writing(root := recorded.datasets_folder()):
        root.mkdir(parents=True, exist_ok=True)
        if (folder := root / dataset_id).exists():
            raise InputError(f"The dataset {dataset_id} exists, in {folder}. Choose another id.")
    return folder


def check_room(space: spaces.Space[Any], observations: int) -> None:
    each = sum(array.nbytes for array in _arrays(_batched(space, [space.sample()])))
    needed, root = each * observations, recorded.datasets_folder()
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"The dataset needs about {terminal.size(needed)}, and {root} has {terminal.size(free)}"
            " free. Record fewer --steps, or set MINARI_DATASETS_PATH."
        )


def _in_groups(episodes: Iterable[Any]) -> Iterator[tuple[list[Any], int]]:
    """Each with the bytes that it may take. Minari is slow to begin a write."""
    group, size = [], 0
    for episode in episodes:
        group.append(episode)
        arrays = _arrays((episode.observations, episode.actions, episode.rewards, episode.infos))
        # With room for the endings, and for HDF5 to round an array up to whole chunks.
        size += sum(2 * array.nbytes + 2 * _BYTES_AN_ARRAY for array in arrays)
        if size > _GROUP_BYTES:
            yield group, size
            group, size = [], 0
    yield group, size


def _try_to_grow(path: Path, size: int) -> None:
    """HDF5 can crash the process when a write fails, so Python makes that write first."""
    before = path.stat().st_size
    with path.open("ab") as file:
        file.write(bytes(size))
    os.truncate(path, before)


def write_dataset(
    dataset_id: str,
    env: EnvConfig,
    applied: int,
    both: Spaces,
    player: str,
    episodes: Iterable[Any],
) -> Path:
    """Each episode is an `EpisodeBuffer`, recorded above the first `applied` of `env.wrappers`."""
    folder = new_folder(dataset_id)
    import minari
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces

    keys = env.model_dump(mode="json", include={"id", "kwargs", "frame_skip"})
    with (
        storage.writing(folder),
        tempfile.TemporaryDirectory(prefix=".partial", dir=recorded.datasets_folder()) as scratch,
    ):
        (partial := Path(scratch, "dataset")).mkdir()
        # Minari would store screens as JPEG, which blurs them.
        data = MinariStorage.new(
            partial / "data", *both, _env_spec(env, applied), jpeg_encoding=False
        )
        data.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": player,
                recorded.OURS: {"format_version": storage.FORMAT_VERSION, "env": keys},
            }
        )
        for group, size in _in_groups(episodes):
            _try_to_grow(partial / "data/main_data.hdf5", size)
            data.update_episodes(group)
        namespace = dataset_id.rpartition("/")[0]
        if namespace and namespace not in list_local_namespaces():
            create_namespace(namespace)
        partial.rename(new_folder(dataset_id))
    return folder
