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
from dqn_pl.report.lines import mean_lines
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
_OWN_PANELS = 24


class Figures:
    def __init__(self, comparison: Comparison, options: Options) -> None:
        self._comparison, self._options = comparison, options
        runs = comparison.shown.drop_duplicates("label")
        self._styles = line_styles(dict(zip(runs.label, runs.baseline != "", strict=True)))
        self._logged: set[str] = set().union(*comparison.ours.metrics)
        self.metric = options.metrics[0] if options.metrics else self._usual_metric()
        self.lines = mean_lines(comparison, [self.metric], options)

    def _usual_metric(self) -> str:
        """The evaluation score, or the training score if that is all that a side has."""
        shown = self._comparison.shown
        sides = [self._logged, *shown.metrics[shown.baseline != ""]]
        only_trained = any(TRAINING_SCORE in one and EVALUATION_SCORE not in one for one in sides)
        if only_trained and TRAINING_SCORE in self._logged:
            return TRAINING_SCORE
        return EVALUATION_SCORE

    def headline(self) -> Chart:
        return self._of_one_metric("scores", self.metric, self.lines)

    def further(self) -> Iterator[Chart | str]:
        """The other metrics that were asked for, the user's own, and signs of how learning went."""
        games, asked = self._comparison.games, self._options.metrics
        names = {metric: f"metric-{_file_name(metric)}" for metric in asked[1:]}
        own = sorted(self._logged - BUILT_IN.keys() - {*asked})
        room, signs = max(1, _OWN_PANELS // len(games)), [*_VALUES, *_DIAGNOSTICS]
        if own[room:]:
            yield f"There is no room for {listed(own[room:])}. --metric draws any of them."
        if len(games) > GAMES_IN_DETAIL:
            yield f"With more than {GAMES_IN_DETAIL} games, Q and the loss need --metric."
            signs = []
        else:
            names = {EVALUATION_SCORE: "evaluation", TRAINING_SCORE: "training"} | names
        names.pop(self.metric, None)

        lines = mean_lines(self._comparison, [*names, *own[:room], *signs], self._options)
        for metric, drawn in lines[lines.metric.isin(names)].groupby("metric"):
            yield self._of_one_metric(names[metric], metric, drawn)
        if len(logged := lines[lines.metric.isin(own)]):
            yield self.of_metrics("logged", "Your own metrics, as logged.", own, logged)
        for game, played in lines[lines.metric.isin(signs)].groupby("game", sort=False):
            if len(values := played[played.metric.isin(_VALUES)]):
                yield self._values(game, values)
            if len(learning := played[played.metric.isin(_DIAGNOSTICS)]):
                name, subject = f"learning-{_file_name(game)}", f"Learning on {game_title(game)}."
                yield self.of_metrics(name, subject, _DIAGNOSTICS, learning)

    def _of_one_metric(self, name: str, metric: str, lines: pd.DataFrame) -> Chart:
        """A panel for each game."""
        caption = captions.of_metric(self._comparison, metric, lines, self._options)
        lines = self._in_panels(lines, [game_title(game) for game in lines.game])
        return chart(name, caption, lines, self._styles, self._options, metric_label(metric))

    def of_metrics(
        self, name: str, subject: str, order: Sequence[str], lines: pd.DataFrame
    ) -> Chart:
        """A panel for each metric and game."""
        lines = lines.sort_values("metric", key=lambda one: one.map(order.index), kind="stable")
        titles = lines.metric.map(metric_label)
        if lines.game.nunique() > 1:
            titles += " on " + lines.game.map(game_title)
        caption = f"{subject} {captions.of_lines(lines, self._options)}"
        return chart(name, caption, self._in_panels(lines, titles), self._styles, self._options)

    def _in_panels(self, lines: pd.DataFrame, titles: Sequence[str]) -> pd.DataFrame:
        """Losses of different kinds are in different units, so each kind gets its own panel."""
        lines = lines.assign(panel=titles, line=lines.label)
        configs = self._comparison.ours.groupby("label").config.first().dropna()
        losses = lines.label[lines.metric == "train/loss"]
        if (kinds := losses.map(configs.map(_kind_of_loss)).fillna(losses)).nunique() > 1:
            lines.loc[kinds.index, "panel"] += ", " + kinds
        return lines

    def _values(self, game: str, lines: pd.DataFrame) -> Chart:
        """A panel for each variant, with what it expected and what it got."""
        lines = lines.assign(panel=lines.label, line=lines.metric.map(metric_name))
        styles = line_styles(dict.fromkeys(map(metric_name, _VALUES), False))
        caption = (
            f"The value that each variant predicts in its evaluations on {game_title(game)}, and"
            " the discounted return that follows. A prediction far above the return is"
            f" overestimation. {captions.of_lines(lines, self._options)}"
        )
        name = f"values-{_file_name(game)}"
        return chart(name, caption, lines, styles, self._options, "Value (reward)")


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
