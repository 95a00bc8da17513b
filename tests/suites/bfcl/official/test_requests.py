"""What we send beside what the real `bfcl generate` sends, as one server records both."""

import hashlib
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from bfclkit.suites.bfcl.data.benchmark import of_release
from bfclkit.suites.bfcl.data.categories import resolve
from bfclkit.suites.bfcl.official import evaluator
from bfclkit.testing import GroundTruth, call_message
from tests.mutations import as_text
from tests.support import ROOT, run

# Vector memory needs torch officially. This names a Python that has all of bfcl-eval's packages.
FULL_INSTALL = os.environ.get("BFCLKIT_TEST_FULL_PYTHON")
EVERY_CONVERSATION = bool(os.environ.get("BFCLKIT_TEST_ALL_CONVERSATIONS"))


def requests_of_both(serve, script, category, mode, samples=0, python=None, mask=str):
    recorded = []

    def recording(request):
        compared = json.dumps([request["messages"], request.get("tools"), request["temperature"]])
        recorded.append(mask(compared))
        return script(request)

    server = serve(recording, keep_requests=False)
    results = run(server, category, samples, first=True, mode=mode)
    ours, recorded = Counter(recorded), []
    root = Path("official").absolute()
    root.mkdir()
    selection = ["--test-category", category]
    if samples:
        chosen = {entry["sample_id"] for entry in results["detailed_results"]}
        ids = {
            c: [s["id"] for s in of_release().entries(c) if s["id"] in chosen]
            for c in resolve(category)
        }
        (root / "test_case_ids_to_generate.json").write_text(json.dumps(ids))
        selection = ["--run-ids"]
    hub = {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))}
    generate = [python or evaluator.interpreter(), ROOT / "scripts" / "official_generate.py", mode]
    subprocess.run(
        [*generate, *selection, "--num-threads", "8", "--exclude-state-log"],
        env=evaluator.environment(root) | hub | {"OPENAI_BASE_URL": server.url},
        capture_output=True,
        check=True,
    )
    return ours, Counter(recorded)


def shared_start(one, other):
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((index for index, (a, b) in pairs if a != b), len(other))]


def assert_equal(ours, theirs):
    """Key order counts, since servers render tools as they come; that of a message does not."""

    def canonical(requests):
        parsed = map(json.loads, requests.elements())
        return Counter(json.dumps(p[0], sort_keys=True) + json.dumps(p[1:]) for p in parsed)

    only_ours, only_theirs = canonical(ours - theirs), canonical(theirs - ours)
    if only_ours != only_theirs:
        mine = min(only_ours - only_theirs, key=len, default="")
        same = max((shared_start(mine, other) for other in only_theirs), key=len, default="")
        other = next((text for text in only_theirs if text.startswith(same)), "")
        start, count = max(0, len(same) - 200), (only_ours - only_theirs).total()
        pytest.fail(f"{count} differ:\n{mine[start:][:400]}\n{other[start:][:400]}")


def chance(request):
    return hashlib.sha256(json.dumps(request["messages"][-1]["content"]).encode()).digest()[0]


def reply_with(request, *calls):
    return call_message(*calls) if request.get("tools") else as_text(calls)


@pytest.mark.parametrize("mode", ["fc", "prompt"])
def test_every_single_turn_request(serve, mode):
    ours, theirs = requests_of_both(serve, lambda request: "No.", "single_turn", mode)
    assert ours.total() == theirs.total() == 3641
    assert_equal(ours, theirs)


def test_format_sensitivity(serve):
    count = 0 if EVERY_CONVERSATION else 20
    ours, theirs = requests_of_both(serve, lambda r: "No.", "format_sensitivity", "prompt", count)
    assert ours.total() == 26 * (count or 200)
    assert_equal(ours, theirs)


@pytest.mark.parametrize("mode", ["fc", "prompt"])
def test_multi_turn_conversations_with_right_and_wrong_calls(serve, mode):
    truth = GroundTruth("multi_turn")
    mistakes = [
        [("made_up", {"a": 1})],
        [("ls", {"nope": 1}), ("echo", {"content": "a (b) 中"})],
        [("logarithm", {"value": 8, "base": 3, "precision": 5}), ("run", {})],
        [("square_root", {"number": 2, "precision": 4}), ("bad name", {"a b": 1})],
    ]

    def script(request):
        said = [message["content"] or "" for message in request["messages"]]
        if "final_report.pdf" in said[0] + said[min(1, len(said) - 1)]:
            return reply_with(request, ("pwd", {}))  # Until the step limit.
        if chance(request) < 16 and len(said) < 12:
            return reply_with(request, *mistakes[chance(request) % 4])
        return truth(request)

    count = 0 if EVERY_CONVERSATION else 25
    ours, theirs = requests_of_both(serve, script, "multi_turn", mode, count)
    assert ours.total() > 800
    assert_equal(ours, theirs)


def use_memory(request):
    """Stores, searches and removes, by whichever backend is on offer."""
    messages = request["messages"]
    last = messages[-1]["content"]
    if messages[-1]["role"] == "tool" or last.startswith("[{'role'"):
        return "Noted."
    offered, roll = json.dumps(request.get("tools") or messages[0]), chance(request)
    place = "core" if roll % 3 == 0 else "archival"
    if "memory_append" in offered:
        calls = [("memory_append", {"text": last[:90]}), ("memory_retrieve", {})]
        calls += [("memory_replace", {"old_text": "the", "new_text": "THE"})] * (roll < 40)
    elif "key_search" in offered:
        key = "_".join(re.findall("[a-z]+", last)[:3])
        calls = [(f"{place}_memory_add", {"key": key, "value": last[:200]})]
        calls += [(f"{place}_memory_key_search", {"query": last[:60], "k": 3})]
        calls += [(f"{place}_memory_remove", {"key": key})] * (roll < 40)
    else:
        calls = [(f"{place}_memory_add", {"text": last[:250]})]
        calls += [(f"{place}_memory_retrieve", {"query": last[-80:], "top_k": roll % 4})]
        calls += [(f"{place}_memory_remove", {"vec_id": roll % 5})] * (roll < 60)
        calls += [(f"{place}_memory_update", {"vec_id": roll % 7, "new_text": last[9:99]})]
    return reply_with(request, *calls)


@pytest.mark.parametrize("mode", ["fc", "prompt"])
def test_memory_conversations(serve, mode):
    ours, theirs = requests_of_both(serve, use_memory, "memory_kv,memory_rec_sum", mode)
    assert ours.total() > 1500
    assert_equal(ours, theirs)


@pytest.mark.skipif(not FULL_INSTALL, reason="BFCLKIT_TEST_FULL_PYTHON is not set")
@pytest.mark.parametrize("mode", ["fc", "prompt"])
def test_vector_memory_conversations_but_for_the_last_digits_of_scores(serve, mode):
    scores = []

    def mask(text):
        pattern = r'(?<=similarity_score\\": )[-\d.e]+'
        scores.append(sorted(map(float, re.findall(pattern, text))))
        return re.sub(pattern, "0", text)

    both = requests_of_both(serve, use_memory, "memory_vector", mode, 0, FULL_INSTALL, mask)
    assert_equal(*both)
    ours, theirs = (
        sorted(s for r in half for s in r)
        for half in (scores[: len(scores) // 2], scores[len(scores) // 2 :])
    )
    assert len(ours) > 1000
    assert ours == pytest.approx(theirs, abs=1e-6)
