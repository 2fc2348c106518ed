"""The simulator's judge must notice a wrong answer, or its passing scenes would show nothing."""
import itertools

import pytest
from support import programs
from support.simulator.draw import draw
from support.simulator.judge import Verdict
from support.simulator.sources import write


def plain_incident():
    """The first scene with an incident, and with no fault or anything else that needs a tolerance."""
    scenes = map(draw, itertools.count(1))
    return next(scene for scene in scenes if scene.incident and not scene.faults and not scene.harmless)


def test_each_kind_of_wrong_answer_is_noticed(tmp_path, monkeypatch):
    scene, decode = plain_incident(), programs.decode
    assert not Verdict(scene, tmp_path / "true").failures

    def spoil(command, *arguments):
        answer = decode(command, *arguments)
        if command == "report":
            answer["rows"][0]["bytes"] = int(answer["rows"][0]["bytes"] * 0.99)
        elif command == "ledger":
            answer["warnings"].append({"code": "lossy-mirror", "message": "link ny-a"})
        elif command == "why":
            (episode,) = answer["episodes"]
            episode["cause"]["user"] = "bystander"
            answer["episodes"].append(episode | {"start": "2026-03-02T14:00:00Z", "end": "2026-03-02T14:00:30Z"})
        return answer

    monkeypatch.setattr(programs, "decode", spoil)
    assert set(dict(Verdict(scene, tmp_path / "spoilt").failures)) == {
        "wrong though a sound probe saw it", "warning when healthy", "why: wrong cause", "false episode",
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_a_seed_always_gives_the_same_files(tmp_path, seed):
    spools = [write(draw(seed), tmp_path / name)[0] for name in "ab"]
    first, second = ({path.name: path.read_bytes() for path in spool.iterdir()} for spool in spools)
    assert first and first == second
