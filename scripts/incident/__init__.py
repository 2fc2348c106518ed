"""Five minutes of a saturated WAN link, as the files that a fleet would give, with the right answers.

    incident = write_incident(folder, seed=3)
    incident.owners["research7", "python3", incident.job, "client"]     # bytes, each counted once

story.py says what happens. Tests of other incidents pass their own transfers.
"""
from .files import Incident, write_incident
from .story import EPOCH, LENGTH_S, STALL, End, Phase, Transfer, replication_stall, timestamp

__all__ = [
    "EPOCH", "LENGTH_S", "STALL", "End", "Incident", "Phase", "Transfer", "replication_stall", "timestamp",
    "write_incident",
]
