"""Starts moto, Azurite, Microsoft's conformance server and drongo on loopback, and runs a command beside them.

Usage: servers.py TOOLS [COMMAND...]. Without a command, it prints the variables and serves until stopped.
"""

import base64
import contextlib
import datetime
import http.client
import importlib.util
import ipaddress
import json
import os
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import boto3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

START_SECONDS = 120
CREDENTIAL_LIFE = datetime.timedelta(days=30)


def sealed_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@contextlib.contextmanager
def server(name: str, command: list[str], home: Path, **variables: str) -> Iterator[Callable[[], str]]:
    """Runs `command` with a free port appended. Gives a function that waits until it listens, and returns HOST:PORT."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = home / f"{name}.log"
    with log.open("w") as output:
        environment = sealed_environment(home) | variables
        process = subprocess.Popen([*command, str(port)], cwd=home, env=environment, stdout=output, stderr=output)

    def address() -> str:
        deadline = time.monotonic() + START_SECONDS
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return f"127.0.0.1:{port}"
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)

    try:
        yield address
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


def moto_bucket(url: str, key: dict[str, str]) -> None:
    session = boto3.Session(key["AccessKeyId"], key["SecretAccessKey"], region_name="us-east-1")
    session.client("s3", endpoint_url=url).create_bucket(Bucket="stack-records")


def certificate(home: Path) -> tuple[Path, Path]:
    """Writes a self-signed certificate for 127.0.0.1 and its key, since Azurite takes a token only over TLS."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "azurite")])
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), start, start + CREDENTIAL_LIFE
    )
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, public, private = serialization.Encoding.PEM, home / "azurite.crt", home / "azurite.key"
    public.write_bytes(signed.public_bytes(pem))
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return public, private


def azurite_token() -> str:
    """A made-up JWT. Azurite checks its audience, issuer and times, but not its signature."""
    start = int(time.time()) - 3600
    claims = {
        "aud": "https://storage.azure.com",
        "iss": "https://sts.windows.net/tests/",
        "iat": start,
        "nbf": start,
        "exp": start + int(CREDENTIAL_LIFE.total_seconds()),
    }
    parts = [json.dumps({"alg": "HS256", "typ": "JWT"}), json.dumps(claims), "unsigned"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def azurite_container(address: str, trusted: Path, token: str) -> None:
    connection = http.client.HTTPSConnection(address, context=ssl.create_default_context(cafile=trusted), timeout=60)
    with contextlib.closing(connection):
        headers = {"Authorization": f"Bearer {token}", "x-ms-version": "2023-11-03"}
        connection.request("PUT", "/devstoreaccount1/records?restype=container", headers=headers)
        answer = connection.getresponse()
        if answer.status != http.HTTPStatus.CREATED:
            sys.exit(f"azurite made no container:\n{answer.read().decode()}")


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
        cli = tools / "node/node_modules/@microsoft.azure/autorest.testserver/dist/cli/cli.js"
        shim = Path(__file__).resolve().with_name("loopback.cjs")
        public, private = certificate(home)
        blobs = [node, str(tools / "azurite/node_modules/azurite/dist/src/blob/main.js"), "--disableTelemetry"]
        blobs += ["--inMemoryPersistence", "--silent", "--oauth", "basic", "--cert", str(public), "--key", str(private)]
        commands = {
            "moto": [str(programs / "moto_server"), "-H", "127.0.0.1", "-p"],
            "azurite": [*blobs, "--blobHost", "127.0.0.1", "--blobPort"],
            "conformance": [node, "-r", str(shim), str(cli), "run", "--coverageDirectory", str(home), "--port"],
            "drongo": [str(programs / "drongo"), "server", "--host", "127.0.0.1", "--port"],
        }
        settings = {"moto": {"INITIAL_NO_AUTH_ACTION_COUNT": "3", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}}
        # All are started before any is waited for.
        address = {
            name: stack.enter_context(server(name, line, home, **settings.get(name, {})))
            for name, line in commands.items()
        }
        moto = f"http://{address['moto']()}"
        key = moto_key(moto)
        moto_bucket(moto, key)
        azurite, token = address["azurite"](), azurite_token()
        azurite_container(azurite, public, token)
        google_client = Path(importlib.util.find_spec("googleapiclient").origin).parent
        variables = {
            "CLOUDBARE_TEST_PYTHON": sys.executable,
            "CLOUDBARE_TEST_MOTO": moto,
            "CLOUDBARE_TEST_MOTO_KEY_ID": key["AccessKeyId"],
            "CLOUDBARE_TEST_MOTO_SECRET": key["SecretAccessKey"],
            "CLOUDBARE_TEST_LRO_SERVER": f"http://{address['conformance']()}",
            "CLOUDBARE_TEST_DRONGO": f"http://{address['drongo']()}",
            "CLOUDBARE_TEST_AZURITE": f"https://{azurite}",
            "CLOUDBARE_TEST_AZURITE_TOKEN": token,
            "CLOUDBARE_TEST_AZURITE_CERTIFICATE": str(public),
            "CLOUDBARE_TEST_DISCOVERY": str(google_client / "discovery_cache/documents"),
        }
        if command:
            return subprocess.call(command, env=outer_environment | variables)
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()), flush=True)
        signal.pause()
        return 0


if __name__ == "__main__":
    sys.exit(main())
