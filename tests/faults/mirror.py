"""A flaky HTTPS mirror on loopback, and the real tools that download from it.

Each tool is told of the mirror alone, and of its private CA in the tool's usual way.
"""

import base64
import hashlib
import io
import json
import random
import re
import subprocess
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Connection, Message, chunk, head, reply, temporary_directory
from harness.command import clean_environment, complete, output
from harness.tls import Authority, TlsUpstream

FAULTS = ["503", "reset", "cut"]
PACKAGES = ["alpha", "beta", "gamma", "delta", "epsilon"]
PAYLOAD = random.Random(1).randbytes(300_000)
PYTHON = "/usr/bin/python3"


def _wheel(name: str) -> bytes:
    info = f"{name}-1.0.dist-info"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr(f"{name}/payload", PAYLOAD)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return packed.getvalue()


def _tarball(name: str) -> bytes:
    manifest = json.dumps({"name": name, "version": "1.0.0"}).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for file, content in (("package.json", manifest), ("payload", PAYLOAD)):
            member = tarfile.TarInfo(f"package/{file}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Mirror:
    """`fault` picks one of FAULTS for a request, or None.

    As on the public services, a file has a length and an ETag and can be resumed, while an index
    and git's answers are chunked and cannot.
    """

    def __init__(self, fault: Callable[[Message], str | None], host: str = "localhost") -> None:
        self.authority = Authority()
        self.faults: list[str] = []
        self._fault = fault
        self.server = TlsUpstream(
            self._answer, certificate=self.authority.issue(host), recording=False
        )
        self.url = f"https://{host}:{self.server.port}"
        self.files = {"/payload": PAYLOAD}
        self.indexes: dict[str, tuple[str, bytes]] = {}
        for name in PACKAGES:
            self._add_python_package(name)
            self._add_node_package(name)
        self._add_debian_package()
        self._repositories = temporary_directory()
        self._add_repository()

    def _add_python_package(self, name: str) -> None:
        path = f"/wheels/{name}-1.0-py3-none-any.whl"
        self.files[path] = _wheel(name)
        link = f'<a href="{path}#sha256={hashlib.sha256(self.files[path]).hexdigest()}">wheel</a>'
        self.indexes[f"/simple/{name}/"] = "text/html", f"<!DOCTYPE html>{link}".encode()

    def _add_node_package(self, name: str) -> None:
        path = f"/npm/{name}/-/{name}-1.0.0.tgz"
        self.files[path] = _tarball(name)
        digest = base64.b64encode(hashlib.sha512(self.files[path]).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
        versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
        index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.indexes[f"/npm/{name}"] = "application/json", json.dumps(index).encode()

    def _add_debian_package(self) -> None:
        self.files["/apt/alpha.deb"] = PAYLOAD
        self.files["/apt/Packages"] = packages = (
            "Package: alpha\nVersion: 1\nArchitecture: all\nFilename: alpha.deb\n"
            f"Size: {len(PAYLOAD)}\nSHA256: {hashlib.sha256(PAYLOAD).hexdigest()}\n"
        ).encode()
        self.files["/apt/Release"] = (
            "Date: Wed, 01 Jan 2020 00:00:00 UTC\nSHA256:\n"
            f" {hashlib.sha256(packages).hexdigest()} {len(packages)} Packages\n"
        ).encode()

    def _add_repository(self) -> None:
        (self._repositories / "repo").mkdir()
        (self._repositories / "repo/payload").write_bytes(PAYLOAD)
        author = "-c user.name=a -c user.email=a@example.test"
        script = f"git init -q && git add payload && git {author} commit -qm one"
        self._git_environment = clean_environment(
            GIT_CONFIG_NOSYSTEM=1, GIT_PROJECT_ROOT=self._repositories, GIT_HTTP_EXPORT_ALL=1
        )
        where = {"cwd": self._repositories / "repo", "env": self._git_environment}
        output(complete(["sh", "-c", script], **where))

    def _from_git(self, request: Message) -> tuple[str, bytes]:
        path, _, query = request.target.partition("?")
        variables = {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request["Content-Type"] or "",
            "GIT_PROTOCOL": request["Git-Protocol"] or "",
        }
        env = {**self._git_environment, **variables}
        result = subprocess.run(
            ["git", "http-backend"], env=env, input=request.body, capture_output=True, check=True
        )
        fields, _, body = result.stdout.partition(b"\r\n\r\n")
        return re.findall(r"Content-Type: (\S+)", fields.decode())[0], body

    def _from_file(self, request: Message) -> bytes:
        body, fields = self.files[request.target], {"ETag": '"1"'}
        if not (wanted := re.fullmatch(r"bytes=(\d+)-", request["Range"] or "")):
            return reply(200, fields, body)
        fields["Content-Range"] = f"bytes {wanted[1]}-{len(body) - 1}/{len(body)}"
        return reply(206, fields, body[int(wanted[1]) :])

    def _response(self, request: Message) -> bytes:
        if request.target in self.files:
            return self._from_file(request)
        if request.target.startswith("/repo/"):
            kind, body = self._from_git(request)
        elif request.target in self.indexes:
            kind, body = self.indexes[request.target]
        else:
            return reply(404, body=b"not found")
        fields = {"Content-Type": kind, "Transfer-Encoding": "chunked"}
        return head("HTTP/1.1 200 OK", fields) + chunk(body) + chunk(b"")

    def _answer(self, connection: Connection, request: Message) -> None:
        fault = self._fault(request)
        if fault:
            self.faults.append(fault)
        if fault == "503":
            connection.send(reply(503, body=b"busy"))
        elif fault == "reset":
            connection.reset()
        elif fault == "cut":
            response = self._response(request)
            connection.send(response[: (response.index(b"\r\n\r\n") + 4 + len(response)) // 2])
            connection.close()
        else:
            connection.send(self._response(request))


@dataclass
class Download:
    """A command, to be run in an empty directory, where it leaves copies of PAYLOAD."""

    argv: list[str]
    variables: dict[str, object]
    copies: list[str]

    def is_complete(self, directory: Path) -> bool:
        paths = [directory / name for name in self.copies]
        return all(path.exists() and path.read_bytes() == PAYLOAD for path in paths)


def curl(mirror: Mirror) -> Download:
    argv = ["curl", "-qfsSO", f"{mirror.url}/payload"]
    return Download(argv, {"CURL_CA_BUNDLE": mirror.authority.cert_file}, ["payload"])


def wget(mirror: Mirror) -> Download:
    """wget reads no trust variable, so this works only under exec, which pools them."""
    argv = ["wget", "-nv", "--tries=1", f"{mirror.url}/payload"]
    variables = {"SSL_CERT_FILE": mirror.authority.cert_file, "SYSTEM_WGETRC": "/dev/null"}
    return Download(argv, variables, ["payload"])


def requests(mirror: Mirror) -> Download:
    script = "import requests, sys; open('payload', 'wb').write(requests.get(sys.argv[1]).content)"
    argv = [PYTHON, "-c", script, f"{mirror.url}/payload"]
    return Download(argv, {"REQUESTS_CA_BUNDLE": mirror.authority.cert_file}, ["payload"])


def git(mirror: Mirror) -> Download:
    variables = {"GIT_SSL_CAINFO": mirror.authority.cert_file, "GIT_CONFIG_NOSYSTEM": 1}
    return Download(["git", "clone", "-q", f"{mirror.url}/repo"], variables, ["repo/payload"])


def pip(mirror: Mirror) -> Download:
    variables = {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_INDEX_URL": f"{mirror.url}/simple",
        "PIP_CERT": mirror.authority.cert_file,
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
    }
    argv = [PYTHON, "-m", "pip", "install", "-q", "--target", "site", *PACKAGES]
    return Download(argv, variables, [f"site/{name}/payload" for name in PACKAGES])


def npm(mirror: Mirror) -> Download:
    settings = {
        "globalconfig": "/dev/null",
        "registry": f"{mirror.url}/npm/",
        "cafile": mirror.authority.cert_file,
        **dict.fromkeys(["audit", "fund", "update_notifier"], "false"),
    }
    variables = {f"npm_config_{key}": value for key, value in settings.items()}
    argv = ["npm", "install", "--prefix", ".", *PACKAGES]
    return Download(argv, variables, [f"node_modules/{name}/payload" for name in PACKAGES])


def apt(mirror: Mirror) -> Download:
    """With a root directory of its own, apt reads none of the machine's sources or settings."""
    root = temporary_directory()
    root.chmod(0o755)  # run by root, apt downloads as another user
    for name in "etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt/lists var/cache/apt".split():
        (root / name).mkdir(parents=True)
    (root / "status").touch()
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] {mirror.url}/apt /\n")
    (root / "apt.conf").write_text(
        f'Dir "{root}/";\nDir::State::status "{root}/status";\nAcquire::Retries "0";\n'
        f'Acquire::https::CaInfo "{mirror.authority.cert_file}";\n'
    )
    argv = ["sh", "-ec", "apt-get update --error-on=any; apt-get download alpha"]
    return Download(argv, {"APT_CONFIG": root / "apt.conf"}, ["alpha_1_all.deb"])
