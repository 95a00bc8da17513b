"""Every form of agent that users bring."""

import asyncio
import itertools
import sys
import threading
import time
from pathlib import Path

import pytest

from bfclkit import InputError, Reply
from bfclkit.testing import GroundTruth, call_message
from tests.support import cli_process, read_rows, run

RIGHT = "[calculate_triangle_area(base=10, height=5)]"
RIGHT_MESSAGE = call_message(("calculate_triangle_area", {"base": 10, "height": 5}))


class Remembering:
    name = "小助手"

    def __init__(self):
        self.history, self.longest_history, self.threads = [], 0, set()

    def clear_history(self):
        self.history.clear()

    def run(self, prompt, **options):
        self.threads.add(threading.get_ident())
        self.history.append(prompt)
        time.sleep(0.01)
        self.longest_history = max(self.longest_history, len(self.history))
        return RIGHT


class Awaiting:
    async def run(self, prompt):
        return RIGHT


class Responding:
    def respond(self, messages, tools):
        messages.clear()
        tools[0]["function"].clear()
        return Reply(RIGHT_MESSAGE)


class LibraryObject:
    def model_dump(self, exclude_unset):
        return {"choices": [{"message": RIGHT_MESSAGE}]}


async def answer_later(prompt):
    return RIGHT


@pytest.mark.parametrize(
    ("agent", "label", "mode"),
    [
        (Remembering(), "小助手", "agent"),
        (Remembering, "小助手", "agent"),
        (lambda: Remembering(), "小助手", "agent"),
        (Awaiting(), "Awaiting", "agent"),
        (answer_later, "answer_later", "agent"),
        (lambda prompt: (RIGHT, "a log"), "lambda", "agent"),
        (lambda prompt: asyncio.run(answer_later(prompt)), "lambda", "agent"),
        (Responding(), "Responding", "fc"),
        (lambda messages, tools: RIGHT_MESSAGE, "lambda", "fc"),
        (lambda messages, tools: LibraryObject(), "lambda", "fc"),
    ],
)
def test_each_form_of_agent_is_run(agent, label, mode):
    results = run(agent, samples=1, first=True, repeats=2)
    assert (results["correct_samples"], results["label"]) == (2, label)
    assert results["settings"]["mode"] == mode


def test_one_object_is_called_from_one_thread_with_its_history_cleared():
    agent = Remembering()
    run(agent, samples=12, concurrency=8)
    assert (agent.longest_history, len(agent.threads)) == (1, 1)
    assert '"name"' in agent.history[0]


def test_a_factory_gives_each_call_in_flight_its_own_agent():
    made = []
    run(lambda: made.append(Remembering()) or made[-1], samples=40, concurrency=3)
    assert len(made) == 3
    assert [(agent.longest_history, len(agent.threads)) for agent in made] == [(1, 1)] * 3


def test_the_lenient_score_stands_beside_the_strict_one():
    fenced = f"<think>Half of base times height.</think>\n```python\n{RIGHT}\n```"
    results = run(lambda prompt: fenced, samples=1, first=True)
    assert (results["overall_accuracy"], results["strict_prompt_accuracy"]) == (1, 0)
    assert "agent mode" in Path(results["report_path"]).read_text(encoding="utf-8")
    assert run(lambda prompt: fenced, samples=1, first=True, mode="prompt")["overall_accuracy"] == 0


def test_agent_mode_is_never_ranked():
    results = run(lambda prompt: "No.", "irrelevance,live_irrelevance", 0)
    assert results["leaderboard"]["irrelevance_detection"] == 1
    assert "agent mode" in results["not_ranked"]["irrelevance_detection"]


def test_a_text_agent_sees_the_whole_conversation_in_each_prompt():
    prompts = []

    def agent(prompt):
        prompts.append(prompt)
        return "[TOOL_CALL:cd:folder=document]" if len(prompts) == 1 else "Done."

    run(agent, "multi_turn_base", 1, first=True)
    assert "Assistant: [TOOL_CALL:cd:folder=document]" in prompts[1]
    assert '{"current_working_directory": "document"}' in prompts[1]
    [row] = read_rows("result/agent/multi_turn/BFCL_v4_multi_turn_base_result.json")
    assert row["result"][0] == [[{"cd": '{"folder": "document"}'}], "Done."]


@pytest.mark.parametrize(
    ("misbehave", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(1), "SystemExit"),
        (lambda: next(iter(())), "StopIteration"),
        (lambda: None, "returned None"),
        (lambda: time.sleep(30), "did not return within 0.5 s"),
        (lambda: asyncio.sleep(30), "did not return within 0.5 s"),
    ],
)
def test_an_agent_that_raises_or_hangs_costs_that_sample_alone(misbehave, cause):
    count = itertools.count()
    results = run(lambda _: misbehave() if next(count) == 1 else "No.", "irrelevance", timeout=0.5)
    assert (results["correct_samples"], results["error_samples"]) == (4, 1)
    assert cause in next(iter(results["errors"].values()))


def test_a_hung_call_that_wakes_up_goes_no_further():
    count, wake, late, threads = itertools.count(), threading.Event(), [], []

    def agent(prompt):
        if next(count) == 0:
            threads.append(threading.current_thread())
            wake.wait()
            late.append(prompt)
        return "No."

    run(agent, "irrelevance", 2, timeout=0.3)
    wake.set()
    threads[0].join(30)
    assert late == []


@pytest.mark.parametrize("agent", [42, lambda a, b, c: "", lambda: 42])
def test_what_is_no_agent_is_refused_before_anything_is_written(agent):
    with pytest.raises(InputError, match="An agent is"):
        run(agent)
    assert not Path("result").exists()


def test_a_run_works_inside_a_running_event_loop():
    async def cell():
        return run(GroundTruth())

    assert asyncio.run(cell())["correct_samples"] == 5


def test_an_agent_that_prints_and_hangs_spoils_neither_the_json_nor_the_exit():
    Path("mine.py").write_text(
        "import time\nprint('loading')\ncalls = []\n"
        "def agent(prompt):\n    print('thinking')\n    calls.append(1)\n"
        "    time.sleep(600 * (len(calls) == 1))\n    return 'No.'\n"
    )
    flags = ["--agent", "mine:agent", "--category", "irrelevance", "--timeout", 1]
    outcome = cli_process("run", *flags, "--no-official", "--json", timeout=120)
    assert (outcome.status, outcome.json["correct_samples"]) == (3, 4)
    assert "Did you mean 'agent'?" in cli_process("run", "--agent", "mine.py:agnet").err


def test_an_async_agent_that_blocks_its_loop_costs_that_sample_alone():
    count = itertools.count()

    async def agent(prompt):
        time.sleep(30 if next(count) == 1 else 0)
        return "No."

    results = run(agent, "irrelevance", timeout=0.5)
    assert (results["correct_samples"], results["error_samples"]) == (4, 1)


def test_an_async_agent_keeps_one_loop_from_run_to_run():
    loops = set()

    async def agent(prompt):
        loops.add(asyncio.get_running_loop())
        return RIGHT

    run(agent), run(agent, concurrency=3)
    assert len(loops) == 1


def test_an_agent_that_always_says_the_same_is_pointed_out():
    results = run(lambda prompt: "调用失败: 401", "irrelevance")
    assert "Every reply is '调用失败: 401'" in results["warnings"][0]


def test_other_code_under_one_name_is_never_blended():
    run(lambda prompt: "No.", samples=2)
    with pytest.raises(InputError, match="code of the agent or its tools has changed"):
        run(lambda prompt: RIGHT, samples=3, resume=True)
    run(lambda prompt: "Never.", "multiple", 2)
    assert [path.name for path in Path("result").rglob("BFCL*")] == ["BFCL_v4_multiple_result.json"]
