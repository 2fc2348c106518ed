"""What the report says where the agent was absent, late, dead or overrun, from its real heartbeats."""
import collections
import signal
import time

import pytest

from lab import start_probe
from support import programs
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)
from support.agent_wire import assert_owners

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")


def test_a_host_without_an_agent(scene):
    scene.serve("sink")
    with scene.agent(), scene.captured():
        scene.run("upload", host=scene.lab.hosts["chi-2"], user="quant1")
    assert scene.report("user,reason,host") == {(None, "no-agent", None): scene.wire()}


def test_a_socket_that_a_running_agent_does_not_see(scene):
    """The server has an agent and knows its side, but does not pay for a client that has one."""
    scene.serve("sink")
    (scene.client.cgroup / "watched").mkdir(exist_ok=True)
    with scene.agent("--cgroup", scene.client.cgroup / "watched"), scene.agent(host=scene.server), scene.captured():
        scene.run("upload", user="quant1")
    assert scene.report("user,reason,host,peer_user") == {(None, "no-socket", "chi-1", "svc-docs"): scene.wire()}


def test_records_that_are_late_are_pending_until_they_come(scene):
    scene.serve("sink")
    with scene.agent() as agent:
        scene.await_batches()
        agent.process.send_signal(signal.SIGSTOP)
        with scene.captured():
            scene.run("upload", user="quant1")
        assert scene.report("user,reason,host") == {(None, "pending", "chi-1"): scene.wire()}
        agent.process.send_signal(signal.SIGCONT)
    scene.assert_all_goes_to(user="quant1")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_restart_leaves_a_gap_and_no_wrong_owner(scene, ending):
    scene.serve("source")
    with scene.captured():
        with scene.agent(status=None) as agent:
            scene.run("download", 30001, user="quant1")
            scene.await_batches()
            agent.stop(ending)
        scene.run("download", 30002, user="quant2")
        scene.lab.settle(0.1)
        with scene.agent():
            scene.run("download", 30003, user="quant3")
            scene.lab.settle(0.1)
    assert scene.report("user,reason,host") == {
        ("quant1", None, "chi-1"): scene.wire("port 30001"),
        (None, "agent-gap", "chi-1"): scene.wire("port 30002"),
        ("quant3", None, "chi-1"): scene.wire("port 30003"),
    }


def test_a_tuple_reused_while_the_agent_is_down_is_not_the_last_users(scene):
    """The first user's record is just beyond the clock-skew tolerance of the second's connection."""
    scene.serve("source")
    with scene.agent():
        scene.run("download", 30004, user="quant1")
    tolerated_until = scene.written_until() + 2
    programs.wait_until(lambda: time.time() > tolerated_until + 0.2, "the tolerance and one more interval to end")
    with scene.captured():
        scene.run("download", 30004, user="quant2")
    assert scene.report("user,reason") == {(None, "agent-gap"): scene.wire()}


def test_what_a_full_table_loses_is_an_agent_gap(scene):
    scene.serve("sink")
    with scene.agent("--table-size", 16) as agent, scene.captured():
        scene.run("churn", 500, user="quant1")
        agent.wait_for("raise --table-size")
    reported = scene.report("user,reason")
    assert set(reported) == {("quant1", None), (None, "agent-gap")}
    assert sum(reported.values()) == scene.wire()


def test_100000_short_connections_are_all_seen(scene):
    """The probe meters these: tcpdump cannot keep up. The router's counters are the second opinion."""
    count, router = 100_000, scene.lab.routers["ny"]
    scene.interval = "10s"
    for port in range(scene.port, scene.port + 5):
        scene.server.serve(port, *scene.peers, "sink", port, user="svc-docs")
    with scene.agent():
        probe = start_probe(scene.lab, scene.spool, "--sample", 1, dpdk=False)
        before = router.counters("wan")
        scene.run("churn", count, user="quant1", timeout=600)
        scene.lab.settle()
        after = router.counters("wan")
        probe.finish()
    sent = collections.Counter()
    for record in programs.dump(scene.spool, type="socket"):
        sent[record["user"], record["local"], record["remote"]] += record["sent"]
    assert collections.Counter((key[0], size) for key, size in sent.items()) == {("quant1", 1): count}
    reported = programs.bytes_by("user", scene.spool, "--config", scene.lab.config)
    assert_owners(reported, {("quant1",): sum(after[way] - before[way] for way in ("rx_bytes", "tx_bytes"))})
