"""Prints how long `hour` takes on each game of the 2013 paper, from short turns, in Markdown."""

import math
import statistics
from contextlib import ExitStack

from benchmarks.contestant import TURN_STEPS
from benchmarks.speed import (
    REPLAY_GAMES,
    THEIRS,
    Contestant,
    print_table,
    ratios,
    spread,
    take_turns,
    title,
)
from dqn_pl import load_config

ROUNDS = 5


def measure(game: str) -> tuple[float, list[float], list[float]]:
    """A run's minutes, and by round the rival's steps in them and the gain over one thread."""
    with ExitStack() as stack:
        sides = {
            THEIRS: [Contestant(stack, "sb3", game)],
            "hour": [Contestant(stack, "ours", game, "hour")],
            "alone": [Contestant(stack, "ours", game, "hour", '{"threads": 1}')],
        }
        turns = take_turns(sides, ROUNDS)
    config = load_config("hour")
    # A turn can end only when every environment has stepped.
    turns_in_a_run = config.total_steps / math.lcm(TURN_STEPS, config.env.num_envs)
    seconds = turns_in_a_run * statistics.median(turn["total"] for turn in turns["hour"])
    steps = [turns_in_a_run * TURN_STEPS * r for r in ratios(turns, "hour", THEIRS)]
    return seconds / 60, steps, ratios(turns, "alone", "hour")


def to_the_thousand(steps: float) -> str:
    return f"{round(steps, -3):,.0f}"


def main() -> None:
    rows, medians, gains = [], [], []
    for game in REPLAY_GAMES:
        minutes, steps, gain = measure(game)
        gains.append(statistics.median(gain))
        medians.append(statistics.median(steps))
        rows.append([title(game), f"{minutes:.0f}", spread(steps, to_the_thousand), spread(gain)])
    rows.append(
        [
            "Mean",
            "",
            f"**{to_the_thousand(statistics.fmean(medians))}**",
            f"**{statistics.fmean(gains):.2f}**",
        ]
    )
    print_table(
        [
            "Game",
            "Minutes",
            f"Steps of {THEIRS} in that time: median (range)",
            "Speed over one thread",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
