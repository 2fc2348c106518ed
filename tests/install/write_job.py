"""Writes an incident's files into a folder for main_job.sh, with each user's true bytes in users.csv."""
import sys
from collections import Counter
from pathlib import Path

from incident import write_incident

folder = Path(sys.argv[1])
folder.mkdir()
users = Counter()
for (user, *_), size in write_incident(folder).owners.items():
    users[user or ""] += size
(folder / "users.csv").write_text("".join(f"{user},{size}\n" for user, size in users.items()))
