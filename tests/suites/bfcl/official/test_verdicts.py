"""Our verdicts beside those of the real bfcl-eval, on seeded mutations of the ground truth.

The official scorer gets only the rows that the cross-check would give it, and must survive them.
"""

import json
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from bfclkit import score_answer
from bfclkit.suites.bfcl.data.benchmark import of_release
from bfclkit.suites.bfcl.data.categories import GROUPS, split_variant
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat
from bfclkit.suites.bfcl.official import evaluator
from bfclkit.suites.bfcl.official.safety import is_safe_for_official
from bfclkit.testing.ground_truth import named_call
from tests import mutations as m

SEED = int(os.environ.get("BFCLKIT_TEST_SEED", "0"))
PYTHON_SOURCES = [m.Source(source) for source in m.PYTHON_SOURCES]


def official_verdicts(rows):
    models = evaluator.STAND_IN_MODELS
    done = subprocess.run(
        [evaluator.interpreter(), Path(__file__).with_name("judge_rows.py")],
        input=json.dumps([(models[f], s["category"], s["id"], a) for s, a, f in rows]).encode(),
        env=evaluator.environment(Path.cwd()),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def compare(rows):
    """Returns how often each error type came up."""
    ours = [score_answer(*row).error_type for row in rows]
    safe = [i for i, (s, a, f) in enumerate(rows) if is_safe_for_official(s, a, ResultFormat(f))]
    assert len(safe) > 0.93 * len(rows)
    theirs = official_verdicts([rows[index] for index in safe])
    differing = [
        (rows[index][0]["id"], *rows[index][1:], ours[index], verdict)
        for index, verdict in zip(safe, theirs, strict=True)
        if ours[index] != verdict
    ]
    assert not differing, f"{len(differing)} differ: " + "\n".join(map(repr, differing[:8]))
    return Counter(theirs)


def sometimes_broken(rng, text):
    return m.mutated_text(rng, text) if rng.random() < 0.2 else text


def single_turn_rows(rng, sample):
    is_source = "java" in sample["category"]
    sources = m.ODD_SOURCES if is_source else ()
    native = m.as_native(m.mutated_calls(rng, sample, sources))
    native = [{name: sometimes_broken(rng, text)} for call in native for name, text in call.items()]
    yield sample, rng.choice([*m.ODD_VALUES, [{"f": {}}]]) if rng.random() < 0.03 else native, "fc"
    yield (
        sample,
        sometimes_broken(rng, m.as_hermes(m.mutated_calls(rng, sample, sources))),
        "hermes",
    )
    spell = rng.choice([str, json.dumps]) if is_source else repr
    text = m.as_text(m.mutated_calls(rng, sample, sources or PYTHON_SOURCES), spell)
    yield sample, sometimes_broken(rng, text), "prompt"


def test_single_turn_categories_in_every_shape():
    rng = random.Random(SEED)
    rows = [
        row
        for category in GROUPS["single_turn"]
        for sample in of_release().samples(category)
        for _ in range(20 if "java" in category else 1 if "irrelevance" in category else 3)
        for row in single_turn_rows(rng, sample)
    ]
    seen = compare(rows)
    assert seen[None] > 0.2 * len(rows)
    assert len(seen) >= 23, sorted(map(str, seen))


def test_all_26_formats():
    rng, rows = random.Random(SEED), []
    for sample in of_release().samples("format_sensitivity"):
        variant, calls = split_variant(sample["id"])[0], m.mutated_calls(rng, sample)
        text = {
            "python": m.as_text(calls),
            "json": m.as_json_list(calls),
            "verbose_xml": m.as_xml(calls, True),
            "concise_xml": m.as_xml(calls, False),
        }[variant.syntax]
        text = sometimes_broken(rng, text)
        text = f"<TOOLCALL>{text}</TOOLCALL>" if variant.tagged ^ (rng.random() < 0.1) else text
        text = rng.choice([text] * 5 + [f"Sure [1]: {text} Done.", f"```json\n{text}\n```"])
        rows.append((sample, text, "prompt"))
    assert len(rows) == 5200
    assert compare(rows)[None] > 1000


def conversation(rng, sample, shape):
    turns = [[named_call(source, sample) for source in turn] for turn in sample["ground_truth"]]
    turn = rng.choice(turns)
    strays = ["cd(folder='..')", "ls()", "mean(numbers=[1, 2])", "x", "a (b)", "sort (it)", "1+2"]
    odd = [*strays, *(map(m.Source, strays) if shape == "prompt" else ()), {"a": {"b": 1}}, {}]
    index, roll = rng.randrange(len(turn) or 1), rng.random()
    if roll < 0.1:
        turn.insert(index, (rng.choice(["pwd", "made_up", "a.ls", "run", "bad name"]), {}))
    elif roll < 0.2:
        rng.shuffle(turn)
    elif roll < 0.3:
        del turn[index : index + rng.choice([1, 9])]
    elif roll < 0.8 and turn:
        turn[index] = turn[index][0], m.mutated_arguments(rng, turn[index][1], odd)
    elif roll < 0.83:
        turns.pop()
    spell = {"fc": m.as_native, "prompt": m.as_text, "hermes": m.as_hermes}[shape]
    return [
        [*(spell([call]) for call in calls[:-2]), spell(calls[-2:]), "Done."] for calls in turns
    ]


def test_conversations_memory_and_web_search():
    rng, shapes = random.Random(SEED), ("fc", "prompt", "hermes")
    rows = [
        (sample, conversation(rng, sample, shape), shape)
        for category in GROUPS["multi_turn"]
        for sample in of_release().samples(category)
        for shape in rng.sample(shapes, 2)
    ]
    for sample in [*of_release().samples("memory_kv"), *of_release().samples("web_search_base")]:
        for shape in shapes:
            said = m.mutated_value(rng, rng.choice(sample["ground_truth"]))
            call = rng.choice(["[f(a=1)]", [{"f": "{}"}], m.as_hermes([("f", {})]), "Hm.", ""])
            final = rng.choice([said, f"{{'answer': '{said}'}}", f"({said})s", f"[f(a={said!r})]"])
            steps = rng.choice([[call, final], [final, call], [call]])
            rows.append((sample, rng.choice([[steps]] * 9 + [steps, final]), shape))
    seen = compare(json.loads(json.dumps(rows)))
    assert len(seen) == 8, seen


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("simple_python_0", "[f(a=__import__('os').getpid()+1)]"),
        ("simple_python_0", "[f(a=load_file('x')+1)]"),
        ("simple_python_0", "[f(a=9**9**9)]"),
        ("irrelevance_0", "[f(a=[len('a')]*2)]"),
        ("simple_javascript_0", f"[f(a={'[' + '[1], ' * 40 + '1]'})]"),
        ("multi_turn_base_0", [["[open(file='x', mode='w')]"]] * 4),
        ("multi_turn_base_0", [["[importlib.import_module(name='this')]"]] * 4),
        ("multi_turn_base_0", [["[cd(folder={'exec': {'a': 1}})]"]] * 4),
        ("multi_turn_base_0", [["Hi."]] * 3 + [["[cd(folder={\"a': print(1), 'b\": 1})]"]]),
        ("multi_turn_base_15", [["[power(base=9, exponent=387420489)]"]] * 5),
        ("memory_kv_0-customer-0", [["[f(a=len('a')+1)]"]]),
    ],
)
def test_text_that_the_official_scorer_would_run_or_hang_on_is_withheld(name, answer):
    samples = of_release().samples(name.rpartition("_")[0])
    sample = next(sample for sample in samples if sample["id"] == name)
    assert not is_safe_for_official(sample, answer, ResultFormat("prompt"))
