"""The manual's commands.

Each page's examples run in order, in a folder that holds the files that they name. Those that need
hardware, a vendor's tool or a server of the reader's own are only parsed.
"""

import re
import shlex
import shutil
import sys
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from helpers import ADD, ROOT, onnx_model, run
from programs import DETECTOR, FILTER, SHAPES, commands, write_samples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ONLY_PARSED = re.compile(
    r"^ingotd .*--(listen|config)|^ingot (watch|worker)|--server|--emit (rknn|qnn)|\+ethos"
    r"|--device (adb|serial|farm)"
)
MODELS = {
    "add.onnx": ADD,
    "detector.onnx": DETECTOR,
    # The format is told from the bytes, so the name does not matter.
    "sine.tflite": onnx_model(
        "sine (float[1,1] dense_4_input) => (float[1,1] Identity) { Identity = Sin(dense_4_input) }"
    ),
    "wake.tflite": onnx_model(
        """wake (float[1,3,40] features) => (float[1,1] score) {
             flat = Flatten(features)
             score = MatMul(flat, w) }""",
        w=np.ones((120, 1), "f4"),
    ),
}


def blocks(page: Path, *languages: str) -> list[str]:
    return [text for language, text in FENCE.findall(page.read_text()) if language in languages]


def shell_commands(page: Path) -> Iterator[list[str]]:
    """The words of each simple command, without its variables and redirections."""
    for language, text in FENCE.findall(page.read_text()):
        lines = text.replace("\\\n", " ").splitlines() if language in ("sh", "console") else []
        if language == "console":
            lines = [match[1] for line in lines if (match := re.match(r"\w*\$ (.*)", line))]
        for part in (part for line in lines for part in re.split(r" && | \| ", line)):
            words = shlex.split(part.split(" > ")[0], comments=True)
            while words and re.match(r"\w+=", words[0]):
                words.pop(0)
            if words:
                yield [re.sub(r"^build/bin/", "", words[0]), *words[1:]]


def provide_files(text: str) -> None:
    """Makes the reader's own files that `text` names, unless an earlier command has."""
    for name in set(re.findall(r"(?<![\w./])[\w/]+\.(?:tflite|onnx|npy|bin|jsonl|wav)\b", text)):
        path = Path(name)
        if path.exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if (SHAPES.parent / path.name).exists():
            shutil.copy(SHAPES.parent / path.name, path)
        elif path.suffix in (".tflite", ".onnx"):
            other = FILTER if path.suffix == ".onnx" else SHAPES.read_bytes()
            path.write_bytes(MODELS.get(name, other))
        elif path.suffix == ".npy":
            np.save(
                path, np.ones(1, "f4") if path.stem == "threshold" else np.zeros((32, 32), "i1")
            )
        elif path.suffix == ".wav":
            with wave.open(name, "wb") as sound:
                sound.setparams((1, 2, 16000, 0, "NONE", ""))
                sound.writeframes(bytes(3200))
        elif path.suffix == ".jsonl":
            shutil.copy(ROOT / "tests/release/stored/0.1/tuning.jsonl", path)
    write_samples(Path("samples"), "a", "b")


def expect_parses(words: list[str]) -> None:
    """Words that are left over are the last thing checked, and the first of them is named."""
    assert "there is no option '--left-over'" in run(*words, "--left-over", status=2).stderr, words


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(shell_commands(page))], ids=lambda page: page.name
)
def test_shell_examples(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for words in shell_commands(page):
        line = " ".join(words)
        if words[0] not in ("ingot", "ingotd"):
            for word in words:
                if re.match(r"(\./)?(client|deploy|examples|tests)/", word):
                    assert (ROOT / word).exists(), line
            continue
        if ONLY_PARSED.search(line):
            expect_parses(words)
            continue
        provide_files(line)
        if "my_board" in words:  # The reader has added it to the template.
            template = Path(words[words.index("--template") + 1], "template.json")
            template.write_text(template.read_text().replace('"mps2_an500"', '"my_board"', 1))
        if words[1] == "tune" and words[2].endswith((".tflite", ".onnx")):
            words += ["--trials", "2"]
        run(*words)


def test_python_example(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    script = "".join(blocks(ROOT / "docs/python.md", "python"))
    provide_files(script)
    assert run(sys.executable, "-c", script).stdout.splitlines()[-1].startswith("[[0.4794")


def test_manifest_example(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    manifest = blocks(ROOT / "docs/build-systems.md", "toml")[0]
    provide_files(manifest)
    Path("ingot.toml").write_text(manifest)
    run("ingot", "build")
    assert "net_large_run" in Path("models/aarch64/net.h").read_text()


def in_prose(pattern: str) -> list[tuple[Path, re.Match[str]]]:
    texts = {page: FENCE.sub("", page.read_text()) for page in PAGES}
    found = [(page, match) for page in PAGES for match in re.finditer(pattern, texts[page])]
    assert found
    return found


def test_commands_in_prose_and_tables_exist() -> None:
    for page, span in in_prose(r"`(ingotd?) ([^`]*)`"):
        command, words = span[1], re.sub(r"[][]", " ", span[2]).split()
        while words and f"{command} {words[0]}" in commands():
            command += f" {words.pop(0)}"
        if any(other.startswith(f"{command} ") for other in commands()):
            assert not (words and words[0].isalpha() and words[0].islower()), (page, span[0])
        assert {word for word in words if word[0] == "-"} <= set(commands()[command]), page


def test_flags_in_tables_exist() -> None:
    known = {flag for flags in commands().values() for flag in flags}
    for page, cell in in_prose(r"(?m)^\| (`--.*?) \|"):
        if page.name != "microtvm.md":  # Its first column is TVM's.
            assert set(re.findall(r"--[\w-]+", cell[1])) <= known, page


def test_links_lead_somewhere() -> None:
    for page, link in in_prose(r"\]\(([^):#]*)(?:#([^)]*))?\)"):
        file = page.parent / link[1] if link[1] else page
        assert file.exists(), (page, link[0])
        if link[2]:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
            assert link[2] in anchors, (page, link[0])


def test_chart_shows_the_tables_figures() -> None:
    drawn = run(sys.executable, ROOT / "docs/draw_chart.py").stdout
    assert drawn == (ROOT / "docs/speed.svg").read_text(), "run docs/draw_chart.py > docs/speed.svg"
