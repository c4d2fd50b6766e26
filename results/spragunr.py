"""The first weights of spragunr/deep_q_rl, to test what they do to `nips2013`'s early Q."""

from torch import nn

from dqn_pl import DQNModule, QNetwork


class SmallWeights(DQNModule):
    def build_network(self) -> QNetwork:
        network = super().build_network()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.constant_(layer.bias, 0.1)
        return network
