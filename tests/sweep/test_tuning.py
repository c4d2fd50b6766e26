"""Searches: which candidates are drawn, which are pruned, and how cells are compared."""

import re
from pathlib import Path

import optuna
import pytest
from helpers import ROOT, cartpole, results, sweep_file, write_yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage
from toys import callback

from dqn_pl import fit, load_config
from dqn_pl.runs.folder import RunFolder
from dqn_pl.runs.study import Manifest, StudyFolder
from dqn_pl.sweep.definition import Sweep
from dqn_pl.sweep.local import LocalLauncher
from dqn_pl.sweep.study import run_study
from dqn_pl.sweep.tuning import searches

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
RATES = {"optimizer.lr": {"low": 1e-4, "high": 0.1, "log": True}}
PRIORITIES = {"replay.prioritized": [True, False]}
BRIEF = {"total_steps": 8, "eval": {"every_steps": None, "final_games": 1}}
STUDY = StudyFolder(Path("study"))


def tuned(**keys):
    """Runs the sweep without its report, and returns sweep.json."""
    run_study(Sweep(sweep_file(**keys)), STUDY, workers=1, slurm=None)
    return STUDY.read()


def drawn(count, cell=None, **keys):
    """The candidates of a search in which the first is the best, so that TPE keeps to it."""
    space, trials = Sweep(sweep_file(**keys)).space(cell or {}), []
    while len(trials) < count and (values := space.draw(trials)) is not None:
        params = space.params_of(values)
        own = {key: space.distributions[key] for key in values}
        trials.append(
            optuna.trial.create_trial(params=params, distributions=own, value=-len(trials))
        )
    return [space.values_of(trial) for trial in trials]


@pytest.mark.parametrize(
    ("search", "size"),
    [
        ({"model.double": [True, False]}, 2),
        ({"optimizer.lr": [1, 1.0, 0.5]}, 2),
        ({"model.mlp_hidden": [[8], [8, 8]], "model.dueling": [True, False]}, 4),
        ({"replay.n_step": {"low": 1, "high": 9, "integer": True, "log": True}}, 9),
        (PRIORITIES | {"replay.priority_exponent": [0.5, 0.6, 0.7]}, 4),
        ({"model.double": [True, False], "model.target_network": [True, False]}, 3),
    ],
)
def test_a_search_draws_each_candidate_once_and_then_ends(search, size):
    candidates = drawn(20, search=search)
    sweep = Sweep("s.yaml")
    assert len({sweep.config(c).model_dump_json() for c in candidates}) == len(candidates) == size


def test_a_candidate_drops_the_keys_that_its_switches_turn_off():
    search = PRIORITIES | {"replay.priority_exponent": {"low": 0.4, "high": 0.8}}
    candidates = drawn(8, search=search)
    assert len(candidates) == 8 and candidates.count({"replay.prioritized": False}) == 1
    assert len({c.get("replay.priority_exponent") for c in candidates}) == 8
    assert {len(params) for params, _ in Sweep("s.yaml").corners} == {1, 2}


def test_a_cell_that_turns_a_wide_range_off_has_only_its_other_keys():
    search = {
        "model.target_sync_steps": {"low": 1, "high": 10**9, "integer": True},
        "model.dueling": [True, False],
    }
    keys = {"search": search, "grid": {"model.target_network": [True, False]}}
    assert len(drawn(6, {"model.target_network": True}, **keys)) == 6
    assert [*map(len, drawn(6, {"model.target_network": False}, **keys))] == [1, 1]


def test_the_first_candidates_cover_a_range_evenly():
    candidates = drawn(4, search={"model.gamma": {"low": 0, "high": 1}})
    assert sorted(int(4 * c["model.gamma"]) for c in candidates) == [0, 1, 2, 3]


def test_every_cell_is_tuned_alike_and_its_winner_runs_on_fresh_seeds(trials_in_this_process):
    own = {"replay.prioritized": True, "search": {"replay": {"priority_exponent": [0.3, 0.7]}}}
    settings = {"plain": {}, "with priorities": own}
    keys = {"overrides": BRIEF, "search": RATES, "seeds": [0, 4], "fresh_seeds": 1}
    manifest = tuned(settings=settings, trials=2, **keys)
    assert list(manifest.searches) == ["plain", "with priorities"]
    for (label, search), size in zip(manifest.searches.items(), (1, 2), strict=True):
        assert [len(candidate.params) for candidate in search.history] == [size, size]
        trials = [t for t in manifest.trials.values() if t.params["setting"] == label]
        for candidate in search.history:
            runs = [STUDY.run(t) for t in trials if t.candidate == candidate.number and not t.fresh]
            assert candidate.score == sum(run.result()["final_score"] for run in runs) / 2
        winner = search.history[search.winner]
        assert winner.score == max(candidate.score for candidate in search.history)
        (fresh,) = [trial for trial in trials if trial.compared]
        assert (fresh.variant, fresh.seed, fresh.params) == (label, 5, {"setting": label})
        best = load_config(f"study/best/{label.replace(' ', '-')}.yaml")
        assert best.optimizer == STUDY.run(fresh).read_config().optimizer
        assert best.optimizer.lr == winner.params["optimizer.lr"] and not search.importance
    storage = JournalStorage(JournalFileBackend("study/study.journal"))
    assert optuna.get_all_study_names(storage) == ["study/plain", "study/with-priorities"]
    assert searches(Sweep("s.yaml"), STUDY, STUDY.read())[0].manifest == manifest  # before any work
    assert tuned(settings=settings, trials=2, **keys) == manifest

    settings["with priorities"] = own | {"search": {"replay.priority_exponent": [0.3, 0.9]}}
    with pytest.raises(ValueError, match=r"with priorities, search\.replay\.priority_exponent was"):
        tuned(settings=settings, trials=2, **keys)
    settings["with priorities"] = own | {"model.gamma": 0.5}
    with pytest.raises(ValueError, match=r"with priorities, model\.gamma was"):
        tuned(settings=settings, trials=2, **keys)


def test_a_cell_that_joins_later_gets_as_many_candidates(trials_in_this_process):
    keys = {"overrides": BRIEF, "search": RATES, "fresh_seeds": 1}
    tuned(settings={"a/b": {}}, trials=2, **keys)
    assert Path("study/best.yaml").exists()
    manifest = tuned(settings={"a/b": {}, "A b": {"model.double": True}}, trials=1, **keys)
    assert [len(search.history) for search in manifest.searches.values()] == [2, 2]
    assert len({path.name.lower() for path in Path("study/best").iterdir()}) == 2
    assert not Path("study/best.yaml").exists()


@pytest.fixture
def scored_by_rate(monkeypatch, trials_in_this_process):
    """A trial's final score is its learning rate."""

    def result(run, read=RunFolder.result):
        summary = read(run)
        return summary and summary | {"final_score": run.read_config().optimizer.lr}

    monkeypatch.setattr(RunFolder, "result", result)


def test_only_the_present_winner_is_compared_and_importances_wait(scored_by_rate, monkeypatch):
    monkeypatch.setattr("dqn_pl.sweep.search._CANDIDATES_A_KEY", 2)
    search = {"optimizer.lr": [0.4, 0.3, 0.1, 0.2], "model.gamma": [0.9]}
    keys = {"overrides": BRIEF, "search": search, "fresh_seeds": 1}
    (first,) = tuned(trials=1, **keys).searches.values()
    manifest = tuned(trials=20, **keys)
    (record,) = manifest.searches.values()
    assert len(record.history) == 4 and record.history[record.winner].score == 0.4
    assert first.winner != record.winner
    assert [t.candidate for t in manifest.trials.values() if t.compared] == [record.winner]
    assert (
        not first.importance and max(record.importance, key=record.importance.get) == "optimizer.lr"
    )
    assert load_config("study/best.yaml").optimizer.lr == 0.4


@pytest.fixture
def paused(monkeypatch, trials_in_this_process):
    """Each trial stops once at `paused.step`, where it is judged as if it were still running."""
    finish, waiting, stopped, begun = LocalLauncher.start, set(), set(), set()

    def start(self, file):
        if file in begun:
            return finish(self, file)
        with pytest.raises(KeyboardInterrupt):
            fit(file, callback("SignalAt", step=start.step))
        waiting.add(file)
        begun.add(file)

    def is_running(self, file):
        if file in waiting:
            waiting.remove(file)
            return True
        if file not in stopped:
            finish(self, file)
        return False

    monkeypatch.setattr(LocalLauncher, "start", start)
    monkeypatch.setattr(LocalLauncher, "is_running", is_running)
    monkeypatch.setattr(LocalLauncher, "stop", lambda _, file: stopped.add(file))
    return start


@pytest.mark.parametrize(("step", "state"), [(60, "pruned"), (80, "complete")])
def test_a_trial_is_pruned_only_before_its_budget(paused, monkeypatch, step, state):
    paused.step = step
    monkeypatch.setattr(optuna.pruners.MedianPruner, "prune", lambda *_: True)
    overrides = {"total_steps": 80, "eval.every_steps": 40}
    manifest = tuned(overrides=overrides, search=RATES, seeds=[0, 1], trials=1, fresh_seeds=1)
    (candidate,) = manifest.searches[""].history
    assert candidate.state == state and (candidate.score is None) == (state == "pruned")
    stopped_as = [trial.stopped_as for trial in manifest.trials.values()]
    assert stopped_as == (["pruned"] if state == "pruned" else [None] * 3)


def test_a_candidate_below_the_median_of_three_is_pruned_unless_that_is_off():
    keys = {"search": RATES, "trials": 4}
    manifest = Manifest(name="study", varied=[], anchor_params={}, anchor_config={})
    STUDY.path.mkdir()
    (search,) = searches(Sweep(sweep_file(**keys)), STUDY, manifest)
    search.study.add_trials([optuna.trial.create_trial(value=5, intermediate_values={80: 5})] * 3)
    verdicts = []
    for score, prune in (9, True), (1, True), (1, False):
        search.sweep = Sweep(sweep_file(prune=prune, **keys))
        (job := search.next_job()).run.path.mkdir(parents=True)
        job.run.metrics.write_text(f'{{"agent_steps": 80, "eval/score_mean": {score}}}\n')
        verdicts.append(search.should_prune(job))
    assert verdicts == [False, True, False]


@pytest.mark.parametrize(("seed", "warns"), [(0, False), (2, True)])
def test_a_cell_has_a_winner_even_if_its_runs_diverge(trials_in_this_process, seed, warns):
    overrides = callback("DivergeOnSeed", seed=seed) | {
        "total_steps": 120,
        "eval.every_steps": None,
    }
    manifest = tuned(overrides=overrides, search=RATES, trials=1, fresh_seeds=2)
    assert manifest.searches[""].winner == 0
    assert ("1 of those runs diverged" in Path("study/best.yaml").read_text()) == warns


def test_the_manuals_fair_comparison_runs(cli, trials_in_this_process):
    files = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.DOTALL)
    Path("fair.yaml").write_text(next(text for text in files if "search:" in text))
    write_yaml("small.yaml", cartpole({"replay.n_step": 1}))
    flags = "--base", "small.yaml", "--total_steps", 80, "--trials", 2, "--fresh_seeds", 2
    status, out, error = cli("sweep", "--config", "fair.yaml", *flags, "--seeds", "[0]")
    assert status == 0, error
    assert {path.name for path in Path("runs/fair/best").iterdir()} == {
        "DQN.yaml",
        "prioritised.yaml",
    }
    compared = [
        (r["variant"], r["seed"]) for r in results("runs/fair") if "candidate" not in r["variant"]
    ]
    assert sorted(compared) == [(name, seed) for name in ("DQN", "prioritised") for seed in "12"]
    assert Path("runs/fair/figures/scores.png").exists() and "fresh seeds" in out
