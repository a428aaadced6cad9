"""The examples of the three microTVM workflows, run as a user would."""

import math

import pytest
from helpers import ROOT, run, worker

EXAMPLES = ROOT / "examples"
CORPUS_SINE = ROOT.parent / "shared/corpus/tflite/sine_float/model.tflite"


def test_sine_example_needs_no_file() -> None:
    flags = ["--opt-level", "2", "--disable-pass", "fuse"]
    output = run(EXAMPLES / "microtvm/sine.py", *flags).stdout
    assert "./codegen/host/src/default_lib0.c" in output
    assert float(output.split()[-1]) == pytest.approx(math.sin(0.5), abs=0.01)


@pytest.mark.skipif(not CORPUS_SINE.exists(), reason="the corpus is not beside the checkout")
@pytest.mark.parametrize("board", ["host", "mps2_an521"])
def test_sine_example_gives_the_tutorials_answer(board: str) -> None:
    output = run(EXAMPLES / "microtvm/sine.py", CORPUS_SINE, "--board", board).stdout
    assert float(output.split()[-1]) == pytest.approx(0.4443792, abs=2e-7)


def test_remote_run_example() -> None:
    with worker("host", "example"):
        output = run(EXAMPLES / "remote_run/exp_add.py", "--device", "farm:example").stdout
    assert "matches NumPy" in output


def test_both_kinds_of_firmware_add_on_a_cortex_m7() -> None:
    lines = run(EXAMPLES / "nucleo/run").stdout.splitlines()
    assert lines[:3] == ["sum float32[1]: 11", "model add", "output 0: 11"]
