"""Running programs to their end."""

import subprocess
from collections.abc import Sequence
from typing import Any

from harness.paths import ATRACE, SYSTEM_PATH
from harness.waiting import PATIENCE

Result = subprocess.CompletedProcess[Any]

# Nothing of the caller's environment reaches a test's programs.
ENVIRONMENT = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "TZ": "UTC", "HOME": "/nonexistent"}


def words(argv: Sequence[Any]) -> list[str | bytes]:
    return [word if isinstance(word, bytes) else str(word) for word in argv]


def run(*argv: Any, status: int | None = 0, **options: Any) -> Result:
    """Runs a program, captures its output, and checks its exit status unless that is None.

    The options are those of subprocess.run, but `env` adds to a small, fixed environment.
    """
    defaults: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    defaults["timeout"] = 2 * PATIENCE
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    if options.get("text", True):
        defaults |= {"encoding": "utf-8", "errors": "surrogateescape"}
    options["env"] = ENVIRONMENT | options.get("env", {})
    result = subprocess.run(words(argv), **(defaults | options))
    if status is not None and result.returncode != status:
        raise AssertionError(
            f"{str(result.args)[:500]} exited with {result.returncode}, not {status}:\n"
            f"{(result.stdout or '')[-1000:]}{(result.stderr or '')[-3000:]}"
        )
    return result


def atrace(*arguments: Any, **options: Any) -> Result:
    """Runs the CLI, as `run` does."""
    return run(ATRACE, *arguments, **options)
