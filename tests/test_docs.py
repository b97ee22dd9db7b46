import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from doc_examples import Example, parse_examples, run_example

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = re.compile(r"-?\d[\d,.]*(e[-+]\d+)?")
TORCH_IMPORT = re.compile(r"^(import|from) torch\b", re.MULTILINE)


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def find_anchors(page):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_examples(page):
    """The examples to run. Outside docs/, shell commands install or test the checkout itself."""
    examples = parse_examples(page.read_text("utf-8"))
    return [example for example in examples if page.parent != ROOT or example.language == "python"]


def find_missing_tools(example):
    tools = {
        "torch": TORCH_IMPORT.search(example.source) and find_spec("torch") is None,
        "cc": example.source.startswith("cc ") and shutil.which("cc") is None,
    }
    return {name for name, is_missing in tools.items() if is_missing}


def mask_first_line(output):
    """The first line without its numbers. Numbers and later lines can vary with the processor."""
    return NUMBER.sub("#", " ".join(output.partition("\n")[0].split()))


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=get_page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace, missing_tools = page.read_text("utf-8"), {}, set()
    for example in find_examples(page):
        if tools := find_missing_tools(example):
            missing_tools |= tools
            continue
        output = run_example(example, namespace)
        if example.output_slice and (expected := text[example.output_slice]):
            assert mask_first_line(output) == mask_first_line(expected), example.source
    if missing_tools:
        pytest.skip(f"The examples that need {sorted(missing_tools)} did not run.")


def test_parser_skips_only_blocks_with_a_reason():
    text = (
        "<!-- not run: starts a server -->\n```sh\npleatnet play\n```\n\n"
        "<!-- not run: -->\n```sh\n# A comment.\nls\n```\n\n"
        "```console\n$ echo a\na\n$ true\n```\n"
    )
    examples = list(parse_examples(text))
    assert [example.source for example in examples] == ["ls", "echo a", "true"]
    assert text[examples[1].output_slice] == "a\n"


@pytest.mark.parametrize("command", ["pleatnet verify absent.json absent.csv", "false | true"])
def test_failing_command_fails_its_example(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match="exited with status"):
        run_example(Example("shell", command), {})


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
