"""The packaged units under a real systemd. These tests rewrite /etc, so they run only in the
container that `scripts/check-install deb` boots, which has loopback and no other network."""

import json
import os
import re
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import BUSY, OK, ROOT, Gate, Redis, Retryd, Upstream, accepts, defer, fetch
from harness import in_parallel, open_files, reply, spawn, then, wait_until
from harness.store import Receiver

pytestmark = pytest.mark.skipif(
    "RETRYD_THROWAWAY_SYSTEM" not in os.environ, reason="run it with scripts/check-install deb"
)

ETC = Path("/etc/retryd")
RUNTIME_UNITS = Path("/run/systemd/system")
DROP_INS = RUNTIME_UNITS / "retryd.service.d"
PORT = 3128
UPGRADE = "dpkg --install /retryd_*.deb"


def shell(command):
    return subprocess.check_output(command, shell=True, text=True).strip()


def show(name, unit="retryd"):
    return shell(f"systemctl show {unit} --value -p {name}")


def drop_in(name, setting):
    DROP_INS.mkdir(parents=True, exist_ok=True)
    (DROP_INS / f"{name}.conf").write_text(f"[Service]\n{setting}\n")
    shell("systemctl daemon-reload")


def configure(upstream, address=f"127.0.0.1:{PORT}", name="retryd", **sections):
    listeners = [{"address": address, "upstream": "app"}]
    draft = Retryd(upstream, running=False, listeners=listeners, **sections)
    shutil.copy(draft.config_path, ETC / f"{name}.yaml")


def start(upstream, **sections):
    configure(upstream, **sections)
    # A forbidden system call now kills the daemon, where the unit would let it fail unseen.
    drop_in("strict", "SystemCallErrorNumber=\nRestart=no")
    defer(stop_cleanly)
    shell("systemctl restart retryd")


def stop_cleanly():
    shell("systemctl stop retryd.socket retryd.service")
    print(shell("journalctl -u retryd -n 30 -o cat"))
    result = show("Result")
    shutil.rmtree(DROP_INS)
    shell("systemctl daemon-reload && systemctl reset-failed")
    assert result == "success"


def test_the_package_starts_a_confined_forward_proxy():
    assert fetch(PORT, target=Upstream(BUSY, OK).url + "/").verdict == (200, 2, None)
    assert shell("retryd status")
    assert "automatic" in shell("retryd breaker http://app.test auto")
    assert shell("stat -c %a /run/retryd/control.sock /var/lib/retryd").split() == ["600", "700"]
    status = Path(f"/proc/{show('MainPID')}/status").read_text()
    assert re.search(r"Uid:\t[1-9].*CapBnd:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2", status, re.DOTALL)
    mounts = Path(f"/proc/{show('MainPID')}/mountinfo").read_text()
    assert re.search(r" / ro,", mounts)


def test_the_images_entry_point_retries_as_its_user():
    dockerfile = (ROOT / "packaging/Dockerfile").read_text()
    image = dict(re.findall(r"^(USER|ENTRYPOINT|CMD) (.*)", dockerfile, re.MULTILINE))
    user, group = map(int, image["USER"].split(":"))
    shell("systemctl stop retryd")
    shell(re.findall(r"^RUN (.*/run/retryd)$", dockerfile, re.MULTILINE)[0])
    spawn(json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"]), user=user, group=group)
    wait_until(lambda: accepts(PORT), "retryd to listen")
    assert fetch(PORT, target=Upstream(BUSY, OK).url + "/").verdict == (200, 2, None)


def test_dns_and_tls_with_a_key_that_only_a_group_can_read():
    key, certificate = ETC / "key.pem", ETC / "certificate.pem"
    shell(
        f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {certificate} 2>&1"
        " -subj /CN=api.test -addext subjectAltName=DNS:api.test"
        f" && groupadd -f ssl-cert && chgrp ssl-cert {key} && chmod 640 {key}"
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    upstream = Upstream(BUSY, OK, tls=context)
    spawn(["dnsmasq", "-k", "--no-resolv", "--local=/test/", "--host-record=api.test,127.0.0.1"])
    wait_until(lambda: accepts(53), "dnsmasq to listen")

    drop_in("keys", "SupplementaryGroups=ssl-cert")
    tls = {"ca_file": str(certificate), "cert_file": str(certificate), "key_file": str(key)}
    start(f"https://api.test:{upstream.port}", app={"tls": tls}, dns=None)
    assert fetch(PORT).verdict == (200, 2, None)


def test_the_outbox_keeps_a_delivery_through_a_restart():
    receiver = Receiver(lambda _: BUSY)
    start(
        receiver,
        store={"path": "/var/lib/retryd/store.db"},
        admin={"control": "unix:/run/retryd/control.sock"},
        app={"outbox": {"mode": "always", "base": "50ms", "max": "200ms"}},
    )
    delivery = fetch(PORT, "POST", body=b"paid")["Retryd-Delivery"]
    shell("systemctl restart retryd")
    receiver.answer = lambda _: OK
    wait_until(lambda: delivery in shell("retryd outbox list --state delivered"), "a delivery")


def test_a_large_body_spills_to_disk_and_is_replayed():
    gate = Gate()
    upstream = Upstream(then(gate, BUSY), OK)
    start(upstream, process={"replay_memory": "64KiB", "workers": 2})
    body = os.urandom(4 << 20)

    def spill_files():
        upstream.wait_for_requests(1)
        files = open_files(show("MainPID"), "/var/tmp")
        gate.open()
        return files

    steps = [lambda: fetch(PORT, "PUT", body=body), spill_files]
    response, spilled = in_parallel(2, lambda index: steps[index]())
    assert spilled and response.verdict == (200, 2, None)
    assert upstream.requests[1].body == body


def test_a_large_response_passes():
    body = os.urandom(8 << 20)
    start(Upstream(reply(200, body=body)))
    assert fetch(PORT).body == body


def test_unix_sockets_on_both_sides_for_any_local_user():
    upstream = Upstream(BUSY, OK, host=Path("/run/app.sock"))
    upstream.address.chmod(0o666)
    start(upstream, address="unix:/run/retryd/proxy.sock")
    os.seteuid(65534)
    defer(os.seteuid, 0)
    assert fetch(Path("/run/retryd/proxy.sock")).verdict == (200, 2, None)


def test_redis_with_a_password_from_the_environment_file():
    redis = Redis("--user", "fleet", "on", ">secret", "~*", "&*", "+@all")
    (ETC / "retryd.env").write_text(f"REDIS=redis://fleet:secret@127.0.0.1:{redis.port}/0\n")
    (ETC / "retryd.env").chmod(0o600)
    start(Upstream(BUSY, OK), fleet={"redis": "${REDIS}", "name": "test"})
    assert fetch(PORT).verdict == (200, 2, None)
    wait_until(lambda: redis.command("keys", "*"), "the budget to appear in Redis")
    assert "user=fleet" in redis.command("client", "list")


def test_reload_applies_a_good_file_and_fails_on_a_bad_one():
    start(Upstream(OK))
    pid = show("MainPID")
    configure(Upstream(reply(204)))
    shell("systemctl reload retryd")
    wait_until(lambda: fetch(PORT).status == 204, "the new upstream to answer")

    (ETC / "retryd.yaml").write_text("listners: []\n")
    assert subprocess.run(["systemctl", "reload", "retryd"]).returncode != 0
    assert (fetch(PORT).status, show("MainPID")) == (204, pid)


def test_reload_fails_when_the_new_port_is_taken():
    upstream = Upstream(OK)
    start(upstream, admin=None)
    configure(upstream, address=upstream.authority, admin=None)
    assert subprocess.run(["systemctl", "reload", "retryd"]).returncode != 0
    assert (fetch(PORT).status, show("SubState")) == (200, "running")


def test_the_watchdog_restarts_a_daemon_that_hangs():
    drop_in("watchdog", "WatchdogSec=2s\nWatchdogSignal=SIGKILL\nRestart=on-failure")
    start(Upstream(OK))
    pid, pings = show("MainPID"), set()
    wait_until(lambda: pings.add(show("WatchdogTimestampMonotonic")) or len(pings) > 3, "pings")
    assert show("MainPID") == pid
    os.kill(int(pid), signal.SIGSTOP)
    wait_until(lambda: show("NRestarts") == "1" and show("SubState") == "running", "a restart")
    assert fetch(PORT).status == 200


def test_a_bad_file_fails_the_start_once_and_names_the_cause():
    (ETC / "retryd.yaml").write_text("listners: []\n")
    defer(shell, "systemctl reset-failed")
    assert subprocess.run(["systemctl", "restart", "retryd"]).returncode != 0
    assert (show("SubState"), show("ExecMainStatus"), show("NRestarts")) == ("failed", "2", "0")
    wait_until(lambda: "retryd.yaml:1:1" in shell("journalctl -u retryd"), "the cause")


@pytest.mark.parametrize(
    "address, restart",
    [
        (f"127.0.0.1:{PORT}", "systemctl restart retryd"),
        ("systemd:proxy", "systemctl restart retryd"),
        (f"127.0.0.1:{PORT}", UPGRADE),
    ],
)
def test_restarts_behind_the_socket_lose_no_request(address, restart):
    shell("systemctl stop retryd && systemctl start retryd.socket")
    start(Upstream(OK), address=address)
    argv = ["wrk", "-t1", "-c8", "-d5m", "--timeout", "30s", "-H", "Connection: close"]
    load = spawn([*argv, f"http://127.0.0.1:{PORT}/"], stdout=subprocess.PIPE, text=True)
    pids = {show("MainPID")}
    for _ in range(3):
        in_parallel(8, lambda _: [fetch(PORT) for _ in range(50)])
        shell(restart)
        pids.add(show("MainPID"))
    load.send_signal(signal.SIGINT)
    report = load.communicate()[0]
    assert len(pids) == 4 and re.search(r"[1-9]\d* requests in", report)
    assert "errors" not in report and "Non-2xx" not in report, report


def start_instance():
    """Returns the socket of retryd@billing."""
    path = Path("/run/retryd-billing/proxy.sock")
    configure(Upstream(BUSY, OK), address=f"unix:{path}", name="billing")
    shell("systemctl start retryd@billing")
    defer(shell, "systemctl stop 'retryd@*'")
    return path


def test_an_instance_of_the_template_has_its_own_file_and_directory():
    assert fetch(start_instance()).verdict == (200, 2, None)


def test_a_socket_unit_starts_an_instance_and_keeps_it_to_one_group():
    path = Path("/run/orders.sock")
    (RUNTIME_UNITS / "retryd@orders.socket").write_text(
        f"[Socket]\nListenStream={path}\nSocketGroup=staff\nSocketMode=0660\n"
    )
    configure(Upstream(BUSY, OK), address=f"unix:{path}", name="orders")
    shell("systemctl daemon-reload && systemctl start retryd@orders.socket")
    defer(shell, "systemctl stop 'retryd@*'")
    assert fetch(path).verdict == (200, 2, None)
    assert (path.group(), path.stat().st_mode & 0o777) == ("staff", 0o660)


def test_an_activated_socket_in_the_runtime_directory_outlives_the_service():
    path = Path("/run/retryd-stock/proxy.sock")
    (RUNTIME_UNITS / "retryd@stock.socket").write_text(f"[Socket]\nListenStream={path}\n")
    configure(Upstream(OK), address=f"unix:{path}", name="stock")
    shell("systemctl daemon-reload && systemctl start retryd@stock.socket retryd@stock.service")
    defer(shell, "systemctl stop 'retryd@*'")
    shell("systemctl stop retryd@stock.service")
    os.seteuid(65534)
    defer(os.seteuid, 0)
    assert fetch(path).status == 200


def test_an_upgrade_restarts_the_instances():
    path = start_instance()
    pid = show("MainPID", "retryd@billing")
    shell(UPGRADE)
    assert show("MainPID", "retryd@billing") != pid and fetch(path).status == 200


def test_purging_the_package_stops_every_unit_and_removes_its_configuration():
    configure(Upstream(OK))
    start_instance()
    shell("systemctl stop retryd && systemctl enable --now retryd.socket retryd.service")
    shell("dpkg --purge retryd")
    assert shell("systemctl list-units --no-legend 'retryd*.service' 'retryd*.socket'") == ""
    assert not accepts(PORT) and not (ETC / "retryd.yaml").exists()
