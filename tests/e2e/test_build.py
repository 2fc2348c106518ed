"""The decoder must build on a machine that has neither DPDK nor libbpf."""
import re
import subprocess

from support import programs


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_decoder_needs_neither_dpdk_nor_libbpf(tmp_path):
    options = ["-Ddpdk=disabled", "-Dagent=disabled", "-Dtests=disabled", "-Doptimization=0", "-Ddebug=false"]
    output("meson", "setup", tmp_path, programs.ROOT, *options)
    output("ninja", "-C", tmp_path)
    [decoder] = [path for path in tmp_path.rglob("probe-decode") if path.is_file()]

    assert "--by" in output(decoder, "report", "--help")
    libraries = output("ldd", decoder)
    assert "libzstd" in libraries and not re.search(r"librte_|libbpf", libraries)
    # They are installed here, so the build would not have missed their headers.
    headers = output("ninja", "-C", tmp_path, "-t", "deps")
    assert "zstd.h" in headers and not re.search(r"/usr/include/\S*(rte_|bpf/)", headers)
