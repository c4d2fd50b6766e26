"""Any Gymnasium environment with discrete actions."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from dqn_pl.config.games import MINATAR_PREFIX
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import carried_state, making, masks
from dqn_pl.envs.base import Env, Step
from dqn_pl.envs.making import GymEnv
from dqn_pl.envs.observations import Encoder, Release1Encoder, encoder_for
from dqn_pl.envs.parts import MismatchError
from dqn_pl.envs.wrappers import Tap, WrapperStack, WrapperStates
from dqn_pl.support import secrets
from dqn_pl.support.errors import InputError
from dqn_pl.support.imports import require_extra

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class BadStepError(InputError):
    """An environment returned something that must not be learned from."""


@dataclasses.dataclass
class _Tally:
    """What happened beneath the user's wrappers, which may change it."""

    rewards: float = 0.0
    life_lost: bool = False

    def add(self, result: Any, action: Any) -> None:
        _, reward, _, _, info = result
        self.rewards += float(np.asarray(reward).sum())
        self.life_lost |= isinstance(info, dict) and bool(info.get("life_lost"))


class GymnasiumEnv(Env):
    """The one path from an observation to a frame, whether `made` plays live or plays back."""

    def __init__(self, config: EnvConfig, seed: int, made: GymEnv) -> None:
        super().__init__(config, seed)
        self._beneath = _Tally()
        if config.wrappers:
            Tap(made, "step", self._beneath.add)
        self.wrappers = WrapperStack(made, config.wrappers)
        self.gymnasium = env = self.wrappers.levels[-1]
        making.check_interface(config.id, env)
        self._rewards = 0.0  # in this episode, after the wrappers
        self._encode = self._encoder()
        sizes = tuple(np.ravel(getattr(env.action_space, "nvec", ())).tolist())
        spec = self._encode.spec(making.action_names(env.action_space))
        self.spec = dataclasses.replace(spec, action_sizes=sizes)
        self.frame_in_words = str(self._encode)
        self.frames_per_second = min(30, env.metadata.get("render_fps") or 30)
        self._mask_method = masks.method_of(env)
        self._remembering = self._parts_that_remember()
        self._as_made: dict[str, bytes] = {}
        self._frozen: WrapperStates = {}
        self._asked: dict[str, Any] = {}

    def _encoder(self) -> Encoder | Release1Encoder:
        return encoder_for(self.gymnasium.observation_space, self.config)

    def _parts_that_remember(self) -> list[Any]:
        """An episode is restored by replaying it, so these hold all that earlier ones left behind.

        Checkpoints rest on the order.
        """
        bare, *wrappers = making.layers(self.gymnasium)
        beneath = max(0, len(wrappers) - len(self.config.wrappers))
        parts: list[Any] = wrappers[beneath:]
        if self.config.id.startswith(MINATAR_PREFIX) and hasattr(bare, "game"):
            parts.append(bare.game)  # its sticky action
        forgetful = TimeLimit, OrderEnforcing, PassiveEnvChecker
        return parts + [one for one in wrappers[:beneath] if not isinstance(one, forgetful)]

    def reset_as(self, seed: int | None, options: Any) -> None:
        """As Gymnasium's `reset`, for a user who gives the seed."""
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        asked = {"seed": seed, "options": options}
        self._asked = {name: value for name, value in asked.items() if value is not None}
        self.reset()

    def _start(self) -> np.ndarray:
        self.wrappers.teach(self._frozen, frozen=True)  # one without a switch at least starts alike
        asked: dict[str, Any] = {"seed": int(self.rng.integers(2**31))} | self._asked
        for env in self.gymnasium, self.gymnasium.unwrapped:  # an opponent may sample from either
            if isinstance(space := getattr(env, "action_space", None), gymnasium.Space):
                space.seed(asked["seed"])
        self._beneath.rewards = 0.0
        match self.gymnasium.reset(**asked):
            case observation, dict() as info:
                self._rewards, self.action_mask = 0.0, self._mask(observation, info, ended=False)
                self.score, self.last_given = self._beneath.rewards, (observation, info)
                return self._frame(observation)
        raise self._mistake("something other than (observation, info)")

    def _advance(self, action: int, frames: int) -> Step:
        total, self._beneath.life_lost = 0.0, False
        for _ in range(frames):
            result = self.gymnasium.step(self.spec.env_action(action))
            observation, reward, terminated, truncated, info = result
            self.frames += 1
            total += self._reward(reward)
            mask = self._mask(observation, info, ended=terminated or truncated)
            if terminated or truncated or (mask is not None and not mask[action]):
                break
        self._rewards += total
        self.score = self._beneath.rewards if self.config.wrappers else self._rewards
        life_lost = self._beneath.life_lost
        if isinstance(info, dict) and info:
            life_lost |= bool(info.get("life_lost"))
            if info.get("is_success") is not None:
                self.success = float(info["is_success"])
        self.last_given = observation, info
        frame = self._frame(observation)
        return Step(frame, total, bool(terminated), life_lost, bool(truncated), mask)

    def _rewards_given(self) -> float:
        return self._rewards

    def wrapper_states(self) -> WrapperStates:
        return self.wrappers.learned()

    def teach_wrappers(self, states: WrapperStates, frozen: bool = False) -> None:
        self.wrappers.teach(states, frozen)
        self._frozen = states if frozen else {}

    def _mistake(self, what: str) -> BadStepError:
        when = f"step {self.frames:,} of an episode" if self.frames else "a reset"
        return BadStepError(f"At {when}, {self.config.id} gave {what}.")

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
        if (given := masks.find(observation, info, self._mask_method)) is None:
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
        for owner, state in zip(self._remembering, snapshot["carried"], strict=False):
            carried_state.restore(owner, state)
        carried_state.restore(self.gymnasium.unwrapped, snapshot.get("scalars", {}))

    def _own_state(self) -> dict[str, Any]:
        has_secrets = secrets.VARIABLE.search(str((self.config.kwargs, self.config.wrappers)))
        return carried_state.save(self.gymnasium.unwrapped, text=not has_secrets)

    def note_constants(self) -> None:
        self._as_made = carried_state.digests(self._own_state())

    def state_dict(self) -> dict[str, Any]:
        own = carried_state.changed(self._own_state(), self._as_made)
        return super().state_dict() | {"own": own}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """What the replay does not bring back, such as counts of visits, is then put in place."""
        is_exact = super().load_state_dict(state)
        lacking = carried_state.changed(state["own"], carried_state.digests(self._own_state()))
        carried_state.restore(self.gymnasium.unwrapped, lacking)
        return is_exact

    def render(self) -> np.ndarray:
        try:
            image: Any = self.gymnasium.render()
        except (gymnasium.error.Error, NotImplementedError) as error:
            if "pygame" in str(error):
                require_extra("pictures", "pygame")
            raise InputError(f"{self.config.id} cannot draw itself: {error}") from error
        if not isinstance(image, np.ndarray):
            raise InputError(f"{self.config.id} cannot draw itself: it has no rgb_array mode.")
        if image.dtype.kind == "f" and image.max() <= 1:  # as MinAtar's are
            image = image * 255
        return np.ascontiguousarray(image, np.uint8)

    def close(self) -> None:
        self.gymnasium.close()
