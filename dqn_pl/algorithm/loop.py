"""Algorithm 1 of Mnih et al. 2015: act, store, learn. The update itself is in module.py."""

from collections.abc import Callable, Iterator, Sequence

from torch.utils.data import IterableDataset

from dqn_pl.algorithm.actor import Actor
from dqn_pl.algorithm.graphs import graphs_for
from dqn_pl.algorithm.module import DQNModule
from dqn_pl.replay import Batch, Episode, Experience, Windows

StepHook = Callable[[DQNModule, list[Episode]], None]


class TrainingLoop(IterableDataset[Batch | Windows]):
    """Lightning calls `training_step` on each minibatch that this yields. A run is one epoch."""

    def __init__(
        self, module: DQNModule, actor: Actor, experience: Experience, hooks: Sequence[StepHook]
    ) -> None:
        self.module, self.actor, self.experience, self.hooks = module, actor, experience, hooks

    def __iter__(self) -> Iterator[Batch | Windows]:
        module, clock, trainer = self.module, self.module.clock, self.module.trainer
        module.graphs = graphs_for(module)
        yield from self.learn()  # a checkpoint may have been saved between two updates
        self.end_step(episodes=[])

        while clock.steps < module.config.total_steps and not trainer.should_stop:
            steps = self.actor.act(module.epsilon)
            clock.steps += module.config.env.num_envs
            self.experience.store(steps)
            yield from self.learn()
            self.end_step([step.finished for step in steps if step.finished])
        trainer.should_stop = True

    def learn(self) -> Iterator[Batch | Windows]:
        """Makes the updates that are due: in the Nature recipe, one after every fourth step."""
        module, clock = self.module, self.module.clock
        while clock.updates < self.experience.updates_due(clock.steps):
            batch = self.experience.sample(clock.steps)  # first, since it may call the network
            module.begin_update()
            yield batch
            module.end_update(self.experience)

    def end_step(self, episodes: list[Episode]) -> None:
        """The hooks anneal ε, log, evaluate and save."""
        self.module.copy_target_if_due()
        for hook in self.hooks:
            hook(self.module, episodes)

    def __len__(self) -> int:
        # Without a length Lightning fetches a batch ahead, and the actor outruns the learner.
        # The extra one lets the steps after the last update be played.
        count = self.module.config.env.num_envs
        last_step = -(-self.module.config.total_steps // count) * count
        return self.experience.updates_due(max(last_step, self.module.clock.steps)) + 1
