"""A scan of the lab's own server overruns the agent's tables, and costs no other user a record."""
import signal

import pytest

from support.agent_peers import SIZE
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")


@pytest.mark.parametrize("scan, count", [("scan", 2000), ("forking_scan", 100)])
def test_a_scan_leaves_room_in_the_kernels_tables(scene, scan, count):
    """The agent is stopped, so nothing is drained. Its tables hold 256 activities and 64 owners."""
    scene.interval = "1h"
    scene.serve("sink")
    with scene.agent("--table-size", 256) as agent:
        agent.process.send_signal(signal.SIGSTOP)
        try:
            scene.run(scan, count, user="quant2")
            scene.run("upload", user="quant1")
        finally:
            agent.process.send_signal(signal.SIGCONT)
        agent.stop()
        assert "found no room" in agent.log
    assert scene.payload("user") == {("quant1",): (SIZE, 0)}
