"""Replays real clouds' answers to a binary, and fails if a figure is worse than in fidelity.json.

Usage: fidelity.py FOLDER BINARY [--record]. FOLDER holds the cases and their `replay` program.
"""

import json
import subprocess
import sys
from pathlib import Path

RECORD = Path(__file__).with_name("fidelity.json")
OVERRULED = Path(__file__).with_name("overruled.txt")

Figures = dict[str, dict[str, int]]


def measure(folder: str, binary: str, flags: list[str]) -> Figures:
    command = [sys.executable, "-B", str(Path(folder, "replay")), binary, "--json", *flags]
    replayed = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    overruled = set(OVERRULED.read_text().split())
    differing = [case["id"] for case in replayed["failures"] if case["figure"] == "false diffs"]
    return {
        cloud: {figure: tally["count"] for figure, tally in row.items() if figure != "cases"}
        | {"false diffs, not overruled": sum(it.startswith(cloud) and it not in overruled for it in differing)}
        for cloud, row in replayed["clouds"].items()
    }


def main(folder: str, binary: str, *flags: str) -> int:
    modes: dict[str, list[str]] = {"stateless": [], "stack": ["--stack"]}
    measured = {mode: measure(folder, binary, arguments) for mode, arguments in modes.items()}
    if "--record" in flags:
        RECORD.write_text(json.dumps(measured, indent=2) + "\n")
    worse = 0
    for mode, clouds in json.loads(RECORD.read_text()).items():
        for cloud, figures in clouds.items():
            for figure, recorded in figures.items():
                count = measured[mode][cloud][figure]
                worse += count > recorded
                verdict = "WORSE" if count > recorded else "ok"
                print(f"{mode}, {cloud}, {figure}: {count}, recorded {recorded}: {verdict}")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
