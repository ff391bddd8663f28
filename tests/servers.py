"""Starts moto, Microsoft's conformance server and drongo on loopback, and runs a command beside them.

Usage: servers.py TOOLS [COMMAND...]. Without a command, it prints the variables and serves until stopped.
"""

import contextlib
import importlib.util
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import boto3

START_SECONDS = 120


def sealed_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@contextlib.contextmanager
def server(name: str, command: list[str], home: Path, **variables: str) -> Iterator[str]:
    """Runs `command` with a free port appended, and gives its URL once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = home / f"{name}.log"
    with log.open("w") as output:
        environment = sealed_environment(home) | variables
        process = subprocess.Popen([*command, str(port)], cwd=home, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def moto_key(url: str) -> dict[str, str]:
    """Spends moto's three unsigned calls on a key; from then on it checks every signature."""
    session = boto3.Session(aws_access_key_id="setup", aws_secret_access_key="setup", region_name="us-east-1")
    iam = session.client("iam", endpoint_url=url)
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam.create_user(UserName="tests")
    iam.put_user_policy(UserName="tests", PolicyName="everything", PolicyDocument=json.dumps(policy))
    return iam.create_access_key(UserName="tests")["AccessKey"]


def main() -> int:
    tools, command = Path(sys.argv[1]), sys.argv[2:]
    programs = Path(sys.executable).parent
    outer_environment = dict(os.environ)
    node = shutil.which("node") or sys.exit("node is not on PATH")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.clear()
        os.environ.update(sealed_environment(home))
        moto = stack.enter_context(
            server(
                "moto",
                [str(programs / "moto_server"), "-H", "127.0.0.1", "-p"],
                home,
                INITIAL_NO_AUTH_ACTION_COUNT="3",
                MOTO_EC2_LOAD_DEFAULT_AMIS="false",
            )
        )
        cli = tools / "node/node_modules/@microsoft.azure/autorest.testserver/dist/cli/cli.js"
        shim = Path(__file__).resolve().with_name("loopback.cjs")
        conformance = [node, "-r", str(shim), str(cli), "run", "--coverageDirectory", str(home), "--port"]
        drongo = [str(programs / "drongo"), "server", "--host", "127.0.0.1", "--port"]
        key = moto_key(moto)
        google_client = Path(importlib.util.find_spec("googleapiclient").origin).parent
        variables = {
            "CLOUDBARE_TEST_PYTHON": sys.executable,
            "CLOUDBARE_TEST_MOTO": moto,
            "CLOUDBARE_TEST_MOTO_KEY_ID": key["AccessKeyId"],
            "CLOUDBARE_TEST_MOTO_SECRET": key["SecretAccessKey"],
            "CLOUDBARE_TEST_LRO_SERVER": stack.enter_context(server("conformance", conformance, home)),
            "CLOUDBARE_TEST_DRONGO": stack.enter_context(server("drongo", drongo, home)),
            "CLOUDBARE_TEST_DISCOVERY": str(google_client / "discovery_cache/documents"),
        }
        if command:
            return subprocess.call(command, env=outer_environment | variables)
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()), flush=True)
        signal.pause()
        return 0


if __name__ == "__main__":
    sys.exit(main())
