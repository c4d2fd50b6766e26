"""A trained policy, apart from training."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dqn_pl import envs
from dqn_pl.agent.inputs import InputReader, Inputs, checked_masks, infos_of
from dqn_pl.agent.protocols import Protocol
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.policy import Player, Policy
from dqn_pl.config import Config
from dqn_pl.config.games import is_atari
from dqn_pl.config.sections.env import EnvConfig
from dqn_pl.envs import handover, masks
from dqn_pl.envs.adapters import GymEnv
from dqn_pl.envs.spec import Spec
from dqn_pl.runs import plain_data
from dqn_pl.support.errors import InputError

if TYPE_CHECKING:
    from dqn_pl.algorithm.module import DQNModule


class Agent:
    """A frozen policy, with the config that it was trained under. `load_agent` makes one.

    `network` is a torch module from a batch of `observation_shape` to Q-values.
    """

    def __init__(
        self, policy: Policy, config: Config, header: dict[str, Any], refusal: str | None = None
    ) -> None:
        self.config, self.spec = config, Spec(**header["spec"])
        self.agent_steps: int = header["clock"]["agent_steps"]
        self.wrapper_states: dict[str, Any] = plain_data.decode(header["wrappers"] or {})
        self.knows_its_wrappers = header["wrappers"] is not None  # as of format 3
        self.has_own_policy: bool = header["own_policy"]
        self.network = policy.network.eval().requires_grad_(False)
        self.network.resample_noise(None)
        self._policy, self._refusal = policy, refusal
        self._reader = InputReader(self.spec, config.env)
        self._last: tuple[Any, ...] | None = None  # what `act` was given, and made of it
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

    @property
    def policy(self) -> Policy:
        if self._refusal:
            raise InputError(self._refusal)
        return self._policy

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
        return handover.for_an_agent(config, self.wrapper_states)

    def checked_environment(self, protocol: Protocol) -> EnvConfig:
        """Refuses one whose spaces are not those that the agent learned on."""
        config = protocol.applied_to(self.config.env)
        if not self.spec.fits(envs.spec_of(config)):
            raise InputError(
                f"The spaces of {config.id} have changed from those that this agent learned on,"
                f" with inputs of shape {self.observation_shape} and {self.spec.num_actions}"
                " actions."
            )
        return config

    def act(self, observation: Any, info: Any = None, *, action_mask: Any = None) -> Any:
        """The best legal action, as the environment takes it; for a batch, an array of them.

        `observation` and `info` are as an environment or a vector of them returned them. The agent
        keeps a stack of frames and a state for each, until `reset`.
        """
        inputs, _ = self._reader.read(observation), self.policy
        count, infos = len(inputs.rows), infos_of(info, inputs)
        if action_mask is not None:
            one_for_all = inputs.each is None or not any(map(np.ndim, action_mask))
            given = [action_mask] * count if one_for_all else list(action_mask)
            if len(given) != count:
                raise InputError(f"There are {len(given)} action masks for {count} observations.")
        else:
            found = map(masks.find, inputs.each or [observation], infos)
            given = [mask if self.config.env.action_mask else None for mask in found]
        legal = checked_masks(given, self.spec)
        if count != len(self._stacks):
            self._play_in(count)
        self.reset([i for i, one in enumerate(infos) if one and handover.STARTS in one])
        batch = self._stacked(inputs, self._stacks)
        before = copy.deepcopy(self._player.states)
        values = self._player.decide(batch).values
        self._last = observation, inputs.rows, batch, before, values
        best = [int(masks.legal_only(*pair).argmax()) for pair in zip(values, legal, strict=True)]
        actions = [*map(self.spec.env_action, best)]
        return actions[0] if inputs.each is None else np.array(actions)

    def reset(self, which: Sequence[int] | np.ndarray | None = None) -> None:
        """An episode begins: in every environment, or in those of these indices or this mask."""
        chosen = slice(None) if which is None else np.asarray(which) if len(which) else slice(0)
        for index in np.arange(len(self._stacks))[chosen]:
            self._stacks[index], self._last = [], None
            self._player.begin_episode(index)

    # Looking

    def q_values(self, observations: Any) -> np.ndarray:
        """What `act` goes by, illegal actions included: [A] for one observation, or [N, A]."""
        inputs, batch, player, acted_on = self._peek(observations)
        values = player.decide(batch).values if acted_on is None else acted_on
        return np.array(values[0] if inputs.each is None else values)

    def features(self, observations: Any) -> np.ndarray:
        """The network's last hidden layer: [H] for one observation, or [N, H]."""
        inputs, batch, player, _ = self._peek(observations)
        features = self.hidden_layer(batch, player.states)
        return np.array(features[0] if inputs.each is None else features)

    @torch.no_grad()
    def hidden_layer(
        self, batch: np.ndarray, states: Sequence[dict[str, np.ndarray]]
    ) -> np.ndarray:
        inputs = self._policy.tensor(batch)
        return self.network.features(inputs, self.memory_in(states)).numpy(force=True)

    def memory_in(self, states: Sequence[dict[str, np.ndarray]]) -> Any:
        """The network's state, or None if it has no memory."""
        if self.network.memory is None:
            return None
        return self._policy.tensor(np.stack([state["memory"] for state in states]))

    def _peek(self, given: Any) -> tuple[Inputs, np.ndarray, Player, np.ndarray | None]:
        """The network's input, a player to spend on it, and the values if `act` had them."""
        inputs = self._reader.read(given)
        player, stacks = Player(self._policy, count := len(inputs.rows)), [[]] * count  # type: ignore[var-annotated]
        if self._last and self._last[0] is given and np.array_equal(self._last[1], inputs.rows):
            *_, batch, player.states, values = self._last
            return inputs, batch, player, values
        if count == len(self._stacks):
            player.states, stacks = copy.deepcopy(self._player.states), list(self._stacks)
        return inputs, self._stacked(inputs, stacks), player, None

    def _play_in(self, count: int) -> None:
        self._player = Player(self._policy, count)
        self._stacks: list[list[np.ndarray]] = [[]] * count
        self._last = None

    def _stacked(self, inputs: Inputs, stacks: list[list[np.ndarray]]) -> np.ndarray:
        """Moves each of the stacks on by its frame."""
        if not inputs.are_frames:
            return inputs.rows
        for index, frame in enumerate(inputs.rows):
            padding = np.zeros_like(frame) if self.config.env.stack_padding == "zeros" else frame
            stacks[index] = [*(stacks[index] or [padding] * self.spec.frame_stack)[1:], frame]
        return np.reshape(stacks, (-1, *self.observation_shape))
