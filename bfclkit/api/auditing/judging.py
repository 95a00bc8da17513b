"""Asking the judge, through the engine, and keeping what it said in a journal of its own."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bfclkit.agents.endpoint import Endpoint
from bfclkit.api.config import Config
from bfclkit.api.execution import execute
from bfclkit.api.subject import EndpointSubject, Subject, choose_subject
from bfclkit.auditing.judge import Judgement, Question, read_judgement
from bfclkit.core import jsonio
from bfclkit.core.episode import Episode, Turn
from bfclkit.core.errors import InputError, Unanswerable
from bfclkit.core.records import Case, Trial, Verdict
from bfclkit.core.secrets import Redactor
from bfclkit.core.text import say
from bfclkit.engine.journal import Journal, Replied
from bfclkit.engine.manifest import Manifest

FOLDER = "judgements"

_NO_JUDGE = "no judge was named (--judge-model)"
# Those in config.toml are the audited model's.
_OWN_SETTINGS = ("temperature", "max_tokens", "seed", "extra_body", "api", "stream")


def choose_judge(
    given: Any, audited: Subject | None, config: Config, earlier: Path | None
) -> Subject | None:
    """`earlier` is the folder of the judgements of a run that is resumed or replayed."""
    if given is None:
        manifest = Manifest.load(earlier) if earlier and earlier.is_dir() else None
        if earlier is None or manifest is None or "agent" in manifest.identity:
            return None
        stored: dict[str, Any] = {name: manifest.identity.get(name) for name in _OWN_SETTINGS}
        given, resumed = Endpoint(manifest.identity["model"], **stored), (earlier, manifest)
        urls = manifest.options["base_url"]
        shares_server = (
            isinstance(audited, EndpointSubject) and audited.options()["base_url"] == urls
        )
    else:
        given, resumed = Endpoint(given) if isinstance(given, str) else given, None
        if not isinstance(given, Endpoint):
            return choose_subject(given, Endpoint(), config, None)
        if not given.model:
            raise InputError("Name the judge's model with --judge-model.")
        shares_server = given.base_url is None
    if shares_server and isinstance(audited, EndpointSubject) and not audited.is_local:
        theirs = audited.endpoint
        given = replace(
            given,
            base_url=theirs.base_url,
            api_key=given.api_key or theirs.api_key or "",
            headers=given.headers or theirs.headers,
        )
    try:
        judge = choose_subject(given, Endpoint(), config, None, resumed)
    except InputError as error:
        raise InputError(
            f"The judge: {str(error).replace('--base-url', '--judge-base-url')}"
        ) from None
    assert isinstance(judge, EndpointSubject)
    own: dict[str, Any] = {name: getattr(given, name) for name in _OWN_SETTINGS}
    hint = judge.endpoint.key_origin.replace("--api-key-env", "--judge-api-key-env")
    return replace(judge, endpoint=replace(judge.endpoint, **own, key_origin=hint))


def judge_id(judge: Subject) -> str:
    """Equal for judges whose judgements may stand in for each other."""
    settings = [judge.identity(), judge.options().get("base_url")]
    return hashlib.sha256(jsonio.dumps(settings)).hexdigest()[:12]


class Judgements:
    """Looks judgements up, and notes the questions that have none."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.open_questions: dict[str, Question] = {}
        self._latest = _latest_trials(Journal(folder)) if folder else {}
        self._stopped = Manifest.load(folder).stopped if folder and folder.is_dir() else None

    def __call__(self, question: Question) -> Judgement:
        if self.folder is None:
            return Judgement(None, _NO_JUDGE)
        trial = self._latest.get(name := question.id)
        if trial is not None and trial.verdict:
            return Judgement(trial.verdict.details["score"], trial.verdict.reason)
        self.open_questions[name] = question
        if trial is not None and trial.verdict is not None:
            return Judgement(None, trial.verdict.reason)
        problem = trial.error if trial else self._stopped
        return Judgement(None, f"the judge failed: {problem}" if problem else "it was not asked")

    def has_replies(self) -> bool:
        return self.folder is not None and Journal(self.folder).has_replies()

    def settle(
        self, judge: Subject, others: Iterable[Path], concurrency: int | None, redactor: Redactor
    ) -> None:
        """Answers the open questions: from other runs' folders, or else by asking."""
        assert self.folder is not None
        manifest = Manifest(
            kind=FOLDER,
            label=judge.name,
            created="",
            identity=judge.identity(),
            options=judge.options(),
        )
        manifest.save(self.folder)
        journal, questions = Journal(self.folder), dict(self.open_questions)
        with journal.appending(redactor):
            for other in others:
                if questions and other != self.folder and other.is_dir():
                    self._borrow(Journal(other), journal, questions)
            if questions:
                say(f"Asking the judge, {judge.name}, about {len(questions):,} checks.")
            jobs = [(Case(name, FOLDER, scored=False), self._next_try(name)) for name in questions]
            execute(
                _JudgeSuite(questions), jobs, judge, self.folder, manifest, journal, concurrency
            )
        self._latest, self._stopped = _latest_trials(journal), manifest.stopped

    def _next_try(self, name: str) -> int:
        """An unreadable reply stays in the journal, and the question is put anew."""
        trial = self._latest.get(name)
        return 0 if trial is None else trial.repeat + (trial.verdict is not None)

    def _borrow(self, source: Journal, journal: Journal, questions: dict[str, Question]) -> None:
        for name, trial in _latest_trials(source).items():
            if trial.verdict and questions.pop(name, None):
                number = self._next_try(name)
                for step in source.steps((name, trial.repeat)):
                    journal.append(Replied(name, number, step.reply))
                journal.append(Trial(name, FOLDER, number, trial.verdict))


def _latest_trials(journal: Journal) -> dict[str, Trial]:
    return {name: trial for (name, _), trial in sorted(journal.trials.items())}


@dataclass
class _JudgeSuite:
    questions: Mapping[str, Question]

    @contextlib.asynccontextmanager
    async def services(self, cases: Sequence[Case]) -> AsyncIterator[None]:
        yield

    def stage(self, case: Case, state: Any) -> _Hearing:
        return _Hearing(Episode([Turn(self.questions[case.id].messages, [])]))


@dataclass
class _Hearing:
    """A judge has no tools."""

    episode: Episode[None]

    async def execute(self, calls: Sequence[None]) -> list[str]:
        return []

    def restore(self, calls: Sequence[None]) -> None:
        pass

    async def conclude(self, refusal: Unanswerable | None) -> tuple[Verdict, None]:
        """`correct` says whether there is a judgement."""
        if refusal is not None:
            return Verdict(False, reason=f"the judge refused: {refusal}"), None
        found = read_judgement(self.episode.replies[0][0].text)
        return Verdict(found.score is not None, None, found.reason, {"score": found.score}), None
