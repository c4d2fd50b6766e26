"""What you edit is what runs: acceleration serves only what it provably computes."""

import copy

import lightning
import pytest
import torch
from helpers import RAINBOW, atari, cartpole, checkpoint, uses_kernels
from own_methods import Scaled
from torch import nn

from dqn_pl import DQNModule, fit, load_agent
from dqn_pl.accelerate import graphs
from dqn_pl.accelerate.kernels import compiler
from dqn_pl.accelerate.network import use_kernels
from dqn_pl.accelerate.small import numpy_values
from dqn_pl.envs.spec import Spec
from dqn_pl.networks import build_network
from dqn_pl.networks.scaling import Scaling
from dqn_pl.training import trainer

needs_compiler = pytest.mark.skipif(compiler.load("optimizers") is None, reason="no C compiler")
SCREENS = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8, generator=torch.Generator())
SPEC = Spec((84, 84), 4, ("a", "b"))
EDITS = {
    "activation": lambda net: net.torso.__setitem__(1, nn.Tanh()),
    "added layer": lambda net: net.torso.insert(2, nn.Softsign()),
    "padding": lambda net: vars(net.torso[2]).update(padding=(1, 1), dilation=(2, 2)),
    "forward": lambda net: setattr(net.torso[1], "forward", torch.sin),
    "hook": lambda net: net.torso[0].register_forward_hook(lambda _, __, out: -out),
    "hook on the scaling": lambda net: net.scaling.register_forward_pre_hook(lambda _, x: x[0] / 2),
    "hook in the head": lambda net: net.head.layers.hidden[0].register_forward_hook(
        lambda *_: None
    ),
    "parametrisation": lambda net: nn.utils.parametrizations.weight_norm(net.torso[0]),
    "frozen weight": lambda net: net.torso[0].weight.requires_grad_(False),
}


def network():
    return build_network(atari().model, SPEC)


@needs_compiler
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_takes_effect_under_the_kernels(edit):
    fitted = copy.deepcopy(plain := network())
    assert use_kernels(fitted, SPEC) == ["torso", "head.layers.hidden.0"]
    for each in fitted, plain:
        if edit == "padding":
            each.head = nn.Identity()  # the number of features changes
        EDITS[edit](each)
    torch.testing.assert_close(fitted.outputs(SCREENS), plain.outputs(SCREENS), atol=1e-4, rtol=0)


@needs_compiler
def test_they_return_when_a_hook_is_removed_and_a_copy_has_its_own():
    fitted = network()
    use_kernels(fitted, SPEC)
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not uses_kernels(fitted.outputs(SCREENS))
    twin = copy.deepcopy(fitted)
    twin.torso[0].bias.data += 1
    assert uses_kernels(twin(SCREENS)) and not torch.equal(twin(SCREENS), fitted(SCREENS))


@needs_compiler
def test_they_are_not_fitted_to_a_layer_whose_source_was_edited(monkeypatch):
    monkeypatch.setattr(Scaling, "forward", lambda self, x: x.float() * self.scale - 0.5)
    assert not use_kernels(network(), SPEC)


class Watcher(lightning.Callback):
    seen = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.seen.append(uses_kernels(module.online(batch.observations)))


@needs_compiler
def test_an_observer_keeps_the_kernels_and_a_loaded_agents_hooks_fire():
    keys = {"total_steps": 48, "eval.final_games": 0, "trainer.callbacks": [f"{__name__}.Watcher"]}
    agent, fired = load_agent(fit(atari(keys))), []
    assert Watcher.seen == [True, True]
    layers = [
        layer for layer in agent.network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)
    ]
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: fired.append(layer))
    agent.q_values(SCREENS.numpy())
    assert fired == layers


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

    def accelerate(module, *_):
        trainers.append(module.trainer)
        module.graphs = graphs.Graphs(module)

    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(graphs, "Graph", Eager)
    monkeypatch.setattr("dqn_pl.callbacks.acceleration.accelerate", accelerate)
    config = cartpole(RAINBOW, {"trainer.callbacks": [f"{__name__}.HooksAtUpdate"]})
    recorded = checkpoint(fit(config, {"run_dir": "recorded"}))
    assert replays == [*range(4, 21)] and recorded["global_step"] == 50
    monkeypatch.setattr("dqn_pl.callbacks.acceleration.accelerate", lambda *_: None)
    plain = checkpoint(fit(config))
    torch.testing.assert_close(recorded["state_dict"], plain["state_dict"], rtol=1e-3, atol=1e-5)


def test_a_small_network_acts_in_numpy_while_it_is_plain(monkeypatch):
    module, states = DQNModule(cartpole()), torch.randn(5, 4, generator=torch.Generator()).numpy()
    values = numpy_values(module.online, module.spec)
    for weight in module.online.parameters():
        weight.data = weight.data * 2 + 0.1
    torch.testing.assert_close(values(states), module.policy(states))
    with module.online.head.register_forward_hook(lambda *_: None):
        assert values(states) is None
    monkeypatch.setattr(Scaling, "forward", lambda self, x: x - 0.5)
    assert numpy_values(module.online, module.spec) is None


def test_a_card_that_torch_cannot_use_is_named_and_mps_is_opt_in(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(trainer, "_usable_gpus", trainer._usable_gpus.__wrapped__)
    assert trainer.choose_device(cartpole()).type == "cpu" and "driver" in caplog.text
    assert trainer.choose_device(cartpole({"trainer.accelerator": "mps"})).type == "mps"
