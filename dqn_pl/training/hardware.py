"""What this machine and installation are, as far as results depend on them."""

import json
import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2
import torch

from dqn_pl.support.version import __version__


def native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is about ten times slower than float32, so `auto` must look first."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    flags = _cpu_fact("flags").split()
    return device.type == "cpu" and ("avx512_bf16" in flags or "amx_bf16" in flags)


def _cpu_fact(name: str) -> str:
    """As Linux gives it for the first core. Other systems give nothing."""
    with suppress(OSError):
        if line := re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return line[1]
    return ""


def describe(device: torch.device) -> dict[str, Any]:
    name = _cpu_fact("model name") or platform.machine()
    return {
        "cpu": f"{name} ({torch.backends.cpu.get_cpu_capability()})",
        "cores": os.cpu_count(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
    }


def versions() -> dict[str, str]:
    packages = ("torch", "lightning", "numpy", "ale-py", "gymnasium")
    # An editable install keeps the version that it was installed at, whatever has been pulled.
    found = {"dqn-pl": __version__} | {package: metadata.version(package) for package in packages}
    return found | {"opencv": cv2.__version__, "python": platform.python_version()}


def git_commit() -> str | None:
    """Of dqn_pl itself: its checkout's, or the one that pip installed it from."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            answer = subprocess.run(command, cwd=root, capture_output=True, text=True)
            return answer.stdout.strip() or None
        except OSError:
            return None
    origin = json.loads(metadata.distribution("dqn-pl").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
