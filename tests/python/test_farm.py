"""Workers and remote runs, with the daemon, each worker and the client in their own processes."""

import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ADD,
    RUNNING_SUM,
    farm_labels,
    ingot_json,
    onnx_model,
    random_floats,
    run,
    running,
    wait_until,
    wait_until_serving,
    worker,
)

import ingot
from ingot._connection import Call, Connection
from ingot.v1 import farm_pb2

ENDLESS = onnx_model(
    """g (int64 n) => (float y) {
         y = Loop(n, yes, one) <body = step (int64 i, bool go, float v) => (bool more, float w) {
           more = Identity(go)
           w = Cos(v) }> }""",
    yes=np.array(True),
    one=np.array(1, np.float32),
)


def test_the_program_runs_on_a_labelled_worker(tmp_path: Path) -> None:
    (tmp_path / "add.onnx").write_bytes(ADD)
    command = ["run", str(tmp_path / "add.onnx"), "--input=4", "--input=7", "--profile"]
    with worker("qemu", "boards"):
        result = ingot_json(*command, "-t", "cortex-m4+nofp", "--device", "farm:boards")
        assert result["outputs"][0]["values"] == [11]
        assert result["cost"]["unit"] == "instructions" and result["cost"]["layers"]
        for flags in (["-t", "c", "--device", "farm"], ["-t", "cortex-m4", "--device", "farm:pcs"]):
            refusal = ingot_json(*command, *flags, status=1)["diagnostics"][0]
            assert refusal["code"] == "no-device"
            assert "cortex-m0plus" in refusal["notes"][0].split("[boards] runs ")[1]


def test_a_module_is_loaded_once_and_others_wait_their_turn() -> None:
    x = random_floats(300_000)
    large = ingot.compile(onnx_model("g (float[300000] x) => (float[300000] y) { y = Neg(x) }"))
    answers = []

    def second_client() -> None:
        with large.session("farm:one") as other:
            other.set_input("x", x)
            other.run()
            answers.append(other.get_output())

    with worker("host", "one"):
        with ingot.compile(RUNNING_SUM, states={"next": "total"}).session("farm:one") as session:
            waiting = threading.Thread(target=second_client)
            waiting.start()
            session.set_input("x", [1, 2])
            for count in (1, 2, 3):
                session.run()
                assert session.get_output().tolist() == [-count, -2 * count]
            (device,) = ingot_json("devices")["farm"]
            assert (device["busy"], device["leases"], answers) == (True, 1, [])
        waiting.join()
    np.testing.assert_array_equal(answers[0], -x)


def test_a_worker_outlives_a_hang_and_its_death_is_reported() -> None:
    with worker("host", "mortal", "--timeout", "1") as process:
        with ingot.compile(ENDLESS).session("farm:mortal") as session:
            session.set_input("n", 2**60)
            with pytest.raises(ingot.Error, match="did not finish within 1 s"):
                session.run()
            session.set_input("n", 1)
            session.run()
            assert session.get_output() == pytest.approx(np.cos(1))
            process.kill()
            with pytest.raises(ingot.Error) as raised:
                session.run()
            assert raised.value.code == "worker-lost"
        wait_until(lambda: "mortal" not in farm_labels())


def test_a_client_cannot_send_a_worker_code() -> None:
    def session(build_id: str) -> "closing[Call[farm_pb2.DeviceReply]]":
        call = Call(Connection(None, None), "/ingot.v1.Farm/Session", farm_pb2.DeviceReply)
        call.send(farm_pb2.DeviceRequest(open=farm_pb2.OpenDevice(build_id=build_id)))
        return closing(call)

    with worker("host", "strict"):
        with session("0" * 64) as call, pytest.raises(ingot.Error, match="does not hold"):
            call.receive()
        with session(ingot.compile(ADD)._build_id) as call:
            call.send(farm_pb2.DeviceRequest(file=farm_pb2.FilePart(path="model.c", data=b"")))
            with pytest.raises(ingot.Error, match="takes only"):
                while True:
                    call.receive()


def test_a_worker_finds_a_restarted_daemon(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("INGOT_SERVER", f"unix:{tmp_path}/s")
    run("ingot", "worker", "--device", "host", status=3)
    daemon = ["ingotd", "--listen", f"unix:{tmp_path}/s", "--cache-dir", str(tmp_path / "cache")]
    with running(*daemon) as first:
        wait_until_serving()
        with worker("host", "loyal") as process:
            first.terminate()
            assert first.wait() == 0
            with running(*daemon):
                wait_until_serving()
                wait_until(lambda: "loyal" in farm_labels())
        assert process.returncode == 0
