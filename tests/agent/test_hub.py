"""`push` and hf://, with the real client and a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import cartpole
from own_envs import Cue, define
from own_methods import method

from dqn_pl import fit, load_agent


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_): ...

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        hub, url = self.server, f"{self.server.url}/me/agent"
        body, answer = self.rfile.read(int(self.headers["Content-Length"])), {"url": url}
        if self.path.endswith("/validate-yaml") and hub.refuses_cards:
            return self.reply(b'{"errors": [{"message": "bad card"}]}', 400)
        if self.path.endswith("/create"):
            hub.private = json.loads(body).get("visibility", "") == "private" or json.loads(
                body
            ).get("private", False)
            hub.commits.append({})
        elif "/preupload/" in self.path:
            how = {"uploadMode": "regular", "shouldIgnore": False}
            answer["files"] = [file | how for file in json.loads(body)["files"]]
        elif "/commit/" in self.path:
            hub.commits.append(files := dict(hub.commits[-1]))
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del files[line["value"]["path"]]
            answer |= {"commitUrl": f"{url}/commit/0", "commitOid": f"{len(hub.commits) - 1:040}"}
        self.reply(json.dumps(answer).encode())

    def do_GET(self):
        commits, (repo, _, rest) = self.server.commits, self.path.partition("/resolve/")
        if not (commits and repo.endswith("/me/agent")):
            return self.reply(b"", 404, X_Error_Code="RepoNotFound")
        if not rest:
            about = {
                "id": "me/agent",
                "private": self.server.private,
                "sha": f"{len(commits) - 1:040}",
            }
            about["siblings"] = [{"rfilename": name} for name in commits[-1]]
            return self.reply(json.dumps(about).encode())
        revision, name = rest.split("/")
        number = int(revision) if revision.isdecimal() else len(commits) - 1
        content = commits[number][name]
        self.reply(content, ETag=hashlib.sha1(content).hexdigest(), X_Repo_Commit=f"{number:040}")

    do_HEAD = do_GET


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.commits, server.private, server.refuses_cards = [], False, False
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()


def test_a_pushed_agent_has_a_card_and_a_video_and_is_taken_by_its_name(hub, cli):
    keys = define()
    run = fit(cartpole(keys, method("TanhNetwork"), {"trainer.callbacks": []}))
    assert cli("push", run / "checkpoints/last.ckpt", "--repo", "me/agent", "--trust_code")[0] == 0
    assert hub.private and hub.commits[-1].keys() == {"agent.ckpt", "README.md", "replay.mp4"}
    card = yaml.safe_load(hub.commits[-1]["README.md"].decode().split("---\n")[1])
    assert card["library_name"] == "dqn_pl" and keys["env.id"] in card["tags"]
    assert " +/- " in card["model-index"][0]["results"][0]["metrics"][0]["value"]
    assert b"optimizer_states" not in hub.commits[-1]["agent.ckpt"]
    status, _, error = cli("evaluate", "hf://me/agent")
    assert status == 2 and "trust_code" in error
    theirs, ours = (
        load_agent(n, trust_code=True) for n in ("hf://me/agent", run / "checkpoints/last.ckpt")
    )
    assert np.array_equal(theirs.q_values(np.eye(2)), ours.q_values(np.eye(2)))
    assert fit(cartpole(keys, method("TanhNetwork"), {"init_from": "hf://me/agent"})) != run


UNTRAINED = {"total_steps": 2, "eval.final_games": 1}


def test_a_second_push_replaces_only_its_own_part_and_the_first_can_still_be_named(hub, cli):
    assert cli("push", fit(cartpole(define(), UNTRAINED)), "--repo", "me/agent", "--public")[0] == 0
    card = hub.commits[-1]["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)
    hub.commits.append(hub.commits[-1] | {"README.md": card + b"\nCite us.\n", "notes.txt": b"x"})
    unseen = fit(cartpole(define(render=lambda self: None), UNTRAINED, {"total_steps": 4}))
    assert cli("push", unseen, "--repo", "me/agent", "--private")[0] == 2
    assert "it is public" in cli("push", unseen, "--repo", "me/agent")[1]
    assert hub.commits[-1].keys() == {"agent.ckpt", "README.md", "notes.txt"}
    card = hub.commits[-1]["README.md"].decode()
    assert "license: mit" in card and "Cite us." in card
    assert "for 4 steps" in card and "for 2 steps" not in card
    assert load_agent(f"hf://me/agent@{1:040}").agent_steps == 2
    assert load_agent("hf://me/agent").agent_steps == 4


def test_no_local_path_or_team_is_pushed(hub, cli, monkeypatch):
    task = define(__init__=lambda self, file, render_mode=None: Cue.__init__(self, len(file)))
    Path("acme-prices.csv").touch()
    task |= {"env.id": f"own_envs:{task['env.id']}", "env.kwargs.file": "acme-prices.csv"}
    parent = fit(cartpole(task, UNTRAINED, {"run_dir": "acme-first"}))
    keys = {"init_from": parent.absolute(), "wandb.entity": "acme-corp"}
    run = fit(cartpole(task, UNTRAINED, keys, {"eval.env.kwargs.file": "/acme-test.csv"}))
    assert cli("push", run, "--repo", "me/agent", "--trust_code")[0] == 0
    assert [name for name, content in hub.commits[-1].items() if b"acme-" in content] == []
    card = yaml.safe_load(hub.commits[-1]["README.md"].decode().split("---\n")[1])
    assert ":" not in card["model-index"][0]["results"][0]["dataset"]["type"]
    monkeypatch.setenv("EVAL_ENV_KWARGS_FILE", "abc")
    assert load_agent("hf://me/agent", trust_code=True).make_env().unwrapped.prize == 3


def test_a_refused_card_makes_no_repository_and_anothers_files_stay(hub, cli):
    run, hub.refuses_cards = fit(cartpole(define(), UNTRAINED)), True
    assert "bad card" in cli("push", run, "--repo", "me/agent")[2] and not hub.commits
    hub.commits.append({"replay.mp4": b"theirs"})
    assert "did not push" in cli("push", run, "--repo", "me/agent")[2] and len(hub.commits) == 1


@pytest.mark.parametrize(
    ("name", "cause"), [("hf://me/other", "hf auth login"), ("hf://../x/y", "USER/NAME")]
)
def test_a_wrong_name_gets_one_line(hub, cli, name, cause):
    status, _, error = cli("evaluate", name)
    assert status == 2 and cause in error and len(error.splitlines()) == 1
