"""Runs that start from another: init_from and branch_from."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, assert_same_run, cartpole, checkpoint, same_weights, write_yaml
from toys import callback

from dqn_pl import fit, load_agent, load_config, read_metrics
from dqn_pl.runs.folder import RunFolder
from dqn_pl.support.plain_data import decode

BRANCH = {"branch_from": "parent", "total_steps": 160}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return fit(cartpole({"total_steps": 100, "run_dir": tmp_path_factory.mktemp("parent")}))


@pytest.fixture(autouse=True)
def parent(trained, in_a_scratch_folder):
    """Every test also checks that it is left as it was."""

    def files():
        return {path: path.read_bytes() for path in Path("parent").rglob("*") if path.is_file()}

    shutil.copytree(trained, "parent")
    before = files()
    yield Path("parent")
    assert files() == before


def test_init_from_gives_both_networks_the_agents_weights(parent):
    child = fit(cartpole({"init_from": parent, "seed": 1, "total_steps": 20}))
    agent, weights = checkpoint(parent, "best")["state_dict"], checkpoint(child)["state_dict"]
    for name, weight in weights.items():
        assert torch.equal(weight, agent[name.replace("target.", "online.")])
    assert RunFolder(child).sources_fingerprint() and checkpoint(child)["global_step"] == 0


def test_init_from_brings_its_game_and_network_unless_the_user_names_others():
    network = {"dueling": True, "head": "quantile", "quantiles": 3, "memory": "gru"}
    game = {"id": "FrozenLake-v1", "kwargs": {"is_slippery": False}, "frame_stack": 2}
    keys = {"env": game, "model": network, "replay.sequence_steps": 2, "total_steps": 2}
    theirs = load_config(fit(cartpole(keys, {"run_dir": "lake"})) / "config.yaml")
    for recipes in [], ["cartpole"]:
        child = load_config(*recipes, {"init_from": "lake"})
        assert child.env == theirs.env.model_copy(update={"num_envs": child.env.num_envs})
        shapes = {*network, "network", "mlp_hidden", "layer_norm"}
        assert child.model.model_dump(include=shapes) == theirs.model.model_dump(include=shapes)
    brief = {"total_steps": 2, "replay.capacity": 1000, "eval.final_games": 0}
    assert fit({"init_from": "lake", "wandb.mode": "disabled"}, brief).exists()
    larger = load_config({"init_from": "lake", "env.kwargs.map_name": "8x8"}, "cartpole").env
    assert (larger.id, larger.kwargs) == (game["id"], {"is_slippery": False, "map_name": "8x8"})
    other = load_config("cartpole", {"init_from": "lake", "env.id": "Taxi-v4"}).env
    assert (other.id, other.kwargs, other.frame_stack) == ("Taxi-v4", {}, 2)


def test_a_shipped_agent_is_one_flag_and_a_refusal_names_the_keys_that_matter(refused):
    config = load_config({"init_from": "pong"})
    assert (config.env.id, config.model.head) == ("pong", "hl_gauss")
    message = refused(
        "fit", "--init_from", "pong", "--model.head", "scalar", "--replay.capacity", 99
    )
    assert "model.head was hl_gauss, now scalar" in message and "target_sync" not in message


def test_the_code_that_a_parent_names_comes_only_with_trust(refused):
    own = {"env.id": "toys:Corridor-v0", "model.class_path": "own_methods.TanhNetwork"}
    fit(cartpole(own, {"total_steps": 2, "run_dir": "own"}))
    message = refused("fit", "--config", "cartpole", "--init_from", "own")
    assert all(word in message for word in (*own.values(), "--trust_code"))
    for keys in own, {"trust_code": True}:
        child = load_config("cartpole", {"init_from": "own"}, keys)
        assert (child.env.id, child.model.class_path) == tuple(own.values())


def test_leaving_out_a_parents_class_is_mentioned(caplog):
    fit(
        cartpole(
            {"model.class_path": "own_methods.TanhNetwork", "total_steps": 2, "run_dir": "own"}
        )
    )
    fit(cartpole({"branch_from": "own", "total_steps": 4}))
    assert "own_methods.TanhNetwork" in caplog.text


def test_init_from_brings_what_wrappers_learned():
    normalised = {"env.wrappers": "gymnasium.wrappers.NormalizeObservation", "total_steps": 60}
    theirs = checkpoint(fit(cartpole(normalised, {"run_dir": "normalised"})), "best")
    brief = {"total_steps": 4, "eval.final_games": 0, "wandb.mode": "disabled"}
    child = load_agent(fit("cartpole", {"init_from": "normalised"}, brief), trust_code=True)
    (ours,), (parents,) = (
        child.wrapper_states.values(),
        decode(theirs)["dqn_pl"]["wrappers"].values(),
    )
    assert ours["obs_rms"].count > parents["obs_rms"].count > 20
    with pytest.raises(ValueError, match="NormalizeObservation"):
        fit("cartpole", {"init_from": "normalised", "env.wrappers": []}, brief)


def test_a_branch_with_no_other_keys_is_the_parent_going_on():
    assert_same_run(fit(cartpole(BRANCH)), fit(cartpole({"total_steps": 160})))


def test_a_branch_follows_its_own_keys(parent):
    plain = fit(cartpole(BRANCH))
    for keys in (
        {"seed": 1},
        {"model.target_tau": 0.5},
        {"model.target_network": False, "model.double": False},
        {"optimizer.name": "torch.optim.SGD"},
        {"replay.batch_size": 16},
    ):
        child = fit(cartpole(BRANCH, keys))
        assert not same_weights(child, plain), keys
        assert read_metrics(child)[0] == read_metrics(parent)[0]


def test_a_branch_takes_its_own_rate_and_the_parents_averages(parent):
    keys = {"optimizer.lr": 1e-12, "optimizer.lr_anneal_steps": None, "branch_from": "parent/"}
    child = fit(parent / "config.yaml", keys, {"total_steps": 160})
    assert child.parent.name == "runs"
    before, after = checkpoint(parent), checkpoint(child)
    for name in (name for name in before["state_dict"] if name.startswith("online.")):
        torch.testing.assert_close(before["state_dict"][name], after["state_dict"][name])
    steps = after["optimizer_states"][0]["state"][0]["step"]
    assert steps == after["dqn_pl"]["clock"]["updates"] > before["dqn_pl"]["clock"]["updates"]


@pytest.mark.parametrize("key", ["init_from", "branch_from"])
def test_a_child_resumes_exactly_without_its_parent(parent, key):
    shutil.copytree(parent, "gone")
    config = cartpole({key: "gone", "total_steps": 160, "optimizer.lr": 1e-2})
    unbroken = fit(config, {"run_dir": "unbroken"})
    with pytest.raises(ZeroDivisionError):  # before its first save
        fit(config, callback("CrashAt", step=100 * (key == "branch_from")))
    with pytest.raises(KeyboardInterrupt):
        fit(config, callback("SignalAt", step=120))
    shutil.rmtree("gone")
    assert_same_run(fit(config), unbroken)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--init_from parent --env.id Acrobot-v1", "has 2 actions, and Acrobot-v1 has 3"),
        ("--init_from parent --env.frame_stack 2", "observations have shape (4,)"),
        ("--init_from parent --model.mlp_hidden [8]", "model.mlp_hidden was [16], now [8]"),
        ("--init_from parent --run_dir parent/child", "never changes parent"),
        ("--init_from nowhere", "init_from: Cannot read nowhere"),
        ("--init_from c.yaml", "not a dqn_pl checkpoint"),
        ("--branch_from parent --run_dir parent", "never changes parent"),
        ("--branch_from parent/checkpoints/best.ckpt", "Did you mean init_from?"),
        ("--branch_from parent --init_from parent", "takes no init_from"),
        ("--branch_from parent --model.gamma 0.5", "model.gamma was 0.99, now 0.5, and its replay"),
        ("--branch_from parent --replay.capacity 60", "replay.capacity was 50"),
        ("--branch_from parent --replay.update_every_steps 7", "call for 8"),
        ("--branch_from parent --total_steps 100", "is at step 100"),
    ],
)
def test_a_mismatch_is_refused_with_its_cause(refused, flags, named):
    write_yaml("c.yaml", cartpole())
    assert named in refused("fit", "--config", "c.yaml", *flags.split())


@pytest.mark.parametrize("key", ["init_from", "branch_from"])
def test_a_strangers_run_never_decides_what_is_imported(parent, key, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("theirs.py").write_text("open('imported', 'w').close()")
    shutil.copytree(parent, "stranger")
    for name in "best", "last":
        saved = checkpoint("stranger", name)
        saved["dqn_pl"]["config"]["model"]["class_path"] = "theirs.Module"
        torch.save(saved, f"stranger/checkpoints/{name}.ckpt")
    child = fit(cartpole({key: "stranger", "total_steps": 102}))
    assert not Path("imported").exists()
    assert not any(b"theirs" in path.read_bytes() for path in child.rglob("*.ckpt"))


def test_a_run_of_format_1_can_be_a_parent():
    old = Path(shutil.copytree(ROOT / "tests/fixtures/run-1", "old"))
    config = load_config(old / "config.yaml", {"branch_from": old, "optimizer.lr": 1e-5})
    assert read_metrics(fit(config))[-1]["agent_steps"] == 240
