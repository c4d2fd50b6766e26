"""What makes another experiment."""

from dqn_pl import load_config
from dqn_pl.config import identity


def callback(path="a.A", **init_args):
    return {"trainer.callbacks": [{"class_path": path, "init_args": init_args}]}


def names(keys):
    config = load_config("cartpole", keys)
    return identity.run_dir(config), identity.group_name(config)


def test_whatever_can_change_what_is_learned_has_its_own_folder_and_group():
    settings = [
        {},
        callback(),
        callback("b.B"),
        callback(tau=1),
        callback(tau=2),
        callback(tau=None),
        callback(tau={}),
        callback(obs_key="image"),
        callback(obs_key="Image"),
        callback(obs_key="Depth"),
        callback(token="cls"),
        callback(token="mean"),
        callback(max_credentials=1),
        callback(max_credentials=10),
        callback(api_key="${env:ONE}"),
        callback(api_key="${env:OTHER}"),
        callback(secret="left"),
        callback(secret="right"),
        callback(pool_token="CLS"),
        callback(pool_token="mean"),
        callback("EarlyStopping", monitor="eval/score_mean"),
        {"trainer.callbacks": ["a.A", "b.B"]},
        {"trainer.callbacks": ["b.B", "a.A"]},
        {"model.loss": {"class_path": "a.A"}},
        {"model.loss": {"class_path": "a.A", "init_args": {"clip": None}}},
    ]
    for kind in zip(*map(names, settings), strict=True):
        assert len(set(kind)) == len(settings)
    first, *others = (identity.experiment(load_config("cartpole", keys)) for keys in settings)
    assert all(identity.differences(first, other) for other in others)


def test_observers_are_no_part_of_it():
    watching = [{"class_path": "a.A", "observes_only": True}, "ModelCheckpoint"]
    assert names({"trainer": {"callbacks": watching, "logger": "CSVLogger"}}) == names({})


def test_a_key_that_does_nothing_is_no_part_of_it():
    periods = ({"model.target_sync_steps": period} for period in (5, 7))
    one, other = (
        load_config("cartpole", keys, {"model.target_network": False}) for keys in periods
    )
    assert identity.experiment(one) == identity.experiment(other)
    assert list(identity.changes(load_config("cartpole"), one)) == ["model.target_network"]


def test_a_support_that_is_not_given_is_the_one_that_it_stands_for():
    given = {"model": {"value_min": -10, "value_max": 10}}
    clipped, unclipped = (
        {"model.head": "hl_gauss", "env.clip_rewards": on} for on in (True, False)
    )
    assert names(clipped) == names(clipped | given)
    assert names(unclipped) != names(unclipped | given)
    assert load_config("cartpole", unclipped, {"model.value_max": 50}).value_range == (-10, 50)
