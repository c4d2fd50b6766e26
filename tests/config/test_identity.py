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
        callback(password=1234),
        callback(password="1234"),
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
