"""The t-SNE map of the last hidden layer, as in Figure 4 of Mnih et al. 2015."""

from itertools import count, islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch

from dqn_pl import envs
from dqn_pl.agent.agent import Agent
from dqn_pl.agent.record.game import Sight, on_stage, title_of
from dqn_pl.config.games import is_atari
from dqn_pl.runs import storage
from dqn_pl.support import terminal
from dqn_pl.support.errors import InputError

STATES, _STRIDE = 3000, 4
_EMULATORS = 4  # they share a pass of the network, and each still has the time for a long game
_BATCH, _SCREENS_A_SIDE = 100, 3


def _draws(agent: Agent) -> bool:
    try:
        envs.check_draws(agent.config.env)
    except InputError:
        return False
    return True


def _gather(
    agent: Agent, seed: int, epsilon: float | None, draws: bool
) -> tuple[list[Sight], np.ndarray]:
    """Every few states of the agent's play, and their values."""
    width = _EMULATORS if is_atari(agent.config.env.id) else 1
    sights: list[Sight] = []
    rounds = count()
    with (
        on_stage(agent, seed, epsilon, draws, width) as (actor, epsilon),
        terminal.progress("Playing", STATES) as advance,
    ):

        def look() -> None:
            if next(rounds) % _STRIDE == 0:
                sights.extend(Sight.of(actor, index, draws) for index in range(width))
                advance(width)

        moves = islice(actor.play(epsilon, before_step=look), STATES // width * width * _STRIDE)
        values = np.array([move.values for move in moves]).max(1)
    return sights, values.reshape(-1, _STRIDE, width)[:, 0].ravel()


def write_embedding(agent: Agent, path: Path, seed: int, epsilon: float | None) -> None:
    from sklearn.manifold import TSNE

    sights, values = _gather(agent, seed, epsilon, screens := _draws(agent))
    batches = []
    for start in range(0, len(sights), _BATCH):
        observations, states, *_ = zip(*sights[start : start + _BATCH], strict=True)
        batches.append(agent.hidden_layer(np.array(observations), states))
    features = np.concatenate(batches)
    if not (np.isfinite(features).all() and np.isfinite(values).all()):
        raise InputError("This agent's values are not finite, so they cannot be drawn.")
    # A state that comes again and again would swamp its neighbours.
    distinct = np.unique(features, axis=0, return_index=True)[1]
    points, values = np.zeros((1, 2)), values[distinct]
    terminal.say(f"Mapping {terminal.plural(len(distinct), 'state')} with t-SNE.")
    if len(distinct) > 1:
        perplexity = min(30, len(distinct) / 3)
        # A coarser tree than the default is faster, and keeps neighbours together as well.
        tsne = TSNE(perplexity=perplexity, angle=0.8, init="random", random_state=seed % 2**32)
        points = tsne.fit_transform(features[distinct])

    figure = Figure(figsize=(11, 7.5), layout="constrained")
    grid = figure.add_gridspec(_SCREENS_A_SIDE, 3, width_ratios=[1, 4, 1])
    plot = figure.add_subplot(grid[:, 1] if screens else grid[:, :])
    size = 7 if len(points) > 300 else 40
    dots = plot.scatter(points[:, 0], points[:, 1], c=values, s=size, cmap="turbo", linewidths=0)
    title = f"{title_of(agent)}, after {agent.agent_steps:,} steps: the last hidden layer"
    plot.set_title(title, parse_math=False)
    plot.set_axis_off()
    figure.colorbar(dots, ax=plot, location="bottom", shrink=0.6, aspect=40, label="Value, max Q")
    ranks = np.linspace(0.01, 0.99, 2 * _SCREENS_A_SIDE) * (len(values) - 1)
    shown = sorted(np.argsort(values)[ranks.round().astype(int)], key=lambda i: points[i, 0])
    for side, chosen in enumerate(np.split(np.array(shown), 2) if screens else ()):
        for row, index in enumerate(sorted(chosen, key=lambda i: -points[i, 1])):
            axes = figure.add_subplot(grid[row, 2 * side])
            axes.imshow(sights[distinct[index]].screen())
            axes.set(xticks=[], yticks=[], title=f"value {values[index]:.3g}")
            plot.plot(*points[index], "o", markersize=10, color="black", fillstyle="none")
            tie = ConnectionPatch(
                points[index], (1 - side, 0.5), plot.transData, axes.transAxes, linewidth=0.8
            )
            figure.add_artist(tie)
    with storage.replacing(path) as partial:
        figure.savefig(partial, dpi=130)
