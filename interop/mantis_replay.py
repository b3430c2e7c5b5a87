"""Replays a directory of a Mantis master's recorded responses, each against a new gateway."""

import argparse
import json
import sys
import tempfile
import traceback
from pathlib import Path

from gateway import Gateway
from mantis_expectations import CLUSTER_ID, EXPECTATIONS, Replay, build_idle_responses
from mantis_master import ReplayMaster
from support import Json


def replay_recording(name: str, recordings: dict[str, Json]) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        ReplayMaster(build_idle_responses(recordings)) as master,
        ReplayMaster(build_idle_responses(recordings)) as second_master,
    ):
        cluster = {
            "id": CLUSTER_ID,
            "kind": "mantis",
            "urls": [master.url, second_master.url],
            "capacity": "memory=64g, vcores=64",
            "poll_interval": "20ms",
        }
        gateway = Gateway(Path(directory), [cluster])
        try:
            gateway.start()
            gateway.wait_for_clusters()
            EXPECTATIONS[name](Replay(recordings[name], recordings, master, second_master, gateway))
        finally:
            gateway.kill()

        assert master.unexpected_requests + second_master.unexpected_requests == []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    paths = sorted(parser.parse_args().directory.glob("*.json"))
    recordings = {path.stem: json.loads(path.read_text()) for path in paths}

    if unmatched_names := recordings.keys() ^ EXPECTATIONS.keys():
        sys.exit(f"these names are missing a recording or an expectation: {', '.join(sorted(unmatched_names))}")

    failure_count = 0
    for name in recordings:
        try:
            replay_recording(name, recordings)
        except AssertionError:
            failure_count += 1
            print(f"FAILED {name}\n{traceback.format_exc()}")

    print(f"{len(recordings) - failure_count} of {len(recordings)} recordings passed")
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    main()
