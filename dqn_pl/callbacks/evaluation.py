"""Plays evaluation games, tracks held-out max-Q and remembers the best agent."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import Evaluation, play_episodes
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.algorithm.play_at_random import random_states
from dqn_pl.algorithm.policy import Policy, decide
from dqn_pl.callbacks.base import Periodic, never, record
from dqn_pl.envs import masks
from dqn_pl.replay import Episode
from dqn_pl.runs.checkpoint import HEADER
from dqn_pl.support import seeds
from dqn_pl.support.errors import StopRequestedError

_HELD_OUT_STRIDE = 4  # so that neighbouring states share no frame


class Evaluator(Periodic):
    """Plays a copy of the agent, with seeds of its own, so it never changes what is learned."""

    def __init__(self, interrupted: Callable[[], bool] = never) -> None:
        super().__init__()
        self.best: dict[str, Any] | None = None  # a checkpoint
        self._best_score = 0.0
        self._best_rules = ""
        self._interrupted = interrupted
        self._held_out: tuple[np.ndarray, np.ndarray | None] | None = None

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self.best and self.best[HEADER]["own_policy"] != pl_module.has_own_policy:
            # The policy has changed since, so the best score is not this agent's to beat.
            self.best, self._best_rules = None, ""

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        if self.is_due(module, module.config.eval.every_steps):
            module.check_finite()
            # If interrupted it stays due, and is played whole after the resume.
            with suppress(StopRequestedError), seeds.forked():
                self._evaluate(module)

    def _evaluate(self, module: DQNModule) -> None:
        agent = Agent.of(module)
        result = self._play(agent)
        row = {
            "eval/score_mean": result.mean,
            "eval/score_max": max(result.scores),
            "eval/games_capped": result.capped,
            "eval/success_rate": result.success_rate,
            "eval/held_out_max_q": self._held_out_max_q(agent),
            "eval/predicted_value": result.predicted_value,
            "eval/realized_return": result.realized_return,
        }
        record(module, {key: value for key, value in row.items() if value is not None})
        if self._is_best(result):
            self.best = module.agent_checkpoint()
            self._best_score, self._best_rules = result.mean, result.protocol.key
        self.done_at = module.clock.steps

    def _held_out_max_q(self, agent: Agent) -> float:
        """The mean of max Q over fixed states of random play. Any memory starts empty in each."""
        config = agent.config
        # The seed decides them, so they need no saving. They change as wrappers learn.
        if self._held_out is None or agent.wrapper_states:
            seed, count = seeds.derive(config.seed, "held-out"), config.eval.held_out_states
            with seeds.seeded(seed):
                self._held_out = random_states(
                    config.env, seed, count, _HELD_OUT_STRIDE, agent.wrapper_states
                )
        states, legal = self._held_out
        batches, policy = np.split(states, range(100, len(states), 100)), Policy(agent.network)
        q = np.concatenate([decide(policy, batch).values for batch in batches])
        return float(masks.legal_only(q, legal).max(1).mean())

    def best_at_the_end(self, module: DQNModule) -> dict[str, Any]:
        """The last agent competes too. Its score is not kept, so an extended run is unaffected."""
        with seeds.forked():
            if self.best is None:
                return module.agent_checkpoint()
            just_evaluated = self.done_at == module.clock.steps
            if not just_evaluated and self._is_best(self._play(Agent.of(module))):
                return module.agent_checkpoint()
            return self.best

    def _play(self, agent: Agent) -> Evaluation:
        config = agent.config
        protocol = own_protocol(config, config.eval.games)
        seed = seeds.derive(config.seed, "evaluation", agent.agent_steps)
        return play_episodes(agent, config, protocol, seed, self._interrupted)

    def _is_best(self, result: Evaluation) -> bool:
        # A score that was taken under other rules, before the config changed, cannot be compared.
        return self._best_rules != result.protocol.key or result.mean >= self._best_score

    def state_dict(self) -> dict[str, Any]:
        own = {"best": self.best, "score": self._best_score, "rules": self._best_rules}
        return super().state_dict() | own

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.best, self._best_score = state_dict["best"], state_dict["score"]
        self._best_rules = state_dict["rules"]
