"""Audits as a suite."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bfclkit.core.errors import InputError
from bfclkit.runner.suite import Suite, Summary
from bfclkit.suites.audit.options import KIND, AuditOptions

if TYPE_CHECKING:
    from bfclkit.report.blocks import Section
    from bfclkit.runner.plan import Plan, Request
    from bfclkit.runner.target import Target
    from bfclkit.store.manifest import Manifest
    from bfclkit.suites.audit.run_data import AuditRun


class AuditSuite(Suite):
    name, title, options, label_setting = KIND, "Audit report", AuditOptions, "agent.name"

    def accepted(self, agent: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
        if "traces" not in options:
            return options
        asks = agent is not None or options.keys() & {"model", "base_url", "examples"}
        if asks or options.get("repeats", 1) > 1:
            raise InputError(
                "Recorded traces take no agent, model, examples or repeats. "
                "Several lines with one test_id are that case's runs."
            )
        return {**options, "resume": False}  # They are read anew, and judgements are reused.

    def target(self, request: Request) -> Target | None:
        from bfclkit.agents.endpoint.settings import is_model
        from bfclkit.suites.audit.own_agent import AuditedAgent

        if "traces" in request.options:
            return None
        has_tools = "tools" in request.options
        if not has_tools and (request.agent is None or is_model(request.agent)):
            raise InputError(
                "Say what to audit: your agent (--agent MODULE:NAME), your functions with a model "
                "(--tools MODULE:NAME), or recorded traces (--traces FILE)."
            )
        return request.choose_target(functools.partial(AuditedAgent, has_tools=has_tools))

    def plan(self, request: Request) -> Plan:
        from bfclkit.suites.audit.plan import AuditPlan

        return AuditPlan(request)

    def open(self, folder: Path, manifest: Manifest | None = None) -> AuditRun:
        from bfclkit.suites.audit.run_data import AuditRun

        return AuditRun(folder, manifest)

    def sections(self, summary: Summary, is_brief: bool) -> Iterable[Section]:
        from bfclkit.suites.audit.sections import sections

        return sections(summary)
