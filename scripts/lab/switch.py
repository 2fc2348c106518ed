"""Net-SNMP's agent as a switch's, and the poller that reads it."""
import secrets
from pathlib import Path

from .meters import start_daemon
from .network import SITES, Lab
from .node import Node
from .process import Process, wait_until

# nsCacheTimeout of ifTable, in seconds. Left alone, snmpd's counters are up to 3 s old.
IF_TABLE_CACHE = ".1.3.6.1.4.1.8072.1.5.3.1.2.1.3.6.1.2.1.2.2"


def snmpd_command(folder: Path, config: str, address: str) -> list[object]:
    """An snmpd that reads no configuration but this, and keeps its state in the folder."""
    folder.mkdir(exist_ok=True)
    (folder / "test.conf").write_text(f"[snmp] persistentDir {folder}/state\n[snmp] mibs :\n{config}\n")
    return ["/usr/sbin/snmpd", "-f", "-Lo", "-r", "-C", "-c", folder / "test.conf", "-I", "-smux", address]


def start_snmpd(lab: Lab, router: Node, address: str, password: str) -> Process:
    config = f"createUser wanprobe SHA-256 {password} AES {password}\nrwuser wanprobe priv"
    snmpd = router.serve(161, *snmpd_command(lab.folder / f"snmpd-{router.name}", config, f"udp:{address}:161"))
    router.run(
        "snmpset", "-v3", "-l", "authPriv", "-u", "wanprobe", "-a", "SHA-256", "-A", password, "-x", "AES",
        "-X", password, address, IF_TABLE_CACHE, "i", 0,
        env={"MIBS": "", "SNMPCONFPATH": str(lab.folder), "SNMP_PERSISTENT_DIR": str(lab.folder / "snmpset")},
    )
    return snmpd


def start_switch(lab: Lab, site: str = "ny") -> None:
    """Makes a site's router answer SNMP v3, as the lab's configuration says it does."""
    password = secrets.token_hex(12)
    lab.secrets.touch(0o600)
    lab.secrets.write_text(
        f"user = wanprobe\nauth = SHA-256\nauth_password = {password}\nprivacy = AES\nprivacy_password = {password}\n"
    )
    start_snmpd(lab, lab.routers[site], f"10.{SITES[site]}.255.254", password)


def start_poller(lab: Lab, spool: Path) -> Process:
    """Starts snmpd on New York's router, and polls it from that site's first host. End it with finish()."""
    start_switch(lab, "ny")
    return start_daemon(
        lab.hosts["ny-1"], "probe-decode", "poll", "--config", lab.config, "--link", "ny-wan",
        "--out", spool.resolve(), "--interval", "1s",
    )


def await_reading(spool: Path) -> None:
    """Waits until the poller has written a reading that is later than now. Its next file may hold an earlier one."""
    earlier = set(spool.glob("counters-*"))
    later: set[Path] = set()

    def is_written() -> bool:
        later.update(set(spool.glob("counters-*")) - earlier)  # a shipper may take them away
        return len(later) >= 2

    wait_until(is_written, "the poller's next reading")
