"""The value around a reward, as in Figure 3 of Mnih et al. 2013."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dqn_pl.agent.record.game import RecordedGame
from dqn_pl.runs import storage
from dqn_pl.support.errors import RunError

_BEFORE, _AFTER = 30, 10  # steps


def _clearest_reward(game: RecordedGame) -> int:
    """The gain (or, with none, the loss) that the value climbs furthest towards."""
    gains = game.rewards > 0
    paid = np.flatnonzero(gains if gains.any() else game.rewards)
    if len(paid) == 0:
        raise RunError(
            "No reward came, so there is no figure. Try more --seconds or another --seed."
        )
    whole = [t for t in paid if _BEFORE <= t < len(game.rewards) - _AFTER] or paid
    return int(max(whole, key=lambda t: np.ptp(game.values[max(0, t - _BEFORE) : t + 1])))


def write_value_figure(game: RecordedGame, path: Path) -> None:
    reward, values = _clearest_reward(game), game.values
    steps = np.arange(max(0, reward - _BEFORE), min(len(values), reward + _AFTER + 1))
    marks = {
        "A": int(steps[0] + values[steps[0] : max(steps[0] + 1, reward - 5)].argmin()),
        "B": int(max(steps[0], reward - 2)),
        "C": int(min(steps[-1], reward + 4)),
    }
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    plot, *screens = figure.subplots(1, 4, width_ratios=[2.4, 1, 1, 1])
    plot.plot(steps - reward, values[steps], color="#1f5fa8", linewidth=2.2)
    plot.axvline(0, color="0.55", linestyle="--", linewidth=1)
    plot.set_xlabel(f"Steps from a reward of {game.rewards[reward]:+g}", size=12)
    plot.set_ylabel("Predicted value, max Q", size=12)
    plot.set_title(
        f"{game.title}, after {game.agent.agent_steps:,} steps", loc="left", parse_math=False
    )
    plot.spines[["top", "right"]].set_visible(False)
    plot.margins(y=0.15)
    for axes, (letter, step) in zip(screens, marks.items(), strict=True):
        point = step - reward, values[step]
        plot.plot(*point, "o", color="#ffb240", markersize=17)
        plot.text(*point, letter, size=11, weight="bold", ha="center", va="center_baseline")
        axes.imshow(game.screen(step), interpolation="nearest")
        axes.set_title(letter, size=13, weight="bold")
        axes.set_axis_off()
    with storage.replacing(path) as partial:
        figure.savefig(partial, dpi=160)
