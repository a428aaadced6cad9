"""Actions on a real BuildGrid with two workers give the bytes that the daemon alone gives."""

import json
import os
import shutil
import sys
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from rig import BIN, ROOT, Daemon, Rig, await_true, dense_model, free_port, kill

HERE = Path(__file__).parent
SHAPES = ROOT / "examples/shapes/shapes.tflite"
LIBRARY = ("--emit=lib", "--target=cortex-m4")


@unittest.skipUnless(shutil.which("initdb"), "PostgreSQL's initdb is not on PATH")
class Executor(unittest.TestCase):
    def setUp(self) -> None:
        self.rig = rig = self.enterContext(Rig())
        socket = rig.folder / "executor.socket"
        self.address, self.contents = f"unix:{socket}", rig.folder / "contents"
        text = (HERE / "executor.yaml").read_text().replace("DATABASE", self.start_database())
        text = text.replace("SOCKET", str(socket)).replace("FOLDER", str(self.contents))
        (rig.folder / "executor.yaml").write_text(text)
        self.server = rig.spawn("executor", ["bgd", "server", "start", "executor.yaml"])
        await_true(lambda: socket.exists() or self.server.poll() is not None, "BuildGrid")
        self.assertIsNone(self.server.poll(), rig.log("executor"))
        (rig.folder / "worker-bin").symlink_to(BIN)
        self.workers = {
            name: rig.spawn(name, [sys.executable, HERE / "worker.py", self.address, name])
            for name in ("one", "two")
        }
        await_true(lambda: all("ready" in rig.log(name) for name in self.workers), "the workers")
        self.alone = rig.start_daemon("alone")

    def start_database(self) -> str:
        rig, port = self.rig, free_port()
        folder = rig.folder / "database"
        folder.mkdir()
        user: list[str] = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
            rig.folder.chmod(0o711)
            os.chown(folder, 65534, 65534)
        rig.run(*user, "initdb", "--no-sync", "--auth=trust", "--username=grid", folder)
        flags = ["-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        database = rig.spawn("database", [*user, "postgres", "-D", folder, *flags])
        rig.callback(database.wait)
        rig.callback(database.send_signal, 2)
        await_true(lambda: "ready to accept" in rig.log("database"), "PostgreSQL")
        url = f"postgresql+psycopg2://grid@127.0.0.1:{port}/postgres"
        rig.run("bgd", "migrate", "apply", url)
        return url

    def start_daemon(self, name: str, *flags: str) -> Daemon:
        executor = (f"--executor={self.address}", "--executor-instance=ingot")
        return self.rig.start_daemon(name, *executor, "--executor-jobs=4", *flags)

    def actions(self, daemon: Daemon, kind: str, outcome: str = "done") -> float:
        labels = f'{{kind="{kind}",outcome="{outcome}"}}'
        return self.rig.metric(daemon, "ingot_executor_actions_total" + labels)

    def expect_local_bytes(self, daemon: Daemon, model: bytes | Path, *flags: str) -> None:
        there = self.rig.compile(daemon.address, model, *flags)
        self.assertEqual(there.status, 0, there.result)
        self.assertEqual(there.files, self.rig.compile(self.alone.address, model, *flags).files)

    def lose_a_worker_during(self, work: Callable[[], object]) -> None:
        (self.rig.folder / "one.hold").touch()
        earlier = self.rig.log("one").count("action")
        with ThreadPoolExecutor(1) as client:
            running = client.submit(work)
            await_true(
                lambda: self.rig.log("one").count("action") > earlier or running.done(), "an action"
            )
            self.assertFalse(running.done(), self.rig.log("one"))
            kill(self.workers["one"])
            running.result()

    def test_a_library_survives_a_worker_and_then_the_executor(self) -> None:
        daemon = self.start_daemon("shared")
        self.lose_a_worker_during(lambda: self.expect_local_bytes(daemon, SHAPES, *LIBRARY))
        self.assertGreater(self.actions(daemon, "kernel"), 2)
        self.assertEqual(self.actions(daemon, "kernel", "failed"), 0, self.rig.log("shared"))
        # It is not trusted, so it has seen kernels alone.
        stored = b"".join(file.read_bytes() for file in self.contents.rglob("*") if file.is_file())
        self.assertIn(b"ingot.o", stored)
        self.assertNotIn(b"net_run", stored)

        kill(self.server)
        self.expect_local_bytes(daemon, dense_model(1), *LIBRARY)
        self.assertGreater(self.actions(daemon, "kernel", "failed"), 0)

    def test_a_trusted_executor_calibrates_and_tunes(self) -> None:
        rig, daemon = self.rig, self.start_daemon("shared", "--executor-trusted")
        backend = rig.folder / ".local/share/ingot/backends/npu"
        backend.mkdir(parents=True)
        (backend / "version").write_text("1")
        (backend / "backend").write_text("#!/bin/sh\ncksum <model/.model >out/net.npu\n")
        (backend / "backend").chmod(0o700)
        self.expect_local_bytes(daemon, dense_model(2), "--emit=npu")
        np.save(rig.folder / "samples.npy", np.random.default_rng(1).random((2, 16), np.float32))
        quantized = ("--quantize=8a8w", "--calibration=samples.npy")
        self.expect_local_bytes(daemon, dense_model(1), *LIBRARY, *quantized)
        for kind in ("model", "calibration", "backend"):
            self.assertGreater(self.actions(daemon, kind), 0, rig.log("shared"))

        def tune(server: Daemon) -> dict[str, object]:
            flags = ("--server", server.address)
            rig.run(
                BIN / "ingot", "tune", SHAPES, "-t", "cortex-m4", "--trials=8", "--batch=2", *flags
            )
            lines = rig.run(BIN / "ingot", "tune", "export", *flags).splitlines()
            records = [json.loads(line) for line in lines]
            return {json.dumps([one["input"], one["config"]]): one["result"][0] for one in records}

        costs: dict[str, object] = {}
        self.lose_a_worker_during(lambda: costs.update(tune(daemon)))
        self.assertGreater(self.actions(daemon, "trial"), 0, rig.log("shared"))
        self.assertEqual(self.actions(daemon, "trial", "failed"), 0, rig.log("shared"))
        local = tune(self.alone)
        common = costs.keys() & local.keys()
        self.assertTrue(common)
        self.assertEqual({key: costs[key] for key in common}, {key: local[key] for key in common})
