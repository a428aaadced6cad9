#!/usr/bin/env python3
"""A shared daemon under load. Run it with the Python of tests/cluster/run's virtual environment.

soak     many `ingot compile` clients at once, on a mix of hits, misses and bad models
beside   a hit's latency while a large model compiles, beside the idle one
scale    a hit's latency among 100,000 entries, after a restart, beside that among 1,000

Each prints its figures, and exits with 1 if it misses its goal.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from rig import BIN, ROOT, Daemon, Rig, await_true, dense_model

TEAMS = 4
POPULAR_MODELS = 40
MIX = {"hit": 75, "miss": 20, "bad": 5}


def p99(seconds: Sequence[float]) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[98]


def describe(seconds: Sequence[float]) -> str:
    median, tail = statistics.median(seconds) * 1000, p99(seconds) * 1000
    return f"{len(seconds)} calls, median {median:.1f} ms, p99 {tail:.1f} ms"


def varied_model(seed: int) -> bytes:
    return dense_model(seed, width=32 + seed % 64, layers=2 + seed % 5)


def resident_bytes(daemon: Daemon) -> int:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024


class Soak:
    """Every output is compared with that of a second daemon, which has no other load."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.tokens = [rig.grant(f"team{i}", "compile") for i in range(TEAMS)]
        # Low limits, so that the load can meet eviction and overload too.
        limits = ["--cache-size=64M", "--queue=16", "--team-queue=8"]
        self.daemon = rig.start_daemon("daemon", "--tokens=tokens.toml", *limits)
        self.fresh_seeds = itertools.count(POPULAR_MODELS)
        self.seconds: dict[str, list[float]] = {kind: [] for kind in MIX}
        self.outputs: list[tuple[int, dict[str, str]]] = []
        self.failures: list[Any] = []
        self.done = threading.Event()

    def client(self, number: int) -> None:
        choose = random.Random(number)
        while not self.done.is_set():
            kind = choose.choices(list(MIX), list(MIX.values()))[0]
            seed = next(self.fresh_seeds) if kind == "miss" else choose.randrange(POPULAR_MODELS)
            model = varied_model(seed)[: -9 if kind == "bad" else None]
            run = self.rig.compile(self.daemon.address, model, token=self.tokens[number % TEAMS])
            self.seconds[kind].append(run.seconds)
            if run.status != (1 if kind == "bad" else 0):
                self.failures.append(run.result)
            elif kind != "bad":
                self.outputs.append((seed, run.files))

    def mean_memory_until(self, end: float, window: float) -> float:
        time.sleep(max(0, end - window - time.monotonic()))
        samples = []
        while not samples or time.monotonic() < end:
            samples.append(resident_bytes(self.daemon))
            time.sleep(0.5)
        return statistics.mean(samples) / 2**20

    def count_wrong_outputs(self) -> int:
        reference = self.rig.start_daemon("reference").address
        seeds = {seed for seed, _ in self.outputs}
        right = {seed: self.rig.compile(reference, varied_model(seed)).files for seed in seeds}
        return sum(not files or files != right[seed] for seed, files in self.outputs)

    def run(self, clients: int, seconds: int) -> bool:
        start = time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            futures = [pool.submit(self.client, number) for number in range(clients)]
            try:
                early, late = (
                    self.mean_memory_until(start + seconds * f, seconds / 20) for f in (0.3, 1)
                )
            finally:
                self.done.set()
        for future in futures:
            future.result()
        total = sum(map(len, self.seconds.values()))
        rate = total / (time.monotonic() - start)
        print(f"{clients} clients for {seconds} s: {rate:.1f} commands/s")
        for kind, times in self.seconds.items():
            print(f"  {kind}: {describe(times)}")
        refused = 'ingot_calls_total{method="/ingot.v1.Compiler/Compile",status="UNAVAILABLE"'
        for label, series in (("overloads", refused), ("evictions", "ingot_cache_evictions")):
            print(f"  {label}: {self.rig.metric(self.daemon, series, self.tokens[0]):.0f}")
        print(
            f"  resident: {early:.1f} MiB at 30% of the time, {late:.1f} MiB at the end", flush=True
        )
        wrong = self.count_wrong_outputs()
        print(f"  failed: {len(self.failures)}; wrong bytes: {wrong}", *self.failures[:3])
        return not self.failures and not wrong and abs(late / early - 1) <= 0.1


class InlineClient:
    """CompileInline on an open connection, so that no process's start hides the daemon's time."""

    def __init__(self, rig: Rig, daemon: Daemon) -> None:
        rig.run(
            "protoc", f"-I{ROOT}/proto", "--include_imports", "-oapi", "ingot/v1/compiler.proto"
        )
        api = descriptor_pb2.FileDescriptorSet.FromString((rig.folder / "api").read_bytes())
        types = message_factory.GetMessages(list(api.file))
        self.request = types["ingot.v1.InlineRequest"]
        channel = rig.enter_context(
            grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)])
        )
        self.call = channel.unary_unary(
            "/ingot.v1.Compiler/CompileInline",
            self.request.SerializeToString,
            types["ingot.v1.CompileResult"].FromString,
        )
        self.model = dense_model(0, width=4, layers=1)

    def time(self, key: int, hit: bool = True) -> float:
        """Each key has a result and output files of its own."""
        request = self.request(model=self.model, options={"name": f"net{key}"})
        start = time.perf_counter()
        result = self.call(request)
        seconds = time.perf_counter() - start
        assert result.ok and result.work.result_cached == hit
        return seconds


def beside(rig: Rig) -> bool:
    daemon = rig.start_daemon("daemon")
    client = InlineClient(rig, daemon)
    client.time(0, hit=False)
    idle: list[float] = []
    busy: list[float] = []
    # In turns, so that both meet the same load from the rest of the machine.
    for seed in range(3):
        large = rig.folder / "large.onnx"
        large.write_bytes(dense_model(seed, width=2048, layers=16))
        with ThreadPoolExecutor() as pool:
            compiled = pool.submit(rig.compile, daemon.address, large)
            await_true(lambda: rig.metric(daemon, "ingot_running_compiles"), "the large compile")
            while rig.metric(daemon, "ingot_running_compiles"):
                busy += [client.time(0) for _ in range(50)]
        assert compiled.result().status == 0
        idle += [client.time(0) for _ in range(1000)]
    print(f"idle: {describe(idle)}\nwhile 256 MiB compile: {describe(busy)}")
    print(f"ratio of p99: {p99(busy) / p99(idle):.2f}")
    return p99(busy) <= 5 * p99(idle)


def filled_and_restarted(rig: Rig, entries: int) -> tuple[InlineClient, int]:
    """Returns a client, and how many keys it can hit."""
    daemon = rig.start_daemon(f"cache{entries}")
    client, keys, stored = InlineClient(rig, daemon), 0, 0
    while stored < entries:
        for _ in range(entries // 200):
            keys += 1
            client.time(keys, hit=False)
        stats = rig.run(BIN / "ingot", "cache", "stats", "--json", "--server", daemon.address)
        stored = json.loads(stats)["entries"]
    print(f"{stored} entries from {keys} compiles", flush=True)
    daemon.process.terminate()
    daemon.process.wait()
    return InlineClient(rig, rig.start_daemon(f"cache{entries}")), keys


def scale(rig: Rig) -> bool:
    caches = [filled_and_restarted(rig, entries) for entries in (1000, 100_000)]
    choose = random.Random(1)
    rounds = [
        [client.time(choose.randint(1, keys)) for client, keys in caches] for _ in range(3000)
    ]
    few, many = zip(*rounds, strict=True)
    print(f"among 1,000: {describe(few)}\namong 100,000: {describe(many)}")
    print(f"ratio of p99: {p99(many) / p99(few):.2f}")
    return p99(many) <= 2 * p99(few)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=["soak", "beside", "scale"])
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    with Rig() as rig:
        if options.benchmark == "soak":
            return int(not Soak(rig).run(options.clients, options.seconds))
        return int(not {"beside": beside, "scale": scale}[options.benchmark](rig))


if __name__ == "__main__":
    sys.exit(main())
