"""Switch counters as Grafana, Telegraf, InfluxDB and snmp_exporter write them."""
import json

import pytest
from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import CHI_LINK, NY_LINK, SITES, Scene

PORT = "switch = edge1\nswitch_interface = Et 1\n"
READINGS = [(EPOCH, 81234567890120, 8876543210987650), (EPOCH + 20, 81234567891163, 8876543210999991)]


def rows(header, *patterns, missed=""):
    """Each pattern for each reading in turn, and a poll that was missed."""
    lines = [pattern.format(t=t, i=i, o=o) for pattern in patterns for t, i, o in READINGS]
    return "\n".join([header, lines[0], missed.format(t=EPOCH + 10), *lines[1:], ""])


FLUX = ",result,table,_start,_time,_value,_field,_measurement,agent_host,ifName"
ONE_PORT = {
    "Grafana": rows('"Time","ifHCInOctets","ifHCOutOctets"', "{t}000,{i},{o}", missed="{t}000,,undefined"),
    "InfluxQL": rows("name,time,last_ifHCInOctets,ifInOctets,last_ifHCOutOctets", "interface,{t}000000000,{i},7,{o}"),
    "SQL": rows("time,if_hc_in_octets,If HC Out Octets", "{t},{i},{o}", missed="{t},\\N,No Such Instance here"),
    "older Grafana": rows("Series;Time;Value", "ifHCInOctets;{t};{i}", "ifHCOutOctets;{t};{o}"),
    "floats": "time,in_octets,out_octets\n1.77246e+09,8.123456789012e+13,8.87654321098765e+15\n"
    "1.77246001e+09,NaN,NaN\n1.77246002e+09,8.1234567891163e+13,8.876543210999991e+15\n",
    "JSON": "".join(
        json.dumps({"type": "counter", "link": "ny-wan", "time": t * 10**6, "in_octets": i, "out_octets": o}) + "\n"
        for t, i, o in [(EPOCH + 10, None, ""), *READINGS]
    ),
}
MANY_PORTS = {
    "Telegraf CSV": rows(
        "timestamp,measurement,tag_agent_host,tag_host,tag_ifName,field_ifHCInOctets,field_ifHCOutOctets",
        "{t},interface,edge2,poller,Et 1,1,2", "{t},interface,edge1:161,poller,Et 1,{i},{o}",
    ),
    "line protocol": rows(
        "cpu,host=poller usage_idle=99.5 1772460000000000000",
        r'interface,ifName=Et\ 1,source=edge1 ifDescr="a, b",ifHCInOctets={i}i,ifHCOutOctets={o}u {t}000000000',
        "interface,ifName=Et2,source=edge1 ifHCInOctets=1i,ifHCOutOctets=2i {t}000000000",
    ),
    "Telegraf JSON": rows(
        '{"fields":{"usage_idle":99.5},"name":"cpu","tags":{"host":"poller"},"timestamp":1772460000}',
        '{{"fields":{{"ifHCInOctets":{i},"ifHCOutOctets":{o}}},"tags":{{"ifName":"Et 1"}},"timestamp":{t}}}',
        '{{"metrics":[{{"fields":{{"ifHCInOctets":1,"ifHCOutOctets":2}},"tags":{{"ifName":"Et2"}},"timestamp":{t}}}]}}',
    ),
    "Prometheus": json.dumps({"status": "success", "data": {"resultType": "matrix", "result": [
        {"metric": {"__name__": name, "ifName": "Et 1", "instance": "edge1"},
         "values": [[reading[0], str(reading[column])] for reading in READINGS]}
        for column, name in enumerate(["ifHCInOctets", "ifHCOutOctets"], 1)
    ]}}),
    "Prometheus, polled": "".join(json.dumps({"status": "success", "data": {"resultType": "vector", "result": [
        {"metric": {"__name__": name, "ifName": "Et 1"}, "value": [reading[0], str(reading[column])]}
        for column, name in enumerate(["ifHCInOctets", "ifHCOutOctets"], 1)
    ]}}) + "\n" for reading in READINGS),
    "exposition": rows(
        '# TYPE ifHCInOctets counter\nup{instance="edge1"} 1 1772460000000',
        'ifHCInOctets{{ifAlias="a }}, b",ifName="Et 1",instance="edge1"}} {i} {t}000',
        'ifHCOutOctets{{ifName="Et 1",instance="edge1"}} {o} {t}000', 'ifHCOutOctets{{ifName="Et2"}} 5 {t}000',
    ),
    "InfluxQL JSON": json.dumps({"results": [{"statement_id": 0, "series": [
        {"name": "if", "tags": {"ifName": port}, "columns": ["time", "ifHCInOctets", "ifHCOutOctets"], "values": values}
        for port, values in [("Et2", [[EPOCH, 1, 2]]), ("Et 1", [*READINGS, [EPOCH + 30, None, None]])]
    ]}]}),
    "a script's": rows("time,interface,ifHCInOctets,ifHCOutOctets", "{t},Et2,1,2", "{t},Et 1,{i},{o}"),
    "InfluxQL by tag": rows("name,tags,time,ifHCInOctets,ifHCOutOctets", 'if,"ifName=Et 1,source=edge1",{t},{i},{o}'),
    "Flux": rows("#group,false,false\n" + FLUX, ",,0,0,{t},{i},ifHCInOctets,if,edge1,Et 1",
                 ",,1,0,{t},5,ifHCInOctets,if,edge1,Et2")
    + rows("\n" + FLUX, ",,2,0,{t},{o},ifHCOutOctets,if,edge1,Et 1", ",,3,0,{t},up,ifOperStatus,if,edge1,Et 1"),
    "Grafana joined by time": rows(
        'Time,"ifHCInOctets{ifName=""Et2""}","{__name__=""ifHCInOctets"", ifName=""Et 1"", instance=""edge1""}",'
        '"if.ifHCOutOctets {ifName: Et 1, source: edge1}"',
        "{t}000,5,{i},{o}",
    ),
    "Grafana series to rows": rows(
        "Time,Metric,Value", "{t},ifHCInOctets {{ifAlias: Et 1}},{i}", "{t},ifHCOutOctets {{ifAlias: Et 1}},{o}"
    ),
}


def save(scene, text):
    path = scene.new_path(".txt")
    path.write_text(text)
    return path


def read(scene, *inputs):
    times = {"2026-03-02T14:00:00Z": EPOCH, "2026-03-02T14:00:20Z": EPOCH + 20}
    return [(row["link"], times[row["time"]], row["in_octets"], row["out_octets"])
            for row in programs.dump(*inputs, *scene.config)]


@pytest.mark.parametrize("writer", ONE_PORT | MANY_PORTS)
def test_each_writer_gives_the_same_readings(tmp_path, writer):
    scene = Scene(tmp_path, SITES + (NY_LINK if writer in ONE_PORT else CHI_LINK + NY_LINK + PORT))
    assert read(scene, save(scene, (ONE_PORT | MANY_PORTS)[writer])) == [("ny-wan", *values) for values in READINGS]


def test_times_without_an_offset_need_a_zone(tmp_path):
    scene, text = Scene(tmp_path, SITES + NY_LINK), ONE_PORT["Grafana"]
    for seconds in 0, 10, 20:
        text = text.replace(f"{EPOCH + seconds}000", f"2026-03-02 09:00:{seconds:02}")
    path = save(scene, text)
    assert "--time-zone ZONE" in scene.run("dump", path, status=1).stderr
    assert read(scene, path, "--time-zone", "America/New_York") == [("ny-wan", *values) for values in READINGS]


def test_the_operand_names_the_link_and_a_far_switch_counts_the_other_way(tmp_path):
    scene = Scene(tmp_path, SITES + NY_LINK + CHI_LINK + "switch_side = far\n")
    path = save(scene, ONE_PORT["Grafana"])
    assert read(scene, f"chi-wan={path}") == [("chi-wan", t, o, i) for t, i, o in READINGS]
    assert scene.run("dump", path, status=1).stderr.count("LINK=FILE") == 1


@pytest.mark.parametrize("settings,text,message", [
    ("", MANY_PORTS["line protocol"], "both Et 1 of edge1 and Et2 of edge1 could be link ny-wan"),
    ("switch_interface = Et9", MANY_PORTS["Flux"], "no port in the file, such as Et 1 of edge1, is"),
    ("", "Time,rate(ifHCInOctets[5m]),rate(ifHCOutOctets[5m])\n1772460000,1,2\n", "the columns are rates"),
    ("", "time,ifHCInOctets,ifHCOutOctets\n1772460000,8.12346e+13,2\n", "'8.12346e+13' has lost digits"),
    ("", "time,ifHCInOctets,ifHCOutOctets\n1772460000,1,2\n1772460010,1", "line 3: the row has 2 cells"),
    ("", "time,ifHCInOctets,ifHCOutOctets\n1772460000,1,\n", "no time has running totals of octets both in and out"),
    ("", "when,received,sent\n1772460000,1,2\n", "need the columns time, in_octets and out_octets, or ifHCInOctets"),
], ids=["two ports", "no port", "rates", "rounded", "cut", "one way", "unknown"])
def test_what_cannot_be_counted_is_named(tmp_path, settings, text, message):
    scene = Scene(tmp_path, SITES + NY_LINK + settings)
    assert message in scene.run("dump", save(scene, text), status=1).stderr


def test_a_collector_finds_the_link_by_its_own_configuration(tmp_path):
    scene = Scene(tmp_path, SITES + CHI_LINK + NY_LINK + PORT)
    first, second = MANY_PORTS["line protocol"].splitlines()[1:4:2]
    with collector(tmp_path / "data", *scene.config) as running:
        running.post(save(scene, first))
        running.drop(save(scene, second))
        running.wait()
    assert read(scene, tmp_path / "data") == [("ny-wan", *values) for values in READINGS]
