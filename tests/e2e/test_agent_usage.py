"""probe-agent's command line: all that ends before any eBPF is loaded."""
import pytest

from support import programs


def test_help_and_version():
    assert "--cgroup PATH" in programs.run("probe-agent", "--help").stdout
    assert programs.run("probe-agent", "--version").stdout.startswith("probe-agent ")


@pytest.mark.parametrize("options, complaint", [
    (["--interval", "7s"], "--interval"),
    (["--table-size", "1"], "--table-size"),
    (["--host", ""], "--host"),
    (["--cgruop", "x"], "--cgroup"),
])
def test_wrong_usage(options, complaint, tmp_path):
    done = programs.run("probe-agent", "--out", tmp_path, "--cgroup", tmp_path, *options, status=2)
    assert complaint in done.stderr


def test_out_is_required(tmp_path):
    assert "--out" in programs.run("probe-agent", "--cgroup", tmp_path, status=2).stderr


@pytest.mark.parametrize("name, complaint", [(".", "is not a cgroup v2 folder"), ("missing", "No such file")])
def test_a_wrong_cgroup_says_where_to_look(name, complaint, tmp_path):
    done = programs.run("probe-agent", "--out", tmp_path, "--cgroup", tmp_path / name, status=1)
    assert complaint in done.stderr and "findmnt -t cgroup2" in done.stderr


@pytest.mark.parametrize("text", [None, "[site ny]\nprefixes = 10.1.0.0/99\n"], ids=["missing", "wrong"])
def test_a_bad_configuration_is_wrong_usage(text, tmp_path):
    config = tmp_path / "wanprobe.conf"
    if text:
        config.write_text(text)
    done = programs.run("probe-agent", "--out", tmp_path, "--cgroup", tmp_path, "--config", config, status=2)
    assert str(config) in done.stderr
