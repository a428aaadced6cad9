"""Usage: worker.py ADDRESS NAME

A worker of the Remote Workers API, just enough for the tests: it runs one action at a time, with no
sandbox. It prints a line as it starts each, and holds it for as long as the file NAME.hold exists.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as api
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import bots_pb2 as bots
from buildgrid._protos.google.devtools.remoteworkers.v1test2.bots_pb2_grpc import BotsStub
from buildgrid.server.client.cas import download, upload

INSTANCE = "ingot"


def perform(channel: Any, name: str, payload: Any) -> Any:
    action, digest = api.Action(), api.Digest()
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        folder = Path(temporary).resolve()
        with download(channel, instance=INSTANCE) as store:
            if payload.Unpack(digest):
                store.get_message(digest, action)
            else:
                payload.Unpack(action)
            command = store.get_message(action.command_digest, api.Command())
            store.download_directory(action.input_root_digest, str(folder))
        print("action", *command.output_paths, flush=True)
        while Path(f"{name}.hold").exists():
            time.sleep(0.2)
        variables = {one.name: one.value for one in command.environment_variables}
        variables["PATH"] += f":{Path('worker-bin').resolve()}"
        done = subprocess.run(command.arguments, cwd=folder, env=variables, check=False)
        result = api.ActionResult(exit_code=done.returncode)
        with upload(channel, instance=INSTANCE) as store:
            for path in command.output_paths:
                if (folder / path).is_dir():
                    tree = store.upload_tree(str(folder / path))
                    result.output_directories.add(path=path, tree_digest=tree)
                elif (folder / path).exists():
                    result.output_files.add(path=path, digest=store.upload_file(str(folder / path)))
        return result


def main(address: str, name: str) -> None:
    channel = grpc.insecure_channel(address)
    server = BotsStub(channel)
    session = bots.BotSession(bot_id=name, status=bots.OK)
    session.worker.devices.add(handle=name)
    session = server.CreateBotSession(
        bots.CreateBotSessionRequest(parent=INSTANCE, bot_session=session), timeout=8
    )
    print("ready", flush=True)
    running: dict[str, Future[Any]] = {}
    pool = ThreadPoolExecutor(1)
    while True:
        for lease in session.leases:
            if lease.id not in running:
                lease.state = bots.ACTIVE
                running[lease.id] = pool.submit(perform, channel, name, lease.payload)
            elif lease.state == bots.ACTIVE:
                try:
                    lease.result.Pack(running[lease.id].result(timeout=1))
                    del running[lease.id]
                    lease.state = bots.COMPLETED
                except TimeoutError:
                    pass
        request = bots.UpdateBotSessionRequest(name=session.name, bot_session=session)
        session = server.UpdateBotSession(request, timeout=8)


if __name__ == "__main__":
    main(*sys.argv[1:])
