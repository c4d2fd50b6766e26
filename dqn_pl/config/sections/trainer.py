"""What is passed to Lightning's Trainer."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from dqn_pl.config.values import (
    ClassSpec,
    Count,
    Plain,
    Section,
    Text,
    class_list,
    refuse,
)

# Trainer arguments that would fight the step clock or the one device, and what to use instead.
_TRAINER_INSTEAD = {
    "max_epochs min_epochs max_steps min_steps max_time limit_train_batches overfit_batches"
    " fast_dev_run reload_dataloaders_every_n_epochs": "use total_steps",
    "gradient_clip_val gradient_clip_algorithm": "use optimizer.max_grad_norm",
    "accumulate_grad_batches": "use replay.batch_size",
    "val_check_interval check_val_every_n_epoch limit_val_batches limit_test_batches"
    " limit_predict_batches num_sanity_val_steps": "use eval.every_steps and eval.games",
    "default_root_dir": "use run_dir",
    "enable_checkpointing plugins barebones": "use the checkpoint and wandb keys",
    "num_nodes strategy sync_batchnorm": "a run uses one device; run seeds side by side with sweep",
}


class CallbackSpec(ClassSpec):
    observes_only: bool = False
    """It changes nothing that is learned, so it is no part of the experiment."""

    @model_serializer(mode="wrap")
    def _without_the_default(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A sweep's trials take their names from the values of the grid, as they are dumped."""
        return {k: v for k, v in dump(self).items() if k != "observes_only" or v}


class TrainerConfig(Section):
    """Any further key is passed to lightning.Trainer."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Plain] = Field(init=False)

    accelerator: Text = "auto"
    """auto (cuda if it works, or else cpu), cpu, cuda or mps."""
    devices: Literal[1] | list[Annotated[Count, Field(le=1024)]] = 1
    """1, or [INDEX] to pick a GPU."""
    precision: Literal["32-true", "bf16-mixed", "auto"] = "32-true"
    """32-true, bf16-mixed, or auto: bfloat16 where the hardware has it natively."""
    callbacks: list[CallbackSpec] = Field(default=[], max_length=100)
    """Lightning callbacks to add, each {class_path: ..., init_args: ..., observes_only: false}."""
    logger: list[ClassSpec] = Field(default=[], max_length=100)
    """Lightning loggers to add, in the same form."""

    @field_validator("precision", mode="before")
    @classmethod
    def _lightning_aliases(cls, value: Any) -> Any:
        return {"32": "32-true", "bf16": "bf16-mixed"}.get(str(value), value)

    @field_validator("callbacks", "logger", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return class_list(value)

    @field_validator("callbacks", "logger")
    @classmethod
    def _lightning_names(cls, specs: list[ClassSpec], info: ValidationInfo) -> list[ClassSpec]:
        """As in LightningCLI, `EarlyStopping` is short for Lightning's class of that name."""
        home = "lightning.pytorch." + ("loggers" if info.field_name == "logger" else "callbacks")
        return [
            spec.model_copy(update={"class_path": f"{home}.{spec.class_path}"})
            if spec.class_path.isidentifier()
            else spec
            for spec in specs
        ]

    @field_validator("devices", mode="before")
    @classmethod
    def _one_device(cls, value: Any) -> Any:
        one = value in (1, "1", "auto") or (isinstance(value, list) and len(value) == 1)
        refuse(not one, "should be 1 or [INDEX]; to use several devices, use sweep --workers")
        return value if isinstance(value, list) else 1

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for keys, instead in _TRAINER_INSTEAD.items():
            for key in keys.split():
                refuse(key in self.__pydantic_extra__, f"trainer.{key} cannot be set: {instead}")
        return self
