"""A collector that holds the generated incident, for the tests of the console and of its routes."""
import contextlib

from incident import write_incident
from support import programs
from support.collector import collector


@contextlib.contextmanager
def collected_incident(folder):
    """Yields the collector, the incident, and the same data as arguments for the command line."""
    incident, spool = write_incident(folder), folder / "spool"
    config = ["--config", incident.config]
    for link, capture in incident.captures.items():
        programs.run("probe-capture", "--read", capture, "--link", link, "--out", spool, *config)
    inputs = [spool, incident.sockets, incident.usage, incident.counters]
    with collector(folder / "data", *config) as running:
        for path in inputs:
            running.drop(path)
        running.wait()
        yield running, incident, [*inputs, *config]
