"""Two daemons behind the HAProxy configuration that we ship, sharing BuildGrid as a cache."""

import base64
import json
import secrets
import shutil
import subprocess
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import BIN, ROOT, Compiled, Daemon, Rig, await_true, dense_model, free_port, kill

# A C compiler that waits for as long as the file "hold" beside it exists.
HELD_COMPILER = """#!/bin/sh
case " $* " in *" -c ingot.c "*) while [ -e "${0%/*}/hold" ]; do sleep 0.5; done;; esac
exec cc "$@"
"""


class Cluster(unittest.TestCase):
    def setUp(self) -> None:
        self.rig = self.enterContext(Rig())
        self.make_secrets()
        self.ports = {name: (free_port(), free_port()) for name in "ab"}
        self.tier = self.start_tier()
        self.daemons = {name: self.start_replica(name) for name in "ab"}
        self.proxy = self.start_proxy()

    def make_secrets(self) -> None:
        rig, folder = self.rig, self.rig.folder
        rig.run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=ingot",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-out",
            "tls.crt",
            "-keyout",
            "tls.key",
        )
        pem = (folder / "tls.crt").read_text() + (folder / "tls.key").read_text()
        (folder / "proxy.pem").write_text(pem)
        (folder / "cache.secret").write_text(secrets.token_hex(32))
        (folder / "replica.token").write_text(rig.grant("operators", "admin"))
        (folder / "held-cc").write_text(HELD_COMPILER)
        (folder / "held-cc").chmod(0o700)
        # The shipped file, but for its addresses and folders, which flags override.
        shutil.copy(ROOT / "deploy/ingotd.toml", folder)
        rig.environment["INGOT_TOKEN"] = rig.grant("vision", "compile")
        rig.environment["INGOT_TLS_CA"] = str(folder / "tls.crt")

    def start_tier(self) -> subprocess.Popen[str]:
        socket, config = self.rig.folder / "tier.socket", self.rig.folder / "buildgrid.yaml"
        socket.unlink(missing_ok=True)
        text = Path(__file__).with_name("buildgrid.yaml").read_text()
        config.write_text(text.replace("SOCKET", str(socket)).replace("FOLDER", f"{socket}.files"))
        tier = self.rig.spawn("tier", ["bgd", "server", "start", config])
        await_true(lambda: socket.exists() or tier.poll() is not None, "BuildGrid")
        self.assertIsNone(tier.poll(), self.rig.log("tier"))
        return tier

    def start_replica(self, name: str) -> Daemon:
        flags = [
            "--config=ingotd.toml",
            f"--data-dir={name}-data",
            f"--remote-cache=unix:{self.rig.folder}/tier.socket",
            "--remote-cache-instance=ingot",
            "--remote-cache-secret=cache.secret",
            "--remote-cache-timeout=20",
            f"--toolchain=held={self.rig.folder}/held-cc",
        ]
        if name != "a":
            flags += [
                f"--coordinator=grpcs://127.0.0.1:{self.ports['a'][0]}",
                "--coordinator-token=replica.token",
                "--coordinator-tls-ca=tls.crt",
            ]
        return self.rig.start_daemon(name, *flags, ports=self.ports[name])

    def start_proxy(self) -> str:
        address = f"127.0.0.1:{free_port()}"
        variables = {"INGOT_BIND": address, "INGOT_PEM": "proxy.pem", "INGOT_CA": "tls.crt"}
        for name, (port, web_port) in self.ports.items():
            variables[f"INGOT_{name.upper()}"] = f"127.0.0.1:{port}"
            variables[f"INGOT_{name.upper()}_WEB"] = str(web_port)
        self.rig.spawn("proxy", ["haproxy", "-f", ROOT / "deploy/haproxy.cfg"], variables)
        self.rig.run(BIN / "ingot", "targets", f"--server=grpcs://{address}", "--retry-for=60")
        return f"grpcs://{address}"

    def direct(self, name: str) -> str:
        return f"grpcs://{self.daemons[name].address}"

    def builds(self, name: str, outcome: str = "") -> float:
        prefix = "ingot_build_seconds_count" + (f'{{outcome="{outcome}"' if outcome else "")
        return self.rig.metric(self.daemons[name], prefix)

    def await_writes(self, name: str) -> None:
        daemon = self.daemons[name]
        await_true(lambda: not self.rig.metric(daemon, "ingot_remote_cache_queued"), "the writes")

    def expect_success(self, compiled: Compiled) -> Compiled:
        self.assertEqual(compiled.status, 0, compiled.result)
        return compiled

    def load_with(self, disaster: Callable[[], None]) -> None:
        """Eight clients compile hits and misses through the proxy, and must get the right bytes."""
        models = [dense_model(seed, width=64 + seed % 8) for seed in range(40)]
        reference = self.rig.start_daemon("reference")
        with ThreadPoolExecutor(8) as clients:
            runs = [clients.submit(self.rig.compile, self.proxy, model) for model in models * 3]
            runs[20].result()
            self.assertFalse(runs[-1].done())
            self.assertTrue(self.builds("a") and self.builds("b"), "both replicas serve")
            disaster()
        expected = [self.rig.compile(reference.address, model).files for model in models]
        self.assertEqual([self.expect_success(run.result()).files for run in runs], expected * 3)

    def test_what_one_compiled_is_a_hit_on_the_other(self) -> None:
        # The second one's weights travel by ByteStream.
        for model in (dense_model(1), dense_model(2, width=1024)):
            first = self.expect_success(self.rig.compile(self.direct("a"), model, "--emit=lib"))
            self.await_writes("a")
            second = self.expect_success(self.rig.compile(self.direct("b"), model, "--emit=lib"))
            self.assertEqual(second.files, first.files)
        self.assertEqual((self.builds("b", "hit"), self.builds("b", "compiled")), (2, 0))
        failed = 'ingot_remote_cache_writes_total{outcome="failed"'
        self.assertEqual(self.rig.metric(self.daemons["a"], failed), 0)

        other_team = self.rig.grant("audio", "compile")
        self.rig.compile(self.direct("b"), dense_model(1), "--emit=lib", token=other_team)
        self.assertEqual(self.builds("b", "compiled"), 1)

    def test_killing_a_replica_fails_no_build(self) -> None:
        self.load_with(lambda: kill(self.daemons["a"].process))

    def test_draining_a_replica_fails_no_build(self) -> None:
        self.load_with(self.daemons["b"].process.terminate)
        self.assertEqual(self.daemons["b"].process.wait(), 0)

    def test_killing_the_tier_fails_no_build(self) -> None:
        self.load_with(lambda: kill(self.tier))
        self.assertIn("going on without the remote cache", self.rig.log("a"))
        self.start_tier()
        await_true(lambda: self.rig.metric(self.daemons["a"], "ingot_remote_cache_up"), "the tier")

    def test_the_farm_works_through_the_proxy(self) -> None:
        rig, ingot = self.rig, BIN / "ingot"
        worker = [ingot, "worker", "--device=host", f"--server={self.direct('b')}"]
        rig.spawn("worker", worker, {"INGOT_TOKEN": rig.grant("vision", "worker")})
        devices = (ingot, "devices", "--json", f"--server={self.proxy}")
        await_true(lambda: json.loads(rig.run(*devices))["farm"], "the worker")
        (rig.folder / "model").write_bytes(dense_model(1, width=2))
        run = (ingot, "run", "model", "--input=1,2", f"--server={self.proxy}")
        for _ in self.daemons:
            self.assertEqual(rig.run(*run, "--device=farm"), rig.run(*run, "--device=host"))

    def test_a_100_mb_upload_passes_the_proxy(self) -> None:
        model = dense_model(1, width=2500, layers=4)
        compiled = self.expect_success(self.rig.compile(self.proxy, model, "--retry-for=0"))
        self.assertGreater(compiled.result["uploaded_bytes"], 100e6)
        self.assertGreater(compiled.result["downloaded_bytes"], 100e6)

    def test_a_silent_90_second_compile_passes_the_proxy(self) -> None:
        hold = self.rig.folder / "hold"
        hold.touch()
        self.addCleanup(hold.unlink, missing_ok=True)
        with ThreadPoolExecutor() as clients:
            flags = ("--emit=lib", "--retry-for=0")
            streamed = clients.submit(self.rig.compile, self.proxy, dense_model(1), *flags)
            # This call has no heartbeats, so not a byte passes.
            inline = clients.submit(self.grpcurl, "lib") if shutil.which("grpcurl") else None
            time.sleep(95)
            hold.unlink()
        self.assertGreater(self.expect_success(streamed.result()).seconds, 90)
        if inline:
            self.assertIn("libnet.a", inline.result())

    def grpcurl(self, emit: str) -> dict[str, bytes]:
        request = {
            "model": base64.b64encode(dense_model(7)).decode(),
            "options": {"name": "net", "target": "c", "emit": [emit]},
        }
        reply = self.rig.run(
            "grpcurl",
            "-cacert",
            "tls.crt",
            "-d",
            "@",
            "-H",
            f"authorization: Bearer {self.rig.environment['INGOT_TOKEN']}",
            self.proxy.removeprefix("grpcs://"),
            "ingot.v1.Compiler/CompileInline",
            stdin=json.dumps(request),
        )
        outputs = json.loads(reply)["outputs"]
        return {output["path"]: base64.b64decode(output["file"]["content"]) for output in outputs}

    @unittest.skipUnless(shutil.which("grpcurl"), "grpcurl is not on PATH")
    def test_grpcurl_compiles_from_reflection_alone(self) -> None:
        files = self.grpcurl("c")
        for name, content in files.items():
            (self.rig.folder / name).write_bytes(content)
        self.rig.run("cc", "-c", "net.c", "net_kernels.c", "net_weights.c")
        self.assertIn(b"net_run", files["net.h"])

    def test_promtool_accepts_the_metrics(self) -> None:
        for model in (dense_model(1), dense_model(1), b"not a model"):
            self.rig.compile(self.direct("a"), model)
        metrics = self.rig.get(f"{self.daemons['a'].page}/metrics")
        self.assertIn('ingot_build_seconds_count{outcome="refused"} 1', metrics)
        self.assertNotIn("vision", metrics)
        self.rig.run("promtool", "check", "metrics", stdin=metrics)
