"""sources.json and sources/: what a run or a study was made from, beyond its config."""

import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import xxhash

from dqn_pl.config import identity
from dqn_pl.runs import storage
from dqn_pl.runs.user_code import SCRIPT, UserCode
from dqn_pl.support.errors import InputError
from dqn_pl.support.version import __version__

# A run goes on under other versions of these, and says so. See training.platform.
_PLATFORM = {"dqn_pl", "torch", "lightning", "gymnasium", "ale_py", "numpy"}
_LEARNING = "algorithm networks replay envs agent callbacks accelerate"
_PACKAGE = Path(__file__).parents[1]
# Our own learning code, which users edit in their clones, as this process imported it.
_OWN = {
    file.relative_to(_PACKAGE.parent).as_posix(): xxhash.xxh32_hexdigest(
        file.read_text("utf-8").encode()
    )
    for folder in _LEARNING.split()
    for file in sorted((_PACKAGE / folder).rglob("[!.]*"))
    if file.suffix in (".py", ".c", ".h")
}


def _by_module(digests: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """A module stays itself when it becomes a package."""
    names = (name.rpartition(".")[0].removesuffix("/__init__") for name in digests)
    return dict(zip(names, digests.items(), strict=True))


class SourceRecord:
    """What a folder of an earlier format did not record, it takes as it next finds it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file, self._copies = folder / "sources.json", folder / "sources"

    def _read(self) -> dict[str, Any]:
        stored = storage.read_json(self._file) if self._file.exists() else {}
        parts = ("files", "libraries", "registrations", "own", "inputs")
        return (
            {"fingerprint": "", "replaced": [], "release": None} | {p: {} for p in parts} | stored
        )

    def made_from(self) -> dict[str, str]:
        """Runs that differ in any of these are not seeds of one experiment."""
        saved = self._read()
        own = {f"dqn_pl {saved['release']}": saved["own"] and identity.fingerprint(saved["own"])}
        registered = {
            f"registration of {name}": one for name, one in saved["registrations"].items()
        }
        data = {name: one for name, one in saved["inputs"].items() if name.startswith("replay.")}
        found = {"code": saved["fingerprint"]} | own | registered | data
        return {name: digest for name, digest in found.items() if digest}

    def changes(self, code: UserCode) -> Iterator[str]:
        """A script is not among them: it also holds the call to `fit`, with its budget."""
        saved, modules = self._read(), _by_module(code.digests)
        for module, (name, old) in _by_module(saved["files"]).items():
            is_installed_now = module.partition("/")[0] in code.libraries
            if name != SCRIPT and (is_installed_now or modules.get(module, (name, old))[1] != old):
                yield f"{name} has been edited"
        for name, old in saved["libraries"].items():
            now = "your own" if name in modules else code.libraries.get(name, old)
            if name not in _PLATFORM and now != old:
                yield f"{name} was version {old}, now {now}"
        for name, old in saved["registrations"].items():
            if code.registrations.get(name, old) != old:
                yield f"{name} is registered with other arguments"
        if saved["release"] == __version__:  # an upgrade is no edit
            edited = (name for name, old in saved["own"].items() if _OWN.get(name) != old)
            yield from (f"{name} has been edited" for name in edited)

    def other_inputs(self, inputs: Mapping[str, str]) -> list[str]:
        """Each is a config key and its path, with a digest of the weights or the data there."""
        saved = self._read()
        known = {
            name: saved["origin"]
            for name in inputs
            if saved.get("origin") and "dataset" not in name.split()[0]
        }
        known |= saved["inputs"]
        return [
            f"what is at {name} has changed"
            for name, now in inputs.items()
            if known.get(name, now) != now
        ]

    def has_other_script(self, code: UserCode) -> bool:
        return self._read()["files"].get(SCRIPT) not in (None, code.digests.get(SCRIPT))

    def check(self, code: UserCode, allow_change: bool, folder_flag: str, *more: str) -> None:
        if not allow_change and (changes := [*self.changes(code), *more]):
            copies = f" Your old code is in {self._copies}." * self._copies.exists()
            raise InputError(
                f"{self._folder} was made from something else: {'; '.join(changes[:3])}."
                f" To start afresh, choose another {folder_flag}. To go on all the same, add"
                f" --allow_code_change true.{copies}"
            )
        if code.stale:
            raise InputError(
                f"{code.stale[0]} has been edited since this process imported it, so the old code"
                " would run. Restart Python, or reload the module."
            )

    def write(
        self, code: UserCode, inputs: Mapping[str, str] = {}, origin: str | None = None
    ) -> None:
        """`origin` is the digest of the weights that a new run starts from."""
        record = self._read()
        is_mixed = any(self.changes(code))
        if is_mixed:  # results of both are in the folder now, so it equals neither
            record["replaced"].append(identity.fingerprint(self.made_from()))
        if (is_mixed or self.has_other_script(code)) and self._copies.exists():
            earlier = self._folder / "earlier" / f"sources-{record['fingerprint']}"
            with storage.writing(earlier):
                shutil.copytree(self._copies, earlier, dirs_exist_ok=True)
        for name, file in code.files.items():
            with storage.atomic_file(
                self._copies / name, stat.S_IMODE(file.stat().st_mode) | 0o600
            ) as copy:
                copy.write(file.read_bytes())
        record["files"] = dict((_by_module(record["files"]) | _by_module(code.digests)).values())
        record["libraries"] |= code.libraries
        record["registrations"] |= code.registrations
        record["inputs"] = {**inputs, **record["inputs"]}  # those that it began with
        record |= {
            "origin": origin or record.get("origin"),
            "release": __version__,
            "own": _OWN,
        }
        libraries = {k: v for k, v in record["libraries"].items() if k not in _PLATFORM}
        parts = [record["files"], libraries, record["origin"], record["replaced"]]
        record["fingerprint"] = identity.fingerprint(parts) if any(parts) else ""
        storage.write_json(self._file, record)
