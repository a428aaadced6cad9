"""Targets with an Ethos-U: Arm's Vela, whose file Ingot then compiles."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from contract import Refusal, Request, require_known, send, serve, tell

# Constants in flash and the arena in SRAM, as on a microcontroller.
SYSTEMS = {
    "u55": "Ethos_U55_High_End_Embedded",
    "u65": "Ethos_U65_Embedded",
    "u85": "Ethos_U85_SYS_Flash_High",
}
REASON = re.compile(r"operator: \S+, ofm: '(.*)'\nReason: (.*)")
MOST_LISTED = 500  # The report is an event, whose size is limited.


def command_for(request: Request) -> list[str]:
    for key in request.options:
        require_known(key, ("cpu", "memory_mode", "system_config"), "vela option")
    flags = {
        "accelerator-config": request.target,
        "config": "Arm/vela.ini",
        "system-config": request.options.get("system_config", SYSTEMS[request.target[6:9]]),
        "memory-mode": request.options.get("memory_mode", "Shared_Sram"),
        "optimise": "Size" if request.optimize == "ram" else "Performance",
        "output-dir": "made",
    }
    if request.ram_limit > 0 and not flags["memory-mode"].startswith("Dedicated"):
        # Ingot rounds the region up to a cache line.
        flags["arena-cache-size"] = str(request.ram_limit // 32 * 32)
    if "cpu" in request.options:
        flags["ignore-ops"] = request.options["cpu"]
    command = [sys.executable, "-m", "ethosu.vela", str(request.model), "--verbose-performance"]
    return command + [f"--{flag}={value}" for flag, value in flags.items()]


def table(pattern: str) -> list[dict[str, str]]:
    (file,) = Path("made").glob(pattern)
    with file.open(encoding="utf-8", errors="replace", newline="") as lines:
        return list(csv.DictReader(lines))


def short(name: str) -> str:
    """Converters join the names of all the nodes that they fused."""
    return name.split(";")[0][:120]


def npu_operators(rows: list[dict[str, str]]) -> list[dict[str, Any]]:
    """One entry for each of the model's operators, which Vela may have cut into many."""
    entries: list[dict[str, Any]] = []
    for row in rows:
        if row["Target"] != "NPU":
            continue
        kind, name = row["Original Operator"], short(row["Name"])
        is_piece = row["NNG Operator"] != kind or kind == "Softmax"
        if not (entries and entries[-1]["type"] == kind and is_piece):
            entries.append({"type": kind, "output": name, "cycles": 0})
        entries[-1]["output"] = name
        entries[-1]["cycles"] += int(row["Op Cycles"])
    return entries


def compile_model(request: Request, out: Path) -> dict[str, Any]:
    send(progress=f"compiling for the {request.target}")
    done = subprocess.run(
        command_for(request),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    made = list(Path("made").glob("*.tflite"))
    if done.returncode != 0 or not made:
        print(done.stdout)
        cause = (done.stdout.strip().splitlines() or ["it gave no reason"])[-1]
        raise Refusal("tool-failed", f"Vela failed: {cause[:1000]}", "its log follows")

    (summary,) = table("*summary*.csv")
    rows = table("*per-layer.csv")
    on_npu = npu_operators(rows)
    reasons = dict(REASON.findall(done.stdout))
    unexplained = "the option cpu names it" if "cpu" in request.options else "Vela gave no reason"
    on_cpu = [
        {
            "type": row["Original Operator"],
            "output": short(row["Name"]),
            "reason": reasons.get(row["Name"], unexplained)[:200],
        }
        for row in rows
        if row["Target"] == "CPU" and not row["Original Operator"].startswith(("Variable", "Call"))
    ]
    if on_cpu:
        first = on_cpu[0]
        tell(
            "note" if on_npu else "warning",
            f"the NPU takes {len(on_npu)} operators, and leaves {len(on_cpu)} to the core, such as "
            f"{first['type']}: {first['reason']}",
            "the report lists them, under backends.vela",
        )
    shutil.copy(made[0] if on_npu else request.model, out / f"{request.name}.vela.tflite")
    cycles = int(summary["cycles_total"])
    return {
        "accelerator": request.target,
        "system_config": summary["system_config"],
        "memory_mode": summary["memory_mode"],
        "cycles_estimate": cycles,
        "milliseconds_estimate": round(1e3 * cycles / float(summary["core_clock"]), 3),
        "npu_operators": on_npu[:MOST_LISTED],
        "cpu_operators": on_cpu[: MOST_LISTED // 2],
    }


if __name__ == "__main__":
    serve(compile_model)
