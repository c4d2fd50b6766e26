"""Configs: their keys, their files, and which keys define an experiment. Never imports torch."""

from typing import Any

from dqn_pl.config.schema import Config

__all__ = ["Config", "load_config"]


def load_config(*sources: Any) -> Config:
    """Moved to dqn_pl.runs.loading."""
    import importlib

    config: Config = importlib.import_module("dqn_pl.runs.loading").load_config(*sources)
    return config
