"""Reports over made-up run folders, whose right answers are known."""

import itertools
import json
import re
from pathlib import Path

import pytest
from helpers import cartpole, results
from made_up_runs import csv_rows, made_up, page_text

from dqn_pl import fit
from dqn_pl.agent import atari5, atari100k, scores
from dqn_pl.runs import storage
from dqn_pl.runs.sources import SourceRecord
from dqn_pl.runs.study import Candidate, Manifest, StudyFolder, Trial, TuningRecord, cell_label

SWITCHES = "replay.enabled", "model.target_network"


def test_the_method_counts_in_the_singular_and_the_plural(cli):
    made_up("runs/a", 10, {"total_steps": 200, "eval.final_games": 1, "env.num_envs": 2})
    cli("report", "runs")
    assert re.search(r"over 1 episode \(.*\), after 200 steps in 2 environments\.", page_text())


def test_the_two_by_two_gives_each_cell_its_best_rate(cli):
    folder = StudyFolder(Path("study"))
    manifest = Manifest(
        name="study", varied=[], best_over=["optimizer.lr"], anchor_params={}, anchor_config={}
    )
    means = {
        (True, True): (20, 2),
        (True, False): (1, 10),
        (False, True): (4, 0),
        (False, False): (2, 0),
    }
    for (cell, pair), rate, seed in itertools.product(means.items(), (0, 1), (0, 1, 2)):
        params = dict(zip(SWITCHES, cell, strict=True)) | {"optimizer.lr": (0.1, 0.2)[rate]}
        trial = Trial(
            name=f"t{len(manifest.trials)}",
            variant=cell_label(params),
            game="breakout",
            seed=seed,
            params=params,
        )
        manifest.trials[trial.name] = trial
        if seed < 2 or cell != (False, False):
            made_up(
                folder.run(trial).path, pair[rate] + seed - 1, params, seed, cell == (False, True)
            )
        elif rate == 0:
            trial.stopped_as, trial.cause = "failed", "out of luck"
    folder.write(manifest)
    status, out, _ = cli("report", "study")
    text = page_text("study")
    assert status == 0 and "20.0" in out
    both = "20.0 17.5 to 22.5 3 seeds optimizer.lr=0.1 paper: 316.8"
    assert f"replay on {both} 10.0 7.52 to 12.5 3 seeds optimizer.lr=0.2" in text
    assert "3 seeds 3 diverged" in text and "2 seeds 1 failed" in text and "1 waiting" in text
    assert "replay +12.0 +12.0 to +12.0 2 seeds +16.0" in text and "target network +6.00" in text
    assert "“replay on, target network on” beats every other" in text
    assert "best optimizer.lr" in text and "in 1 environment" in text and "out of luck" in text
    assert len(Path("study/table.csv").read_text().splitlines()) == 1 + 8
    assert len(results("study")) == 24 and Path("study/figures/scores.pdf").exists()
    assert not re.search(r'(src|href)="(?!data:)', Path("study/report.html").read_text())


@pytest.mark.parametrize(
    ("seeds", "said"), [([0], "one seed is too few"), ([0, 1], "too few to show")]
)
def test_a_lucky_seed_does_not_win(cli, seeds, said):
    for seed in seeds:
        made_up(f"runs/a{seed}", 100 - 95 * seed, seed=seed)
        made_up(f"runs/copy{seed}", 100 - 95 * seed, seed=seed)
        made_up(f"runs/b{seed}", 1, {"optimizer.lr": 1}, seed)
    assert cli("report", "runs")[0] == 0
    assert said in page_text() and "beats every" not in page_text()
    assert [bool(row["low"]) for row in csv_rows("table.csv")] == [len(seeds) > 1] * 2


def test_a_tie_has_no_leader(cli):
    for name, seed in itertools.product("ab", (0, 1)):
        made_up(f"runs/{name}{seed}", seed, {"variant": name}, seed)
    cli("report", "runs")
    assert "“a” and “b” share the highest mean" in page_text()


def test_protocols_are_never_pooled(cli):
    made_up("runs/plain", 10)
    made_up("runs/sticky", 20, {"env.sticky_action_probability": 0.25}, seed=2)
    made_up("runs/unfinished", None, seed=3)
    Path("runs/broken").mkdir()
    for name in "config.yaml", "metrics.jsonl":
        Path("runs/broken", name).write_text("[")
    cli("report", "runs", "runs/plain")
    assert "2 protocols, which differ in sticky_action_probability" in page_text()
    assert "4 runs" in page_text() and "1 unreadable" in page_text()
    cells = sorted((row["mean"], row["seeds"]) for row in csv_rows("table.csv"))
    assert cells == [("10.0", "1"), ("20.0", "1")]


def test_several_games_get_normalised_aggregates(cli):
    for game, (random, human) in {"pong": (-20.7, 9.3), "breakout": (1.7, 31.8)}.items():
        for (name, level), seed in itertools.product({"good": 1.0, "poor": 0.5}.items(), (0, 1)):
            made_up(
                f"runs/{name}{game}{seed}",
                random + level * (human - random),
                {"env.id": game, "variant": name},
                seed,
            )
    cli("report", "runs")
    assert "good 100.0% 100.0% to 100.0%" in page_text() and "poor 50.0%" in page_text()
    assert "good poor 100.0%" in page_text() and "Extended Data Table 2" in page_text()


def test_names_stay_text(cli, rendered):
    name = "=1+1 <script>alert(1)</script> $\\bad$ [/b] 学"
    made_up("runs/a", -3, {"recipe": name, "wandb.tags": ["<b>tag"]})
    status, out, error = cli("report", "runs")
    page = Path("report/report.html").read_text()
    assert (status, error) == (0, "") and "[/b]" in out
    assert "<script>" not in page and "<b>" not in page and name in page_text()
    assert (results("report")[0]["variant"], results("report")[0]["final_score"]) == (
        f"'{name}",
        "-3.0",
    )


def test_nothing_to_report_is_refused(refused):
    assert "no run" in refused("report", ".") and "not a folder" in refused("report", "absent")


def test_a_variant_is_an_experiment_at_a_budget(cli):
    made_up("runs/a", 10, {"total_steps": 400})
    other_keys = {"recipe": "nature2015+mine", "eval.games": 3, "threads": 2, "log.every_steps": 9}
    made_up("runs/b", 30, {"total_steps": 400} | other_keys, seed=1)
    for seed in 0, 1:
        made_up(f"runs/c{seed}", -500 - seed, {"total_steps": 200}, seed)
    _, out, _ = cli("report", "runs")
    assert [(r["variant"], r["seeds"], r["mean"], r["budgets"]) for r in csv_rows("table.csv")] == [
        ("nature2015: total_steps=400", "2", "20.0", "400"),
        ("nature2015: total_steps=200", "2", "-500.5", "200"),
    ]
    assert "after 200 steps" in Path("report/table.tex").read_text()
    assert "from different budgets, so no variant is ranked first" in " ".join(out.split())


def test_seeds_that_a_callback_ended_early_stay_together(cli):
    for seed, steps in enumerate([300, 700]):
        made_up(f"runs/{seed}", 1, {"total_steps": 900}, seed, agent_steps=steps, total_steps=900)
    cli("report", "runs")
    assert len(csv_rows("table.csv")) == 1 and "after 300 or 700 steps" in page_text()


def test_a_repeated_seed_counts_once_and_the_report_says_so(cli):
    made_up("runs/copy", None)
    made_up("runs/whole", 5)
    _, out, _ = cli("report", "runs")
    said = "runs/copy: left out, because it is the same experiment and seed as runs/whole"
    assert said in page_text() and said in " ".join(out.split())
    assert [(row["seeds"], row["mean"]) for row in csv_rows("table.csv")] == [("1", "5.0")]
    assert ["left out" in row["cause"] for row in csv_rows("results.csv")] == [True, False]


def test_callbacks_and_code_make_variants(cli):
    def callback(**arguments):
        return {"trainer.callbacks": [{"class_path": "mine.Erase", "init_args": arguments}]}

    made_up("runs/a", 1)
    for name, tau, code in ("b", 1, "0000aaaa"), ("c", 2, "0000aaaa"), ("d", 2, "1111bbbb"):
        run = made_up(f"runs/{name}", 2, callback(tau=tau))
        storage.write_json(run.sources, {"files": {"mine.py": code}})
    made_up("runs/before-fingerprints", 2, callback(tau=1), seed=1)
    cli("report", "runs")
    erase = "nature2015: trainer.callbacks.0.class_path=mine.Erase, trainer.callbacks.0.tau="
    codes = [SourceRecord(Path("runs", name)).made_from()["code"] for name in "cd"]
    assert [(row["variant"], row["seeds"]) for row in csv_rows("table.csv")] == [
        ("nature2015", "1"),
        (f"{erase}1", "2"),
        *((f"{erase}2, code={code}", "1") for code in codes),
    ]


@pytest.mark.parametrize("diverged", [False, True])
def test_a_result_outlives_its_extension(cli, diverged):
    earlier = {"agent_steps": 200, "total_steps": 200, "protocol": {"epsilon": 0.25}}
    run = made_up("runs/a", 7, {"total_steps": 900}, **earlier)
    if diverged:
        storage.write_json(run.diverged, {"agent_steps": 300, "final_score": 0, "best_score": 0})
    cli("report", "runs")
    (row,) = csv_rows("table.csv")
    assert (row["mean"], row["budgets"]) == ("7.0", "200") and "ε 0.25" in row["protocol"]
    fate = "diverged" if diverged else "stopped"
    assert f"result after 200 steps, because its extension is not finished: {fate}" in page_text()


def test_another_agent_stands_below_the_two_by_two(cli):
    for score, switches in enumerate(itertools.product((True, False), repeat=2)):
        made_up(f"runs/{score}", score, dict(zip(SWITCHES, switches, strict=True)))
    made_up("runs/pqn", 9, dict.fromkeys(SWITCHES, False) | {"variant": "pqn", "env.num_envs": 128})
    cli("report", "runs")
    assert "3.00 1 seed paper: 3.2" in page_text() and "Breakout pqn 9.00 1 seed" in page_text()
    assert "pqn & $9.00$" in Path("report/table.tex").read_text()


@pytest.mark.parametrize("count", [2, 26])
def test_atari_100k_stands_beside_the_published_agents(cli, count):
    rules = {"eval.epsilon": 0.001, "eval.max_game_frames": 108_000, "recipe": "mine"}
    table = scores.table("atari57_human_random")
    for index, game in enumerate(sorted(atari100k.GAMES)[:count]):
        random, human = float(table[game]["random"]), float(table[game]["human"])
        score = random + (human - random) * (9 if index == 25 else 0.5)  # an outlier is trimmed
        made_up(f"runs/{game}", score, rules | {"env.id": game, "total_steps": 100_000}, rows=[])
    cli("report", "runs")
    assert "mine 50.0% 50.0% DER, published 18.9% 18.3%" in page_text()
    assert ("not comparable" in Path("report/table.tex").read_text()) == (count < 26)


def test_a_sweeps_earlier_scores_are_not_averaged_with_those_of_a_raised_budget(cli):
    folder = StudyFolder(Path("report"))
    manifest = Manifest(name="study", varied=[], anchor_params={}, anchor_config={})
    for seed in 0, 1:
        trial = Trial(name=f"t{seed}", variant="v", game="breakout", seed=seed, params={})
        manifest.trials[trial.name] = trial
        trial.total_steps, trial.stopped_as = 900, "failed"
        made_up(folder.run(trial).path, 4 + seed, {"total_steps": 300}, seed)
    folder.write(manifest)
    cli("report", "report")
    assert [(row["mean"], row["budgets"]) for row in csv_rows("table.csv")] == [("4.5", "300")]
    made_up("report/trials/t0", 20, {"total_steps": 900})
    cli("report", "report")
    assert [(row["mean"], row["budgets"]) for row in csv_rows("table.csv")] == [
        ("20.0", "900"),
        ("5.0", "300"),
    ]
    assert "t1: it counts with its result after 300 steps" in page_text()


@pytest.mark.parametrize(
    ("best_over", "labels"), [(["optimizer.lr"], {"a", "b"}), ([], {"a: v", "b: v"})]
)
def test_a_sweep_of_one_agent_is_named_once(cli, best_over, labels):
    params = dict.fromkeys(best_over, 1)
    for name in "a", "b":
        folder = StudyFolder(Path("runs", name))
        trial = Trial(name="t", variant="v", game="breakout", seed=0, params=params)
        made_up(folder.run(trial).path, 4)
        keys = {"varied": best_over, "best_over": best_over, "trials": {"t": trial}}
        folder.write(Manifest(name=name, anchor_params={}, anchor_config={}, **keys))
    cli("report", "runs")
    assert {row["variant"] for row in csv_rows("figures/scores.csv")} == labels
    # One rate is no choice.
    assert "flatters" not in page_text()


def test_a_secret_in_a_released_sweeps_grid_stays_out(cli):
    def callbacks(token):
        return {"trainer.callbacks": [{"class_path": "mine.Tell", "init_args": {"token": token}}]}

    secret = "CANARY-0123456789-abcdefghij"
    variant = f"trainer.callbacks=[{{class_path: mine.Tell, init_args: {{token: {secret}}}}}]"
    run = made_up("study/trials/t", 1, callbacks("short") | {"variant": variant})
    run.config.write_text(run.config.read_text().replace("short", secret))
    run.marker.write_text(json.dumps({"format_version": 1, "wandb_id": "0"}))
    params = callbacks(secret)
    trial = {"name": "t", "variant": variant, "game": "breakout", "seed": 0, "params": params}
    manifest = {"name": "s", "varied": [*params], "anchor_params": params, "anchor_config": {}}
    stored = manifest | {"format_version": 1, "trials": {"t": trial}}
    Path("study/sweep.json").write_text(json.dumps(stored))
    for folder in "study", "study/trials/t":
        _, out, _ = cli("report", folder, "--out", "report")
        written = b"".join(path.read_bytes() for path in Path("report").rglob("*.*"))
        assert "mine.Tell" in page_text() and b"CANARY" not in written and "CANARY" not in out


def test_another_difficulty_is_not_set_beside_the_papers(cli):
    for game in "pong", "breakout":
        made_up(f"runs/{game}", 1, {"env.id": game, "env.difficulty": 1})
    cli("report", "runs")
    assert "2 finished" in page_text() and "Mnih" not in page_text()


def test_small_scores_keep_three_figures_and_close_ones_stay_apart(cli):
    for name, score in {"a": 0.003, "b": 0.00412, "c": 0.0041204}.items():
        made_up(f"runs/{name}", score, {"variant": name})
    for name, score in {"a": 499.96, "b": 500}.items():
        made_up(f"runs/{name}-pong", score, {"variant": name, "env.id": "pong"})
    _, out, _ = cli("report", "runs")
    for text in out, page_text(), Path("report/table.tex").read_text():
        assert {"0.0030000", "0.0041200", "0.0041204", "499.96", "500.00"} <= set(
            re.findall(r"[\d.]+", text)
        )


def test_a_caption_states_each_games_real_cap(cli):
    for game in "CartPole-v1", "MountainCar-v0":
        fit(
            cartpole(
                {"env.id": game, "total_steps": 40, "eval.every_steps": None, "eval.final_games": 1}
            )
        )
    cli("report", "runs")
    for text in (
        page_text(),
        Path("report/table.tex").read_text(),
    ):
        assert "500 steps" in text and "200 steps" in text and "18,000" not in text


def test_findings_stand_beside_the_score_and_qualify_a_winner(cli):
    for seed, steps in enumerate([10_000, 40_000, None]):
        found = {
            "kind": "values_diverge",
            "agent_steps": steps,
            "message": "Q passed 100. Try a key.",
        }
        keys = {"variant": "wild", "model.target_network": False}
        made_up(f"runs/wild{seed}", 90 + seed, keys, seed, findings=[found] if steps else [])
        made_up(f"runs/calm{seed}", 10 + 2 * seed, {"variant": "calm"}, seed)
    _, out, _ = cli("report", "runs")
    said = "values diverged in 2 of 3 seeds, by step 40,000"
    assert f"91.0 88.5 to 93.5 3 seeds {said}" in page_text()
    assert f"Do not rely on “wild”, though: {said}." in " ".join(out.split())
    assert (
        " ".join(out.split()).count("Try a key.") == 1
        and said in Path("report/table.tex").read_text()
    )
    assert [row["findings"] for row in csv_rows("table.csv")] == ["", said]


def test_atari_5_stands_above_its_games(cli):
    for name, game in atari5.GAMES.items():
        keys = {"env.id": name, "variant": "mine"}
        made_up(f"runs/{name}", (game.random + game.human) / 2, keys, rows=[])
    made_up("runs/other", 1, {"env.id": "qbert", "variant": "partial"}, rows=[])
    cli("report", "runs")
    # Half the human's score on each game gives 51 ** (the weights' sum, 0.9653) - 1.
    assert (
        "mine Nature DQN Human Random Atari-5 43.5 63.5 85.1 0.0 Battle Zone 19,773.8 26,300.0"
        in page_text()
    )
    assert (
        "Phoenix, so its figure is from DeepMind's later run"
        in Path("report/table.tex").read_text()
    )
    assert "other rules" not in page_text()


def tuned_sweep(importance):
    folder = StudyFolder(Path("report"))
    manifest = Manifest(name="study", varied=["model.double"], anchor_params={}, anchor_config={})
    for double in True, False:
        cell, label = {"model.double": double}, cell_label({"model.double": double})
        values = [{"optimizer.lr": 0.001234567, "model.loss": "huber"}, {"optimizer.lr": 0.1}]
        history = [
            Candidate(number=n, params=v, state="complete", score=99 - n)
            for n, v in enumerate(values)
        ]
        manifest.searches[label] = TuningRecord(
            params=cell, history=history, winner=0, importance=importance, log_keys=["optimizer.lr"]
        )
        for seed, score in enumerate([99, 10 + 20 * double, 12 + 21 * double]):
            fresh = seed > 0
            variant, params = (
                (label, cell) if fresh else (f"{label}, candidate 0", cell | values[0])
            )
            trial = Trial(
                name=f"{double}{seed}",
                variant=variant,
                game="breakout",
                seed=seed,
                params=params,
                candidate=0,
                fresh=fresh,
            )
            manifest.trials[trial.name] = trial
            made_up(folder.run(trial).path, score, cell | values[0], seed)
    folder.write(manifest)


@pytest.mark.parametrize("importance", [{}, {"optimizer.lr": 0.9, "model.loss": 0.1}])
def test_a_tuned_sweep_compares_its_winners_on_fresh_seeds(cli, saved_figures, importance):
    tuned_sweep(importance)
    cli("report", "report")
    assert [(row["variant"], row["mean"]) for row in csv_rows("table.csv")] == [
        ("model.double=true", "31.5"),
        ("model.double=false", "11.0"),
    ]
    assert "2 seeds optimizer.lr=0.00123, model.loss=huber" in page_text()
    assert "best of 2 candidates" in page_text() and "2 fresh seeds" in page_text()
    assert ("Importance" in page_text()) == bool(importance)
    rate, *others = saved_figures["tuning-report"].axes
    assert [axes.get_xlabel() for axes in others] == ["model.loss"]
    assert rate.get_xscale() == "log" and rate.lines[0].get_xydata().tolist() == [
        [0.001234567, 99],
        [0.1, 98],
    ]


def test_a_run_is_never_hidden_by_a_sweep_of_its_name(cli):
    folder = StudyFolder(Path("runs/same"))
    trial = Trial(name="t", variant="same", game="breakout", seed=0, params={})
    made_up(folder.run(trial).path, 4)
    keys = {"varied": [], "anchor_params": {}, "anchor_config": {}, "trials": {"t": trial}}
    folder.write(Manifest(name="same", **keys))
    made_up("runs/lone", 5, {"variant": "same"})
    cli("report", "runs")
    assert "same: same 4.00 1 seed same 5.00 1 seed" in page_text()
