"""Reports over made-up run folders, whose right answers are known."""

import itertools
import json
import re
from pathlib import Path

import pytest
from helpers import results
from made_up_runs import csv_rows, drawn, logged, made_up, page_text

from dqn_pl.agent import atari100k, scores
from dqn_pl.runs import storage
from dqn_pl.runs.study import Manifest, StudyFolder, Trial, cell_label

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
    assert f"replay on {both} 10.0 7.5 to 12.5 3 seeds optimizer.lr=0.2" in text
    assert "3 seeds, 3 diverged" in text and "2 seeds, 1 failed" in text and "1 missing" in text
    assert "replay +12.0 +12.0 to +12.0 2 seeds +16.0" in text and "target network +6.0" in text
    assert "“replay on, target network on” beats every other" in text
    assert "best optimizer.lr" in text and "in 1 environment" in text and "out of luck" in text
    assert "Every value tried" in text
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
                {"env.id": game, "recipe": name},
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
        "-3",
    )


def test_nothing_to_report_is_refused(refused):
    assert "no run" in refused("report", ".") and "not a folder" in refused("report", "absent")


def test_seeds_stay_together_and_mixed_budgets_are_named(cli):
    def evaluations(count):
        return logged("eval/score_mean", range(count))

    made_up("runs/a", 10, {"total_steps": 200}, rows=evaluations(2))
    other_keys = {"recipe": "nature2015+mine", "eval.games": 3, "threads": 2, "log.every_steps": 9}
    made_up("runs/b", 30, {"total_steps": 400} | other_keys, seed=1, rows=evaluations(4))
    for seed in 0, 1:
        made_up(
            f"runs/c{seed}",
            -500,
            {"total_steps": 400, "recipe": "double", "model.double": True},
            seed,
        )
    _, out, _ = cli("report", "runs")
    (row,) = csv_rows("table.csv", variant="nature2015")
    assert (row["seeds"], row["mean"], row["budgets"]) == ("2", "20.0", "200 and 400")
    for text in page_text(), Path("report/table.tex").read_text():
        assert "a mean over different budgets: 200 and 400 steps" in text
    assert "nature2015 200 10.0 1 seed breakout nature2015 400 30.0" in page_text()
    assert "from different budgets, so no variant is ranked first" in " ".join(out.split())
    points = drawn("agent_steps", "seeds", "mean", variant="nature2015")
    assert points == [(100, 2, 0), (200, 2, 5.5), (300, 1, 2), (400, 1, 30)]


def test_a_repeated_seed_counts_once_and_the_report_says_so(cli):
    made_up("runs/short", 1, {"total_steps": 300})
    made_up("runs/long", 5, {"total_steps": 900})
    _, out, _ = cli("report", "runs")
    said = "runs/short: left out, because it is the same experiment and seed as runs/long"
    assert said in page_text() and said in " ".join(out.split())
    assert [(row["seeds"], row["mean"]) for row in csv_rows("table.csv")] == [("1", "5.0")]
    assert ["left out" in row["cause"] for row in csv_rows("results.csv")] == [False, True]


def test_callbacks_and_code_make_variants_and_secrets_stay_out(cli):
    def callback(**arguments):
        spec = {"class_path": "mine.Erase", "init_args": arguments | {"api_key": "CANARY"}}
        return {"trainer.callbacks": [spec]}

    made_up("runs/a", 1)
    for name, tau, code in ("b", 1, "0000aaaa"), ("c", 2, "0000aaaa"), ("d", 2, "1111bbbb"):
        run = made_up(f"runs/{name}", 2, callback(tau=tau))
        storage.write_json(run.sources, {"fingerprint": code})
    made_up("runs/before-fingerprints", 2, callback(tau=1), seed=1)
    damaged = made_up("runs/e", 2, callback()).config
    damaged.write_text(damaged.read_text().replace("class_path: mine", "class_pat: mine"))
    _, out, error = cli("report", "runs")
    assert [row["variant"] for row in csv_rows("table.csv")] == [
        "nature2015",
        "nature2015: mine.Erase, tau=1",
        "nature2015: mine.Erase, tau=2, code=0000aaaa",
        "nature2015: mine.Erase, tau=2, code=1111bbbb",
    ]
    written = b"".join(path.read_bytes() for path in Path("report").rglob("*.*"))
    assert b"CANARY" not in written and "CANARY" not in out + error


@pytest.mark.parametrize("diverged", [False, True])
def test_a_result_outlives_its_extension(cli, diverged):
    earlier = {"agent_steps": 200, "total_steps": 200, "protocol": {"epsilon": 0.25}}
    run = made_up("runs/a", 7, {"total_steps": 900}, **earlier)
    if diverged:
        storage.write_json(run.diverged, {"agent_steps": 300, "final_score": 0, "best_score": 0})
    cli("report", "runs")
    (row,) = csv_rows("table.csv")
    assert (row["mean"], row["budgets"]) == ("7.0", "200") and "ε 0.25" in row["protocol"]
    fate = "diverged" if diverged else "is unfinished"
    assert f"its extension {fate}, so its result after 200 steps is shown" in page_text()


def test_another_agent_stands_below_the_two_by_two(cli):
    for score, switches in enumerate(itertools.product((True, False), repeat=2)):
        made_up(f"runs/{score}", score, dict(zip(SWITCHES, switches, strict=True)))
    made_up("runs/pqn", 9, dict.fromkeys(SWITCHES, False) | {"recipe": "pqn", "env.num_envs": 128})
    cli("report", "runs")
    assert "3.0 1 seed paper: 3.2 pqn (replay off) 9.0 1 seed" in page_text()
    assert "pqn & $9.0$" in Path("report/table.tex").read_text()


@pytest.mark.parametrize("count", [2, 26])
def test_atari_100k_stands_beside_the_published_agents(cli, count):
    rules = {"eval.epsilon": 0.001, "eval.max_game_frames": 108_000, "recipe": "mine"}
    table = scores.table("atari57_human_random")
    for index, game in enumerate(sorted(atari100k.GAMES)[:count]):
        random, human = float(table[game]["random"]), float(table[game]["human"])
        score = random + (human - random) * (9 if index == 25 else 0.5)  # an outlier is trimmed
        made_up(f"runs/{game}", score, rules | {"env.id": game, "total_steps": 100_000}, rows=[])
    made_up("runs/longer", 1, rules | {"total_steps": 200_000, "variant": "longer"}, rows=[])
    cli("report", "runs")
    games = "26" if count == 26 else "2 of 26 not comparable"
    assert f"Median mine {games} 1 50.0% 50.0% DER, published 26 100 18.3%" in page_text()
    assert ("not comparable" in Path("report/table.tex").read_text()) == (count < 26)


def test_a_sweeps_earlier_scores_count_until_a_seed_finishes_the_raised_budget(cli):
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
    assert [(row["mean"], row["budgets"]) for row in csv_rows("table.csv")] == [("20.0", "900")]
    assert "t1: its extension failed. It scored 5 after 300 steps" in page_text()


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
    assert "flatters" not in page_text() and "Every value tried" not in page_text()


def test_a_secret_in_a_released_sweeps_grid_stays_out(cli):
    params = {"trainer.callbacks": [{"class_path": "mine.Tell", "init_args": {"token": "CANARY"}}]}
    variant = "trainer.callbacks=[{class_path: mine.Tell, init_args: {token: CANARY}}]"
    trial = {"name": "t", "variant": variant, "game": "breakout", "seed": 0, "params": params}
    manifest = {"name": "s", "varied": [*params], "anchor_params": params, "anchor_config": {}}
    made_up("study/trials/t", 1, params | {"variant": variant})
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
