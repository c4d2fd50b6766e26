"""Subclasses of DQNModule, written as users write them."""

import random

import numpy as np
import torch

from dqn_pl import DQNModule


def method(name, /, **init_args):
    return {"model": {"class_path": f"own_methods.{name}", "init_args": init_args}}


class Scaled(DQNModule):
    only_changes_learning = True

    def __init__(self, config, by):
        super().__init__(config)
        self.save_hyperparameters()
        self.by = by

    def objective(self, online, target, batch):
        self.log("mine/by", self.by)
        return super().objective(online, target, batch._replace(rewards=self.by * batch.rewards))


class Auxiliary(DQNModule):
    """Has a layer, NumPy state and hooks of its own, and draws from every global generator."""

    def __init__(self, config):
        super().__init__(config)
        self.reward_model = torch.nn.Linear(2, 1)
        self.reward_model.bias.data.zero_()
        self.counts = np.zeros(2)

    def objective(self, online, target, batch):
        self.counts += np.bincount(batch.actions, minlength=2)
        noise = random.random() + np.random.rand() + torch.rand(()) + self.counts[0] / 1000
        guesses = self.reward_model(online(batch.observations)).squeeze(1)
        result = super().objective(online, target, batch)
        return result.losses + (guesses - batch.rewards - noise).square(), result.errors

    def training_step(self, batch, batch_idx):
        self.log_dict({"mine/index": float(batch_idx), "mine/step": float(self.global_step)})
        return super().training_step(batch, batch_idx)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["counts"] = self.counts

    def on_load_checkpoint(self, checkpoint):
        self.counts = checkpoint["counts"]


class OwnUpdate(DQNModule):
    def training_step(self, batch, batch_idx):
        loss, optimizer = self.online(batch.observations).square().mean(), self.optimizers()
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        return loss


class TanhNetwork(DQNModule):
    def __init__(self, config):
        super().__init__(config)
        self.online.head.layers.hidden[2] = torch.nn.Tanh()


class Hooked(DQNModule):
    def build_network(self):
        network = super().build_network()
        network.head.register_forward_hook(lambda layer, inputs, outputs: 2 * outputs)
        return network


class Normalised(DQNModule):
    def __init__(self, config):
        super().__init__(config)
        torch.nn.utils.parametrizations.weight_norm(self.online.head.layers.hidden[0])


class ExtraLayer(DQNModule):
    def build_network(self):
        network = super().build_network()
        network.reward = torch.nn.Linear(16, 1)
        return network


class Undeclared(Scaled):
    """A declaration is not inherited, since a subclass may change more than its base."""

    def __init__(self, config):
        super().__init__(config, by=1)
