"""Text as people and Windows save it gives the clean file's answer, or a message that names the cause."""
import json
import re
from datetime import datetime, timedelta, timezone

import pytest
from support import programs
from support.packets import EPOCH
from support.scene import Scene, codes, socket, stream

CONFIG = """[site ny]
prefixes = 10.1.0.0/16, fd00:1::/32
[site chi]
prefixes = 10.2.0.0/16, fd00:2::/32
[link ny-wan]
site = ny
speed = 100G
[service replicator]
users = svc-replica
[team research]
users = quant1, quant2
"""
V4, V6 = ("10.1.0.1:40000", "10.2.0.1:873"), ("[fd00:1::a]:40000", "[fd00:2::b]:873")
RECORDS = [
    socket(*V6, "quant1", 0, 10),
    socket(*V6, "quant3", 10, 20),
    socket(*V4, "svc-replica", 0, 20, sent=1000),
    {"type": "usage", "service": "replicator", "start": EPOCH, "end": EPOCH + 20, "src_site": "ny", "dst_site": "chi",
     "user": "quant2", "bytes": 750},
    {"type": "counter", "link": "ny-wan", "time": EPOCH, "in_octets": 0, "out_octets": 1234567890123},
    {"type": "counter", "link": "ny-wan", "time": EPOCH + 20, "in_octets": 0, "out_octets": 1234567940280},
]
OWNERS = {
    ("quant1", "research", "ny"): 10000, ("quant3", None, "ny"): 10000,
    ("quant2", "research", "ny"): 15000, ("svc-replica", None, "ny"): 5000,
}
UNSEEN = 50157 - 40 * 1004
COUNTERS = f"time,link,in_octets,out_octets\n{EPOCH},ny-wan,0,1234567890123\n{EPOCH + 20},ny-wan,0,1234567940280\n"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


LINES = lines(RECORDS)


@pytest.fixture(scope="module")
def spool(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("day"), CONFIG).spool(stream(0, 20, *V4, 20) + stream(0, 20, *V6, 20))


def save(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def check_answers(spool, folder, config=CONFIG, records=LINES):
    inputs = spool, save(folder, "records", records), "--config", save(folder, "config", config)
    assert programs.bytes_by("user,team,src_site", *inputs) == OWNERS
    assert programs.decode("ledger", *inputs)["links"][0]["switch"]["unseen"] == UNSEEN


WAYS_TO_SAVE = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CR, no last end": lambda text: text.replace("\n", "\r").rstrip(),
    "blank lines and comments": lambda text: "# saved\n\n" + text.replace("\n", "  \n \t\n# é {\n"),
    "a very long comment": lambda text: text.replace("\n", "\n#" + "x" * 1100000 + "\n", 1),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_ways_to_save_the_configuration_and_records(spool, tmp_path, way):
    check_answers(spool, tmp_path, WAYS_TO_SAVE[way](CONFIG), WAYS_TO_SAVE[way](LINES))


def with_times(pattern, hours=0):
    zone = timezone(timedelta(hours=hours))
    return re.sub(r"17724600\d\d", lambda at: f'"{datetime.fromtimestamp(int(at[0]), zone):{pattern}}"', LINES)


WAYS_TO_WRITE_RECORDS = {
    "an array": json.dumps(RECORDS),
    "pretty": json.dumps(RECORDS, indent=2),
    "unsorted and repeated": lines(RECORDS[::-1] + RECORDS),
    "letter case": re.sub(r'"\w+":|"(socket|usage|counter|tcp)"', lambda word: word[0].upper(), LINES),
    "spaces around values": re.sub(r': "([^"]*)"', r': " \1 "', LINES),
    "a very long line": lines([{"note": "x" * 1100000, **RECORDS[0]}, *RECORDS[1:]]),
    "IPv6 in full": LINES.replace("fd00:1::a", "FD00:0001:0:0:0:0:0:000A").replace("fd00:2::b", "fd00:2::0.0.0.11%e0"),
    "IPv4 mapped": LINES.replace("10.1.0.1:", "[::ffff:10.1.0.1]:"),
    "RFC 3339": with_times("%FT%T.000-05:00", -5),
    "SQL": with_times("%F %T %z", 5.5),
    "date": with_times("%a %b %e %I:%M:%S %p UTC %Y"),
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE_RECORDS)
def test_ways_to_write_records(spool, tmp_path, way):
    assert WAYS_TO_WRITE_RECORDS[way] != LINES
    check_answers(spool, tmp_path, records=WAYS_TO_WRITE_RECORDS[way])


WAYS_TO_WRITE_THE_CONFIGURATION = {
    "letter case": re.sub(r"^\[?\w+|= ny|fd00", lambda word: word[0].upper(), CONFIG, flags=re.M),
    "quotes": re.sub(r"= (.*)", r'= "\1"  ; checked', CONFIG),
    "a very long line": CONFIG.replace("10.1.0.0/16", ", ".join(f"10.1.{n >> 8}.{n & 255}" for n in range(9000))),
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE_THE_CONFIGURATION)
def test_ways_to_write_the_configuration(spool, tmp_path, way):
    check_answers(spool, tmp_path, config=WAYS_TO_WRITE_THE_CONFIGURATION[way])


def test_spellings_of_a_speed(tmp_path):
    speeds = "100G", "100g", "100 Gbit/s", "100Gbps", "100 Gb/s", "100GbE", "100000M", "0.1T", "100000000000"
    config = save(tmp_path, "config", "".join(f"[link {n}]\nspeed = {speed}\n" for n, speed in enumerate(speeds)))
    links = programs.decode("check", "--config", config)["config"]["links"]
    assert [link["speed"] for link in links] == [100_000_000_000] * len(speeds)


@pytest.mark.parametrize("text", [
    "\ufeffEdge counters;;;\r\n;;;\r\n" + COUNTERS.title().replace("Ny-Wan", "ny-wan").replace(",", ";"),
    COUNTERS.replace("1234567890123", '"1,234,567,890,123.00"').replace("\n", "\r\n").encode("utf-16"),
    COUNTERS.replace("1234567890123", "1.234567890123E+12").replace("1234567940280", "1.23456794028E+12"),
], ids=["titled", "thousands", "exponents"])
def test_counters_from_a_spreadsheet(tmp_path, text):
    read = programs.dump(save(tmp_path, "counters", text))
    assert [(row["link"], row["time"], row["out_octets"]) for row in read] == [
        ("ny-wan", "2026-03-02T14:00:00Z", 1234567890123), ("ny-wan", "2026-03-02T14:00:20Z", 1234567940280),
    ]


@pytest.mark.parametrize("old, new, message", [
    ("speed", "sped", "config:7: unknown key 'sped'; [link] takes site, speed"),
    ("10.2.0.0/16", "FD00:0001::/32", "config:4: prefixes: fd00:1::/32 is already in [site ny], on line 2"),
    ("100G", "100 GB/s", "config:7: speed: '100 GB/s' may mean bytes or bits"),
    ("quant1", '"quant1', "config:11: users: a quote is not closed"),
])
def test_mistakes_in_the_configuration(spool, tmp_path, old, new, message):
    config = save(tmp_path, "config", CONFIG.replace(old, new))
    assert message in programs.run("probe-decode", spool, "--config", config, status=2).stderr


@pytest.mark.parametrize("text, message", [
    (LINES.replace('"user"', '"usr"', 1), 'line 1: a socket record needs "user" or "uid"'),
    (LINES.replace('"bytes"', '"byts"'), 'line 4: a usage record needs "bytes"'),
    (with_times("%F %T"), "line 1: start: '2026-03-02 14:00:00' does not end in an offset"),
    (LINES.replace("[fd00:1::a]", "fd00:1::a"), "line 1: local: 'fd00:1::a:40000' is not an address and port"),
    (COUNTERS.replace("1234567890123", "1.23457E+12"), "line 2: out_octets: '1.23457E+12' has lost digits"),
], ids=["no user", "no bytes", "no offset", "no brackets", "rounded"])
def test_mistakes_in_records(tmp_path, text, message):
    assert message in programs.run("probe-decode", "dump", save(tmp_path, "records", text), status=1).stderr


def test_option_values(spool):
    def rows(*options):
        return programs.decode(spool, *options)["rows"]

    for since in "2026-03-02 09:00:10 -0500", "Mon Mar  2 14:00:10 UTC 2026", f"@{EPOCH + 10}":
        assert rows("--since", since, "--by", "Src-Site direction,", "--where", "SRC == FD00:1:0::A") == [
            {"src_site": "ny", "direction": "out", "bytes": 10000, "packets": 10, "error": 0}
        ]
    assert rows("--since", "15m") == [] and rows("--until", "15m")[0]["bytes"] == 40000
    assert "may be a date" in programs.run("probe-decode", spool, "--until", "20260302", status=2).stderr
    assert "repeat it" in programs.run("probe-decode", spool, "--where", "user=quant1,quant2").stdout
    assert "--threshold" in programs.run("probe-decode", "help", "why").stdout


def test_a_misspelt_name_does_not_pass_in_silence(spool, tmp_path):
    config = "--config", save(tmp_path, "config", CONFIG)
    assert codes(programs.decode(spool, *config, "--where", "src_site=external", "--where", "team=research")) == []
    assert programs.decode(spool, *config, "--where", "src_site=NY")["warnings"] == [
        {"code": "unknown-name", "message": "src_site=NY is not in the configuration, which has external, ny, chi"}
    ]
    counters = save(tmp_path, "counters", COUNTERS.replace("ny-wan", "ny_wan"))
    assert "counters of link ny_wan are not compared" in programs.run("probe-decode", "ledger", spool, counters).stderr
