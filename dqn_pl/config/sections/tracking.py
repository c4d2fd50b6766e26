"""Where a run goes in W&B."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dqn_pl.config.values import Section, Text, refuse

Project = Annotated[Text, Field(max_length=128, pattern=r"^[^/\\#?%:]+$")]


class WandbConfig(Section):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """auto (online when logged in, else offline), online, offline or disabled."""
    project: Project | None = None
    """null: W&B's own setting, such as WANDB_PROJECT, or else dqn_pl."""
    entity: Text | None = None
    """The team or user. null: W&B's own setting, or else your default."""
    group: Text | None = None
    """null: W&B's own setting, or else the sweep or the experiment, so that seeds share it."""
    name: Text | None = None
    """null: W&B's own setting, or else recipe, game and seed."""
    tags: list[Text] = []
    """If empty: W&B's own setting."""
    log_model: bool = False
    """Keep the finished run's agent as an artifact, which wandb://ENTITY/PROJECT/RUN loads."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        refuse(any(len(tag) > 64 for tag in self.tags), "wandb.tags: W&B allows 64 characters")
        return self
