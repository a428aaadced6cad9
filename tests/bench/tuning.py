#!/usr/bin/env python3
"""Tunes each model on a fresh daemon, and reports the gain and the rate of trials.

    tests/bench/tuning.py MODEL... [-t TARGET] [--device DEVICE] [--workers N] [--logs DIR]
                          [--time 3m | --trials N]

The gain is that of the job's last run, which times the whole model with and without its schedules.
The rate counts the search alone, builds and checks included. CPU time is that of the daemon, the
workers, and their compilers and emulators, over the whole job. A case.json beside a model gives
more compile options.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

INGOT = Path(os.environ.get("INGOT", "build/bin/ingot"))


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def tune(model: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        address = f"unix:{folder}/socket"
        daemon = stack.enter_context(
            running(
                str(INGOT.with_name("ingotd")),
                "--cache-dir",
                folder,
                "--data-dir",
                f"{folder}/data",
                "--listen",
                address,
            )
        )
        assert daemon.stdout and daemon.stdout.readline().startswith("listening")
        server = ["--server", address]
        worker = [str(INGOT), "worker", "--device", arguments.device, *server]
        for _ in range(arguments.workers):
            stack.enter_context(running(*worker))
        command = [str(INGOT), "tune", str(model), "-t", arguments.target, "--device", "farm"]
        if arguments.trials:
            command += ["--trials", arguments.trials]
        else:
            command += ["--time", arguments.time]
        command += ["--json", *server]
        if (case := model.with_name("case.json")).is_file():
            command += json.loads(case.read_text()).get("flags", [])
        if arguments.logs:
            command += ["--log", str(arguments.logs / f"{model.parent.name}-{model.stem}.jsonl")]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        job: dict[str, Any] = json.loads(done.stdout)["job"]
        return job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("-t", "--target", default="host")
    parser.add_argument("--device", default="host")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--time", default="3m")
    parser.add_argument("--trials", help="in place of --time")
    parser.add_argument("--logs", type=Path, help="a folder to keep the records in")
    arguments = parser.parse_args()
    for model in arguments.models:
        start = child_seconds()
        job = tune(model, arguments)
        cpu = child_seconds() - start
        trials = job["trials"]
        seconds = next(point["seconds"] for point in job["curve"] if point["trials"] == trials)
        print(
            f"{model}: {100 * job['gain']:.1f}% saved; {trials} trials in {seconds:.0f} s, "
            f"{trials / max(seconds, 1e-3):.1f} a second, {cpu / max(trials, 1):.2f} s of CPU each"
        )
        for layer in job["layers"]:
            if layer["changes"]:
                print(f"  {layer['before']:>10} {layer['after']:>10}  {layer['changes']}")


if __name__ == "__main__":
    main()
