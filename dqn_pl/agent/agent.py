"""A trained policy, apart from training."""

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from dqn_pl import envs
from dqn_pl.agent.inputs import InputReader, Inputs, infos_of, legal_actions
from dqn_pl.agent.protocols import Protocol
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.policy import Policy, State, decide, first_state
from dqn_pl.config import Config
from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import handover, masks
from dqn_pl.envs.base import Env, pushed
from dqn_pl.envs.making import GymEnv
from dqn_pl.envs.spec import Spec
from dqn_pl.support.errors import InputError

if TYPE_CHECKING:
    from dqn_pl.algorithm.module import DQNModule


class _News(NamedTuple):
    """What became of an environment of `make_env` since the agent last acted."""

    starts: bool  # a new episode
    forms: tuple[np.ndarray, np.ndarray]  # its observation as a frame, and as the whole stack
    mask: np.ndarray | None

    def shows(self, row: np.ndarray) -> bool:
        return any(np.array_equal(form, row) for form in self.forms)


class _Acted(NamedTuple):
    """What `act` was last given, and made of it."""

    given: Any
    rows: np.ndarray
    batch: np.ndarray
    states: list[State]
    values: np.ndarray


class Agent:
    """A frozen policy, with the config that it was trained under. `load_agent` makes one.

    `network` is a torch module from a batch of `observation_shape` to Q-values.
    """

    def __init__(self, policy: Policy, config: Config, header: dict[str, Any]) -> None:
        self.config, self.spec = config, Spec(**header["spec"])
        self.agent_steps: int = header["clock"]["agent_steps"]
        self.wrapper_states: dict[str, Any] = header["wrappers"] or {}
        self.knows_its_wrappers = header["wrappers"] is not None  # as of format 3
        self.has_own_policy: bool = header["own_policy"]
        self.network = policy.network.eval().requires_grad_(False)
        self.network.resample_noise(None)
        self.policy = policy
        self._reader = InputReader(self.spec, config.env)
        self._last: _Acted | None = None
        self._envs_made = 0
        self._news: dict[int, _News] = {}  # by the environment's number, the latest last
        self._play_in(1)

    @classmethod
    def of(cls, module: "DQNModule", checkpoint: dict[str, Any] | None = None) -> "Agent":
        """A frozen copy of the module as it is now, or as it was at an `agent_checkpoint`."""
        header = module.header() if checkpoint is None else checkpoint["dqn_pl"]
        return cls(module.frozen_policy(checkpoint), module.config, header)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.spec.observation_shape

    @property
    def action_meanings(self) -> tuple[str, ...]:
        return self.spec.action_meanings

    # Playing

    def make_env(self, **kwargs: Any) -> GymEnv:
        """A Gymnasium environment in which `act` plays as it does under `evaluate`.

        `kwargs` add to `env.kwargs`. On Atari they may be `mode`, `difficulty` and `render_mode`.
        """
        on_atari = is_atari(self.config.env.id)
        if on_atari and kwargs.pop("render_mode", None) not in (None, "rgb_array"):
            raise InputError("On Atari, the only render_mode is rgb_array.")
        protocol = own_protocol(self.config, 1, kwargs if on_atari else {})
        config = self.checked_environment(protocol)
        if not on_atari:
            config = config.model_copy(update={"kwargs": config.kwargs | kwargs})
        self._envs_made += 1
        listener = functools.partial(self._hear, self._envs_made)
        return handover.AgentEnv(config, self.wrapper_states, listener)

    def _hear(self, number: int, env: Env, starts: bool) -> None:
        """Each environment of `make_env` tells of its new state, so `act` needs no `info`."""
        earlier = self._news.pop(number, None)
        starts |= earlier is not None and earlier.starts
        self._news[number] = _News(starts, (env.stack[-1], env.observation), env.action_mask)

    def _news_of(self, count: int) -> list[_News | None]:
        """For each row of a batch. A vector steps all its environments, and makes them in order."""
        latest = sorted(itertools.islice(reversed(self._news), count))
        return [self._news[number] for number in latest] if len(latest) == count else [None] * count

    def checked_environment(self, protocol: Protocol) -> EnvConfig:
        """Refuses one that lacks the spaces or the wrappers that the agent learned on."""
        config = protocol.applied_to(self.config.env)
        if protocol.env and self.config.env.wrappers:
            # Before training, they have not yet learned what they will.
            is_new = not self.agent_steps
            states = envs.lasting_wrapper_states(self.config.env) if is_new else self.wrapper_states
            envs.check_wrapper_states(config, states)
        self.check_fits(config)
        return config

    def check_fits(self, config: EnvConfig) -> None:
        if not self.spec.fits(envs.spec_of(config)):
            raise InputError(
                f"The spaces of {config.id} have changed from those that this agent learned on,"
                f" with inputs of shape {self.observation_shape} and {self.spec.num_actions}"
                " actions."
            )

    def act(self, observation: Any, info: Any = None, *, action_mask: Any = None) -> Any:
        """The best legal action, as the environment takes it; for a batch, an array of them.

        `observation` and `info` are as an environment or a vector of them returned them. The agent
        keeps a stack of frames and a state for each, until an episode of `make_env` starts or until
        `reset`.
        """
        inputs = self._reader.read(observation)
        count, infos = len(inputs.rows), infos_of(info, inputs)
        if count != len(self._stacks):
            self._play_in(count)
        found = [None] * count
        if self.config.env.action_mask:
            found = list(map(masks.find, inputs.each or [observation], infos))
        legal = legal_actions(found, action_mask, inputs.each is not None, self.spec)
        for row, (heard, told) in enumerate(zip(self._news_of(count), infos, strict=True)):
            if (heard and heard.starts) or handover.STARTS in told:
                self.reset([row])
            if heard and legal[row] is None and heard.shows(inputs.rows[row]):
                legal[row] = heard.mask
        self._news.clear()

        batch = self._stacked(inputs, self._stacks)
        before = [dict(state) for state in self._states]
        values = decide(self.policy, batch, self._states).values
        self._last = _Acted(observation, inputs.rows, batch, before, values)
        best = [int(masks.legal_only(*pair).argmax()) for pair in zip(values, legal, strict=True)]
        actions = [self.spec.env_action(index) for index in best]
        return actions[0] if inputs.each is None else np.array(actions)

    def reset(self, which: Sequence[int] | np.ndarray | None = None) -> None:
        """An episode begins: in every environment, or in those of these indices or this mask."""
        rows = np.arange(len(self._stacks))
        if which is not None:
            rows = rows[np.asarray(which)] if len(which) else rows[:0]
        for row in rows:
            self._stacks[row], self._states[row], self._last = [], first_state(self.policy), None

    # Looking

    def q_values(self, observations: Any) -> np.ndarray:
        """What `act` goes by, illegal actions included: [A] for one observation, or [N, A]."""
        inputs = self._reader.read(observations)
        batch, states, values = self._peek(observations, inputs)
        if values is None:
            values = decide(self.policy, batch, states).values
        return np.array(values[0] if inputs.each is None else values)

    def features(self, observations: Any) -> np.ndarray:
        """The network's last hidden layer: [H] for one observation, or [N, H]."""
        inputs = self._reader.read(observations)
        batch, states, _ = self._peek(observations, inputs)
        features = self.hidden_layer(batch, states)
        return np.array(features[0] if inputs.each is None else features)

    @torch.no_grad()
    def hidden_layer(self, batch: np.ndarray, states: Sequence[State]) -> np.ndarray:
        inputs = self.policy.tensor(batch)
        return self.network.features(inputs, self.memory_in(states)).numpy(force=True)

    def memory_in(self, states: Sequence[State]) -> Any:
        """The network's state, or None if it has no memory."""
        if self.network.memory is None:
            return None
        return self.policy.tensor(np.stack([state["memory"] for state in states]))

    def _peek(self, given: Any, inputs: Inputs) -> tuple[np.ndarray, list[State], Any]:
        """The network's input, copies of the states before it, and its values if `act` had them."""
        last, count = self._last, len(inputs.rows)
        news = self._news_of(count)
        is_last = last and last.given is given and np.array_equal(last.rows, inputs.rows)
        comes_again = all(
            one and one.shows(row) for one, row in zip(news, inputs.rows, strict=True)
        )
        if last and is_last and not comes_again:
            return last.batch, last.states, last.values
        stacks: list[list[np.ndarray]] = [[]] * count
        states = [first_state(self.policy) for _ in range(count)]
        for row, heard in enumerate(news):
            if count == len(self._stacks) and not (heard and heard.starts):
                stacks[row], states[row] = self._stacks[row], dict(self._states[row])
        return self._stacked(inputs, stacks), states, None

    def _play_in(self, count: int) -> None:
        self._states = [first_state(self.policy) for _ in range(count)]
        self._stacks: list[list[np.ndarray]] = [[]] * count

    def _stacked(self, inputs: Inputs, stacks: list[list[np.ndarray]]) -> np.ndarray:
        """Moves each of the stacks on by its frame."""
        if not inputs.are_frames:
            return inputs.rows
        for row, frame in enumerate(inputs.rows):
            stacks[row] = pushed(stacks[row], frame, self.config.env)
        return np.reshape(stacks, (-1, *self.observation_shape))
