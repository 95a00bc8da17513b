class Undecodable(Exception):
    """The answer holds no calls in the expected syntax."""


class NoCallFound(Undecodable):
    """The answer is valid Java or JavaScript, but not a call."""


class NotEvaluated(Undecodable):
    """The answer has an expression that is more than literals and bounded arithmetic."""

    def __init__(self, message: str, *, would_run: bool = True) -> None:
        super().__init__(message)
        self.would_run = would_run
        """False where Python itself would fail on it, as on an unknown variable."""
