"""The JavaScript module of a wasm32 build, in Node.js and in a browser."""

import functools
import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest
from helpers import ROOT, run

SHAPES = ROOT / "examples/shapes"


@pytest.fixture(scope="module")
def page(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("page")
    run(ROOT / "examples/browser/build", folder)
    return folder


def test_module_classifies_and_checks_its_inputs(page: Path) -> None:
    script = """
        const [module, ...images] = process.argv.slice(1);
        const model = await (await import(module)).load();
        const { readFileSync } = await import("node:fs");
        const best = ([scores]) => scores.indexOf(Math.max(...scores));
        const answers = images.map((path) => best(model.run(new Int8Array(readFileSync(path)))));
        try { model.run(new Float32Array(1024)); } catch (error) { answers.push(error.message); }
        console.log(JSON.stringify(answers));"""
    images = [SHAPES / f"{name}.bin" for name in ("circle", "square", "diamond", "triangle")]
    output = run("node", "--input-type=module", "-e", script, page / "shapes.mjs", *images).stdout
    assert json.loads(output) == [0, 1, 2, 3, "'image' must be 1024 values in one Int8Array"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_page_names_its_shape(page: Path, tmp_path: Path) -> None:
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(page))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={tmp_path}",
            "--virtual-time-budget=10000",
        ]
        address = f"http://127.0.0.1:{server.server_port}/"
        document = run("chromium", *flags, "--dump-dom", address).stdout
        server.shutdown()
    assert "<output>It is a triangle.</output>" in document
