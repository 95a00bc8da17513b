"""The table of suites."""

from bfclkit.runner.suite import Suite
from bfclkit.suites.audit.suite import AuditSuite
from bfclkit.suites.bfcl.suite import BFCLSuite

SUITES: dict[str, Suite] = {
    suite.name: suite
    for suite in (
        BFCLSuite(),
        AuditSuite(),
    )
}
