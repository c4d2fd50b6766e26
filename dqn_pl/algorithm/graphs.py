"""The learner on CUDA graphs.

These networks are so small that launching kernels is most of the cost, and a graph launches a whole
update, or a whole forward pass, at once. A graph runs no Python, so a user's class that takes part
in an update must declare `capturable = True`.
"""

import gc
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import lightning
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor, nn
from torch.optim import optimizer as torch_optimizer

from dqn_pl.algorithm.module import DQNModule, Update
from dqn_pl.algorithm.rmsprop import RMSProp
from dqn_pl.kernels.jit import switched_off
from dqn_pl.networks.sparse_layers import has_global_hooks, runs_other_code
from dqn_pl.replay import Batch, Windows
from dqn_pl.replay.batch import send

_RUN_IN_AN_UPDATE = {
    *("forward", "__call__", "encode", "outputs", "q_values", "loss", "objective", "gradient_step"),
    *("backward", "configure_optimizers", "trained_parameters"),
    *("on_before_backward", "on_after_backward", "on_before_optimizer_step"),
}
_REHEARSALS = 3  # libraries and optimisers set themselves up in their first calls
Result = TypeVar("Result")


class Graph(Generic[Result]):
    """Calls a function with tensors that always have one shape, and returns copies of its results.

    After the rehearsals its Python no longer runs.
    """

    def __init__(self, function: Callable[..., Result], device: torch.device) -> None:
        self._function, self._device = function, device
        self._inputs: dict[str, Tensor] = {}
        self._calls = 0

    def takes(self, **inputs: Tensor) -> bool:
        known, given = ({k: t.shape for k, t in each.items()} for each in (self._inputs, inputs))
        return not known or known == given

    def __call__(self, **inputs: Tensor) -> Result:
        if not self._inputs:
            self._inputs = {k: torch.empty_like(t, device=self._device) for k, t in inputs.items()}
        for name, tensor in inputs.items():
            self._inputs[name].copy_(send(tensor, self._device))
        self._calls += 1
        # The next replay overwrites the graph's own.
        copies: Result = apply_to_collection(self._run(), Tensor, Tensor.clone)
        return copies

    def _run(self) -> Result:
        if self._calls == 1:
            self._stream, self._graph = torch.cuda.Stream(self._device), torch.cuda.CUDAGraph()
        if self._calls <= _REHEARSALS:
            torch.cuda.synchronize(self._device)
            with torch.cuda.stream(self._stream):
                self._result = self._function(**self._inputs)
            torch.cuda.synchronize(self._device)
            return self._result
        if self._calls == _REHEARSALS + 1:
            gc.collect()  # freeing an earlier run's graph would break the capture
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function(**self._inputs)
        self._graph.replay()
        return self._result


def _is_capturable(part: object) -> bool:
    """The nearest class that declares it decides, unless a nearer one adds code to the update."""
    if any(vars(part).get(name) for name in _RUN_IN_AN_UPDATE - {"loss", "objective"}):
        return False
    for kind in type(part).__mro__:
        if "capturable" in vars(kind):
            return bool(vars(kind)["capturable"])
        is_foreign = not kind.__module__.startswith(("dqn_pl.", "torch.nn.", "lightning."))
        if is_foreign and vars(kind).keys() & _RUN_IN_AN_UPDATE:
            return False
    return True


def _has_hooks(layer: nn.Module) -> bool:
    weights = [weight for weight in layer._parameters.values() if weight is not None]
    hooked = any(w._backward_hooks or w._post_accumulate_grad_hooks for w in weights)
    return hooked or runs_other_code(layer) or "parametrizations" in layer._modules


def can_capture(module: DQNModule, callbacks: Sequence[lightning.Callback]) -> bool:
    """Callbacks that act between updates, as those that only observe do, are no obstacle."""
    config, objective = module.config, getattr(module._objective, "__wrapped__", module._objective)
    parts = [*module.modules(), objective, *filter(None, [module._loss]), *callbacks]
    return not (
        switched_off()
        or "objective" in vars(module)
        or not all(map(_is_capturable, parts))
        or any(map(_has_hooks, module.modules()))
        or config.optimizer.name not in ("rmsprop", "adam")
        or (config.trainer.model_extra or {}).keys() & {"detect_anomaly", "profiler"}
    )


def graphs_for(module: DQNModule) -> "Graphs | None":
    """Call once the module is on its device, with its optimiser and any saved state."""
    callbacks = module.trainer.callbacks  # type: ignore[attr-defined]
    return (
        Graphs(module) if module.device.type == "cuda" and can_capture(module, callbacks) else None
    )


def _can_capture_step(optimizer: torch.optim.Optimizer) -> bool:
    """It asks the real optimiser: an Adam that is not fused counts its steps on the host."""
    group, *others = optimizer.param_groups
    is_adam = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW)
    hooks = (
        optimizer._optimizer_step_pre_hooks,
        optimizer._optimizer_step_post_hooks,
        torch_optimizer._global_optimizer_pre_hooks,
        torch_optimizer._global_optimizer_post_hooks,
    )
    is_known = type(optimizer) is RMSProp or (is_adam and bool(group["fused"]))
    return is_known and not others and not any(hooks)


def _captured_state(module: DQNModule) -> list[Any] | None:
    """All that a capture fixes. Once any of it changes, the graph is no longer the update."""
    optimizer, *others = module.trainer.optimizers
    if others or has_global_hooks() or not _can_capture_step(optimizer):
        return None
    return [
        [(layer, _has_hooks(layer)) for layer in module.modules()],
        [(weight.data_ptr(), weight.requires_grad) for weight in module.parameters()],
        [[id(value) for value in state.values()] for state in optimizer.state.values()],
        [{**group, "params": len(group["params"]), "lr": 0} for group in optimizer.param_groups],
    ]


class Graphs:
    """A module's `gradient_step` and its network's forward pass, until the module changes."""

    def __init__(self, module: DQNModule) -> None:
        self._module = module
        self._update = Graph(self._captured_step, module.device)
        self._acting: Graph[Tensor] = Graph(lambda inputs: module.online(inputs), module.device)
        self._state = _captured_state(module)

    def _still_valid(self) -> bool:
        if self._state is None or _captured_state(self._module) != self._state:
            self._module.graphs = None
        return self._module.graphs is self

    def gradient_step(self, batch: Batch | Windows) -> Update:
        module = self._module
        tensors = {name: part for name, part in batch._asdict().items() if torch.is_tensor(part)}
        optimizer: Any = module.optimizers()
        if not self._still_valid() or batch.extras or isinstance(batch, Windows):
            return module.gradient_step(batch)
        tensors["rate"] = torch.tensor(optimizer.param_groups[0]["lr"])
        if not self._update.takes(**tensors):
            return module.gradient_step(batch)
        counted, update = module.global_step, self._update(**tensors)
        if module.global_step == counted:  # Lightning counts in Python, which a replay skips
            optimizer._on_before_step()
            optimizer._on_after_step()
        else:  # the first step makes the optimiser's state
            self._state = _captured_state(module)
        return update

    def _captured_step(self, rate: Tensor, **batch: Any) -> Update:
        # A float would be fixed in the graph, and the rate may anneal.
        groups = self._module.trainer.optimizers[0].param_groups
        (settings,) = groups
        groups[0] = settings | {"lr": rate, "capturable": torch.cuda.is_current_stream_capturing()}
        try:
            return self._module.gradient_step(Batch(**batch))
        finally:
            groups[0] = settings

    def forward(self, observations: Tensor) -> Tensor | None:
        acting = observations.is_cpu and not (
            torch.is_grad_enabled() or self._module.online.training
        )
        if acting and self._acting.takes(inputs=observations) and self._still_valid():
            return self._acting(inputs=observations)
        return None
