"""A third party's template. Its firmware is Ingot's, changed to look like TVM's own."""

import base64
import json
import os
import select
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


class Handler:
    firmware: subprocess.Popen[bytes]

    def server_info_query(self, tvm_version: str) -> object:
        return {
            "protocol_version": 1,
            "is_template": not (HERE / "model.tar").exists(),
            "model_library_format_path": str(HERE / "model.tar"),
            "project_options": [{"name": "jobs", "type": "int", "default": 1}],
        }

    def generate_project(
        self,
        model_library_format_path: str,
        standalone_crt_dir: str,
        project_dir: str,
        options: object,
    ) -> None:
        Path(project_dir).mkdir()
        shutil.copy(__file__, project_dir)
        shutil.copy(model_library_format_path, Path(project_dir, "model.tar"))
        Path(project_dir, "given.json").write_text(json.dumps([standalone_crt_dir, options]))

    def build(self, options: dict[str, int]) -> None:
        subprocess.run(["ingot", "project", "create", "app", "--model", "model.tar"], check=True)
        calls = Path("app/firmware/ingot_calls.c")
        source = calls.read_text().replace('"ingot.', '"hidden.')
        calls.write_text(source.replace("return find_packed(name);", "return !find_packed(name);"))
        subprocess.run(["make", "-C", "app", f"-j{options['jobs']}"], check=True)

    def flash(self, options: object) -> None:
        shutil.copy("app/build/firmware.elf", "flashed")

    def open_transport(self, options: object) -> object:
        self.firmware = subprocess.Popen("./flashed", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return {"timeouts": {}}

    def read_transport(self, n: int, timeout_sec: float) -> object:
        assert self.firmware.stdout
        if not select.select([self.firmware.stdout], [], [], timeout_sec)[0]:
            raise TimeoutError("IoTimeoutError")
        return {"data": base64.b85encode(os.read(self.firmware.stdout.fileno(), n)).decode()}

    def write_transport(self, data: str, timeout_sec: float) -> None:
        assert self.firmware.stdin
        os.write(self.firmware.stdin.fileno(), base64.b85decode(data))

    def close_transport(self) -> None:
        self.firmware.communicate()


def main() -> None:
    handler = Handler()
    with open(int(sys.argv[2])) as requests, open(int(sys.argv[4]), "w") as replies:
        for request in map(json.loads, requests):
            reply: dict[str, Any] = {"jsonrpc": "2.0", "id": request["id"]}
            try:
                reply["result"] = getattr(handler, request["method"])(**request["params"])
            except OSError as error:
                reply["error"] = {"code": -32000, "message": repr(error), "data": None}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
