"""probe-decode poll against Net-SNMP's agent: on loopback with made-up ports, and on the lab's router."""
import contextlib
import socket
from datetime import datetime

import pytest

from lab import Lab, Process, await_reading, curl, metering, serve_web, start_poller
from lab.switch import snmpd_command
from support import programs

COMMUNITY, AUTH, PRIVACY = "c0mmun1ty", "hush #1; auth", "hush=privacy"
V2C = f"community = {COMMUNITY}"
ALGORITHMS = [("SHA", "AES"), ("SHA-256", "AES"), ("SHA-512", "AES-256"), ("MD5", "AES-192")]
# For snmpd's `pass`: serves a file of "OID TYPE VALUE" lines.
TABLE_SCRIPT = """
awk -v mode="$2" -v asked="$3" '
function key(id,  parts, n, i, text) {
    n = split(id, parts, "."); for (i = 2; i <= n; i++) text = text sprintf(".%010d", parts[i]); return text
}
mode == "-g" ? $1 == asked : key($1) > key(asked) { print $1; print $2; $1 = $2 = ""; print substr($0, 3); exit }' "$1"
"""


def v3(auth="SHA-256", privacy="AES", user=None, auth_password=AUTH, privacy_password=PRIVACY):
    return (
        f"user = {user or auth}\nauth = {auth}\nauth_password = {auth_password}\n"
        f"privacy = {privacy}\nprivacy_password = {privacy_password}\n"
    )


@contextlib.contextmanager
def silent_address():
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{deaf.getsockname()[1]}"


class Switch:
    def __init__(self, folder):
        self.folder, self.spool, self.config = folder, folder / "spool", folder / "wanprobe.conf"
        (folder / "table.sh").write_text(TABLE_SCRIPT)
        with silent_address() as self.address:
            self.set_ports()

    def set_ports(self, index=7, octets=2**60, discontinuity=0):
        ports = {1: ("Et1", "spare", 1), 2: ("Et2", "spare", 2), index: ("Et49/1", "to chi", octets)}
        cells = {}
        for row, (name, alias, count) in ports.items():
            for column, value in {2: f"string Port {name}", 13: "counter 3", 19: "counter 4"}.items():
                cells[2, 2, 1, column, row] = value
            for column, value in {
                1: f"string {name}", 6: f"counter64 {count}", 10: f"counter64 {count + 1}", 15: "gauge 100000",
                18: f"string {alias}", 19: f"timeticks {discontinuity}",
            }.items():
                cells[31, 1, 1, 1, column, row] = value
        lines = [f".1.3.6.1.2.1.{'.'.join(map(str, name))} {cells[name]}\n" for name in sorted(cells)]
        (self.folder / "table.new").write_text("".join(lines))
        (self.folder / "table.new").replace(self.folder / "table")

    def start(self):
        config = [f"rocommunity {COMMUNITY} 127.0.0.1"]
        config.append(f"pass .1.3.6.1.2.1.2 /bin/sh {self.folder}/table.sh {self.folder}/table")
        config.append(f"pass .1.3.6.1.2.1.31 /bin/sh {self.folder}/table.sh {self.folder}/table")
        for auth, privacy in ALGORITHMS:
            config.append(f'createUser {auth} {auth} "{AUTH}" {privacy} "{PRIVACY}"\nrouser {auth} priv')
        command = snmpd_command(self.folder / "snmpd", "\n".join(config), f"udp:{self.address}")
        command[command.index("-smux")] = "-smux,interface,interfaces,ifTable,ifXTable"
        self.snmpd = Process("snmpd", command, self.folder / "snmpd.log")
        self.snmpd.wait_for("NET-SNMP version")

    def link(self, name="wan", secrets=V2C, interface="Et49/1", address=None, extra=""):
        path = self.folder / f"{name}.secrets"
        path.touch(0o600)
        path.write_text(secrets)
        with self.config.open("a") as config:
            config.write(f"[link {name}]\nswitch = {address or self.address}\nswitch_interface = {interface}\n")
            config.write(f"switch_secrets = {path}\n{extra}\n")

    def once(self, status=0):
        log = programs.run(
            "probe-decode", "poll", "--config", self.config, "--out", self.spool, "--once",
            "--interval", "2s" if status else "30s", status=status,
        ).stderr
        assert "hush" not in log and COMMUNITY not in log
        return log

    def polling(self):
        return programs.daemon("probe-decode", "poll", "--config", self.config, "--out", self.spool, "--interval", "1s")

    def readings(self):
        return programs.dump(self.spool, type="counter") if any(self.spool.glob("*.zst")) else []

    def await_readings(self, condition):
        programs.wait_until(lambda: condition(self.readings()), "the poller's readings")


@pytest.fixture
def switch(tmp_path):
    made = Switch(tmp_path)
    made.start()
    yield made
    made.snmpd.stop()


def resets(readings):
    return sum(bool(reading.get("reset")) for reading in readings)


def test_every_version_and_name_reads_the_same_port(switch):
    for auth, privacy in ALGORITHMS:
        switch.link(auth, v3(auth, privacy))
    switch.link("described", interface="Port Et49/1")
    switch.link("aliased", interface="to chi")
    switch.link("far", extra="switch_side = far")
    assert switch.once() == ""

    keys = "in_octets", "out_octets", "in_discards", "out_discards", "speed"
    read = {reading["link"]: [reading[key] for key in keys] for reading in switch.readings()}
    assert read.pop("far") == [2**60 + 1, 2**60, 4, 3, 100e9]
    assert list(read.values()) == [[2**60, 2**60 + 1, 3, 4, 100e9]] * 6


def test_secrets_as_people_save_them(switch):
    switch.link("windows", f"\ufeff; v2c\r\n\r\n  Community={COMMUNITY} \r\n")
    switch.link("comment", f'community = "{COMMUNITY}"  # checked')
    switch.link("vendor", v3("sha256", "aes128", user="SHA-256"))
    assert switch.once() == ""
    assert {reading["link"] for reading in switch.readings()} == {"windows", "comment", "vendor"}

    switch.link("ambiguous", f"community = {COMMUNITY}  # checked")
    assert "ambiguous.secrets:1: community may end in a comment" in switch.once(status=2)


@pytest.mark.parametrize("link, advice", [
    ({"secrets": "community = hush-wrong"}, "the community"),
    ({"secrets": v3(user="nobody")}, "does not know the user"),
    ({"secrets": v3(auth_password="hush-wrong")}, "check auth and auth_password"),
    ({"secrets": v3(privacy_password="hush-wrong")}, "privacy_password"),
    ({"interface": "Et49"}, "the nearest is 'Et"),
    ({"interface": "spare"}, "2 interfaces have the ifAlias"),
])
def test_a_refusal_says_what_to_check(switch, link, advice):
    switch.link(**link)
    assert advice in switch.once(status=1)
    assert switch.readings() == []


@pytest.mark.parametrize("link, complaint", [
    ({"secrets": "hush"}, "wan.secrets:1: expected KEY = VALUE"),
    ({"secrets": "\r\nhush=hush"}, "wan.secrets:2: expected KEY = VALUE"),
    ({"secrets": ""}, "give either community"),
    ({"secrets": v3(auth_password="hush")}, "8 to 255"),
    ({"secrets": v3(auth="hush")}, "auth must be one of"),
    ({"secrets": "user = a\nauth = SHA"}, "go together"),
    ({"address": "127.0.0.1:0"}, "HOST:PORT"),
    ({"extra": "switch_side = left"}, "neither near nor far"),
])
def test_wrong_settings_are_refused_without_quoting_secrets(tmp_path, link, complaint):
    switch = Switch(tmp_path)
    switch.link(**link)
    assert complaint in switch.once(status=2)


def test_dead_switches_delay_no_other(switch):
    with silent_address() as dead:
        switch.link("dead-v2c", address=dead)
        switch.link("dead-v3", v3(), address=dead)
        switch.link()
        with switch.polling() as poller:
            switch.await_readings(lambda readings: len(readings) >= 4)
            poller.wait_for("dead-v3: .* no answer .* ACL")
    readings = switch.readings()
    assert {reading["link"] for reading in readings} == {"wan"} and not resets(readings)
    # Behind a dead switch, every reading would be half a second late or more.
    late_s = sorted(datetime.fromisoformat(reading["time"]).timestamp() % 1 for reading in readings)
    assert late_s[len(late_s) // 2 - 1] < 0.4


def test_renumbering_clearing_and_restarts_are_marked(switch):
    switch.link(secrets=v3())
    with switch.polling():
        switch.await_readings(len)
        switch.set_ports(index=9)
        switch.await_readings(lambda readings: resets(readings) == 1)
        switch.set_ports(index=9, discontinuity=500)
        switch.await_readings(lambda readings: resets(readings) == 2)
        # A restart shows only if the uptime falls by more than the poller's slack of two seconds.
        count = len(switch.readings())
        switch.await_readings(lambda readings: len(readings) >= count + 3)
        switch.snmpd.stop()
        switch.start()
        switch.await_readings(lambda readings: resets(readings) == 3 and not readings[-1].get("reset"))
    assert {reading["in_octets"] for reading in switch.readings()} == {2**60}


@pytest.mark.root("runs the live lab")
@pytest.mark.parametrize("mirror_mbps", [None, 60])
def test_the_ledger_closes_against_the_routers_counters(tmp_path, mirror_mbps):
    with Lab(hosts_per_site=1) as lab:
        url = serve_web(lab.hosts["ny-1"], "svc-docs", lab.make_file("data", 25 * 10**6))
        if mirror_mbps:
            lab.limit_mirror("ny", mirror_mbps)
        poller = start_poller(lab, tmp_path)
        with metering(lab, tmp_path) as wire:
            await_reading(tmp_path)
            before = lab.routers["ny"].counters("wan")
            lab.hosts["chi-1"].run(*curl(url), user="quant1")
            lab.settle()
            await_reading(tmp_path)
        poller.finish()
        after = lab.routers["ny"].counters("wan")
        crossed = sum(after[key] - before[key] for key in ("rx_bytes", "tx_bytes"))
        lost = crossed - wire.bytes()
        switch = programs.decode("ledger", tmp_path, "--config", lab.config)["links"][0]["switch"]

    print(f"the router counted {crossed} and the mirror lost {lost}; the ledger says {switch}")
    assert switch["bytes"] == pytest.approx(crossed, rel=0.005)
    assert switch["unseen"] == pytest.approx(lost, abs=0.005 * crossed)
    assert lost > 0.05 * crossed if mirror_mbps else lost < 0.005 * crossed
