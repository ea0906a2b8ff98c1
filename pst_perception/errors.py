"""The error that users are meant to read, and parts of its messages."""

from __future__ import annotations

import shlex
import sys
from importlib import metadata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class PstError(Exception):
    """Bad input or set-up. The message names the cause and the remedy, and is shown without a traceback."""


def one_line(error: BaseException) -> str:
    """Another library's error, to quote in a message."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def pip_command(*arguments: str) -> str:
    """The command that installs into this Python. It keeps NumPy's major version, which ROS was compiled against."""
    versions = [numpy.version for numpy in metadata.distributions(name="numpy")]
    same_numpy = [f"numpy=={versions[0].split('.')[0]}.*"] if versions else []
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments, *same_numpy])


def explain(error: ValidationError) -> str:
    """One line for what pydantic found wrong."""
    problems = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        text = problem["msg"].removeprefix("Value error, ")
        given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.60})"
        problems.append(f"{name}: {text}{given}" if name else text)
    return "; ".join(problems)
