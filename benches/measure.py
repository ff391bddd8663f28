"""Runs a command and reports what it cost."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CLOUDBARE = os.environ.get("CLOUDBARE") or str(Path(__file__).resolve().parents[1] / "target/release/cloudbare")


@dataclass(frozen=True)
class Costs:
    wall_s: float
    cpu_s: float  # of the whole process tree
    rss_mib: float  # of its largest process


def measure(argv: list[str], work: Path, env: dict[str, str], *, drift: bool = False) -> tuple[Costs, str]:
    """Gives the costs and the output of a command that must succeed. With `drift`, it may also exit 1."""
    # A child's peak RSS starts at its parent's, so let the tiny GNU time be the parent.
    rss, log = work / "rss.txt", work / "output.log"
    timed = ["time", "--quiet", "--format=%M", f"--output={rss}", *argv]
    with log.open("w") as out:
        started = time.monotonic()
        child = subprocess.Popen(timed, cwd=work, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.monotonic() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, int(drift)):
        sys.exit(f"{' '.join(argv)} exited {child.returncode}:\n{log.read_text()[-4000:]}")
    return Costs(wall_s, usage.ru_utime + usage.ru_stime, int(rss.read_text()) / 1024), log.read_text()


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(cells: Sequence[str]) -> None:
    print_row(cells)
    print_row(["---"] * len(cells))
