#!/usr/bin/env python3
"""`make gpu-check`: all that needs a GPU, in nine minutes, written as it comes to one report.

It needs the package's requirements, pytest, hypothesis and CuPy, but neither ROS nor recordings.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from time import monotonic
from typing import NamedTuple, TextIO

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
PST = [sys.executable, "-c", "from pst_perception.entry import pst; pst()"]
BENCHMARKS = "sampling", "nodes", "training", "inference"
TOTAL_SECONDS = 530


class Check(NamedTuple):
    title: str
    seconds: int  # At most
    command: list[str]


def checks(device: str) -> list[Check]:
    def tests(*names: str, only: str = "test") -> list[str]:
        return [*PYTEST, *(f"test/test_{name}.py" for name in names), "-k", f"{device} and not emulated and ({only})"]

    bench = [*PST, "bench", "--seconds", "0.3", "--device", device]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    return [
        Check("Set-up", 60, [*PST, "doctor"]),
        Check("Operators and layers", 120, tests("ops", "scan_ops", "networks", "asta", "variants", "detector")),
        Check("Each shipped model against the CPU", 90, tests("devices")),
        Check("Training", 90, tests("training", "points", only="training_learns or training_from_a_bag")),
        *(Check(f"Benchmarks of {group}", 200, [*bench, group]) for group in BENCHMARKS),
        Check("Memory accesses", 80, [*sanitizer, "memcheck", *tests("ops")]),
        Check("Races", 80, [*sanitizer, "racecheck", *tests("ops", only="by_hand or doctors")]),
    ]


def run(check: Check, seconds: float, report: TextIO) -> str:
    if not shutil.which(check.command[0]):
        return f"skipped, as there is no {check.command[0]}"
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "COLUMNS": "160", "GOMP_SPINCOUNT": "1000"}
    with subprocess.Popen(
        check.command, cwd=ROOT, env=environment, stdout=report, stderr=report, start_new_session=True
    ) as process:
        try:
            return "FAILED" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "FAILED: out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the checks.")
    parser.add_argument("--report", type=Path, default=ROOT / "gpu-check.txt", help="Each run is added to it.")
    options = parser.parse_args()
    if options.device == "cuda":  # Or the tests would skip, and pass.
        choose = "from pst_perception.ops.device import cuda_problem; raise SystemExit(cuda_problem())"
        first = [Check("The GPU", 60, [sys.executable, "-c", choose])]
    else:
        first = []
    deadline = monotonic() + TOTAL_SECONDS
    failed = False
    with options.report.open("a", encoding="utf-8") as report:
        for check in first + checks(options.device):
            print(f"\n===== {check.title}, on {options.device}", file=report, flush=True)
            start = monotonic()
            verdict = run(check, min(check.seconds, deadline - start), report)
            for file in (report, sys.stdout):
                print(f"{check.title}: {verdict} ({monotonic() - start:.0f} s)", file=file, flush=True)
            failed |= "FAILED" in verdict
            if failed and check in first:
                break
    print(f"The report is {options.report}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
