"""Grid Engine's wildcard expressions: patterns of * ? [..] joined by & | ! and parentheses."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

from gridlite.errors import Refusal

MAX_LENGTH = 2048
MAX_NESTING = 32

_Test = Callable[[str], bool]
_SPECIAL = frozenset("*?[]&|!()\\")
_OPERATORS = frozenset("&|!()")
# A "|" inside brackets belongs to the pattern.
_TOKEN = re.compile(r"[&|!()]|(?:\\.?|\[[^\[\]]+\]|[^&|!()\s\\])+", re.DOTALL)
_BRACKETS_OR_ESCAPE = re.compile(r"\[[^\[\]]+\]|\\(.)", re.DOTALL)


def is_pattern(text: str) -> bool:
    return not _SPECIAL.isdisjoint(text)


def check(expression: str) -> None:
    """Refuse an expression that is malformed, too long or too deep."""
    if is_pattern(expression):
        _compile(expression)


def matches(expression: str, text: str, ignore_case: bool = False) -> bool:
    if ignore_case:
        expression, text = expression.lower(), text.lower()
    return _compile(expression)(text) if is_pattern(expression) else expression == text


def glob(pattern: str, text: str) -> bool:
    """Match wildcards alone: & | ! and parentheses stand for themselves."""
    return _compile_glob(pattern)(text) if is_pattern(pattern) else pattern == text


def _check_length(expression: str) -> None:
    if len(expression) > MAX_LENGTH:
        raise Refusal(
            f'The expression "{expression[:40]}..." is too long.',
            f"a wildcard expression has at most {MAX_LENGTH} characters",
        )


@lru_cache(maxsize=512)
def _compile_glob(pattern: str) -> _Test:
    _check_length(pattern)

    def unescaped(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        return f"[{found[1]}]" if found[1] in "*?[" else found[1]

    # fnmatch's translation never backtracks past a "*".
    regex = re.compile(fnmatch.translate(_BRACKETS_OR_ESCAPE.sub(unescaped, pattern)))
    return lambda text: regex.match(text) is not None


@lru_cache(maxsize=512)
def _compile(expression: str) -> _Test:
    _check_length(expression)
    return _Parser(expression).whole()


class _Parser:
    """Negation binds tightest, then `&`, then `|`."""

    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._tokens = list(_TOKEN.finditer(expression))[::-1]

    def whole(self) -> _Test:
        test = self._alternatives(0)
        if self._tokens:
            raise self._malformed('"&" or "|" is missing, or there is a ")" too many')
        return test

    def _alternatives(self, depth: int) -> _Test:
        tests = [self._conditions(depth)]
        while self._take("|"):
            tests.append(self._conditions(depth))
        return tests[0] if len(tests) == 1 else lambda text: any(test(text) for test in tests)

    def _conditions(self, depth: int) -> _Test:
        tests = [self._operand(depth)]
        while self._take("&"):
            tests.append(self._operand(depth))
        return tests[0] if len(tests) == 1 else lambda text: all(test(text) for test in tests)

    def _operand(self, depth: int) -> _Test:
        if depth > MAX_NESTING:
            raise self._malformed(f'"(" and "!" nest at most {MAX_NESTING} deep')
        if self._take("!"):
            negated = self._operand(depth + 1)
            return lambda text: not negated(text)
        if self._take("("):
            inner = self._alternatives(depth + 1)
            if not self._take(")"):
                raise self._malformed('a ")" is missing')
            return inner
        if not self._tokens or self._tokens[-1][0] in _OPERATORS:
            raise self._malformed("a name or a pattern is missing")
        pattern = self._tokens.pop()[0]
        return _compile_glob(pattern) if is_pattern(pattern) else pattern.__eq__

    def _take(self, operator: str) -> bool:
        found = bool(self._tokens) and self._tokens[-1][0] == operator
        if found:
            self._tokens.pop()
        return found

    def _malformed(self, cause: str) -> Refusal:
        position = self._tokens[-1].start() if self._tokens else len(self._expression)
        return Refusal(
            f'Parse error on position {position} of the expression "{self._expression}".', cause
        )
