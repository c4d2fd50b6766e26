"""Dotted keys, the user's own arguments, and the limit on every key."""

import json
import math
import types
from pathlib import Path
from typing import Annotated, Union, get_args, get_origin

import pytest
from annotated_types import Ge, Gt, Le, Lt, MaxLen

from dqn_pl import load_config
from dqn_pl.config import Config
from dqn_pl.config.files import parse_yaml
from dqn_pl.config.keys import fields, validate
from dqn_pl.config.layers import nest
from dqn_pl.sweep.schema import SweepFile

TWO = {"trainer.callbacks": ["a.A", {"class_path": "b.B", "init_args": {"tau": 1, "xs": [1, 2]}}]}


@pytest.fixture
def printed(cli):
    def run(flags):
        status, out, error = cli("fit", *flags.split(), "--print_config")
        assert status == 0, error
        return parse_yaml(out, "output")

    return run


def callbacks(config):
    return [(spec.class_path, spec.init_args) for spec in config.trainer.callbacks]


@pytest.mark.parametrize("together", [False, True])
def test_a_dotted_key_reaches_into_lists_and_arguments(together):
    edits = {"trainer.callbacks.0.init_args.n": 3, "trainer.callbacks.1.init_args.xs.1": 9}
    config = load_config(edits | TWO) if together else load_config(TWO, edits)
    assert callbacks(config) == [("a.A", {"n": 3}), ("b.B", {"tau": 1, "xs": [1, 9]})]
    assert TWO["trainer.callbacks"][1]["init_args"]["xs"] == [1, 2]
    assert load_config({"model.mlp_hidden.1": 7, "model.network": "mlp"}).model.mlp_hidden == [
        256,
        7,
    ]


def test_another_class_drops_only_the_old_ones_arguments():
    assert callbacks(load_config(TWO, {"trainer.callbacks.1.class_path": "c.C"}))[1] == ("c.C", {})
    loss = load_config({"model.loss.init_args.a": 1}, {"model.loss.class_path": "c.C"}).model.loss
    assert loss.init_args == {"a": 1}


def test_flags_append_as_in_lightning_cli(printed):
    tree = printed(
        "--trainer.callbacks a.A --trainer.callbacks+=EarlyStopping"
        " --trainer.callbacks.init_args.patience 5 --trainer.callbacks+ [b.B]"
        " --model.mlp_hidden+=8 --model.network mlp"
    )
    assert callbacks(load_config(tree)) == [
        ("a.A", {}),
        ("lightning.pytorch.callbacks.EarlyStopping", {"patience": 5}),
        ("b.B", {}),
    ]
    assert tree["model"]["mlp_hidden"] == [256, 256, 8]


def test_none_in_a_flag_is_null(printed):
    tree = printed(
        "--eval.every_steps None --run_dir None --trainer.logger a.A"
        " --trainer.logger.0.init_args.a [None,'None']"
    )
    assert tree["eval"]["every_steps"] is tree["run_dir"] is None
    assert tree["trainer"]["logger"][0]["init_args"] == {"a": [None, "None"]}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"trainer.callbacks.2.init_args.tau": 1}, "length of trainer.callbacks is 2"),
        ({"trainer.callbacks.0.init_args.xs.0": 1}, "xs holds no list"),
        ({"seed+": 1}, "no list"),
        ({"model.loss": "huber", "model.loss.class_path": "a.A"}, "model.loss is given twice"),
        ({"trainer.callbacks.0.init_args.x": object()}, "init_args.x: should hold only"),
    ],
)
def test_a_key_that_reaches_nothing_is_refused(keys, named):
    with pytest.raises(ValueError, match=named):
        load_config(TWO, keys)


def test_the_users_own_arguments_are_passed_on_untouched(printed):
    typed = "{'fc.1': 1, c++: {'a.b': {0: .inf, '1': null}}, on: {}, seed: 1, per_game: 2}"
    own = {"fc.1": 1, "c++": {"a.b": {0: math.inf, "1": None}}, "on": {}, "seed": 1, "per_game": 2}
    Path("c.yaml").write_text(f"model.loss: {{class_path: a.A, init_args: {typed}}}")
    config = load_config("c.yaml")
    assert config.model.loss.init_args == own
    assert load_config(config) == load_config(printed("-c c.yaml")) == config


@pytest.mark.parametrize(
    "typed", ["[1,024, 1,024]", "[1,024]", "[1,500, 1,500]", "[64, 1,000,000]", "[0,01]"]
)
def test_a_comma_inside_a_number_is_named(refused, typed):
    Path("c.yaml").write_text(f"seed: 1\nmodel: {{mlp_hidden: {typed}}}")
    assert "line 2: the comma in" in refused("fit", "--config", "c.yaml")
    assert "the comma in" in refused("fit", "--model.mlp_hidden", typed)
    assert "the comma in 1,500" in refused("fit", "--model.loss.init_args", "{n: 1,500}")


@pytest.mark.parametrize("style", [{"indent": "\t"}, {"separators": (",", ":")}, {"indent": 2}])
def test_json_is_read_however_it_is_spaced(style):
    keys = {
        "variant": "🙂",
        "model": {"mlp_hidden": [128, 256], "network": "mlp"},
        "optimizer": {"lr": 1e-5},
    }
    Path("c.json").write_text(json.dumps(keys, **style))
    assert load_config("c.json") == load_config(keys, {"recipe": "c"})


def test_a_tab_separates_but_does_not_indent(refused):
    Path("c.yaml").write_text("seed:\t3\t# three\n\t\nenv:\t\n  num_envs: 2\t\n")
    assert (load_config("c.yaml").seed, load_config("c.yaml").env.num_envs) == (3, 2)
    Path("c.yaml").write_text("env:\n\tnum_envs: 2\n")
    assert "line 2: a tab indents" in refused("fit", "--config", "c.yaml")


def oversized(annotation):
    """For each number, text and list that fits somewhere in the type, a value far too large."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from oversized(arguments[0])
    elif origin in (Union, types.UnionType):
        yield from (value for member in arguments for value in oversized(member))
    elif origin is list:
        yield [1] * 100_000
        yield from ([value] for value in oversized(arguments[0]))
    elif origin is tuple:
        for index, member in enumerate(arguments):
            for value in oversized(member):
                yield [value if i == index else 1 for i in range(len(arguments))]
    elif annotation in (int, float, str):
        yield {int: 10**17, float: 1e40, str: "a" * 100_000}[annotation]


def just_outside(field):
    for constraint in field.metadata:
        match constraint:
            case Le(le=limit):
                yield limit + max(1, limit)
            case Ge(ge=limit):
                yield limit - 1
            case Lt(lt=limit) | Gt(gt=limit):
                yield limit
            case MaxLen(max_length=limit):
                yield (
                    ["a.A"] * (limit + 1) if isinstance(field.default, list) else "a" * (limit + 1)
                )


@pytest.mark.parametrize("schema", [Config, SweepFile])
def test_every_key_has_a_limit_and_every_declared_limit_holds(schema):
    required, refusals = {"base": "quick"} if schema is SweepFile else {}, []
    for key, field in fields(schema):
        for value in [*oversized(field.annotation), *just_outside(field)]:
            try:
                validate(schema, nest(required | {key: value}))
                refusals.append((key, f"accepted {str(value)[:30]}"))
            except ValueError as error:
                refusals.append((key, str(error)))
    assert len(refusals) > len(schema.model_fields)
    assert not [(key, text) for key, text in refusals if not text.startswith(key)]


def test_a_limit_is_named_with_its_key(refused):
    message = refused("fit", "--env.num_envs", "1_000_000")
    assert "env.num_envs" in message and "4096" in message


def test_per_game_takes_an_id_whose_module_has_dots():
    exceptions = {"per_game": {"my.tasks:Maze-v0": {"total_steps": 7, "model.gamma": 0.5}}}
    config = load_config("cartpole", exceptions, {"env.id": "my.tasks:Maze-v0"})
    assert (config.total_steps, config.model.gamma) == (7, 0.5)
    assert load_config("cartpole", exceptions).total_steps != 7
