"""Rules for the whole suite: a test that needs root says why, and in CI nothing may be skipped."""
import os

import pytest

pytest.register_assert_rewrite("support")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("root"):
        reason = marker.args[0] if marker.args else marker.kwargs.get("reason")
        if not reason:
            pytest.fail('say why the test needs root: @pytest.mark.root("loads eBPF programs")')
        if os.geteuid() != 0:
            pytest.skip(f"needs root: {reason}")


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {reason}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())
