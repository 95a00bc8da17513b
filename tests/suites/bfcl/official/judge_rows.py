"""Runs in the official environment: bfcl-eval's own verdict on each row of standard input."""

import importlib
import json
import signal
import sys

from bfcl_eval.constants.enums import Language, ReturnFormat
from bfcl_eval.eval_checker import eval_runner as runner
from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_utils
from bfcl_eval.utils import load_dataset_entry, load_ground_truth_entry, make_json_serializable

SIMULATORS = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code."
entries, handlers = {}, {}


class Hung(BaseException):
    pass


def entry_and_truth(category, name):
    if name not in entries:
        loaded = load_dataset_entry(category, False, False)
        truths = (
            [{}] * len(loaded) if "relevance" in category else load_ground_truth_entry(category)
        )
        for entry, truth in zip(loaded, truths, strict=True):
            entries[entry["id"]] = entry, truth.get("ground_truth")
    return entries[name]


def forget_simulators():
    for name in [name for name in vars(multi_turn_utils) if name.endswith("_instance")]:
        delattr(multi_turn_utils, name)
    importlib.reload(importlib.import_module(SIMULATORS + "posting_api"))


def judge(model, category, name, result):
    if model not in handlers:
        handlers[model] = runner.get_handler(model)
    entry, truth = entry_and_truth(category, name)
    head, tail = (handlers[model], name, result), (entry, model.replace("/", "_"), category)
    if "relevance" in category:
        return runner._evaluate_single_relevance_entry(*head, *tail)
    if "multi_turn" in category:
        forget_simulators()
        return runner._evaluate_single_multi_turn_entry(*head, truth, *tail)
    if "memory" in category or "web_search" in category:
        return runner._evaluate_single_agentic_entry(*head, truth, *tail)
    syntax = language = category.removeprefix("simple_") if "java" in category else "python"
    tagged = False
    if category == "format_sensitivity":
        syntax, tagged, *_ = runner.parse_prompt_variation_params(name.split(":")[1])
    formats = (Language(language), ReturnFormat(syntax), tagged)
    return runner._evaluate_single_ast_entry(*head, truth, *tail, *formats)


def give_up(*_):
    raise Hung


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, give_up)
    verdicts = []
    for row in json.load(sys.stdin):
        signal.alarm(60)
        try:
            verdict = judge(*row)
            json.dumps(make_json_serializable(verdict), ensure_ascii=False).encode()
            error = verdict.get("error")
            verdicts.append((error if isinstance(error, dict) else verdict).get("error_type"))
        except (Exception, Hung) as crash:
            verdicts.append(f"crashed: {crash!r}")
    print("\n" + json.dumps(verdicts))
