"""A stand-in for the W&B service on loopback: enough of it for the real client to log runs."""

import base64
import gzip
import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import wandb

KEY = "k" * 40
USER = "me"


@dataclass
class Run:
    details: dict = field(default_factory=dict)  # what UpsertBucket was given
    history: list = field(default_factory=list)  # appended to, so that a repeat shows
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)  # their sizes
    exit_code: int | None = None

    @property
    def config(self):
        return {key: item["value"] for key, item in json.loads(self.details["config"]).items()}

    @property
    def rows(self):
        kept = (row for row in self.history if "video" not in row)
        return [{k: v for k, v in row.items() if not k.startswith("_")} for row in kept]


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}  # by entity, project and id
        self.deleted = set()  # the ids that it refuses
        self.artifacts = []  # what CreateArtifact was given
        self.uploads = {}  # the bytes of each file, by its URL's path
        self.views = []
        self.requests, self.bodies = [], []
        self.stop_is_pressed = False
        self.failing = {}  # an HTTP status for each request whose name begins with the key

    def handle_error(self, request, client_address):
        """A client that is killed drops its connections."""

    @property
    def run(self):
        (run,) = self.runs.values()
        return run

    def answer(self, operation, given):
        entity, project = given.get("entity") or USER, given.get("project")
        owner = {"id": "p", "name": project, "entity": {"id": "e", "name": entity}}
        if operation in ("Viewer", "GetViewer", "GetDefaultEntity"):
            who = {"id": "u", "entity": USER, "username": USER, "flags": "{}"}
            return {"viewer": who | {"teams": {"edges": []}}}
        if operation == "RunResumeStatus":
            run = self.runs.get((entity, project, given["name"]))
            return {"model": owner | {"bucket": run and _resume_status(run)}}
        if operation == "RunStoppedStatus":
            return {"project": {"run": {"stopped": self.stop_is_pressed}}}
        if operation == "UpsertBucket":
            run = self.runs.setdefault((entity, project, given["name"]), Run())
            run.details |= {key: value for key, value in given.items() if value is not None}
            bucket = {key: run.details.get(key) for key in ("name", "displayName", "config")}
            return {"upsertBucket": {"bucket": bucket | {"id": "r", "project": owner}}}
        if operation == "CreateRunFiles":
            base = f"{self.url}/upload/{entity}/{project}/{given['run']}"
            files = [{"name": name, "uploadUrl": f"{base}/{name}"} for name in given["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        if "Artifact" in operation:
            return self.answer_about_artifacts(operation, given.get("input", given))
        if operation == "UpsertView2":
            self.views.append(given | {"spec": json.loads(given["spec"])})
            return {"upsertView": {"view": {"id": "v", "name": given["name"]}, "inserted": True}}
        return {"serverInfo": {"features": []}} if operation == "ServerFeaturesQuery" else {}

    def answer_about_artifacts(self, operation, given):
        """An artifact's id is its place in `artifacts`."""
        if operation == "CreateArtifact":
            self.artifacts.append(given)
            made = {"id": str(len(self.artifacts) - 1), "state": "PENDING", "artifactSequence": {}}
            return {"createArtifact": {"artifact": made}}
        if operation == "CreateArtifactManifest":
            file = {"id": "f", "uploadUrl": f"{self.url}/manifests/{given['artifactID']}"}
            return {"createArtifactManifest": {"artifactManifest": {"id": "m", "file": file}}}
        if operation == "CreateArtifactFiles":
            folder = f"{self.url}/artifacts/{USER}"
            nodes = [
                {"uploadUrl": f"{folder}/{base64.b64decode(file['md5']).hex()}", "artifact": {}}
                for file in given["artifactFiles"]
            ]
            return {"createArtifactFiles": {"files": {"edges": [{"node": n} for n in nodes]}}}
        if operation == "FetchArtifactManifest":
            file = {"directUrl": f"{self.url}/manifests/{given['id']}"}
            return {"artifact": {"currentManifest": {"file": file}}}
        if operation == "ArtifactByID":
            return {
                "artifact": _membership(given["id"], self.artifacts[int(given["id"])])["artifact"]
            }
        if operation == "ArtifactMembershipByName":
            wanted = given["entity"], given["project"], given["name"].removesuffix(":latest")
            found = None
            for number, made in enumerate(self.artifacts):
                if (
                    made["entityName"],
                    made["projectName"],
                    made["artifactCollectionName"],
                ) == wanted:
                    found = _membership(str(number), made)
            return {"project": {"artifactCollectionMembership": found}}
        return {"project": None}

    def stream(self, path, given):
        run, files = self.runs[tuple(path.split("/")[2:5])], given.get("files", {})
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        run.exit_code = given.get("exitcode", run.exit_code)


def _resume_status(run):
    return {
        "id": "r",
        "name": run.details["name"],
        "config": run.details.get("config", "{}"),
        "summaryMetrics": json.dumps(run.summary),
        "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
        "historyLineCount": len(run.history),
        "eventsTail": "[]",
        "eventsLineCount": 0,
        "logLineCount": 0,
        "wandbConfig": '{"t": 1}',
    }


def _membership(number, made):
    entity = {"name": made["entityName"]}
    project = {"id": "p", "internalId": "p", "name": made["projectName"], "entity": entity}
    name = made["artifactCollectionName"]
    collection = {"__typename": "ArtifactSequence", "name": name, "project": project}
    shared = {"id": number, "versionIndex": 0, "createdAt": "2025-01-01T00:00:00", "aliases": []}
    unset = dict.fromkeys(["description", "metadata", "historyStep", "commitHash", "updatedAt"])
    artifact = {
        "artifactSequence": collection,
        "artifactType": {"name": made["artifactTypeName"]},
        "digest": made["digest"],
        "state": "COMMITTED",
        "ttlDurationSeconds": -2,
        "ttlIsInherited": False,
        "tags": [],
        "size": 1,
        "fileCount": 1,
    }
    return shared | {"artifactCollection": collection, "artifact": shared | unset | artifact}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _serve(self):
        server, path = self.server, unquote(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        name, given = path, {}
        with suppress(ValueError):
            given = json.loads(body)
        if path == "/graphql":
            name = re.search(r"(?:query|mutation) (\w+)", given["query"])[1]
        server.requests.append(name)
        server.bodies.append(body)
        for start, status in dict(server.failing).items():
            if name.startswith(start):
                return self._reply(status, {"errors": [{"message": self.responses[status][0]}]})
        if name == "UpsertBucket" and given["variables"]["name"] in server.deleted:
            message = "run was previously created and deleted; try a new run id"
            return self._reply(410, {"errors": [{"message": message}]})
        if self.command == "GET" and path in server.uploads:
            return self._reply(200, server.uploads[path])
        if self.command == "PUT":
            server.uploads[path] = body
        if path == "/graphql":
            return self._reply(200, {"data": server.answer(name, given.get("variables") or {})})
        if path.endswith("/file_stream"):
            server.stream(path, given)
        elif path.startswith("/upload/"):
            *_, entity, project, run, file = path.split("/", 5)
            server.runs[entity, project, run].files[file] = len(body)
        return self._reply(200, {})

    do_GET = do_POST = do_PUT = _serve


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    """A server, with the client logged in to it and kept from the user's files and the network."""
    server, home = Server(), tmp_path_factory.mktemp("home")
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in "HOME", "USERPROFILE", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR":
        monkeypatch.setenv(name, str(home))
    settings = {
        "NETRC": str(home / "netrc"),
        "NO_PROXY": "127.0.0.1",
        "WANDB_BASE_URL": server.url,
        "WANDB_API_KEY": KEY,
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",  # the system monitor asks a cloud's metadata service
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": server.url,
        "WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL": "1",  # the client ignores less than a second
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield server
    wandb.teardown()  # a test may have begun a session, as a user would
    server.shutdown()
    server.server_close()
