"""`push` and hf://, with the real client and a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import yaml
from helpers import cartpole
from own_envs import define
from own_methods import method

from dqn_pl import fit, load_agent

COMMIT = "a" * 40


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
        body, answer = self.rfile.read(int(self.headers["Content-Length"])), {}
        url = f"{self.server.url}/me/agent"
        if self.path.endswith("/create"):
            answer = {"url": url}
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            answer = {
                "files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]
            }
        elif "/commit/" in self.path:
            added = [
                line["value"]
                for line in map(json.loads, body.splitlines())
                if line["key"] == "file"
            ]
            self.server.files |= {file["path"]: base64.b64decode(file["content"]) for file in added}
            answer = {"commitUrl": f"{url}/commit/{COMMIT}", "commitOid": COMMIT}
        self.reply(json.dumps(answer).encode())

    def do_GET(self):
        repo, _, name = self.path.partition("/resolve/")
        if repo != "/me/agent" or not (content := self.server.files.get(name.partition("/")[2])):
            return self.reply(b"", 404, X_Error_Code="RepoNotFound")
        self.reply(content, ETag=hashlib.sha1(content).hexdigest(), X_Repo_Commit=COMMIT)

    do_HEAD = do_GET


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_a_pushed_agent_has_a_card_and_a_video_and_is_taken_by_its_name(hub, cli):
    keys = define()
    run = fit(cartpole(keys, method("TanhNetwork"), {"trainer.callbacks": []}))
    assert cli("push", run / "checkpoints/last.ckpt", "--repo", "me/agent", "--trust_code")[0] == 0
    assert hub.files.keys() == {"agent.ckpt", "README.md", "replay.mp4"}
    card = yaml.safe_load(hub.files["README.md"].decode().split("---\n")[1])
    assert card["library_name"] == "dqn_pl" and keys["env.id"] in card["tags"]
    assert " +/- " in card["model-index"][0]["results"][0]["metrics"][0]["value"]
    assert b"optimizer_states" not in hub.files["agent.ckpt"]
    status, _, error = cli("evaluate", "hf://me/agent")
    assert status == 2 and "trust_code" in error
    theirs, ours = (
        load_agent(n, trust_code=True) for n in ("hf://me/agent", run / "checkpoints/last.ckpt")
    )
    assert np.array_equal(theirs.q_values(np.eye(2)), ours.q_values(np.eye(2)))
    assert fit(cartpole(keys, method("TanhNetwork"), {"init_from": "hf://me/agent"})) != run


@pytest.mark.parametrize(
    ("name", "cause"), [("hf://me/other", "hf auth login"), ("hf://../x/y", "USER/NAME")]
)
def test_a_wrong_name_gets_one_line(hub, cli, name, cause):
    status, _, error = cli("evaluate", name)
    assert status == 2 and cause in error and len(error.splitlines()) == 1
