"""Opens a run's dataset, and checks that it was recorded in the run's environment."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from gymnasium import spaces

from dqn_pl import envs
from dqn_pl.config import Config, recorded
from dqn_pl.config.games import is_atari, resolve_game
from dqn_pl.datasets.playback import Episode, RecordedEnv
from dqn_pl.envs import making
from dqn_pl.envs.observations import leaves
from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.spec import Spec
from dqn_pl.envs.wrappers import short_name
from dqn_pl.runs import storage
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import require_extra

ALLOW = "To learn from it anyway, set replay.allow_other_env."
# These leave what is recorded as it is.
_ONLOOKERS = {"RecordEpisodeStatistics", "RecordVideo", "Monitor", "TimeLimit", "DataCollector"}


class Dataset:
    def __init__(self, config: Config) -> None:
        if not (name := config.replay.dataset):
            raise InputError("replay.offline needs replay.dataset, which `collect` can record.")
        self._name, self._config, folder = name, config, recorded.find(name)
        metadata, self._recording = recorded.read_metadata(name)
        if recorded.OURS in metadata:
            storage.check_version(metadata[recorded.OURS], folder)
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise self.refusal("does not state its spaces.")  # Minari would run code for them
        reader = "h5py" if metadata.get("data_format") == "hdf5" else "pyarrow"
        require_extra("datasets", "minari", reader)
        from minari import MinariDataset
        from minari.dataset.minari_storage import is_image_space

        with self._naming_damage():
            self._data = MinariDataset(folder)
            self.steps = int(self._data.total_steps)
        if not self.steps:
            raise self.refusal("is empty.")
        self._spaces = self._data.observation_space, self._data.action_space
        has_images = any(is_image_space(leaf) for _, leaf in leaves(self._spaces[0]))
        self.is_jpeg = has_images and self._data.storage.jpeg_encoding
        if not config.replay.allow_other_env:
            self._check_environment()
        self._applied = self._count_applied_wrappers()
        self.spec = self._read_spec()

    def refusal(self, problem: str) -> InputError:
        return InputError(f"replay.dataset: {self._name} {problem}")

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Minari and h5py fail in many ways
            reason = " ".join(str(error).split())[:200]
            raise self.refusal(f"is damaged or unreadable: {reason}") from error

    def _check_environment(self) -> None:
        env, then = self._config.env, dict(self._recording.keys)
        now = env.model_dump()
        if not is_atari(env.id):
            then.setdefault("frame_skip", 1)
        try:
            resolve_game(env.id)
        except InputError:  # only a name for the system that the data came from
            then = {"frame_skip": then["frame_skip"]}
        if then.pop("kwargs", None) is not None:
            registered = getattr(recorded.registration(env.id), "kwargs", {})
            given = self._recording.keys["kwargs"], env.kwargs
            old, new = (recorded.as_json(registered | kwargs) for kwargs in given)
            for key in sorted((old.keys() | new.keys()) - {"render_mode", "max_episode_steps"}):
                if "${env:" not in str(new.get(key)):  # it may differ, and must not be shown
                    then[f"kwargs.{key}"] = old.get(key, "not given")
                    now[f"kwargs.{key}"] = new.get(key, "not given")
        if "id" in then:  # first, since it explains any other difference
            then = {"id": recorded.bare_id(then.pop("id"))} | then
            now["id"] = recorded.bare_id(env.id)
        for key, value in then.items():
            if value != now[key]:
                raise self.refusal(
                    f"was recorded with env.{key} {value!s:.80}, and this run has"
                    f" {now[key]!s:.80}. {ALLOW}"
                )

    def _count_applied_wrappers(self) -> int:
        """How many of `env.wrappers`, from the innermost, have already done their work on it."""
        config, env = self._config, self._config.env
        if self._recording.wrappers is None:
            return len(env.wrappers)
        unmatched = [name for name in self._recording.wrappers if name not in _ONLOOKERS]
        count = 0
        for number, wrapper in enumerate(env.wrappers, start=1):
            if (name := short_name(wrapper.class_path)) in unmatched:
                unmatched.remove(name)
                count = number
            elif name not in _ONLOOKERS:
                break
        if unmatched and config.needs_environment and not config.replay.allow_other_env:
            built_in = []  # an environment's registration may bring wrappers too
            if not is_atari(env.id):
                with closing(making.make_gymnasium(env, render=False)) as made:
                    built_in = [type(layer).__name__ for layer in making.layers(made)]
            if missing := [name for name in unmatched if name not in built_in]:
                raise self.refusal(
                    f"was recorded through {', '.join(missing)}. Begin env.wrappers with that."
                    f" {ALLOW}"
                )
        return count

    def _read_spec(self) -> Spec:
        actions = self._spaces[1]
        if not isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
            kind = "continuous" if isinstance(actions, spaces.Box) else type(actions).__name__
            raise self.refusal(f"has {kind} actions, and DQN needs discrete ones.")
        if not is_atari(self._config.env.id):
            return self.playback().spec
        spec = envs.spec_of(self._config.env)  # which also names the actions
        try:
            own = self.playback().spec
        except MismatchError:
            raise self._mismatch(spec) from None
        if (own.observation_shape, own.num_actions) != (spec.observation_shape, spec.num_actions):
            raise self._mismatch(spec)
        return spec

    def _mismatch(self, spec: Spec) -> InputError:
        theirs = " ".join(" and ".join(map(str, self._spaces)).split())
        return self.refusal(
            f"has the spaces {theirs[:250]}, and {self._config.env.id} gives frames of shape"
            f" {spec.frame_shape} and has {spec.num_actions} actions."
        )

    def check_fits(self, spec: Spec) -> None:
        if not self.spec.fits(spec):
            raise self._mismatch(spec)

    def _stored_episodes(self) -> Iterator[Any]:
        steps = 0
        with self._naming_damage():
            for episode in self._data.iterate_episodes():
                steps += len(episode.rewards)
                yield episode
        if steps != self.steps:
            raise self.refusal(f"is damaged: it has {steps:,} of its {self.steps:,} steps.")

    def playback(self) -> RecordedEnv:
        """With new wrappers, at the first episode."""
        env = self._config.env
        if self._recording.wrappers is None:  # release 3.0 stored only the last of skipped frames
            env = env.model_copy(update={"frame_skip": 1})
        return RecordedEnv(env, self._applied, self._name, self._spaces, self._stored_episodes())

    def episodes(self) -> Iterator[Episode]:
        return self.playback().episodes()


def spec_of_run(config: Config) -> Spec:
    return envs.spec_of(config.env) if config.needs_environment else Dataset(config).spec
