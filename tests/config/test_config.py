"""Configs as people type them, and what is refused."""

import subprocess
import sys
from pathlib import Path

import pytest

from dqn_pl import load_config
from dqn_pl.config import identity
from dqn_pl.config.files import shipped
from dqn_pl.config.keys import fields

CLEAN = "total_steps: 1000000\nenv:\n  id: breakout\noptimizer:\n  lr: 0.0001\n"


def loaded(content):
    Path("my folder").mkdir(exist_ok=True)
    Path("my folder/a b.yaml").write_bytes(content)
    return load_config("my folder/a b.yaml")


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("1000000", "1e6").encode(),
        CLEAN.replace("1000000", "1_000_000").encode(),
        CLEAN.replace("1000000", "'1.0E+6'").encode(),
        CLEAN.replace("1000000", "01000000").encode(),
        CLEAN.replace("0.0001", "1e-4").encode(),
        CLEAN.replace("breakout", "Breakout").encode(),
        CLEAN.replace("env:\n  id", "env.id").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f".game: &game breakout\n{CLEAN.replace('breakout', '*game')}".encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        f"{CLEAN}run_dir: None\nthreads: None\ncompile: no\nmodel.double: off\n".encode(),
        f"x-rate: &rate {{lr: 1e-4}}\n{CLEAN.replace('lr: 0.0001', '<<: *rate')}".encode(),
        f"# ε für 学习\n---\n{CLEAN}replay:\n  # capacity: 5\n".encode(),
    ],
)
def test_a_typed_file_means_the_same_as_a_clean_one(typed):
    assert loaded(typed) == loaded(CLEAN.encode())


def laughs():
    return "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)
    )


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("seed: 1\nseed: 2", "line 2: the key seed is given twice"),
        ("env.id: pong\nenv: {id: pong}", "env.id is given twice"),
        ("optimiser: {lr: 1}", "Did you mean optimizer.lr?"),
        ("gamma: 0.9", "Did you mean model.gamma?"),
        ("seed: [", "bad.yaml, line 1"),
        ("run_dir: runs/seed-${seed}", "run_dir: ${...} is not filled in"),
        ("wandb.entity: ${env:TEAM}", "is for init_args"),
        ("model.loss: {class_path: a.A, init_args: {n: ['${oc.env:N}']}}", "init_args.n.0: ${...}"),
        ("env.atari_rules: true", "Unknown key env.atari_rules"),
        ("- seed", "key: value"),
        ("env: pong", "env: should be a section"),
        ("seed: !!python/object/apply:os.getpid []", "constructor"),
        ("total_steps: 1,000", "total_steps: should be a number"),
        ("total_steps: 1:30", "total_steps: should be a number"),
        ("run_dir: 1.10", "put it in quotes"),
        ("# caf\xe9\nseed: 1".encode("latin-1"), "UTF-8"),
        pytest.param("#" * 100_001, "100,000 bytes", id="large"),
        pytest.param("a: " + "[" * 50_000, "line 1: ", id="deep"),
        pytest.param(laughs(), "counting aliases", id="aliases"),
        ("a: &a [*a]", "nested deeper"),
    ],
)
def test_a_bad_file_is_refused(refused, content, named):
    Path("bad.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert named in refused("fit", "--config", "bad.yaml", "--print_config")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--env.id brekout", "Did you mean breakout?"),
        ("--env.id cartpole-v1", "Did you mean CartPole-v1?"),
        ("--env.id warlords", "two players"),
        ("--env.id Pendulum-v1", "continuous"),
        ("--env.id nowhere:Env-v0", "nowhere"),
        ("--model.gamma 1.5", "model.gamma"),
        ("--optimizer.lr .nan", "optimizer.lr"),
        ("--optimizer.lr nan", "optimizer.lr"),
        ("--total_steps 1.5", "total_steps"),
        ("--total_steps true", "total_steps"),
        ("--seed -1", "seed"),
        ("--seed", "needs a value"),
        ("--variant my idea", "in quotes"),
        ("--model.mlp_hidden 1,024", "the comma in 1,024"),
        ("--optimizer.name torch.optim.SGD --optimizer.weight_decay 0.1", "init_args.weight_decay"),
        ("--replay.capacity 8", "at least replay.batch_size"),
        ("--replay.enabled false --replay.prioritized true", "needs replay.enabled"),
        ("--model.double true --model.target_network false", "needs model.target_network"),
        ("--epsilon.schedule piecewise", "epsilon.points"),
        ("--epsilon.start 0.01", "above epsilon.start"),
        ("--env.sticky_action_probability 0.25", "Atari only"),
        ("--model.network nature", "needs screens"),
        ("--model.network natur", "'nature'"),
        ("--model.network.class_path toys.Missing", "Cannot import toys.Missing"),
        ("--optimizer.name torch.optim.SGD --optimizer.init_args.mom 1", "mom"),
        ("--trainer.max_epochs 3", "use total_steps"),
        ("--trainer.devices 2", "sweep --workers"),
        ("--trainer.accelerator tpu", "no tpu device"),
        ("--trainer.profilr simple", "Did you mean profiler?"),
        ("--trainer.callbacks toys.Corridor", "not a Lightning Callback"),
        ("--config quik", "Did you mean quick?"),
    ],
)
def test_a_bad_setting_is_refused(refused, flags, named):
    assert named in refused("fit", "--config", "cartpole", *flags.split())


@pytest.mark.parametrize(
    "spelling",
    ["Space Invaders", "space-invaders", "ALE/SpaceInvaders-v5", "SpaceInvadersNoFrameskip-v4"],
)
def test_every_spelling_names_the_game_only(spelling, caplog):
    assert load_config({"env.id": spelling}) == load_config({"env.id": "space_invaders"})
    assert ("sticky" in caplog.text) == spelling.endswith("v5")


def test_later_sources_win_and_a_file_beats_a_name(cli):
    Path("quick").write_text("seed: 5\ntotal_steps: 7")
    flags = "--config nature2015 --config fast --config quick --seed=6 --run_dir 1e3 --print_config"
    Path("printed.yaml").write_text(cli("fit", *flags.split())[1])
    config = load_config("printed.yaml")
    assert (config.seed, config.total_steps, config.env.num_envs) == (6, 7, 8)
    assert (config.recipe, config.run_dir) == ("nature2015+fast+quick", "1e3")


@pytest.mark.parametrize(
    "flags",
    [
        "--recipe der",
        "--recipe fast",
        "--recipe configs/der.yaml",
        "--recipe der --optimizer.lr 1e-4 --total_steps 1e5 --replay.capacity 1e5",
        "--recipe iqn --model.network nature --optimizer.name adam",
        "--recipe quick --env.id pong",
        "--config der --recipe drq",
        "--config mine.yaml",
    ],
)
def test_a_label_does_not_pass_for_loading_a_recipe(refused, flags):
    Path("mine.yaml").write_text("recipe: rainbow\nenv: {id: pong}")
    assert "recipe is only a label" in refused("fit", *flags.split(), "--print_config")


@pytest.mark.parametrize(
    ("label", "sources"),
    [
        ("der", ["der", "fast"]),
        ("my idea", []),
    ],
)
def test_an_honest_label_is_kept(label, sources):
    assert load_config(*sources, {"recipe": label}).recipe == label


def test_a_saved_config_opens_under_any_label_and_gets_no_false_one():
    saved = load_config().model_copy(update={"recipe": "drq"})
    assert load_config(saved) == saved
    with pytest.raises(ValueError, match="only a label"):
        load_config(saved, {"recipe": "pqn"})


@pytest.mark.parametrize("typed", ["64 32", "64,32", "64, 32", "[64, 32]", "[64,32]"])
def test_a_list_may_be_typed_in_any_way_in_a_flag_or_a_file(cli, typed):
    Path("typed.yaml").write_text(f"model.mlp_hidden: {typed}")
    flags = "--model.mlp_hidden", *typed.split(), "--wandb.tags", "a", "b,c", "--model.double"
    Path("printed.yaml").write_text(cli("fit", "-c", "cartpole", *flags, "--print_config")[1])
    printed = load_config("printed.yaml")
    assert printed.model.mlp_hidden == load_config("cartpole", "typed.yaml").model.mlp_hidden
    assert (printed.model.mlp_hidden, printed.wandb.tags) == ([64, 32], ["a", "b,c"])
    assert printed.model.double


def test_classes_and_tags_may_be_typed_with_commas():
    config = load_config({"trainer.callbacks": "a.A, b.B", "wandb.tags": "my idea,2024"})
    assert [spec.class_path for spec in config.trainer.callbacks] == ["a.A", "b.B"]
    assert config.wandb.tags == ["my idea", "2024"]


@pytest.mark.parametrize("recipe", shipped("configs"))
def test_a_printed_config_is_the_same_experiment_and_is_checked_like_any_other(cli, recipe):
    printed = cli("fit", "--config", recipe, "--print_config")[1]
    Path("mine.yaml").write_text(printed)
    assert identity.experiment(load_config("mine.yaml")) == identity.experiment(load_config(recipe))
    if load_config(recipe).model.head == "scalar":
        Path("mine.yaml").write_text(printed.replace("\nmodel:\n", "\nmodel:\n  atoms: 101\n"))
        with pytest.raises(ValueError, match=r"model\.atoms needs model\.head"):
            load_config("mine.yaml")


def test_the_default_folder_follows_the_experiment_only():
    def folder(keys):
        return identity.run_dir(load_config("nature2015", keys))

    same = {"total_steps": 5, "eval.games": 1, "trainer.precision": "auto", "env.id": "Breakout"}
    # A literal, because a user's command must find its run again in every later release.
    assert folder({}) == folder(same) == Path("runs/nature2015-breakout-seed0-44136fa3")
    assert len({folder({}), folder({"seed": 1}), folder({"optimizer.lr": 1e-3})}) == 3


def test_help_describes_every_key(cli, capfd):
    with pytest.raises(SystemExit):
        cli("fit", "--help")
    text = capfd.readouterr().out
    assert all(f"--{key} " in text and field.description for key, field in fields())


@pytest.mark.parametrize("flag", ["--help", "--sede=1"])
def test_help_and_typos_do_not_wait_for_torch(flag):
    command = [sys.executable, "-X", "importtime", "-m", "dqn_pl", "fit", "-c", "quick", flag]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "pydantic" in imports and "torch" not in imports and "numpy" not in imports
