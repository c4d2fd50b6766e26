"""Two switches crossed: the square of scores, and what each switch gives."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from dqn_pl.agent import scores
from dqn_pl.agent.estimates import Estimate
from dqn_pl.report.blocks import Table, Value
from dqn_pl.report.comparison import SWITCH_NAMES, Cell, paired_effect, share_a_budget
from dqn_pl.report.results import Results
from dqn_pl.report.variants import grouped
from dqn_pl.runs.study import cell_key
from dqn_pl.support import terminal

NATURE_ABLATIONS = (
    "The paper's figures are from Mnih et al. 2015, Extended Data Table {}: after 10,000,000 steps,"
    " the highest evaluation over three learning rates and all checkpoints, with no frame cap."
)
_TABLE_3 = {
    (True, True): "replay_target",
    (True, False): "replay_no_target",
    (False, True): "no_replay_target",
    (False, False): "no_replay_no_target",
}
_STATES = {True: "on", False: "off"}


@dataclass
class Square:
    keys: tuple[str, str]
    corners: dict[tuple[bool, bool], Cell]
    beside: dict[Cell, tuple[bool, bool]]  # other agents, such as PQN, and how their switches stand

    @property
    def cells(self) -> list[Cell]:
        return [*self.corners.values(), *self.beside]


def find_square(cells: list[Cell]) -> Square | None:
    """Among one game's cells, the only four that cross two switches and agree in all else."""
    switches = dict.fromkeys(k for c in cells for k, v in c.params.items() if isinstance(v, bool))
    squares = []
    for keys in itertools.combinations(sorted(switches, key=lambda k: k != "replay.enabled"), 2):

        def all_else(cell: Cell, keys: tuple[str, str] = keys) -> tuple[str, str]:
            recipe = "" if cell.study.manifest else cell.variant.partition(": ")[0]
            others = {key: value for key, value in cell.params.items() if key not in keys}
            return cell.study.name + recipe, cell_key(others)

        crossed = (c for c in cells if all(isinstance(c.params.get(key), bool) for key in keys))
        for alike in grouped(crossed, all_else).values():
            corners = {(c.params[keys[0]], c.params[keys[1]]): c for c in alike}
            if len(corners) == len(alike) == 4:
                squares.append(Square(keys, corners, {}))
    if len(squares) != 1:
        return None
    (square,) = squares
    if set(square.keys) == set(SWITCH_NAMES):
        for cell in (cell for cell in cells if cell not in square.corners.values()):
            if settings := next((entry.settings for entry in cell.entries if entry.config), None):
                square.beside[cell] = settings[square.keys[0]], settings[square.keys[1]]
    return square


def signed(value: float) -> str:
    return "+" * (value > 0) + terminal.number(value)


def _effect(effect: Estimate | None, seeds: int) -> Value:
    if effect is None:
        return Value("no score", ("0 seeds",))
    interval = [" to ".join(map(signed, effect.interval))] if effect.interval else []
    return Value(signed(effect.value), (*interval, terminal.plural(seeds, "seed")))


def square_tables(square: Square, results: Results) -> Iterator[Table]:
    game = square.cells[0].game
    down, across = (SWITCH_NAMES.get(key, key) for key in square.keys)
    is_natures = set(square.keys) == set(SWITCH_NAMES)
    is_natures &= all(cell.is_published_game for cell in square.corners.values())
    paper = scores.table("nature2015_table3_ablation").get(game) if is_natures else None

    def score(cell: Cell) -> Value | str:
        value = results.value(results.cells[cell.label, game, ""])
        if paper and isinstance(value, Value) and cell not in square.beside:
            column = _TABLE_3[cell.params["replay.enabled"], cell.params["model.target_network"]]
            return Value(value.text, (*value.notes, f"paper: {paper[column]}"))
        return value

    rows: list[list[str | Value]] = [
        [f"{down} {word}", score(square.corners[on, True]), score(square.corners[on, False])]
        for on, word in _STATES.items()
    ]
    for cell, (first, second) in square.beside.items():
        state = f"{down} {_STATES[first]}"
        label = cell.label if state in cell.label else f"{cell.label} ({state})"
        rows.append([label, *(score(cell) if second == on else "" for on in _STATES)])
    columns = ["", f"{across} on", f"{across} off"]
    note = NATURE_ABLATIONS.format(3) if paper else ""
    if square.beside:
        note = f"The agents below the square differ from it in other ways too. {note}".strip()
    yield Table(f"Final score on {game}", columns, rows, note)
    if share_a_budget(square.corners.values()):
        yield _effects(square, (down, across))


def _effects(square: Square, names: tuple[str, str]) -> Table:
    rows: list[list[str | Value]] = []
    for index, name in enumerate(names):
        row: list[str | Value] = [name]
        for others in (True, False), (True,), (False,):
            chosen = {at: cell for at, cell in square.corners.items() if at[1 - index] in others}
            on, off = ([c for at, c in chosen.items() if at[index] is state] for state in _STATES)
            row.append(_effect(*paired_effect(on, off)))
        rows.append(row)
    columns = ["Turning on", "on average", "with the other on", "with the other off"]
    title = f"Each switch's effect on {square.cells[0].game}"
    return Table(title, columns, rows, "Differences in the final score are paired by seed.")
