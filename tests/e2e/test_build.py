"""The decoder must build on a machine that has neither DPDK nor libbpf."""
import json
import re
import subprocess

from support import programs


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def objects_of(build):
    return {entry["output"] for entry in json.loads((build / "compile_commands.json").read_text())}


def symbols(which, objects):
    return set(output("nm", "--extern-only", "--just-symbols", which, *objects).split())


def test_the_decoder_needs_neither_dpdk_nor_libbpf(tmp_path):
    """What the full build has compiled already is not compiled again."""
    output("meson", "setup", tmp_path, programs.ROOT, "-Ddpdk=disabled", "-Dagent=disabled", "-Dtests=disabled")
    assert not re.search(r"rte_|libbpf|-lbpf|include/dpdk", (tmp_path / "build.ninja").read_text())
    wanted, built = objects_of(tmp_path), objects_of(programs.BUILD)
    assert any(name.endswith("without_dpdk.c.o") for name in wanted)
    output("ninja", "-C", tmp_path, *(wanted - built))

    objects = [(programs.BUILD if name in built else tmp_path) / name for name in wanted]
    left_out = [programs.BUILD / name for name in built - wanted if not name.startswith("tests/")]
    lacking = symbols("--undefined-only", objects) - symbols("--defined-only", objects)
    assert not lacking & symbols("--defined-only", left_out)

    libraries = output("ldd", programs.find("probe-decode"))
    assert "libzstd" in libraries and not re.search(r"librte_|libbpf", libraries)
    # They are installed here, so the build would not have missed their headers.
    headers = output("ninja", "-C", programs.BUILD, "-t", "deps", *(wanted & built))
    assert "zstd.h" in headers and not re.search(r"/usr/include/\S*(rte_|bpf/)", headers)
