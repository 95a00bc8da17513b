"""What audits share with BFCL runs: dry runs, prices and sweeps. And their folders."""

import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bfclkit import Endpoint, InputError, audit, sweep
from bfclkit._util.current_folder import threads_can_have_their_own
from bfclkit.testing import text_message
from tests.agents.replies import completion
from tests.suites.audit.support import case, expect, flags, follows, model
from tests.support import cli, dead_url

CASES = [case(expect("look"), test_id=f"T{number}") for number in range(8)]
LOOKS = follows({"Do it": [("look", {}), "Done."]})
TOOLS = {"look": lambda: "Seen"}


def test_a_dry_run_asks_and_stores_nothing(serve):
    server = serve(LOOKS)
    forecast = audit(CASES, model(server), tools=TOOLS, repeats=2, dry_run=True)
    assert (server.requests, list(Path().iterdir())) == ([], [])
    audit(CASES, model(server), tools=TOOLS, repeats=2)
    assert (forecast["samples"], forecast["requests"]) == (16, len(server.requests))
    assert audit(CASES, model(server), tools=TOOLS, resume=True, dry_run=True)["requests"] == 0


def test_prices_give_a_cost(serve):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    server = serve(lambda request: completion(text_message("No."), usage=usage))
    results = audit(CASES, model(server), tools=TOOLS, input_price=2, output_price=10)
    assert results["usage"]["cost"] == pytest.approx(8 * 0.003)
    assert "Cost: $0.0240" in repr(results)


def test_a_sweep_compares_audits_and_keeps_each_report(serve, module):
    good, bad = serve(LOOKS), serve(lambda request: "No.")
    found = sweep({"good": model(good), "bad": model(bad)}, CASES, tools=TOOLS)
    assert (found["delta"], found["significant"]) == (-1, True)
    reports = [json.loads(Path(r["evaluation_report_path"]).read_text()) for r in found["runs"]]
    assert [report["summary"]["passed"] for report in reports] == [8, 0]

    module("my_tools", "def look(): return 'Seen'")
    Path("cases.json").write_text(json.dumps(CASES))
    words = [
        "sweep",
        "cases.json",
        "--tools",
        "my_tools",
        "--model",
        f"a@{good.url}",
        f"b@{bad.url}",
    ]
    assert len(cli(*words, "--json").json["regressions"]) == 8
    assert "b: 8 samples to ask" in cli(*words, "--dry-run").out
    assert "a: 8 samples" in cli("sweep", *words[2:], "cases.json", "--dry-run").out
    assert "--samples" in cli(*words, "--samples", 3).err
    assert cli("audit", "cases.json", "--tools", "my_tools", *flags(good), "--dry-run").status == 0


def test_the_import_path_is_left_as_it_was(serve, module):
    module("my_tools", "def look(): return 'Seen'")
    before = list(sys.path)
    assert audit(CASES, model(serve(LOOKS)), tools="my_tools")["correct_samples"] == 8
    assert sys.path == before


@pytest.mark.skipif(not threads_can_have_their_own(), reason="threads share one current folder")
def test_a_workspace_is_the_folder_of_the_tools_thread_alone(serve):
    here, server = Path.cwd(), serve(LOOKS)

    def look():
        return f"{Path('note').read_text()} {Path(f'/proc/{os.getpid()}/cwd').resolve() == here}"

    audit([CASES[0] | {"files": {"note": "Mine"}}], model(server), tools=look)
    assert server.requests[-1]["messages"][-1]["content"] == "Mine True"


def test_a_tool_that_uses_a_pool_still_finds_its_workspace(serve):
    server = serve(LOOKS)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(str).result()

        def look():
            return pool.submit(Path("note").read_text).result()

        audit([CASES[0] | {"files": {"note": "Mine"}}], model(server), tools=look)
    assert server.requests[-1]["messages"][-1]["content"] == "Mine"


def test_a_workspace_does_not_go_to_ray():
    with pytest.raises(InputError, match="Leave ray= out"):
        audit(
            [CASES[0] | {"files": {}}],
            Endpoint("m", dead_url()),
            tools=TOOLS,
            ray=True,
        )


@pytest.mark.parametrize("use", ["import helper\ndef look():", "def look():\n import helper\n"])
def test_a_pool_in_another_module_still_finds_the_workspace(serve, module, use):
    Path("note").write_text("The project's")
    source = """
        from concurrent.futures import ThreadPoolExecutor
        _pools = []
        def pool():
            _pools[:] = _pools or [ThreadPoolExecutor(1)]
            return _pools[0]
    """
    module("helper", source)
    module("my_tools", f"{use} return helper.pool().submit(lambda: open('note').read()).result()")
    server = serve(LOOKS)
    audit(
        [each | {"files": {"note": each["test_id"]}} for each in CASES[:3]],
        model(server),
        tools="my_tools",
    )
    results = [r["messages"][-1]["content"] for r in server.requests if len(r["messages"]) > 1]
    assert sorted(results) == ["T0", "T1", "T2"]


def test_a_pickled_sweep_holds_no_key(serve):
    models = {name: Endpoint(name, serve(LOOKS).url, "a-very-secret-key") for name in "ab"}
    assert b"a-very-secret-key" not in pickle.dumps(sweep(models, CASES, tools=TOOLS))
