"""Real clients and servers get the same bytes directly, through retryd, and through faults."""

import asyncio
import hashlib
import os
import random
import subprocess

import pytest
import requests
import websockets
from harness import PATIENCE, Retryd, connect, scope, servers, temporary_directory
from harness.tls import Authority

LARGE = random.Random(1).randbytes(3_000_000)
PAGE = b'<a href="large.bin">a</a> <a href="deep/small.txt">b</a> <a href="empty">c</a>\n' * 50
FILES = {"index.html": PAGE, "large.bin": LARGE, "deep/small.txt": b"small\n", "empty": b""}

NODE_CLIENT = """
const http = require('http'), fs = require('fs'), {once} = require('events');
const [base, file] = process.argv.slice(1);
const agent = new http.Agent({keepAlive: true, maxSockets: 2});
async function call(method, path, body) {
  const url = new URL(path, base), proxy = process.env.http_proxy;
  const request = http.request(proxy || url,
    {agent, method, path: proxy ? url.href : path, headers: {host: url.host}});
  body ? body.pipe(request) : request.end();
  const [response] = await once(request, 'response'), pieces = [];
  for await (const piece of response) pieces.push(piece);
  return Buffer.concat(pieces);
}
(async () => {
  await call('PUT', '/copy', fs.createReadStream(file));
  const paths = ['/copy', '/index.html', '/empty', '/deep/small.txt'];
  process.stdout.write(Buffer.concat(await Promise.all(paths.map(path => call('GET', path)))));
  agent.destroy();
})();
"""


class Shell:
    """Runs programs in a new directory, with none of the user's settings and proxies."""

    def __init__(self, proxy=None):
        self.home = temporary_directory()
        self.proxy = proxy and f"http://127.0.0.1:{proxy.forward_port}"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1"}
        if proxy:
            self.env.update(http_proxy=self.proxy, https_proxy=self.proxy)

    def __call__(self, *words):
        argv = [str(word) for word in words]
        result = subprocess.run(
            argv, cwd=self.home, env=self.env, capture_output=True, timeout=2 * PATIENCE
        )
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout


def write(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def read(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


@pytest.fixture
def site():
    return write(temporary_directory(), FILES)


@pytest.fixture(scope="module")
def httpbin():
    with scope():
        yield servers.httpbin()


def behind_faults(port):
    """A retryd that sends what is meant for this port through a saboteur."""
    return Retryd(
        servers.saboteur(port),
        app={"hosts": [f"127.0.0.1:{port}"], "preserve_host": True},
        retry={"idempotency_key": "ignore", "methods": ["GET", "HEAD", "PUT", "POST"]},
        budget={"enabled": False},
        breaker={"enabled": False},
    )


def abridged(result):
    """The result with a digest for each long body, so that a failure shows which part differs."""
    if isinstance(result, dict):
        return {name: abridged(part) for name, part in result.items()}
    if isinstance(result, list | tuple):
        return [abridged(part) for part in result]
    if isinstance(result, bytes) and len(result) > 100:
        return f"{len(result)} bytes, SHA-256 {hashlib.sha256(result).hexdigest()}"
    return result


def same_every_way(port, client):
    """Calls client(shell, url) by each of the three ways, and returns the one result."""
    url, plain, faulty = f"http://127.0.0.1:{port}", Retryd(), behind_faults(port)
    direct = client(Shell(), url)
    assert abridged(client(Shell(plain), url)) == abridged(direct)
    assert abridged(client(Shell(faulty), url)) == abridged(direct)
    assert plain.metric("retryd_attempts_total") > 0
    assert faulty.metric("retryd_retries_total") >= 3
    return direct


def test_curl_downloads(site):
    def client(shell, url):
        return [
            shell("curl", "-sSf", *(f"{url}/{name}" for name in FILES)),
            shell("curl", "-sSf", "--compressed", f"{url}/index.html"),
            shell("curl", "-sSfL", "--http1.0", "--range", "5-1004", f"{url}/large.bin"),
            shell("curl", "-sS", "--write-out", "%{http_code}", f"{url}/absent")[-3:],
            shell(
                "curl", "-sSfI", "-o", "head", "-w", "%header{content-length}", f"{url}/large.bin"
            ),
        ]

    results = same_every_way(servers.nginx(site), client)
    assert results == [b"".join(FILES.values()), PAGE, LARGE[5:1005], b"404", b"3000000"]


def test_curl_uploads_after_expect(site):
    def client(shell, url):
        shell("curl", "-sSf", "--expect100-timeout", "0.1", "-T", site / "large.bin", f"{url}/copy")
        return (site / "copy").rename(shell.home / "copy").read_bytes()

    assert same_every_way(servers.nginx(site), client) == LARGE


def test_curl_reaches_https_through_a_tunnel_and_through_plain_http(site):
    authority = Authority()
    port = servers.nginx(site, authority.issue("127.0.0.1"))
    proxy = Retryd(f"https://127.0.0.1:{port}", app={"tls": authority.settings})
    for scheme in "https", "http":
        url = f"{scheme}://127.0.0.1:{port}/large.bin"
        assert Shell(proxy)("curl", "-sSf", "--cacert", authority.cert_file, url) == LARGE
    assert proxy.metric("retryd_attempts_total", upstream="app") == 2


def test_wget_mirrors_a_site(site):
    def client(shell, url):
        shell("wget", "--no-config", "--tries=1", "--recursive", "--no-host-directories", url)
        return read(shell.home)

    assert same_every_way(servers.nginx(site), client) == FILES


def test_python_requests_exercises_httpbin(httpbin):
    def client(shell, url):
        with requests.Session() as session:
            session.trust_env = False
            session.proxies = {"http": shell.proxy} if shell.proxy else {}

            def call(method, path, **options):
                return session.request(method, url + path, timeout=PATIENCE, **options)

            paths = """/bytes/50000?seed=1 /stream-bytes/90000?seed=2&chunk_size=999 /range/5000
                /image/png /encoding/utf8 /status/204 /status/418 /redirect-to?url=/xml
                /cookies/set?a=1&b=2 /response-headers?X-A=1&X-A=2 /drip?duration=0&numbytes=9
                /basic-auth/user/secret""".split()
            answers = [call("GET", path, auth=("user", "secret")) for path in paths]
            echoes = [
                call("GET", "/gzip"),
                call("POST", "/anything/a%2Fb?q=%20+", data={"k": "é"}, files={"f": PAGE}),
                call("PUT", "/anything", data=LARGE[:20_000]),
            ]
            return (
                [(each.status_code, each.headers.get("X-A"), each.content) for each in answers],
                [{**each.json(), "headers": None} for each in echoes],
            )

    answers, echoes = same_every_way(httpbin, client)
    assert [status for status, _, _ in answers] == [200] * 5 + [204, 418] + [200] * 5
    assert echoes[1]["files"] == {"f": PAGE.decode()}


def test_node_streams_an_upload_and_reuses_its_connections(site):
    def client(shell, url):
        output = shell("node", "-e", NODE_CLIENT, url, site / "large.bin")
        (site / "copy").unlink()
        return output

    assert same_every_way(servers.nginx(site), client) == LARGE + PAGE + b"small\n"


@pytest.mark.parametrize("serve", [servers.git_backend, servers.nginx], ids=["smart", "dumb"])
def test_git_clones(serve):
    author = Shell()
    write(author.home, FILES)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in "init", "add .", "commit -m files", "repack -d", "update-server-info":
        author("git", *identity, *command.split())

    def client(shell, url):
        shell("git", "clone", "--separate-git-dir=objects", f"{url}/.git", "clone")
        (shell.home / "clone/.git").unlink()
        return read(shell.home / "clone")

    assert same_every_way(serve(author.home), client) == FILES


def apt_repository(contents):
    """A flat, unsigned repository with a package for each name."""
    builder, index = Shell(), ""
    for name, content in contents.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nDescription: a test\n"
        write(builder.home / name, {"DEBIAN/control": control.encode(), "content": content})
        (builder.home / name / "DEBIAN").chmod(0o755)
        builder("dpkg-deb", "-Znone", "--build", name, f"{name}.deb")
        package = (builder.home / f"{name}.deb").read_bytes()
        index += f"{control}Filename: {name}.deb\nSize: {len(package)}\n"
        index += f"SHA256: {hashlib.sha256(package).hexdigest()}\n\n"
    return write(builder.home, {"Packages": index.encode()})


def test_apt_updates_and_downloads_with_pipelining():
    contents = {"large": LARGE, "page": PAGE, "nothing": b""}
    repository = apt_repository(contents)

    def client(shell, url):
        # With its own Dir, apt reads none of the system's sources, settings or state.
        settings = f'Dir "{shell.home}"; Dir::State::status "{shell.home}/status";'
        settings += 'Acquire::Retries "0"; APT::Sandbox::User "root";\n'
        sources = f"deb [trusted=yes] {url} ./\n"
        files = {"apt.conf": settings, "etc/apt/sources.list": sources, "status": ""}
        write(shell.home, {name: text.encode() for name, text in files.items()})
        for directory in "var/lib/apt/lists/partial", "var/cache/apt":
            (shell.home / directory).mkdir(parents=True)
        shell.env["APT_CONFIG"] = str(shell.home / "apt.conf")
        shell("apt-get", "update", "--error-on=any")
        shell("apt-get", "download", *contents)
        return [(shell.home / f"{name}_1_all.deb").read_bytes() for name in contents]

    packages = [(repository / f"{name}.deb").read_bytes() for name in contents]
    assert same_every_way(servers.nginx(repository), client) == packages


def test_a_websocket_client_converses():
    port, messages = servers.websocket_echo(), ["héllo", b"", LARGE, "bye"]

    async def converse(connection):
        url = f"ws://127.0.0.1:{port}"
        options = {"max_size": None, "compression": None, "open_timeout": PATIENCE}
        async with websockets.connect(url, sock=connection.socket.dup(), **options) as peer:
            await (await peer.ping())
            echoes = [await peer.send(message) or await peer.recv() for message in messages]
        return echoes, peer.close_code

    faulty, tunnel = behind_faults(port), connect(Retryd().forward_port)
    assert tunnel.fetch("CONNECT", f"127.0.0.1:{port}").status == 200
    for connection in connect(port), tunnel, faulty.connect():
        assert asyncio.run(asyncio.wait_for(converse(connection), PATIENCE)) == (messages, 1000)
    assert faulty.metric("retryd_retries_total") == 3
