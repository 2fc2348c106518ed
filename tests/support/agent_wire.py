"""The standard that the agent is held to: the report against tcpdump's count of the same frames."""
import re
import subprocess

import pytest


def tcpdump(capture, expression, flags="-nneqt"):
    """It reads standard input, since as root it would drop its right to open the file."""
    return subprocess.run(
        ["tcpdump", "-r", "-", flags, expression], input=capture.read_bytes(), capture_output=True, check=True
    ).stdout.decode()


def sum_lengths(listing):
    return sum(map(int, re.findall(r"^\S+ > .*?, length (\d+): ", listing, re.MULTILINE)))


def wire_bytes(capture, expression):
    return sum_lengths(tcpdump(capture, expression))


def assert_owners(reported, expected):
    """Both map owners to bytes. Each owner has 99.9% of theirs and no more than all, and nobody else has any.

    An owner is a tuple that starts with the user; those whose user is None are the unattributed.
    """
    assert min(expected.values()) > 0
    owned = {owner: size for owner, size in reported.items() if owner[0] is not None}
    assert owned == pytest.approx(expected, rel=0.001), reported
    assert all(owned[owner] <= size for owner, size in expected.items()), (reported, expected)
    assert sum(reported.values()) == sum(expected.values()), reported
