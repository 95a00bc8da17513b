"""`arun` and `aaudit`."""

import asyncio
from pathlib import Path

import pytest

from bfclkit import BFCLEvaluationTool, Endpoint, InputError, aaudit
from bfclkit.testing import GroundTruth
from tests.suites.audit.support import case, expect, follows, model
from tests.support import asked, run


def test_an_async_agent_runs_on_the_loop_that_awaits():
    truth, loops = GroundTruth(), set()

    async def agent(messages, tools):
        loops.add(asyncio.get_running_loop())
        return truth({"messages": messages, "tools": tools})

    async def main():
        tool = BFCLEvaluationTool()
        runs = (tool.arun(agent, None, 4, False, label) for label in "ab")
        return asyncio.get_running_loop(), await asyncio.gather(*runs)

    loop, results = asyncio.run(main())
    assert (loops, [each["correct_samples"] for each in results]) == ({loop}, [4, 4])


def test_a_tool_can_wait_for_the_callers_other_tasks(serve):
    server = serve(follows({"Do it": [("take", {}), "Done."]}))

    async def main():
        queue = asyncio.Queue()

        async def take():
            return await queue.get()

        audited = asyncio.create_task(aaudit([case(expect("take"))], model(server), tools=take))
        await asyncio.sleep(0.3)
        await queue.put("given")
        return await audited

    assert asyncio.run(main())["correct_samples"] == 1
    assert server.requests[-1]["messages"][-1]["content"] == "given"


def test_a_cancelled_run_keeps_its_answers(serve):
    server = serve(GroundTruth(), latency=0.05)

    async def main():
        started = BFCLEvaluationTool().arun(
            Endpoint("scripted", server.url), None, 40, False, concurrency=1
        )
        task = asyncio.create_task(started)
        while len(server.requests) < 4:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert len(server.requests) < 40
    assert run(server, samples=40, resume=True)["correct_samples"] == 40
    assert len(asked(server)) <= 41


def test_other_calls_are_safe_while_an_audit_has_the_current_folder(serve):
    server, other = serve(follows({"Do it": [("wait", {}), "Done."]})), serve(GroundTruth())
    earlier, tool = run(serve(GroundTruth())), BFCLEvaluationTool()

    async def main():
        entered, released = asyncio.Event(), asyncio.Event()

        async def wait():
            entered.set()
            await released.wait()

        audited = asyncio.create_task(
            aaudit([case(expect("wait"), files={})], model(server), tools=wait)
        )
        await entered.wait()
        tool.generate_report(earlier, "kept.md")
        with pytest.raises(InputError, match="would block the event loop"):
            run(other)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(tool.arun(model(other), no_official=True), 0.3)
        released.set()
        return await audited

    assert asyncio.run(main())["correct_samples"] == 1
    assert (Path("kept.md").exists(), other.requests) == (True, [])
