"""Races Stable-Baselines3 on the same work, in alternating turns, and prints tables in Markdown."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib.util import find_spec

import torch

from benchmarks.contestant import SMALL_TURN_STEPS, TURN_STEPS
from benchmarks.filling import fill, random_episodes
from dqn_pl import DQNModule, load_config
from dqn_pl.training import hardware
from dqn_pl.training.trainer import choose_device

# Three still screens, then a crowded one, a moving road and one that scrolls as a whole.
GAMES = "breakout", "pong", "seaquest", "space_invaders", "enduro", "zaxxon"
REPLAY_GAMES = "beam_rider", "breakout", "enduro", "pong", "qbert", "seaquest", "space_invaders"
THEIRS, OURS = "Stable-Baselines3", "`nature2015`"
FAST, PLAIN, SHARING = "With `fast`", "With `DQN_PL_KERNELS=0`", "Each of two runs at once"
OWN = {
    "With a user's torso": {"model.network.class_path": "benchmarks.own.Torso"},
    "With a user's auxiliary loss": {"model.class_path": "benchmarks.own.Auxiliary"},
}
LIKE_THEIRS = {
    "model": {"mlp_hidden": [64, 64], "loss_reduction": "mean"},
    "optimizer": {"name": "adam", "lr": 1e-4, "max_grad_norm": 10},
}
MINATAR = "MinAtar/Breakout-v0"
Turn = dict[str, float]  # seconds: the "total", and that of each part
Race = dict[str, list[Turn]]


class Contestant:
    def __init__(self, stack: ExitStack, *words: str, **environment: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.contestant", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )
        stack.callback(self._process.communicate)

    def begin_turn(self) -> None:
        print(file=self._process.stdin, flush=True)

    def end_turn(self) -> Turn:
        for line in self._process.stdout:
            if line.startswith("turn "):
                return json.loads(line.removeprefix("turn "))
        sys.exit(f"{' '.join(self._process.args[1:])} ended early.")


def race(game: str, rounds: int, with_variants: bool) -> Race:
    with ExitStack() as stack:
        ours = "ours", game, "nature2015"
        sides = {THEIRS: [Contestant(stack, "sb3", game)], OURS: [Contestant(stack, *ours)]}
        if with_variants:
            sides[FAST] = [Contestant(stack, *ours, "fast")]
            sides[PLAIN] = [Contestant(stack, *ours, DQN_PL_KERNELS="0")]
            sides |= {name: [Contestant(stack, *ours, json.dumps(k))] for name, k in OWN.items()}
            sides[SHARING] = [Contestant(stack, *ours), *sides[OURS]]
        return take_turns(sides, rounds)


def take_turns(sides: dict[str, list[Contestant]], rounds: int) -> Race:
    """The contestants of one side take their turn at the same time, and the slowest counts."""
    for first, *_ in sides.values():
        first.end_turn()  # it has started, filled its replay and warmed up
    turns: Race = {name: [] for name in sides}
    for _ in range(rounds):
        for name, contestants in sides.items():
            time.sleep(0.1)  # until the last side's threads stop spinning
            for contestant in contestants:
                contestant.begin_turn()
            ended = [contestant.end_turn() for contestant in contestants]
            turns[name].append(max(ended, key=lambda turn: turn["total"]))
    return turns


def print_small_tasks(rounds: int) -> None:
    """On one thread. MinAtar is under the GPL, so it races only if you have installed it."""
    rows, one = [], {"OMP_NUM_THREADS": "1"}
    for game in "CartPole-v1", "Acrobot-v1", *[MINATAR] * bool(find_spec("minatar")):
        with ExitStack() as stack:
            ours = "ours", game, "minatar" if game == MINATAR else json.dumps(LIKE_THEIRS)
            rival = (*ours,) if game == MINATAR else ("sb3-small", game)
            off = {"DQN_PL_KERNELS": "0"}
            sides = {
                OURS: [Contestant(stack, *ours, **one)],
                THEIRS: [Contestant(stack, *rival, **one, **off)],
            }
            turns = take_turns(sides, rounds)
        against = "`DQN_PL_KERNELS=0`" if game == MINATAR else THEIRS
        speeds = (speed(turns, side, SMALL_TURN_STEPS) for side in (OURS, THEIRS))
        rows.append([game, against, *speeds, spread(ratios(turns, THEIRS, OURS))])
    print_table(["Task, on one thread", "Against", "Ours, steps a second", "Theirs", "Ratio"], rows)


def speed(turns: Race, side: str, steps: int = TURN_STEPS) -> str:
    return f"{steps / statistics.median(turn['total'] for turn in turns[side]):.0f}"


def ratios(turns: Race, slow: str, fast: str) -> list[float]:
    return [a["total"] / b["total"] for a, b in zip(turns[slow], turns[fast], strict=True)]


def spread(values: list[float], show: Callable[[float], str] = "{:.2f}".format) -> str:
    return f"{show(statistics.median(values))} ({show(min(values))} to {show(max(values))})"


def title(game: str) -> str:
    return game.replace("_", " ").title()


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def print_games(races: dict[str, Race]) -> None:
    gains = {game: ratios(turns, THEIRS, OURS) for game, turns in races.items()}
    medians = [statistics.median(gain) for gain in gains.values()]
    print_table(
        ["Game", f"{THEIRS}, steps a second", f"{OURS}, steps a second", "Ratio: median (range)"],
        [
            *(
                [title(g), speed(t, THEIRS), speed(t, OURS), spread(gains[g])]
                for g, t in races.items()
            ),
            ["Geometric mean", "", "", f"**{statistics.geometric_mean(medians):.2f}**"],
            ["Worst", "", "", f"**{min(medians):.2f}**"],
        ],
    )


def print_variants(game: str, turns: Race) -> None:
    print_table(
        [f"{OURS} on {title(game)}", "Steps a second", f"Ratio to {OURS}"],
        ([s, speed(turns, s), spread(ratios(turns, OURS, s))] for s in (FAST, PLAIN, *OWN)),
    )
    sharing = spread(ratios(turns, SHARING, OURS))
    print(f"Two default runs on the same cores each take {sharing} times as long as one alone.\n")


def shares_of_time(turns: list[Turn]) -> dict[str, float]:
    total = sum(turn["total"] for turn in turns)
    shares = {part: sum(t[part] for t in turns) / total for part in turns[0] if part != "total"}
    return shares | {"The rest: Lightning, callbacks and logging": 1 - sum(shares.values())}


def print_profile(races: dict[str, Race]) -> None:
    shares = [shares_of_time(turns[OURS]) for turns in races.values()]
    parts = sorted(shares[0], key=lambda part: -sum(game[part] for game in shares))
    print_table(
        [f"Where {OURS}'s time goes", *map(title, races)],
        ([part, *(f"{game[part]:.0%}" for game in shares)] for part in parts),
    )


def bytes_per_transition(game: str) -> float:
    config = load_config("nature2015", {"env.id": game})
    replay = DQNModule(config).build_experience()
    fill(replay, list(random_episodes(config, 3000)), 3000)
    return replay.nbytes / len(replay)


def print_replay() -> None:
    sizes = [bytes_per_transition(game) for game in REPLAY_GAMES]
    mean = f"**{statistics.fmean(sizes):,.0f}**"
    row = ["Bytes a transition", *(f"{size:,.0f}" for size in sizes), mean]
    print_table(["Replay", *map(title, REPLAY_GAMES), "Mean"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=GAMES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--brief", action="store_true", help="only the games and the profile")
    args = parser.parse_args()
    machine = hardware.describe(choose_device(load_config()))
    varied = None if args.brief else args.games[len(args.games) // 2]
    races = {}
    for game in args.games:
        print(f"Racing on {title(game)}.", file=sys.stderr)
        races[game] = race(game, args.rounds, with_variants=game == varied)
    print(
        f"Measured on {machine['cpu']}, device {machine['device']}, with"
        f" {torch.get_num_threads()} threads and torch {torch.__version__}, in {args.rounds} rounds"
        f" of {TURN_STEPS} steps.\n"
    )
    print_games(races)
    print_profile(races)
    if varied:
        print_variants(varied, races[varied])
        print_small_tasks(args.rounds)
        print_replay()


if __name__ == "__main__":
    main()
