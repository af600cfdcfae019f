"""Keeps CI from passing because its machine lacks FUSE, loop devices, QEMU or root.

Under KEEL_NO_SKIP=1, which .ci/run sets, every skip is reported as a failure unless its reason
starts with "optional: ". That prefix is for what CI need not have, such as the long run or a recent
kernel feature. The hooks act on pytest's reports, so they see every way of skipping: a call, a
mark, a fixture or a whole module. tests/support/skip.h applies the same rule to the C tests.
"""

import os
from collections.abc import Generator
from typing import Any

import pytest


def fail_if_forbidden_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    # An expected failure also counts as skipped, but has no (file, line, reason) tuple.
    if os.environ.get("KEEL_NO_SKIP") != "1" or not report.skipped \
            or not isinstance(report.longrepr, tuple):
        return
    path, line, message = report.longrepr
    reason = message.removeprefix("Skipped: ")
    if not reason.startswith("optional: "):
        report.outcome = "failed"
        report.longrepr = f"KEEL_NO_SKIP=1 forbids this skip: {reason} ({path}:{line})"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[misc]
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    fail_if_forbidden_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[misc]
def pytest_make_collect_report() -> Generator[None, Any, None]:
    fail_if_forbidden_skip((yield).get_result())
