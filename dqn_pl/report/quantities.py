"""How a report names and writes what it shows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dqn_pl.runs.study import cell_label, show
from dqn_pl.support import terminal

# Each metric that we log: its name and its unit.
BUILT_IN = {
    "eval/score_mean": ("Evaluation score", "points"),
    "eval/score_max": ("Best evaluation episode", "points"),
    "eval/games_capped": ("Evaluation episodes cut off", "episodes"),
    "eval/held_out_max_q": ("Held-out max Q", "reward"),
    "eval/predicted_value": ("Predicted value", "reward"),
    "eval/realized_return": ("Discounted return", "reward"),
    "eval/success_rate": ("Evaluation successes", "share"),
    "train/success": ("Training successes", "share"),
    "train/score": ("Training score", "points"),
    "train/game_steps": ("Episode length", "steps"),
    "train/loss": ("Loss", "per transition"),
    "train/q_mean": ("Q of the action taken", "reward"),
    "train/td_error": ("Absolute TD error", "reward"),
    "train/grad_norm": ("Gradient norm", "L2"),
    "train/epsilon": ("Exploration ε", "probability"),
    "train/dormant_share": ("Dormant units", "share"),
    "train/action_gap": ("Action gap", "reward"),
    "train/top_action_share": ("Commonest action", "share"),
    "train/weight_norm": ("Weight norm", "L2"),
    "train/clipped_target_share": ("Clipped targets", "share"),
    "final_score": ("Final score", "points"),
    "epoch": ("Lightning's epoch", "epochs"),
}
# Each clock: its axis, its unit in a sentence, and its column in a CSV file.
CLOCKS = {
    "steps": ("Agent steps", "steps", "agent_steps"),
    "frames": ("Emulator frames", "frames", "frames"),
    "time": ("Wall time", "seconds", "wall_seconds"),
}
SWITCH_NAMES = {"replay.enabled": "replay", "model.target_network": "target network"}
ON_OR_OFF = {True: "on", False: "off"}
_MOST_NAMES, _MOST_DIGITS = 12, 10


def metric_name(metric: str) -> str:
    return BUILT_IN[metric][0] if metric in BUILT_IN else metric


def metric_label(metric: str) -> str:
    """With its unit. That of a user's metric is not known."""
    return "{} ({})".format(*BUILT_IN[metric]) if metric in BUILT_IN else metric


def is_score(metric: str) -> bool:
    return metric in BUILT_IN and BUILT_IN[metric][1] == "points"


def keeping_apart(values: Iterable[float]) -> Callable[[float], str]:
    """A way to write numbers, with as many more digits as it takes to tell these values apart."""
    distinct = {float(f"{value:.{_MOST_DIGITS}g}") for value in values}

    def with_digits(digits: int) -> Callable[[float], str]:
        return lambda value: f"{value:#,.{digits}g}".removesuffix(".")

    ways = [terminal.number, *map(with_digits, range(4, _MOST_DIGITS + 1))]
    return next(way for way in ways if len(set(map(way, distinct))) == len(distinct))


def signed(value: float) -> str:
    return f"+{terminal.number(value)}" if value > 0 else terminal.number(value)


def rounded(params: Mapping[str, Any]) -> dict[str, Any]:
    """A search draws its values with many more digits than a reader needs."""
    return {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in params.items()}


def number_or_text(value: Any) -> float | str:
    """A config's value, for a spreadsheet or an axis."""
    return value if type(value) in (int, float) else show(value)


def on_clock(x: float, clock: str) -> str:
    """Such as `250,000 steps`."""
    return f"{x:{',.0f' if x >= 100 else '.3g'}} {CLOCKS[clock][1]}"


def game_title(game: str) -> str:
    """`Space Invaders` for a ROM's name; a Gymnasium id as it is."""
    if game == "qbert":
        return "Q*bert"
    return game.replace("_", " ").title() if game.isidentifier() and game.islower() else game


def in_words(params: Mapping[str, Any]) -> str:
    """Such as `replay on, optimizer.lr=0.001`."""
    return ", ".join(
        f"{SWITCH_NAMES[key]} {ON_OR_OFF[value]}"
        if key in SWITCH_NAMES
        else cell_label({key: value})
        for key, value in params.items()
    )


def quoted(names: Iterable[str]) -> list[str]:
    return [f"“{name}”" for name in dict.fromkeys(names)]


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """`a, b and c`, each once. A long list ends in `and 5 more`."""
    words = list(dict.fromkeys(words))
    if len(words) > _MOST_NAMES + 1:
        words[_MOST_NAMES:] = [f"{len(words) - _MOST_NAMES} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counts(numbers: Iterable[int], noun: str = "") -> str:
    """`3`, `3 or 5`, or `1 to 5 seeds`."""
    distinct = [f"{number:,}" for number in sorted(set(numbers))]
    words = " or ".join(distinct) if len(distinct) <= 2 else f"{distinct[0]} to {distinct[-1]}"
    if not noun:
        return words
    return f"1 {noun}" if words == "1" else f"{words} {noun}s"
