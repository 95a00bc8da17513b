"""One pytest test for each audit case. pytest loads this in every run, so it imports little.

@pytest.mark.audit_cases("cases.yaml")
def test_agent(audit_case):
    audit_case.check(agent)
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from bfclkit.core.errors import BfclkitError

if TYPE_CHECKING:
    from bfclkit._util.options import Unpack
    from bfclkit.api.runs import AgentLike
    from bfclkit.suites.audit.cases.format import AuditCase
    from bfclkit.suites.audit.options import AuditKeywords


@dataclass(frozen=True)
class CaseUnderTest:
    """The value of the `audit_case` fixture."""

    _case: AuditCase
    _root: Path
    _scratch: Path

    @property
    def test_id(self) -> str:
        return self._case.id

    @property
    def metadata(self) -> dict[str, Any]:
        return self._case.metadata

    def __repr__(self) -> str:
        return f"<audit case {self.test_id}>"

    def check(
        self, agent: AgentLike | None = None, **options: Unpack[AuditKeywords]
    ) -> dict[str, Any]:
        """Audit this case, fail the test unless it passes, and return its entry of `details`.

        Args:
            agent: As for `bfclkit.audit`.
            **options: As for `bfclkit.audit`.
        """
        __tracebackhide__ = True
        import msgspec

        from bfclkit.api.explanation import explain
        from bfclkit.api.keywords import public_call
        from bfclkit.api.suites import SUITES
        from bfclkit.runner.life_cycle import Forecast, Runner
        from bfclkit.suites.audit.options import KIND

        cases = [msgspec.to_builtins(self._case)]
        given = {"project_root": self._root, "only": self.test_id, **options, "cases": cases}
        # Settings come from the project, but a run for each test would clutter it.
        runner = Runner(SUITES[KIND], SUITES, lambda _: "run it again", self._scratch)
        with public_call():
            outcome = runner.run(agent, given)
        if isinstance(outcome, Forecast):
            pytest.skip(f"A dry run: {outcome}")
        run = outcome.run
        if not all(trial.verdict for trial in run.scorecard.trials):
            pytest.fail(_message(explain(run.place, self.test_id)), pytrace=False)
        return dict(outcome.summary["details"][0])


def _message(entry: dict[str, Any]) -> str:
    from bfclkit._util.text import for_terminal

    sections = {
        "Request": entry["question"].splitlines(),
        "Expected": entry["expected_lines"],
        "Calls": entry["actual_lines"],
        "Answer": (entry["response"] or "").splitlines(),
    }
    lines = [entry["reason"], ""]
    for title, own in sections.items():
        lines += [f"{title}:", *(f"  {line}" for line in own)] if own else []
    return for_terminal("\n".join(lines))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "audit_cases(path): one test for each bfclkit case, given as audit_case"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (marker := metafunc.definition.get_closest_marker("audit_cases")) is None:
        return
    from bfclkit.suites.audit.cases.files import load_cases

    if len(marker.args) != 1 or "audit_case" not in metafunc.fixturenames:
        pytest.fail("audit_cases takes one file, and its test takes audit_case.", pytrace=False)
    [source] = marker.args
    if isinstance(source, (str, Path)):
        beside = metafunc.definition.path.parent / source
        source = beside if beside.exists() else metafunc.config.rootpath / source
    try:
        cases = load_cases(source)
    except BfclkitError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    metafunc.parametrize("audit_case", cases, ids=[case.id for case in cases], indirect=True)


@pytest.fixture
def audit_case(request: pytest.FixtureRequest, tmp_path: Path) -> CaseUnderTest:
    """Give a test one case of the file that its audit_cases mark names."""
    if not hasattr(request, "param"):
        pytest.fail('Mark the test with @pytest.mark.audit_cases("cases.yaml").', pytrace=False)
    return CaseUnderTest(request.param, request.config.rootpath, tmp_path)
