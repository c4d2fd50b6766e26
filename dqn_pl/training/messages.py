"""What `fit` says before and after training."""

from typing import Any

from dqn_pl.agent.protocols import cut_off_in_words
from dqn_pl.algorithm.rebuilding import code_to_play
from dqn_pl.config import Config
from dqn_pl.config.games import is_atari
from dqn_pl.envs.summary import summary_lines
from dqn_pl.runs.checkpoint import read_checkpoint
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import terminal
from dqn_pl.training.platform import emulator_processes
from dqn_pl.training.resources import transitions_held


def opening(
    config: Config,
    run: RunFolder,
    platform: dict[str, Any],
    replay_bytes: float,
    steps: int,
    graphed: bool,
) -> str:
    machine, threads = platform["hardware"], platform["threads"]
    device = machine["device"]
    if device == "cpu":
        device = f"{machine['cpu']}, {terminal.plural(threads, 'thread')}"
    elif device != "mps" and not graphed:
        device += ", no CUDA graphs"
    if processes := emulator_processes(config, platform):
        device += f", emulators in {processes + 1} processes"
    precision = "float32" if platform["precision"] == "32-true" else "bfloat16"
    if machine["kernels"] and precision == "bfloat16":
        precision += " outside the kernels"
    replay = f"{transitions_held(config):,} transitions, up to about {terminal.size(replay_bytes)}"
    frames = config.total_steps * config.env.frame_skip
    each = "offline, so each is an update" if config.replay.offline else f"{frames:,} frames"
    lines = {
        "Recipe": f"{config.recipe}, seed {config.seed}",
        "Game": config.env.id,
        **(summary_lines(config) if config.needs_environment else {}),
        "Data": config.replay.dataset,
        "Device": f"{device}, {precision}",
        "Kernels": machine["kernels"] and machine["kernels"].partition(" (build")[0],
        "Budget": f"{terminal.plural(config.total_steps, 'step')} ({each})",
        "Replay": replay if config.replay.enabled else "off",
        "Run": f"{run.path}, resuming at step {steps:,}" if steps else run.path,
        "From": config.branch_from or config.init_from,
    }
    return "\n".join(f"{label:<7} {text}" for label, text in lines.items() if text)


def closing(summary: dict[str, Any]) -> str:
    took = terminal.duration(summary["wall_seconds"])
    line = f"Finished {terminal.plural(summary['agent_steps'], 'step')} in {took}."
    if summary["final_score"] is not None:
        cut_off = cut_off_in_words(summary["final_cut_off"], summary["protocol"]["max_game_frames"])
        line += (
            f" Score {terminal.number(summary['final_score'])} over "
            f"{terminal.plural(summary['protocol']['games'], 'game')}{cut_off}"
            f" (best agent: {terminal.number(summary['best_score'])})."
        )
    return line


def next_step(config: Config, run: RunFolder) -> str:
    words = ["evaluate", run.path]
    if is_atari(config.env.id):
        words = ["play", run.path, "--out", "agent.mp4"]
    if code_to_play(read_checkpoint(run.best)):
        words.append("--trust_code")
    return f"Next: {terminal.command(*words)}"


def diverged(error: Exception, run: RunFolder) -> str:
    earlier = " The result of the earlier budget stands." if run.summary.exists() else ""
    return (
        f"Diverged. {error} The last good checkpoint is {run.last}.{earlier}"
        " Try a lower optimizer.lr or optimizer.max_grad_norm, in a new run."
    )


def how_to_resume(run: RunFolder) -> str:
    resume = terminal.command("fit", "--config", run.config)
    return f"To go on, run the same command again, or: {resume}"
