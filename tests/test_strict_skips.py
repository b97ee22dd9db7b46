import pytest

SKIPPING_TESTS = """
import pytest

def test_missing_program():
    pytest.skip("gcc is absent")

@pytest.mark.skipif(True, reason="clang is absent")
def test_marked():
    pass

def test_missing_tables():
    pytest.skip("the public tables are absent")

@pytest.mark.xfail(strict=True)
def test_expected_failure():
    raise ValueError
"""


@pytest.mark.parametrize(
    ("ci", "expected"),
    [("true", {"failed": 1, "errors": 2, "skipped": 1}), ("", {"skipped": 4})],
)
def test_skips_fail_only_in_ci(pytester, monkeypatch, ci, expected):
    monkeypatch.setenv("CI", ci)
    pytester.makepyfile(
        test_skipping=SKIPPING_TESTS,
        test_missing_package="import pytest\npytest.importorskip('no_such_package')",
    )
    result = pytester.runpytest("-p", "strict_skips", "--continue-on-collection-errors")
    result.assert_outcomes(xfailed=1, **expected)
