"""CUDA graphs never skip code that would otherwise run. These tests need no GPU."""

import lightning
import pytest
import torch
from helpers import EDITS, RAINBOW, atari, cartpole, checkpoint
from own_methods import Scaled

from dqn_pl import DQNModule, fit
from dqn_pl.algorithm import graphs
from dqn_pl.algorithm.rmsprop import RMSProp


class Watcher(lightning.Callback):
    def on_train_batch_end(self, *_):
        pass


class ScalesGradients(lightning.Callback):
    def on_after_backward(self, trainer, module):
        module.online.head.layers.actions.weight.grad *= 2


@pytest.mark.parametrize(
    ("keys", "callbacks", "recordable"),
    [
        (RAINBOW, [], True),
        ({}, [Watcher(), lightning.pytorch.callbacks.EarlyStopping("eval/score_mean")], True),
        ({}, [ScalesGradients()], False),
        ({"model": {"network": {"class_path": "toys.Torso"}, "layer_norm": False}}, [], True),
        ({"model.loss": {"class_path": "toys.OwnLoss"}}, [], False),
        ({"model.loss": {"class_path": "toys.CapturableLoss"}}, [], True),
        ({"model": {"munchausen": True, "double": False, "head": "quantile"}}, [], True),
        ({"replay.sequence_steps": 2}, [], False),
        ({"model.head": "implicit_quantile"}, [], False),
        ({"optimizer.name": "torch.optim.SGD"}, [], False),
        ({"trainer.detect_anomaly": True}, [], False),
    ],
)
def test_cuda_graphs_never_skip_a_users_code(keys, callbacks, recordable):
    assert graphs.can_capture(DQNModule(cartpole(keys)), callbacks) == recordable


@pytest.mark.parametrize(
    "edit", [e for e in EDITS if "hook" in e or e in ("forward", "parametrisation")]
)
def test_cuda_graphs_step_aside_for_an_edit_or_a_subclass(edit):
    module = DQNModule(atari())
    EDITS[edit](module.online)
    assert not graphs.can_capture(module, []) and not graphs.can_capture(Scaled(cartpole(), 1), [])


def test_a_subclass_keeps_the_graphs_unless_it_changes_the_update_without_declaring_so():
    empty = type("Empty", (DQNModule,), {})
    declared = type("Declared", (Scaled,), {"capturable": True})
    assert graphs.can_capture(empty(cartpole()), []) and graphs.can_capture(
        declared(cartpole(), 1), []
    )


def test_a_graphs_results_outlive_the_next_replay(monkeypatch):
    static, graph = torch.zeros(1), graphs.Graph(None, torch.device("cpu"))
    monkeypatch.setattr(graph, "_run", lambda: (static.copy_(graph._inputs["x"]), None))
    assert [result[0] for result in [graph(x=torch.ones(1)), graph(x=torch.zeros(1))]] == [1, 0]


class HooksAtUpdate(lightning.Callback):
    def on_train_batch_end(self, trainer, module, *_):
        if module.clock.updates == 20:
            module.online.head.register_forward_hook(lambda *_: None)


def test_a_recorded_update_is_counted_and_given_up_once_the_module_changes(monkeypatch):
    """On a CPU, with a stand-in for the graph that hides each replayed step from Lightning."""
    replays, trainers = [], []

    class Eager(graphs.Graph):
        def _run(self):
            if len(self._inputs) == 1 or self._calls <= 3:
                return self._function(**self._inputs)
            replays.append(self._calls)
            optimizer = trainers[0].lightning_module.optimizers()
            with monkeypatch.context() as patch:
                patch.setattr(optimizer, "_on_before_step", lambda: None)
                patch.setattr(optimizer, "_on_after_step", lambda: None)
                return self._function(**self._inputs)

    def graphs_for(module):
        trainers.append(module.trainer)
        return graphs.Graphs(module)

    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(graphs, "Graph", Eager)
    monkeypatch.setattr("dqn_pl.algorithm.loop.graphs_for", graphs_for)
    config = cartpole(RAINBOW, {"trainer.callbacks": [f"{__name__}.HooksAtUpdate"]})
    recorded = checkpoint(fit(config, {"run_dir": "recorded"}))
    assert replays == [*range(4, 21)] and recorded["global_step"] == 50
    monkeypatch.setattr("dqn_pl.algorithm.loop.graphs_for", lambda *_: None)
    plain = checkpoint(fit(config))
    torch.testing.assert_close(recorded["state_dict"], plain["state_dict"], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "can_capture"),
    [
        (lambda weights: torch.optim.Adam(weights, fused=True), True),
        (lambda weights: RMSProp(weights, 0.1, 0.9, 0.1, centered=True), True),
        (torch.optim.Adam, False),
        (torch.optim.SGD, False),
    ],
)
def test_the_real_optimiser_decides_whether_its_step_is_captured(build, can_capture):
    assert graphs._can_capture_step(build([torch.zeros(1, requires_grad=True)])) == can_capture
