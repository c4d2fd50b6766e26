"""Q-networks: input scaling, a torso, then a head."""

from dqn_pl.networks.q_network import QNetwork, build_network
from dqn_pl.networks.sparse_layers import with_kernels

__all__ = ["QNetwork", "build_network", "with_kernels"]
