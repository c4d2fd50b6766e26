"""Any Gymnasium environment with discrete actions."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np

from dqn_pl.config.games import MINATAR_PREFIX
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import carried_state, learned, making, masks
from dqn_pl.envs.adapters import GymEnv, OwnRewards
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.observations import AtariRulesEncoder, Encoder, encoder_for
from dqn_pl.envs.parts import MismatchError
from dqn_pl.support.errors import InputError

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class BadStepError(InputError):
    """An environment returned something that must not be learned from."""


class GymnasiumEnv(Env):
    def __init__(self, config: EnvConfig, seed: int, render: bool = False) -> None:
        super().__init__(config, seed)
        self.gymnasium = env = self._make(seed, render)
        self._calls = 0  # of `step`, in all episodes
        self._rewards = 0.0  # in this episode, after the wrappers
        self._encode = self._encoder()
        sizes = tuple(np.ravel(getattr(env.action_space, "nvec", ())).tolist())
        spec = self._encode.spec(making.action_names(env.action_space))
        self.spec = dataclasses.replace(spec, action_sizes=sizes)
        self.frame_in_words = str(self._encode)
        self.frames_per_second = min(30, env.metadata.get("render_fps") or 30)
        # sb3-contrib's way to give a mask.
        has_method = env.has_wrapper_attr("action_masks")
        self._mask_method = env.get_wrapper_attr("action_masks") if has_method else None
        layers = making.layers(env)
        self._own_rewards = next((one for one in layers if isinstance(one, OwnRewards)), None)
        # An episode is restored by replaying it, so these hold all that earlier ones left behind.
        self._remembering: list[Any] = layers[-len(config.wrappers) :] if config.wrappers else []
        if config.id.startswith(MINATAR_PREFIX):
            self._remembering.append(vars(layers[0])["game"])  # its sticky action
        self._as_made: dict[str, bytes] = {}
        self._frozen: dict[str, Any] = {}
        self._asked: dict[str, Any] = {}

    def _make(self, seed: int, render: bool) -> GymEnv:
        return making.make_gymnasium(self.config, render)

    def _encoder(self) -> Encoder | AtariRulesEncoder:
        return encoder_for(self.gymnasium.observation_space, self.config)

    def reset_as(self, seed: int | None, options: Any) -> None:
        """As Gymnasium's `reset`, for a user who gives the seed."""
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self._asked = ({} if seed is None else {"seed": seed}) | (
            {"options": options} if options else {}
        )
        self.reset()

    def _reset(self, seed: int, **options: Any) -> Any:
        for env in self.gymnasium, self.gymnasium.unwrapped:  # an opponent may sample from either
            if isinstance(space := getattr(env, "action_space", None), gymnasium.Space):
                space.seed(seed)
        return self.gymnasium.reset(seed=seed, **options)

    def _start(self) -> np.ndarray:
        if self._frozen:
            learned.freeze(self.gymnasium, self.config, self._frozen)
        try:
            result = self._reset(**{"seed": int(self.rng.integers(2**31))} | self._asked)
        except Exception:
            self._refuse_old_api()
            raise
        if not making.is_reset_result(result):
            self._refuse_old_api()
            raise self._mistake("something other than (observation, info)")
        self._rewards, self.action_mask = 0.0, self._mask(result[0], result[1], ended=False)
        self.score += self._own_rewards.take_own_rewards() if self._own_rewards else 0.0
        self.last_given = result
        return self._frame(result[0])

    def _advance(self, action: int, frames: int) -> Step:
        total = 0.0
        for _ in range(frames):
            try:
                result = self.gymnasium.step(self.spec.env_action(action))
                observation, reward, terminated, truncated, info = result
            except ValueError:
                self._refuse_old_api()
                raise
            self.frames, self._calls = self.frames + 1, self._calls + 1
            total += self._reward(reward)
            mask = self._mask(observation, info, ended=terminated or truncated)
            if terminated or truncated or (mask is not None and not mask[action]):
                break
        self._rewards += total
        self.score += self._own_rewards.take_own_rewards() if self._own_rewards else total
        if isinstance(info, dict) and info.get("is_success") is not None:
            self.success = float(info["is_success"])
        self.last_given = observation, info
        return Step(self._frame(observation), total, bool(terminated), False, bool(truncated), mask)

    def _rewards_given(self) -> float:
        return self._rewards

    def wrapper_states(self) -> dict[str, Any]:
        return learned.states_of(self.gymnasium, self.config)

    def freeze_wrappers(self, states: dict[str, Any]) -> None:
        self._frozen = states

    def _refuse_old_api(self) -> None:
        making.refuse_old_api(self.config.id, self.gymnasium, self.spec.env_action(0))

    def _mistake(self, what: str) -> BadStepError:
        when = f"step {self.frames:,} of an episode" if self.frames else "a reset"
        return BadStepError(f"At its step {self._calls:,} ({when}), {self.config.id} gave {what}.")

    def _frame(self, observation: Any) -> np.ndarray:
        try:
            return self._encode(observation)
        except MismatchError as error:
            raise self._mistake(f"an observation that {error}") from None

    def _reward(self, given: Any) -> float:
        try:
            reward = given if type(given) is float else float(np.asarray(given).item())
        except (TypeError, ValueError):
            raise self._mistake(f"a reward that is not one number: {given!r:.40}") from None
        if not abs(reward) <= _LARGEST_REWARD:
            raise self._mistake(f"a reward of {reward}")
        return reward

    def _mask(self, observation: Any, info: Any, ended: bool) -> np.ndarray | None:
        if not self.config.action_mask:
            return None
        given = masks.find(observation, info)
        if given is None and callable(self._mask_method):
            given = self._mask_method()
        if given is None:
            return None
        try:
            mask = masks.checked(given, self.spec)
        except MismatchError as error:
            raise self._mistake(f"an action mask that {error}") from None
        if not mask.any() and not ended:
            raise self._mistake("an action mask that allows no action, though the episode goes on")
        return mask if mask.any() else None

    def _snapshot(self) -> dict[str, Any]:
        carried = [*map(carried_state.save, self._remembering)]
        own = carried_state.scalars(self.gymnasium.unwrapped)  # all of it would be slow to copy
        return super()._snapshot() | {"carried": carried, "scalars": own}

    def _rewind(self, snapshot: dict[str, Any]) -> None:
        super()._rewind(snapshot)
        for owner, state in zip(self._remembering, snapshot.get("carried", []), strict=False):
            carried_state.restore(owner, state)
        carried_state.restore(self.gymnasium.unwrapped, snapshot.get("scalars", {}))

    def _own_state(self) -> dict[str, Any]:
        return carried_state.save(self.gymnasium.unwrapped, text=True)

    def note_constants(self) -> None:
        self._as_made = carried_state.digests(self._own_state())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "own": carried_state.changed(self._own_state(), self._as_made)
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """What the replay does not bring back, such as counts of visits, is then put in place."""
        is_exact = super().load_state_dict(state)
        lacking = carried_state.changed(
            state.get("own", {}), carried_state.digests(self._own_state())
        )
        carried_state.restore(self.gymnasium.unwrapped, lacking)
        return is_exact

    def render(self) -> np.ndarray:
        try:
            image: Any = self.gymnasium.render()
        except (gymnasium.error.Error, NotImplementedError) as error:
            raise InputError(f"{self.config.id} cannot draw itself: {error}") from error
        if not isinstance(image, np.ndarray):
            raise InputError(f"{self.config.id} cannot draw itself: it has no rgb_array mode.")
        if image.dtype.kind == "f" and image.max() <= 1:  # as MinAtar's are
            image = image * 255
        return np.ascontiguousarray(image, np.uint8)

    def close(self) -> None:
        self.gymnasium.close()
