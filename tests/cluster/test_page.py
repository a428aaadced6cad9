"""The pages, as headless Chromium shows them. With INGOT_KEEP=DIR, screenshots are left there."""

import html.parser
import os
import unittest
from pathlib import Path

from rig import BIN, Rig, await_true, dense_model

HOSTILE_NAME = "</td></title><img src=x onerror=alert(1)><script>alert(2)</script>"


class Dom(html.parser.HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.links: set[str] = set()
        self.text = ""
        self.feed(markup)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        self.links |= {str(value) for name, value in attrs if name in ("href", "src")}

    def handle_data(self, data: str) -> None:
        self.text += data


class Page(unittest.TestCase):
    def setUp(self) -> None:
        self.rig = self.enterContext(Rig())

    def show(self, url: str, name: str) -> Dom:
        folder = Path(os.environ.get("INGOT_KEEP", self.rig.folder))
        markup = self.rig.run(
            "chromium",
            "--headless",
            "--disable-gpu",
            "--window-size=1280,1100",
            # Chromium has no sandbox for root.
            *(["--no-sandbox"] if os.getuid() == 0 else []),
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--screenshot={folder / name}.png",
            "--dump-dom",
            url,
        )
        dom = Dom(markup)
        self.assertFalse(dom.tags & {"img", "script"})
        self.assertFalse([link for link in dom.links if "//" in link], "nothing is outside")
        return dom

    def test_a_browser_signs_in_and_shows_names_as_text(self) -> None:
        rig = self.rig
        token = rig.environment["INGOT_TOKEN"] = rig.grant("vision", "compile")
        daemon = rig.start_daemon("daemon", "--tokens=tokens.toml")
        model = dense_model(1, width=48, layers=6, input_name=HOSTILE_NAME)
        for version in (dense_model(1), dense_model(1), model):
            rig.compile(daemon.address, version, "-t", "cortex-m4")
        rig.compile(daemon.address, model, "--cut-at", HOSTILE_NAME + "?")
        (rig.folder / "model").write_bytes(model)
        rig.run(BIN / "ingot", "inspect", "model", "--html=model.html", "--server", daemon.address)

        worker = {"INGOT_TOKEN": rig.grant("vision", "worker"), "INGOT_SERVER": daemon.address}
        rig.spawn(
            "worker", [BIN / "ingot", "worker", "--device=host", "--label", HOSTILE_NAME], worker
        )
        await_true(lambda: "idle" in rig.get(daemon.page), "the worker")
        rig.run(
            BIN / "ingot",
            "tune",
            "model",
            "--device=farm",
            "--trials=8",
            "--server",
            daemon.address,
        )

        url = daemon.page.replace("//", f"//me:{token}@")
        overview = self.show(url, "overview")
        self.assertIn("builds/3", overview.links)
        for text in ("the model changed", "of the time saved", HOSTILE_NAME):
            self.assertIn(text, overview.text)
        for address, name in (
            (f"{url}/builds/3", "build"),
            (f"file://{rig.folder}/model.html", "inspect"),
        ):
            dom = self.show(address, name)
            self.assertIn(HOSTILE_NAME, dom.text)
            self.assertLessEqual({"svg", "rect", "table"}, dom.tags)
