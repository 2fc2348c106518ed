"""probe-decode serve: its API gives the command line's answers."""
from support.collector import collector
from support.scene import Scene, socket, stream


def test_an_upload_is_reported(tmp_path):
    scene = Scene(tmp_path)
    ends = "10.1.0.1:40000", "10.2.0.1:443"
    with collector(tmp_path / "data", *scene.config) as server:
        server.post(scene.spool(stream(0, 10, *ends, 50)), scene.records([socket(*ends, "quant1")]))
        server.wait()
        assert [(row["user"], row["bytes"]) for row in server.get("report", by="user")["rows"]] == [("quant1", 50000)]
