"""Which figures a comparison gets."""

from collections.abc import Iterator

from dqn_pl.config import identity
from dqn_pl.report import captions
from dqn_pl.report.blocks import Chart
from dqn_pl.report.charts import chart
from dqn_pl.report.comparison import Comparison
from dqn_pl.report.history import EVALUATION_SCORE, TRAINING_SCORE
from dqn_pl.report.options import Options
from dqn_pl.report.panels import Panel, by_kind_of_loss, game_panels, headline_metric, panel
from dqn_pl.report.quantities import BUILT_IN, game_title, listed
from dqn_pl.report.style import line_styles

GAMES_IN_DETAIL = 8
_DIAGNOSTICS = (
    "eval/success_rate",
    "train/success",
    "eval/held_out_max_q",
    "eval/predicted_value",
    "eval/realized_return",
    "train/loss",
    "train/game_steps",
    "train/epsilon",
)
_OWN_PANELS, _PANELS_IN_A_FIGURE = 120, 12


class Figures:
    def __init__(self, comparison: Comparison, options: Options, suffix: str = "") -> None:
        self._comparison, self._options, self._suffix = comparison, options, suffix
        self._styles = line_styles(comparison.series)
        self._games = list(comparison.by_game)
        self.metric = headline_metric(comparison, options)
        self.panels = game_panels(comparison, self.metric, options)

    def _chart(self, name: str, caption: str, panels: list[Panel]) -> Chart:
        panels = [part for one in panels for part in by_kind_of_loss(one)]
        return chart(name + self._suffix, caption, panels, self._styles, self._options)

    def _of_one_metric(self, name: str, panels: list[Panel]) -> Chart:
        return self._chart(name, captions.headline(self._comparison, panels, self._options), panels)

    def headline(self) -> Chart:
        return self._of_one_metric("scores", self.panels)

    def further(self) -> Iterator[Chart | str]:
        """The other metrics that were asked for, the user's own, and signs of how learning went."""
        for metric in self._options.metrics[1:]:
            panels = game_panels(self._comparison, metric, self._options)
            yield self._of_one_metric(f"metric-{_file_name(metric)}", panels)
        yield from self.own_metrics()
        if len(self._games) > GAMES_IN_DETAIL:
            yield (
                f"With more than {GAMES_IN_DETAIL} games, Q, the loss and the episode length are"
                " drawn only if --metric names them."
            )
            return
        yield from self.other_scores()
        yield from self.diagnostics()

    def other_scores(self) -> Iterator[Chart]:
        for name, metric in ("evaluation", EVALUATION_SCORE), ("training", TRAINING_SCORE):
            if metric not in (self.metric, *self._options.metrics):
                panels = game_panels(self._comparison, metric, self._options)
                if any(one.drawn for one in panels):
                    yield self._of_one_metric(name, panels)

    def own_metrics(self) -> Iterator[Chart | str]:
        series = self._comparison.series
        logged = {
            (metric, one.game)
            for one in self._comparison.headline
            for history in one.histories.values()
            for metric in history.curves.keys() - BUILT_IN.keys() - {*self._options.metrics}
        }
        wanted = sorted(logged, key=lambda pair: (pair[0], self._games.index(pair[1])))
        panels = [
            panel(series, game, metric, self._options) for metric, game in wanted[:_OWN_PANELS]
        ]
        for number, start in enumerate(range(0, len(panels), _PANELS_IN_A_FIGURE), start=1):
            part = panels[start : start + _PANELS_IN_A_FIGURE]
            metrics = listed([*dict.fromkeys(one.metric for one in part)])
            caption = f"{metrics}, as logged. {captions.lines(part, self._options)}"
            yield self._chart(f"logged{number if number > 1 else ''}", caption, part)
        if others := [*dict.fromkeys(metric for metric, _ in wanted[_OWN_PANELS:])]:
            yield f"There is no room for all of {listed(others)}. --metric draws any of them."

    def diagnostics(self) -> Iterator[Chart]:
        series = self._comparison.series
        for game in self._games:
            panels = [panel(series, game, metric, self._options) for metric in _DIAGNOSTICS]
            if panels := [one for one in panels if one.drawn]:
                caption = (
                    f"Learning on {game_title(game)}. A predicted value far above the discounted"
                    f" return is overestimation. {captions.lines(panels, self._options)}"
                )
                yield self._chart(f"learning-{_file_name(game)}", caption, panels)


def _file_name(name: str) -> str:
    """Safe in a path, and different for different names."""
    slug = identity.slug(name)
    return slug if slug == name.replace("/", "-") else f"{slug}-{identity.fingerprint(name)}"
