"""What is checked before a run starts, by `fit` and by a sweep. Nothing here writes a file."""

from dqn_pl import envs
from dqn_pl.agent.agent import Agent
from dqn_pl.agent.rules import own_protocol
from dqn_pl.algorithm.module import DQNModule, build_module
from dqn_pl.config import Config
from dqn_pl.config.keys import as_tree
from dqn_pl.datasets.reading import spec_of_run
from dqn_pl.replay.samplers import build_sampler
from dqn_pl.support import secrets
from dqn_pl.training import resources
from dqn_pl.training.branch import check_branch
from dqn_pl.training.filling import checked_dataset
from dqn_pl.training.parents import load_initial_weights


def build_checked(config: Config) -> DQNModule:
    """The run's module, if every part that it names can be built."""
    secrets.fill(as_tree(config))  # every variable is set
    resources.check_network_fits(config, spec_of_run(config))
    module = build_module(config)
    module.configure_optimizers()
    if config.replay.sampler:
        build_sampler(config)
    if config.log.video_every_steps:
        envs.check_draws(config.env)
    if config.eval.env:
        Agent.of(module).checked_environment(own_protocol(config, 1))
    return module


def check_start(module: DQNModule) -> None:
    """What only a new run reads: its dataset and its parent. A run with a save needs neither."""
    config = module.config
    if config.replay.dataset or config.replay.offline:
        checked_dataset(config, module.spec)
    if config.branch_from:
        check_branch(module, config.branch_from)
    elif config.init_from:
        load_initial_weights(module, config.init_from)
