"""Configs: their keys, their files, and which keys define an experiment. Never imports torch."""

from dqn_pl.config.schema import Config

__all__ = ["Config"]
