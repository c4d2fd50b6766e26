"""A tuned sweep's searches: the winners, the score against each key, and every candidate."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dqn_pl.config.identity import slug
from dqn_pl.report.blocks import Block, Chart, Section, Table
from dqn_pl.report.quantities import game_title, in_words, keeping_apart, number_or_text, rounded
from dqn_pl.report.style import Style, fitted, grid, line_styles, short_tick
from dqn_pl.runs.study import Manifest, TuningRecord, cell_label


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
        if any(c.params and c.score is not None for search in own.values() for c in search.history):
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
        {"variant": label, "key": key, "value": number_or_text(value), "score": one.score}
        | {"is_winner": one.number == search.winner}
        for label, search in searches.items()
        for one in search.history
        for key, value in one.params.items()
        if one.score is not None
    )
    logarithmic = {key for search in searches.values() for key in search.log_keys}
    styles = line_styles(dict.fromkeys(searches, False))
    for style in styles.values():  # open markers, since candidates often tie
        style.update(linestyle="", markerfacecolor="none", markersize=6)
    keys = list(points.key.unique())
    figure, panels = grid([""] * len(keys), keys, "Final score (points)", styles, width)
    for axes, key in zip(panels, keys, strict=True):
        _draw(axes, points[points.key == key], styles, key in logarithmic)
    caption = (
        f"Each candidate's final score{f' on {game_title(game)}' if game else ''} against each"
        " searched key. A score is the mean over the search's seeds, and a winner is ringed."
        " Candidates that were pruned have no score."
    )
    return Chart(name, caption, figure, points)


def _draw(axes: Axes, points: pd.DataFrame, styles: dict[str, Style], is_log: bool) -> None:
    x = points.value
    if any(isinstance(value, str) for value in x):  # choices, side by side
        inches = 0.7 * axes.bbox.width / axes.figure.dpi / x.nunique()
        x = x.map(lambda choice: fitted(str(choice), inches, 7))
    elif is_log and x.max() > 10 * x.min():  # a narrower one might have no tick
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    for label, own in points.assign(x=x).groupby("variant"):
        axes.plot(own.x.tolist(), own.score, **styles[label])
        for won in own[own.is_winner].itertuples():
            axes.plot(won.x, won.score, "o", color=styles[label]["color"], ms=12, fillstyle="none")
    axes.yaxis.set_major_formatter(short_tick)
    axes.margins(0.15)
