"""Q-networks: a torso, then a head."""

from dqn_pl.networks.q_network import QNetwork

__all__ = ["QNetwork"]
