"""How a report names what it draws."""

from dqn_pl.support import terminal

# Each metric that every run logs: its name and its unit.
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
    "final_score": ("Final score", "points"),
    "epoch": ("Lightning's epoch", "epochs"),
}
# Each clock: its axis, and its unit in a sentence.
CLOCKS = {
    "steps": ("Agent steps", "steps"),
    "frames": ("Emulator frames", "frames"),
    "time": ("Wall time", "seconds"),
}


def metric_name(metric: str) -> str:
    return BUILT_IN[metric][0] if metric in BUILT_IN else metric


def metric_label(metric: str) -> str:
    """With its unit. That of a user's metric is not known."""
    return "{} ({})".format(*BUILT_IN[metric]) if metric in BUILT_IN else metric


def is_score(metric: str) -> bool:
    return metric in BUILT_IN and BUILT_IN[metric][1] == "points"


def metric_value(metric: str, value: float) -> str:
    return terminal.number(value) if is_score(metric) or abs(value) >= 10 else f"{value:.3g}"


def on_clock(x: float, clock: str) -> str:
    """Such as `250,000 steps`."""
    return f"{x:{',.0f' if x >= 100 else '.3g'}} {CLOCKS[clock][1]}"


def game_title(game: str) -> str:
    """`Space Invaders` for a ROM's name; a Gymnasium id as it is."""
    return game.replace("_", " ").title() if game.isidentifier() and game.islower() else game


def listed(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counts(numbers: list[int], noun: str = "") -> str:
    """`3`, `3 or 5`, or `1 to 5 seeds`."""
    distinct = [f"{number:,}" for number in sorted(set(numbers))]
    words = " or ".join(distinct) if len(distinct) <= 2 else f"{distinct[0]} to {distinct[-1]}"
    return f"{words} {noun}{'s' * (words != '1')}" if noun else words
