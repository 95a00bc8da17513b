"""Noticing a server that cuts long prompts without saying so."""

from __future__ import annotations

_FEWEST_TOKENS = 1024
# Whole prompts come to three or four visible characters a token.
_CHARACTERS_PER_TOKEN_WHEN_CUT = 5.0
_SIZES_AT_A_CEILING = 8


class TruncationWatch:
    def __init__(self) -> None:
        self._most_tokens = 0
        self._sizes_at_most: set[int] = set()
        self._ceiling: int | None = None

    def is_cut(self, request: bytes, prompt_tokens: int | None) -> bool:
        """Whether the server seems to have read only a part of this request."""
        if not prompt_tokens or prompt_tokens < _FEWEST_TOKENS:
            return False
        if self._is_ceiling(request, prompt_tokens) or _outgrows(request, prompt_tokens):
            self._ceiling = prompt_tokens
        return prompt_tokens == self._ceiling

    def _is_ceiling(self, request: bytes, tokens: int) -> bool:
        """Whether requests of many sizes have all had the highest count."""
        if tokens > self._most_tokens:
            self._most_tokens, self._sizes_at_most = tokens, set()
        if tokens == self._most_tokens:
            self._sizes_at_most.add(len(request) // 50)
        return tokens == self._most_tokens and len(self._sizes_at_most) >= _SIZES_AT_A_CEILING


def _outgrows(request: bytes, tokens: int) -> bool:
    """Whether the count sits at a power of two that is far too low for the request."""
    window = 1 << (tokens + tokens // 8).bit_length() - 1
    if window <= _FEWEST_TOKENS or not window - 8 <= tokens <= window + 8:
        return False
    visible = len(request) - request.count(b" ") - request.count(b"\\")
    return visible > _CHARACTERS_PER_TOKEN_WHEN_CUT * tokens
