"""In CI, turn a skip into a failure, so that a missing package or program cannot hide a test."""

import os

import pytest

ALLOWED_REASONS = (
    "the public tables are absent",
    # scikit-learn's own check of array API inputs, which needs a variable set before start-up.
    "SCIPY_ARRAY_API is not set",
)


def fail_if_skipped(report):
    """Mark a skipped `report` as failed in CI, unless its reason is in `ALLOWED_REASONS`."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not any(allowed in reason for allowed in ALLOWED_REASONS):
            report.outcome = "failed"
            report.longrepr = f"CI must install what this test needs. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
