"""Records the agent now and then."""

from collections.abc import Callable
from contextlib import suppress

from dqn_pl.agent.agent import Agent
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.callbacks.base import Periodic
from dqn_pl.replay import Episode
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support import seeds
from dqn_pl.support.errors import StopRequestedError

_SECONDS = 30


class VideoRecorder(Periodic):
    def __init__(self, run: RunFolder, interrupted: Callable[[], bool]) -> None:
        super().__init__()
        self._run, self._interrupted = run, interrupted

    def on_agent_step(self, module: DQNModule, episodes: list[Episode]) -> None:
        if not self.is_due(module, module.config.log.video_every_steps):
            return
        # Most runs never pay for these imports.
        from dqn_pl.agent.record.game import record_game
        from dqn_pl.agent.record.video import write_video

        module.check_finite()
        now = module.clock.steps
        seed = seeds.derive(module.config.seed, "video", now)
        with suppress(StopRequestedError), seeds.forked():
            game = record_game(Agent.of(module), seed, _SECONDS, interrupted=self._interrupted)
            write_video(game, self._run.video(now))
            self.done_at = now
