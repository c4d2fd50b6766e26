"""Environments, networks and callbacks that tests name by class path."""

import os
import signal
from pathlib import Path

import gymnasium
import lightning
import numpy as np
import torch
from gymnasium import spaces

from dqn_pl.callbacks.base import StepCallback


class Corridor(gymnasium.Env):
    """Six cells; reaching the right end pays 1."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(5))
        return self.cell, {}

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action else -1))
        return self.cell, float(self.cell == 5), self.cell == 5, False, {}


class Casino(gymnasium.Env):
    """One free step, then twenty fair bets: every true value is 0, but some bet looks good."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(20)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.inside = False
        return 0, {}

    def step(self, action):
        over, self.inside = self.inside, True
        return 1, float(self.np_random.normal()) * over, over, False, {}


class Picture(gymnasium.Env):
    """A colour image, and actions numbered from 5."""

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, shape):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def reset(self, seed=None, options=None):
        return np.full(self.observation_space.shape, 200, np.uint8), {}

    def step(self, action):
        return self.reset()[0], float(action), False, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=20)
gymnasium.register("Casino-v0", Casino)
for name, shape in {"Last": (60, 40, 3), "First": (3, 60, 40), "Grey": (60, 40)}.items():
    gymnasium.register(f"Picture{name}-v0", Picture, max_episode_steps=9, kwargs={"shape": shape})


class WholeNetwork(torch.nn.Sequential):
    def __init__(self, observation_shape, num_actions, width=8):
        first, last = (
            torch.nn.Linear(*observation_shape, width),
            torch.nn.Linear(width, num_actions),
        )
        super().__init__(first, torch.nn.Dropout(0.2), torch.nn.Tanh(), last)


class Torso(torch.nn.Linear):
    def __init__(self, observation_shape):
        super().__init__(*observation_shape, 12)


class OwnForward(Torso):
    def forward(self, inputs):
        return super().forward(inputs).tanh()


class Convolutions(torch.nn.Sequential):
    def __init__(self, observation_shape):
        nn = torch.nn
        first = nn.Conv2d(observation_shape[0], 12, 6, stride=4, padding=1), nn.ReLU()
        second = nn.Conv2d(12, 20, 3, stride=2), nn.ReLU(inplace=True)
        super().__init__(*first, *second, nn.Flatten(), nn.Linear(2000, 50), nn.ReLU())


class OwnLoss:
    def __call__(self, q, next_q, next_actions, batch):
        return q.sum(1), q.sum(1)


class CapturableLoss(OwnLoss):
    capturable = True


class SignalAt(StepCallback):
    def __init__(self, step, name="SIGTERM"):
        self.step, self.number = step, signal.Signals[name]

    def on_agent_step(self, module, games):
        if module.clock.steps == self.step:
            os.kill(os.getpid(), self.number)


class SignalEmulatorsAt(StepCallback):
    """Signals this run's emulator processes, as Ctrl-C or Slurm would."""

    def __init__(self, step, names):
        self.step, self.names = step, names

    def on_agent_step(self, module, games):
        if module.clock.steps == self.step:
            for env in module.trainer.datamodule.envs:
                for name in self.names:
                    env.process.send_signal(signal.Signals[name])


class CrashAt(StepCallback):
    """Ends a run with nothing saved, as a power cut would."""

    def __init__(self, step):
        self.step = step

    def on_agent_step(self, module, games):
        if module.clock.steps == self.step:
            raise ZeroDivisionError


class DivergeOnSeed(StepCallback):
    def __init__(self, seed):
        self.seed = seed

    def on_agent_step(self, module, games):
        if module.config.seed == self.seed and module.clock.steps == 100:
            next(module.online.parameters()).data.fill_(torch.nan)


class SwapActivations(lightning.Callback):
    def on_train_start(self, trainer, module):
        for name, layer in [*module.online.named_modules()]:
            if isinstance(layer, torch.nn.ReLU):
                module.online.set_submodule(name, torch.nn.Tanh())


class EndAt(lightning.Callback):
    def __init__(self, update):
        self.update = update

    def on_train_batch_end(self, trainer, module, *_):
        if module.clock.updates == self.update:
            trainer.should_stop = True


class FailWhileFileExists(lightning.Callback):
    def __init__(self, path, lr):
        self.path, self.lr = Path(path), lr

    def on_train_start(self, trainer, module):
        if self.path.exists() and module.config.optimizer.lr == self.lr:
            raise OSError("the licence server is down")


def callback(name, /, **init_args):
    """Those that only interrupt are no part of the experiment, so a run resumes without them."""
    spec = {"class_path": f"toys.{name}", "init_args": init_args}
    interrupts = name in ("SignalAt", "SignalEmulatorsAt", "CrashAt", "EndAt")
    return {"trainer.callbacks": [spec | {"observes_only": interrupts}]}
