"""A tuned sweep's searches: the winners, the score against each key, and every candidate."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dqn_pl.config.identity import slug
from dqn_pl.report.blocks import Block, Chart, Section, Table
from dqn_pl.report.quantities import game_title, in_words, keeping_apart, number_or_text, rounded
from dqn_pl.report.style import Style, fitted, grid, line_styles, short_tick
from dqn_pl.runs.study import Manifest, TuningRecord, cell_label

_NUMBER = "Candidate"  # drawn like a key, to show the search's progress


def tuning_section(study: str, manifest: Manifest, width: float) -> Section:
    searches = {in_words(one.params) or study: one for one in manifest.searches.values()}
    scores = [c.score for one in searches.values() for c in one.history if c.score is not None]
    write = keeping_apart(scores)
    blocks: list[Block] = []
    candidates = []
    for label, search in searches.items():
        for one in sorted(search.history, key=lambda c: (c.score is None, -(c.score or 0))):
            score = "-" if one.score is None else write(one.score)
            values = cell_label(rounded(one.params))
            candidates.append([label, str(one.number), one.state, score, values])
            if one.number == search.winner:
                blocks.append(
                    f"For “{label}”, candidate {one.number} won with {score} in the search, which"
                    f" flatters it. Its config is {search.config_file}."
                )
    if len(blocks) < len(searches):
        blocks.append("No candidate is named until the best has run again on fresh seeds.")
    games = dict.fromkeys(one.params.get("env.id", "") for one in searches.values())
    for game in games:  # their scores do not share an axis
        own = {label: s for label, s in searches.items() if s.params.get("env.id", "") == game}
        if any(c.score is not None for search in own.values() for c in search.history):
            blocks.append(_chart(f"tuning-{slug(f'{study} {game}')}", game, own, width))
    blocks += _importances(searches)
    columns = ["Variant", "Candidate", "State", "Score", "Values"]
    blocks.append(Table("Every candidate", columns, candidates, folded=True))
    return Section(f"Tuning: {study}", blocks, is_answer=True)


def _importances(searches: dict[str, TuningRecord]) -> Iterator[Table]:
    """A search estimates them only once it has enough candidates."""
    known = {label: one.importance for label, one in searches.items() if one.importance}
    if keys := list(dict.fromkeys(key for shares in known.values() for key in shares)):
        rows = [
            [label, *(f"{shares[key]:.0%}" if key in shares else "" for key in keys)]
            for label, shares in known.items()
        ]
        note = "Each is Optuna's rough estimate of the key's share in the scores' differences."
        yield Table("Importance of each key", ["Variant", *keys], rows, note)


def _chart(name: str, game: str, searches: dict[str, TuningRecord], width: float) -> Chart:
    points = pd.DataFrame(
        [
            (label, key, number_or_text(value), one.score, one.number == search.winner)
            for label, search in searches.items()
            for one in search.history
            for key, value in [*one.params.items(), (_NUMBER, one.number)]
            if one.score is not None or one.state == "pruned"
        ],
        columns=["variant", "key", "value", "score", "is_winner"],
        dtype=object,
    ).astype({"score": float, "is_winner": bool})
    keys = sorted(points.key.unique(), key=lambda key: key == _NUMBER)
    logarithmic = {key for search in searches.values() for key in search.log_keys}
    styles = line_styles(dict.fromkeys(searches, False))
    styles = {label: style | {"linestyle": ""} for label, style in styles.items()}
    figure, panels = grid([""] * len(keys), keys, "Final score (points)", styles, width)
    for axes, key in zip(panels, keys, strict=True):
        _draw(axes, points[points.key == key], styles, key in logarithmic)
    caption = (
        f"Each candidate's final score{f' on {game_title(game)}' if game else ''} against each"
        " searched key, and in the order of the search. A score is the mean over the search's"
        " seeds. A winner is ringed, and a cross at the foot is a candidate that was pruned."
    )
    return Chart(name, caption, figure, points)


def _draw(axes: Axes, points: pd.DataFrame, styles: dict[str, Style], is_log: bool) -> None:
    values: Any = points.value
    if any(isinstance(value, str) for value in values):  # choices, side by side
        values, choices = pd.factorize(values.map(str), sort=True)
        inches = 0.7 * axes.bbox.width / axes.figure.dpi / len(choices)
        axes.set_xticks(range(len(choices)), [fitted(choice[:40], inches, 7) for choice in choices])
        axes.set_xlim(-0.5, len(choices) - 0.5)
    elif is_log and values.max() > 10 * values.min():  # a narrower one might have no tick
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        whole = all(isinstance(value, int) for value in values)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=whole, min_n_ticks=1))
    for label, own in points.assign(x=values).astype({"x": float}).groupby("variant"):
        colour, pruned, won = styles[label]["color"], own[own.score.isna()], own[own.is_winner]
        axes.plot(own.x, own.score, **styles[label])
        axes.plot(won.x, won.score, "o", color=colour, markersize=8, fillstyle="none")
        edge = axes.get_xaxis_transform()
        axes.plot(pruned.x, [0.05] * len(pruned), "x", color=colour, transform=edge)
    axes.yaxis.set_major_formatter(short_tick)
    axes.margins(0.08, 0.15)
