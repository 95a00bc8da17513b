"""A simulated folder that was copied into itself."""

import json

import pytest

from bfclkit.suites.bfcl.simulators.instances import create_simulators
from bfclkit.suites.bfcl.simulators.toolbox import Toolbox
from bfclkit.testing import call_message
from tests.support import run, sample

LOOP = ("cp", {"source": "document", "destination": "document"})


def unguarded(calls):
    simulator = create_simulators(sample("multi_turn_base_0"))["GorillaFileSystem"]
    for name, arguments in calls:
        try:
            result = getattr(simulator, name)(**arguments)
            yield json.dumps(result) if result is not None else "None"
        except Exception as error:
            yield f"Error during execution: {error}"


def test_the_model_is_told_what_the_simulator_says(serve):
    calls = [("mkdir", {"dir_name": "other"}), LOOP, ("find", {}), ("du", {})]
    calls += [("find", {"path": path}) for path in ("other", "absent", 5)]
    calls += [("cp", {"source": "document", "destination": "twin"})]
    calls += [("cd", {"folder": "other"}), ("du", {})]
    server = serve(lambda r: call_message(*calls) if len(r["messages"]) == 1 else "Done.")
    run(server, "multi_turn_base", 1, first=True)
    told = [m["content"] for m in server.requests[1]["messages"] if m["role"] == "tool"]
    # How Python ends this message depends on the depth of the caller's stack.
    ours, theirs = ([t.partition(" exceeded")[0] for t in ts] for ts in (told, unguarded(calls)))
    assert ours == theirs
    assert sum("maximum recursion depth" in text for text in told) == 2


@pytest.mark.parametrize("names", [["a" * 5000], [f"f{n}" for n in range(500)]])
def test_a_loop_that_is_costly_to_walk_is_still_refused(names):
    toolbox = Toolbox(create_simulators(sample("multi_turn_base_0")))
    folder = names[0]
    toolbox.run(f"mkdir(dir_name='{folder}')")
    toolbox.run(f"cd(folder='{folder}')")
    for name in names[1:]:
        toolbox.run(f"touch(file_name='{name}')")
    toolbox.run("cd(folder='..')")
    assert "copied" in toolbox.run(f"cp(source='{folder}', destination='{folder}')")
    assert "not run" in toolbox.run("find()")


def test_a_loop_is_kept_from_the_official_scorer():
    toolbox = Toolbox(create_simulators(sample("multi_turn_base_0")))
    toolbox.run("cp(source='document', destination='document')")
    assert ("recursion" in toolbox.run("du()"), toolbox.refused) == (True, True)
