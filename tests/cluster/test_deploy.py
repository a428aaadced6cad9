"""The operator's files, under their own tools' checks. Nothing here runs a container or a unit."""

import re
import shlex
import shutil
import unittest

from rig import BIN, ROOT, Rig, await_true, free_port

DEPLOY = ROOT / "deploy"


class Deploy(unittest.TestCase):
    def setUp(self) -> None:
        self.rig = self.enterContext(Rig())

    @unittest.skipUnless(shutil.which("systemd-analyze"), "systemd-analyze is not on PATH")
    def test_the_unit_is_valid_and_confined(self) -> None:
        text = (DEPLOY / "systemd/ingotd.service").read_text()
        unit = self.rig.folder / "ingotd.service"
        unit.write_text(text.replace("ExecStart=", f"ExecStart={BIN}/"))
        self.rig.run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit)
        self.rig.run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

    @unittest.skipUnless(shutil.which("docker-compose"), "docker-compose is not on PATH")
    def test_the_compose_file_is_valid(self) -> None:
        self.rig.run("docker-compose", "--file", DEPLOY / "container/compose.yaml", "config")

    def test_the_manifests_fit_the_schemas(self) -> None:
        self.rig.run("kubernetes-validate", "--strict", *DEPLOY.glob("kubernetes/*.yaml"))

    @unittest.skipUnless(shutil.which("kube-apiserver"), "kube-apiserver is not on PATH")
    def test_an_api_server_admits_the_manifests_as_restricted_pods(self) -> None:
        rig, port = self.rig, free_port()
        etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
        rig.spawn("etcd", ["etcd", *urls, f"--listen-peer-urls={peers}", "--unsafe-no-fsync"])
        rig.run("openssl", "genrsa", "-out", "accounts.key")
        (rig.folder / "users.csv").write_text("test-token,admin,1,system:masters\n")
        flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "cert-dir": "certificates",
            "token-auth-file": "users.csv",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-issuer": "test",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
        }
        server = rig.spawn("api", ["kube-apiserver", *(f"--{k}={v}" for k, v in flags.items())])
        kubectl = ["kubectl", f"--server=https://127.0.0.1:{port}", "--token=test-token"]
        kubectl += ["--insecure-skip-tls-verify", "--warnings-as-errors"]
        create = shlex.join([*kubectl, "create", "namespace", "ingot"])
        await_true(
            lambda: server.poll() is not None or rig.run("sh", "-c", f"{create} || sleep 2"),
            "the API server",
        )
        self.assertIsNone(server.poll(), rig.log("api"))
        rig.run(
            *kubectl, "label", "namespace", "ingot", "pod-security.kubernetes.io/warn=restricted"
        )
        files = ["--namespace=ingot", "--validate=strict", "--filename", str(DEPLOY / "kubernetes")]
        self.assertIn("statefulset.apps/ingot-replica created", rig.run(*kubectl, "apply", *files))

    def test_flags_and_keys_are_the_daemons(self) -> None:
        known = set(re.findall(r"--([a-z-]+)", self.rig.run(BIN / "ingotd", "--help")))
        files = [*DEPLOY.glob("*/*.yaml"), DEPLOY / "ingotd.toml"]
        text = "".join(file.read_text() for file in files)
        flags = re.findall(r"^ +- --([a-z-]+)=", text, re.MULTILINE)
        keys = [key.replace("_", "-") for key in re.findall(r"^[ #]*(\w+) = ", text, re.MULTILINE)]
        self.assertTrue(flags and keys)
        self.assertLessEqual({*flags, *keys}, known)

    def test_the_image_has_every_library_that_the_programs_link(self) -> None:
        packages = re.findall(r"\blib[a-z][\w.+-]+", (DEPLOY / "container/Dockerfile").read_text())
        weak = ("recommends", "suggests", "conflicts", "breaks", "replaces", "enhances")
        closure = self.rig.run(
            "apt-cache", "depends", "--recurse", *(f"--no-{w}" for w in weak), *packages
        )
        headers = self.rig.run("readelf", "--dynamic", BIN / "ingot", BIN / "ingotd")
        libraries = set(re.findall(r"Shared library: \[(.*)\]", headers))
        self.assertTrue(libraries)
        for library in libraries:
            owners = re.findall(
                r"^([^:]+):", self.rig.run("dpkg", "--search", f"*/{library}"), re.MULTILINE
            )
            self.assertTrue(set(owners) & set(closure.splitlines()), library)
