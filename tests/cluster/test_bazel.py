"""The Bazel example, with no network: the modules that it and Bazel need are stand-ins."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from rig import BIN, ROOT, Rig

RULES_CC = "".join(
    f"def {rule}(**arguments):\n    native.{rule}(**arguments)\n"
    for rule in ("cc_library", "cc_binary", "cc_toolchain", "cc_toolchain_suite")
)
HOST_PLATFORM = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'


@unittest.skipUnless(shutil.which("bazel"), "bazel is not on PATH")
class Bazel(unittest.TestCase):
    def bazel(self, *arguments: str | Path) -> str:
        command = 'cd tree/examples/bazel && exec bazel "$@" 2>&1'
        root = f"--output_base={self.rig.folder}/bazel"
        return self.rig.run("sh", "-c", command, "sh", "--batch", root, *arguments)

    def add_module(self, name: str, version: str, files: dict[str, str], more: str = "") -> None:
        module = f'module(name = "{name}", version = "{version}")\n{more}\n'
        source = json.dumps({"type": "local_path", "path": name})
        entry = f"modules/{name}/{version}"
        own = {f"{name}/{path}": text for path, text in (files | {"MODULE.bazel": module}).items()}
        for path, text in (
            own | {f"{entry}/MODULE.bazel": module, f"{entry}/source.json": source}
        ).items():
            (self.registry / path).parent.mkdir(parents=True, exist_ok=True)
            (self.registry / path).write_text(text)

    def test_the_example_builds_and_follows_an_upgrade(self) -> None:
        self.rig = rig = self.enterContext(Rig())
        for folder in ("examples/bazel", "client/bazel"):
            shutil.copytree(ROOT / folder, rig.folder / "tree" / folder)
        programs = rig.folder / "bin"
        programs.mkdir()
        for name in ("ingot", "ingotd"):
            shutil.copy(BIN / name, programs)
        rig.environment["PATH"] = f"{programs}:{os.environ['PATH']}"
        rig.environment |= {
            k: v for k, v in os.environ.items() if k in ("JAVA_HOME", "CONDA_PREFIX")
        }

        self.registry = rig.folder / "registry"
        self.bazel("version")
        tools = rig.folder / "bazel/install/embedded_tools/MODULE.bazel"
        for name, version in re.findall(
            r'bazel_dep\(name = "(.*?)", version = "(.*?)"', tools.read_text()
        ):
            self.add_module(name, version, {"BUILD": "", "toolchains/BUILD": ""})
        self.add_module("rules_cc", "0.1.1", {"cc/BUILD": "", "cc/defs.bzl": RULES_CC})
        shutil.copytree(
            tools.parents[1] / "platforms", self.registry / "platforms", dirs_exist_ok=True
        )
        for version in ("0.0.7", "0.0.9"):
            self.add_module(
                "platforms", version, {"BUILD": 'filegroup(name = "license")'}, HOST_PLATFORM
            )
        (self.registry / "bazel_registry.json").write_text(json.dumps({"module_base_path": "."}))

        flags = [
            f"--registry={self.registry.as_uri()}",
            "--lockfile_mode=off",
            "--noenable_workspace",
            "--subcommands",
            "--experimental_repository_disable_download",
        ]
        triangle = ROOT / "examples/shapes/triangle.bin"
        output = self.bazel("run", *flags, ":classify", "--", triangle)
        self.assertIn("scores: -107 -123 -124 97", output)
        self.assertNotIn("Compiling the model", self.bazel("build", *flags, ":classify"))
        with (programs / "ingotd").open("ab") as daemon:
            daemon.write(b"a later release")
        self.assertIn("Compiling the model", self.bazel("build", *flags, ":classify"))
