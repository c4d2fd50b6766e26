"""Which figures a comparison gets."""

from collections.abc import Iterator, Sequence

import pandas as pd

from dqn_pl.config import Config, identity
from dqn_pl.config.values import ClassSpec
from dqn_pl.report import captions
from dqn_pl.report.blocks import Chart
from dqn_pl.report.charts import chart
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.curves import EVALUATION_SCORE, TRAINING_SCORE
from dqn_pl.report.lines import mean_lines, smoothed
from dqn_pl.report.options import Options
from dqn_pl.report.quantities import BUILT_IN, game_title, listed, metric_label, metric_name
from dqn_pl.report.style import line_styles

GAMES_IN_DETAIL = 8
_DIAGNOSTICS = (
    "eval/held_out_max_q",
    "eval/success_rate",
    "train/success",
    "train/loss",
    "train/game_steps",
    "train/epsilon",
    "train/dormant_share",
    "train/action_gap",
    "train/top_action_share",
    "train/weight_norm",
    "train/clipped_target_share",
)
_VALUES = "eval/predicted_value", "eval/realized_return"
_OWN_PANELS, _PANELS_IN_A_FIGURE = 120, 12


class Figures:
    def __init__(self, comparison: Comparison, options: Options) -> None:
        self._comparison, self._options = comparison, options
        runs = comparison.shown.drop_duplicates("label")
        self._styles = line_styles(dict(zip(runs.label, runs.baseline != "", strict=True)))
        self._logged: set[str] = set().union(*comparison.ours.metrics)
        self.metric = options.metrics[0] if options.metrics else self._usual_metric()
        self.points = smoothed(comparison, [self.metric], options)
        self.lines = mean_lines(self.points, options)

    def _usual_metric(self) -> str:
        """The evaluation score, or the training score if that is all that a side has."""
        shown = self._comparison.shown
        sides = [self._logged]
        if self._options.clock != "time":  # no baseline is drawn on wall time
            sides += [set(metrics) for metrics in shown.metrics[shown.baseline != ""]]
        only_trained = any(TRAINING_SCORE in one and EVALUATION_SCORE not in one for one in sides)
        if only_trained and TRAINING_SCORE in self._logged:
            return TRAINING_SCORE
        return EVALUATION_SCORE

    def _lines(self, metrics: Sequence[str]) -> pd.DataFrame:
        return mean_lines(smoothed(self._comparison, metrics, self._options), self._options)

    def headline(self) -> Chart:
        return self._of_one_metric("scores", self.metric, self.lines)

    def further(self) -> Iterator[Chart | str]:
        """The other metrics that were asked for, the user's own, and signs of how learning went."""
        asked = self._options.metrics
        for metric in asked[1:]:
            yield self._of_one_metric(f"metric-{_file_name(metric)}", metric, self._lines([metric]))
        if own := sorted(self._logged - BUILT_IN.keys() - {*asked}):
            yield from self._own_metrics(own)
        if len(self._comparison.games) > GAMES_IN_DETAIL:
            yield (
                f"With more than {GAMES_IN_DETAIL} games, Q, the loss and the other signs of"
                " learning are drawn only if --metric names them."
            )
            return
        scores = {EVALUATION_SCORE: "evaluation", TRAINING_SCORE: "training"}
        others = [metric for metric in scores if metric not in (self.metric, *asked)]
        lines = self._lines([*others, *_VALUES, *_DIAGNOSTICS])
        for metric in others:
            if len(drawn := lines[lines.metric == metric]):
                yield self._of_one_metric(scores[metric], metric, drawn)
        for game, played in lines.groupby("game", sort=False):
            if len(values := played[played.metric.isin(_VALUES)]):
                yield self._values(game, values)
            if len(signs := played[played.metric.isin(_DIAGNOSTICS)]):
                caption = f"Learning on {game_title(game)}."
                yield self.of_metrics(f"learning-{_file_name(game)}", caption, _DIAGNOSTICS, signs)

    def _of_one_metric(self, name: str, metric: str, lines: pd.DataFrame) -> Chart:
        """A panel for each game."""
        panels: dict[str, pd.DataFrame] = {}
        for game in self._comparison.games:
            panels |= self._panels(game_title(game), lines[lines.game == game])
        caption = captions.of_one_metric(self._comparison, metric, lines, self._options)
        return chart(name, caption, panels, self._styles, self._options, metric_label(metric))

    def of_metrics(
        self, name: str, subject: str, metrics: Sequence[str], lines: pd.DataFrame
    ) -> Chart:
        """A panel for each metric and game."""
        panels: dict[str, pd.DataFrame] = {}
        for metric in metrics:
            for game, own in lines[lines.metric == metric].groupby("game", sort=False):
                where = f" on {game_title(game)}" if lines.game.nunique() > 1 else ""
                panels |= self._panels(metric_label(metric) + where, own)
        caption = f"{subject} {captions.of_lines(lines, self._options)}"
        return chart(name, caption, panels, self._styles, self._options)

    def _panels(self, title: str, lines: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """One panel, except that losses of different kinds are in different units."""
        if set(lines.metric) == {"train/loss"}:
            configs = self._comparison.ours.groupby("label").config.first().dropna()
            kinds = lines.label.map(configs.map(_kind_of_loss)).fillna(lines.label)
            if kinds.nunique() > 1:
                return {f"{title}, {kind}": own for kind, own in lines.groupby(kinds, sort=False)}
        return {title: lines}

    def _values(self, game: str, lines: pd.DataFrame) -> Chart:
        """A panel for each variant, with what it expected and what it got."""
        lines = lines.assign(quantity=lines.metric.map(metric_name))
        panels = {label: lines[lines.label == label] for label in self._styles}
        panels = {label: own for label, own in panels.items() if len(own)}
        styles = line_styles(dict.fromkeys(map(metric_name, _VALUES), False))
        caption = (
            f"The value that each variant predicts in its evaluations on {game_title(game)}, and"
            " the discounted return that follows. A prediction far above the return is"
            f" overestimation. {captions.of_lines(lines, self._options)}"
        )
        name = f"values-{_file_name(game)}"
        return chart(name, caption, panels, styles, self._options, "Value (reward)", by="quantity")

    def _own_metrics(self, metrics: list[str]) -> Iterator[Chart | str]:
        games = len(self._comparison.games)
        room, together = max(1, _OWN_PANELS // games), max(1, _PANELS_IN_A_FIGURE // games)
        drawn, lines = metrics[:room], self._lines(metrics[:room])
        for number, start in enumerate(range(0, len(drawn), together), start=1):
            part = drawn[start : start + together]
            if len(own := lines[lines.metric.isin(part)]):
                name = f"logged{number}" if number > 1 else "logged"
                yield self.of_metrics(name, f"{listed(part)}, as logged.", part, own)
        if metrics[room:]:
            yield f"There is no room for {listed(metrics[room:])}. --metric draws any of them."


def _kind_of_loss(config: Config) -> str:
    model = config.model
    if isinstance(model.loss, ClassSpec):
        kind = model.loss.class_path.rpartition(".")[2]
    else:
        kind = str(model.loss if model.head == "scalar" else model.head)
    return f"{kind} with CQL" if model.cql_weight else kind


def _file_name(name: str) -> str:
    """Safe in a path, and different for different names."""
    slug = identity.slug(name)
    return slug if slug == name.replace("/", "-") else f"{slug}-{identity.fingerprint(name)}"
