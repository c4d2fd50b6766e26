"""Two switches crossed: the square of scores, and what each switch gives."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from dqn_pl.agent import scores as published
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.quantities import ON_OR_OFF, SWITCH_NAMES, game_title, signed
from dqn_pl.report.scores import Values, by_seed, paired_effect
from dqn_pl.runs.study import cell_key
from dqn_pl.support import terminal

NATURE_ABLATIONS = (
    "The paper's figures are from Mnih et al. 2015, Extended Data Table {}: after 10,000,000 steps,"
    " the highest evaluation over three learning rates and all checkpoints, with no frame cap."
)
Switches = tuple[bool, bool]
_TABLE_3 = {
    (True, True): "replay_target",
    (True, False): "replay_no_target",
    (False, True): "no_replay_target",
    (False, False): "no_replay_no_target",
}


@dataclass
class Square:
    keys: tuple[str, str]
    corners: dict[Switches, str]  # the variants' labels


def find_square(runs: pd.DataFrame) -> Square | None:
    """Among one game's variants, the only four that cross two switches and agree in all else."""
    cells = runs.groupby("label", sort=False)[["family", "params", "tuned"]].first()
    switches = {k: v for one in cells.params for k, v in one.items() if isinstance(v, bool)}
    squares = []
    for keys in itertools.combinations(sorted(switches, key=lambda k: k != "replay.enabled"), 2):
        alike: dict[tuple[str, str], dict[Switches, str]] = {}
        for label, family, params, tuned in cells.itertuples():
            if all(isinstance(params.get(key), bool) for key in keys):
                all_else = cell_key({k: v for k, v in params.items() if k not in (*keys, *tuned)})
                alike.setdefault((family, all_else), {})[params[keys[0]], params[keys[1]]] = label
        squares += [Square(keys, corners) for corners in alike.values() if len(corners) == 4]
    return squares[0] if len(squares) == 1 else None


def square_tables(square: Square, runs: pd.DataFrame, values: Values) -> Iterator[Table]:
    game = runs.game.iloc[0]
    title, corners = game_title(game), runs[runs.label.isin(square.corners.values())]
    down, across = (SWITCH_NAMES.get(key, key) for key in square.keys)
    scores = {switches: values[label, title] for switches, label in square.corners.items()}
    paper, note = published.table("nature2015_table3_ablation").get(game), ""
    if paper and square.keys == tuple(SWITCH_NAMES) and corners.is_papers_game.all():
        note = NATURE_ABLATIONS.format(3)
        for switches, value in scores.items():
            theirs = f"paper: {paper[_TABLE_3[switches]]}"
            scores[switches] = replace(value, notes=(*value.notes, theirs))

    rows: list[list[str | Value]] = [
        [f"{down} {word}", scores[on, True], scores[on, False]] for on, word in ON_OR_OFF.items()
    ]
    columns = ["", f"{across} on", f"{across} off"]
    yield Table(f"Final score on {title}", columns, rows, note)
    if corners.budget[corners.final_score.notna()].nunique() == 1:
        yield _effects(square, by_seed(corners), (down, across), title)


def _effects(square: Square, scores: pd.DataFrame, names: tuple[str, str], game: str) -> Table:
    def effect(switch: int, *others: bool) -> Value:
        """Of turning on one switch, while the other stands in each of these ways."""
        corners = {at: label for at, label in square.corners.items() if at[1 - switch] in others}
        on = [label for at, label in corners.items() if at[switch]]
        off = [label for at, label in corners.items() if not at[switch]]
        estimate, seeds = paired_effect(scores[on], scores[off])
        if estimate is None:
            return Value("no score")
        return Value.of(estimate, signed, terminal.plural(seeds, "seed"))

    rows: list[list[str | Value]] = [
        [name, effect(switch, True, False), effect(switch, True), effect(switch, False)]
        for switch, name in enumerate(names)
    ]
    columns = ["Turning on", "on average", "with the other on", "with the other off"]
    note = "Differences in the final score are paired by seed."
    return Table(f"Each switch's effect on {game}", columns, rows, note)
