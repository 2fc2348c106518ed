"""Compares two answers in JSON, and says where they differ."""
import math


def differences(found, expected, place=""):
    """Each place at which `found` lacks a key or a value of `expected`. It may have more keys.

    Sums of floats depend on their order. Warnings are compared by code, as their messages name files.
    A sentence may go on with a further clause.
    """
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            if key not in found:
                yield f"{place}.{key} is missing"
            elif key == "warnings":
                codes = [" ".join(sorted({each["code"] for each in warnings})) for warnings in (found[key], value)]
                if codes[0] != codes[1]:
                    yield f"{place}.warnings are {found[key]}, not {value}"
            else:
                yield from differences(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(expected, float) and isinstance(found, (int, float)):
        if not math.isclose(found, expected, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{place} is {found}, not {expected}"
    elif ".sentences[" in place and found.startswith(expected.removesuffix(".") + "; "):
        return
    elif found != expected:
        yield f"{place} is {found!r:.400}, not {expected!r:.400}"


def assert_none(found_differences):
    lines = list(found_differences)
    assert not lines, "\n".join([f"{len(lines)} differences:", *lines[:25]])
