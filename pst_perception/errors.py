"""The error that users are meant to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class PstError(Exception):
    """Bad input or set-up. The message names the cause and the remedy, and is shown without a traceback."""


def explain(error: ValidationError) -> str:
    """One line for what pydantic found wrong."""
    problems = []
    for problem in error.errors():
        name, text = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.60})"
        problems.append(f"{name}: {text}{given}" if name else text)
    return "; ".join(problems)
