"""Owners that hide: behind MPTCP, in containers, pods and Slurm's opaque ids, and behind real proxies."""
import base64
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import ACCOUNTS, Lab, serve_web
from support import agent_peers, programs
from support.agent_peers import SIZE
from support.agent_scene import scene  # noqa: F401 (a fixture)
from support.containers import busybox_root, run_privately, upload_command

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")
QUANT1, QUANT2 = ACCOUNTS["quant1"], ACCOUNTS["quant2"]
POD = "0b5f1c2e-7a41-4d3b-9c58-6e2f8a1d4b70"


@pytest.fixture(scope="module")
def lab():
    with Lab(mbps=1000) as running:
        Path(shutil.copy(agent_peers.__file__, running.folder)).chmod(0o644)
        with running.config.open("a") as config:
            config.write("[service proxy]\nusers = svc-replica\n[team ml]\nnamespaces = training\n")
        yield running


@pytest.mark.parametrize("client", ["download", "mptcp:download"])
@pytest.mark.parametrize("listens_first", [False, True], ids=["new", "older"])
def test_an_mptcp_listener_has_its_user(scene, client, listens_first):
    if listens_first:
        scene.serve("mptcp:source", cgroup="docs.service")
    with scene.agent(host=scene.server), scene.captured():
        if not listens_first:
            scene.serve("mptcp:source", cgroup="docs.service")
        scene.run(client)
    assert SIZE <= scene.payload("user", "role")["svc-docs", "server"][0] < 2 * SIZE  # MPTCP may repeat payload
    assert {(record["user"], record["job"]) for record in scene.records()} == {("svc-docs", "systemd:docs.service")}
    scene.assert_all_goes_to(user="svc-docs", script="agent_peers.py")


def test_an_mptcp_socket_is_its_senders(scene):
    scene.serve("mptcp:forking_source", QUANT2, user=None)
    scene.interval = "1h"
    with scene.agent(host=scene.server), scene.captured():
        scene.run("mptcp:download")
    scene.assert_all_goes_to(user="quant2")


def test_an_mptcp_socket_is_its_readers(scene):
    """What arrives before the first read is still the connector's."""
    scene.client = scene.lab.hosts["chi-2"]
    scene.client.shell("echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_rmem")
    scene.serve("mptcp:source")
    with scene.agent():
        scene.run("mptcp:inherited", "recv", QUANT1)
    received = {user: moved[1] for (user,), moved in scene.payload("user").items()}
    assert sum(received.values()) >= SIZE and received["quant1"] > SIZE / 2


def test_every_subflow_has_the_user(scene):
    scene.client = scene.lab.hosts["chi-2"]
    scene.server.shell("ip mptcp limits set subflows 2")
    scene.client.shell("""
        ip address add 10.2.0.102/32 dev eth0
        ip mptcp limits set subflows 2
        ip mptcp endpoint add 10.2.0.102 subflow
    """)
    scene.serve("mptcp:sink")
    with scene.agent(), scene.agent(host=scene.server), scene.captured():
        client = scene.start("mptcp:older", "send", user="quant1", stdin=subprocess.PIPE)
        client.wait_while_running(
            lambda: scene.server.run("ss", "-Htn", "state", "established", "dst", "10.2.0.102"), "a second subflow")
        client.process.stdin.close()
        client.wait()
    scene.client.shell("ip mptcp endpoint flush")
    assert scene.wire(f"port {scene.port} and host 10.2.0.102") > 0
    assert scene.payload("user")["quant1",][0] >= SIZE + 777
    scene.assert_all_goes_to(user="quant1", peer_user="svc-docs")


def test_a_pod_has_its_names_and_its_namespaces_team(scene):
    """The kubelet's folder is gone before the records are written."""
    logs = scene.lab.folder / "pods"
    for name in f"training_bert-0_{POD}", "lost+found", "a_b_c_d":
        (logs / name).mkdir(parents=True)
    scene.serve("sink")
    with scene.agent("--pod-logs", logs), scene.captured():
        (logs / f"training_bert-0_{POD}").rmdir()
        scene.run("upload", user="quant1", cgroup=f"kubepods/burstable/pod{POD}/{'c' * 64}")
    scene.assert_all_goes_to(job=f"k8s:{POD}", namespace="training", pod="bert-0", team="ml")


def test_slurms_opaque_id_gets_the_number_in_its_step_daemons_title(scene):
    step = "system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_batch"
    daemon = scene.client.start("bash", "-c", "exec -a 'slurmstepd: [88123.batch]' cat", cgroup=f"{step}/slurm",
                                stdin=subprocess.PIPE)
    daemon.wait_while_running(lambda: Path(f"/proc/{daemon.pid}/cmdline").read_text().startswith("slurm"), "start")
    scene.serve("sink")
    with scene.agent(), scene.captured():
        scene.run("upload", user="quant1", cgroup=f"{step}/user/task_0")
    scene.assert_all_goes_to(job="slurm:88123")


def test_a_container_of_real_podman(scene):
    scene.serve("sink")
    with scene.agent(), scene.captured():
        container = run_privately(scene.client, f"""
            podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none --runtime runc \\
                run --rm --network host --pids-limit -1 --ulimit nofile=1024 --ulimit nproc=1024 \\
                --cidfile /run/id --user {QUANT1} \\
                --rootfs {busybox_root(scene.lab.folder / "root")} {upload_command(scene)}
            cat /run/id
        """)
    scene.assert_all_goes_to(user="quant1", program="busybox", job=f"podman:{container[:12]}")


def manuals_settings(language, log):
    text = (programs.ROOT / "docs/hosts.md").read_text()
    return re.sub(r"/var/log/\w+/usage.jsonl", str(log), re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1])


def start_squid(scene, folder, log):
    (folder / "squid.conf").write_text(f"""
        http_port {scene.port + 1}
        visible_hostname proxy
        pid_filename none
        pinger_enable off
        netdb_filename none
        dns_nameservers 127.0.0.1
        shutdown_lifetime 0 seconds
        cache_log {folder}/cache.log
        maximum_object_size_in_memory 8 MB
        refresh_pattern . 60 100% 60
        auth_param basic program /usr/lib/squid/basic_fake_auth
        acl has_password req_header Proxy-Authorization .
        acl named proxy_auth REQUIRED
        http_access allow has_password named
        http_access allow all
        {manuals_settings("squid", log)}""")
    return "squid", "-N", "-n", f"wanprobe{scene.client.pid}", "-f", folder / "squid.conf"


def start_nginx(scene, folder, log):
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; events {{}}
        http {{
            {temporary} proxy_cache_path cache keys_zone=cache:1m;
            {manuals_settings("nginx", log)}
            server {{
                listen {scene.port + 1};
                location / {{ proxy_pass http://$http_host; proxy_cache cache; proxy_cache_valid 200 1h; }}
            }}
        }}""")
    return "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"


@pytest.mark.parametrize("start", [start_squid, start_nginx], ids=["squid", "nginx"])
def test_a_real_proxy_passes_its_bytes_on(scene, start):
    folder, neighbour = scene.client.home("svc-replica"), scene.lab.hosts["chi-2"]
    log = folder / f"usage-{scene.port}.jsonl"
    small, large = (scene.lab.make_file(f"{scene.port}-{size}", size * SIZE) for size in (1, 3))
    site = serve_web(scene.server, "svc-docs", small, scene.port).removesuffix(small.name)
    password = base64.b64encode(b"quant2:x").decode()
    scene.interval = "1h"
    with scene.agent("--usage", log), scene.captured():
        proxy = scene.client.serve(scene.port + 1, *start(scene, folder, log), user="svc-replica")
        curl = "curl", "-so/dev/null", "-x", f"{scene.client.ipv4}:{scene.port + 1}"
        signed_in = f"-HProxy-Authorization: Basic {password}", *["-uquant2:x"] * (start is start_nginx)
        tunnel = ["--proxytunnel", "-Uquant2:x"] if start is start_squid else signed_in
        neighbour.run(*curl, *tunnel, site + large.name)
        for _ in "miss", "hit":
            neighbour.run(*curl, site + small.name)
        neighbour.run(*curl, f"http://{scene.server.ipv4}:{scene.port + 2}/refused")
        proxy.wait_while_running(lambda: log.read_text().count("\n") >= 4, "log")
        proxy.stop()
    programs.run("probe-decode", "check", log)
    reported = scene.report("user,service")
    total = sum(reported.values())
    assert total == scene.wire() < 4.5 * SIZE
    assert reported["quant2", "proxy"] / total == pytest.approx(0.75, abs=0.01)
    assert reported[neighbour.ipv4, "proxy"] / total == pytest.approx(0.25, abs=0.01)
