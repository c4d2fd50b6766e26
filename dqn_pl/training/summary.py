"""The final scores, and the summary that holds them."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dqn_pl.agent.agent import Agent
from dqn_pl.agent.evaluate import Evaluation, play_episodes
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.config import Config
from dqn_pl.runs.checkpoint import HEADER, builder_of, read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import seeds
from dqn_pl.training import hardware
from dqn_pl.training.trainer import choose_device


def summarize(
    module: DQNModule,
    best_checkpoint: dict[str, Any] | None,
    platform: dict[str, Any],
    interrupted: Callable[[], bool],
) -> dict[str, Any]:
    last, best = Agent.of(module), Agent.of(module, best_checkpoint)
    return {
        **module.clock.counters(),
        "total_steps": module.config.total_steps,
        **_final_scores(last, best, module.config, interrupted),
        **platform,
        "git_commit": hardware.git_commit(),
    }


def _final_scores(
    last: Agent, best: Agent, config: Config, interrupted: Callable[[], bool]
) -> dict[str, Any]:
    """Both agents play the same games, which had no part in choosing the best."""
    protocol = own_protocol(config, config.eval.final_games)

    def play(agent: Agent) -> Evaluation | None:
        seed = seeds.derive(config.seed, "final")
        return play_episodes(agent, config, protocol, seed, interrupted) if protocol.games else None

    final = play(last)
    of_best = final if best.agent_steps == last.agent_steps else play(best)
    return {
        "final_score": final and statistics.fmean(final.scores),
        "best_score": of_best and statistics.fmean(of_best.scores),
        "best_agent_steps": best.agent_steps,
        "final_scores": final.scores if final else [],
        "best_scores": of_best.scores if of_best else [],
        "final_cut_off": final.cut_off if final else 0,
        "final_success_rate": final and final.success_rate,
        "protocol": protocol.as_dict(),
    }


def has_other_rules(config: Config, result: dict[str, Any]) -> bool:
    """Asking for no final scores deletes none."""
    if not config.eval.final_games:
        return False
    now, then = own_protocol(config, config.eval.final_games).as_dict(), result["protocol"]
    rules = (now.keys() & then.keys() | {"env", "own_rewards"}) - {"name"}
    return any(now.get(rule) != then.get(rule) for rule in rules)


def score_again(
    config: Config, run: RunFolder, result: dict[str, Any], interrupted: Callable[[], bool]
) -> dict[str, Any]:
    """A finished run's summary, with its two agents scored under the config's rules."""

    def agent(path: Path) -> Agent:
        checkpoint = read_checkpoint(path)
        builder_of(checkpoint)  # refuses an agent that no class can build again
        policy = build_module(config).to(choose_device(config)).become_agent(checkpoint)
        agent = Agent(policy, config, checkpoint[HEADER])
        agent.checked_environment(own_protocol(config, 1))
        return agent

    kept = run.earlier(result["agent_steps"]) / run.last.name  # if an extension has begun
    last = agent(kept if kept.exists() else run.last)
    best = agent(run.best) if run.best.exists() else last
    return result | _final_scores(last, best, config, interrupted)
