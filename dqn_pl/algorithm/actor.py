"""Plays the training episodes."""

import logging
from typing import Any

import numpy as np

from dqn_pl.algorithm.policy import Arrays, Decision, Player, epsilon_greedy
from dqn_pl.envs import Env
from dqn_pl.replay import AgentStep, Episode
from dqn_pl.support import seeds

log = logging.getLogger(__name__)


class Actor:
    """`asks_always: false` spares a plain network the steps at which every environment explores."""

    def __init__(self, envs: list[Env], player: Player, seed: int, asks_always: bool) -> None:
        self.envs, self.player, self._asks_always = envs, player, asks_always
        self._rng = seeds.generator(seed, "exploration")

    def act(self, epsilon: float) -> list[AgentStep]:
        """Takes one step in every environment. An offline run has none."""
        if not self.envs:
            return []
        decision = self._decide() if self._asks_always else None
        actions = epsilon_greedy(
            lambda: (decision or self._decide()).values,
            self.envs[0].spec.num_actions,
            [env.action_mask for env in self.envs],
            epsilon,
            self._rng,
            draws_always=True,
        )
        for env, action in zip(self.envs, actions, strict=True):
            env.begin_step(action)
        extras = decision.extras if decision else {}
        return [self._step(index, action, extras) for index, action in enumerate(actions)]

    def _decide(self) -> Decision:
        return self.player.decide(np.array([env.observation for env in self.envs]))

    def _step(self, index: int, action: int, extras: Arrays) -> AgentStep:
        env, own_extras = self.envs[index], {name: part[index] for name, part in extras.items()}
        step = env.step(action)
        if not step.ends_game:
            return AgentStep(index, action, step, own_extras)
        finished = Episode(env.score, len(env.actions), env.success)
        return AgentStep(index, action, step, own_extras, finished, self._begin_episode(index))

    def _begin_episode(self, index: int) -> np.ndarray:
        self.player.begin_episode(index)
        return self.envs[index].reset()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "envs": [env.state_dict() for env in self.envs],
            "policy": dict(enumerate(self.player.states)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> dict[int, np.ndarray]:
        """Returns the first frames of the episodes that had to start anew, by index."""
        self._rng.bit_generator.state = state["rng"]
        for index, saved in state.get("policy", {}).items():  # a branch may bring a new policy
            self.player.states[index] |= saved
        lost = [i for i, env in enumerate(self.envs) if not env.load_state_dict(state["envs"][i])]
        if lost:
            log.warning(
                f"{len(lost)} of the episodes in progress replayed differently and start anew,"
                " so this resume is not exact."
            )
        return {index: self._begin_episode(index) for index in lost}
