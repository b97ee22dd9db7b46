"""Parse and run the examples of a Markdown page, from top to bottom in one directory.

| Fenced block | Action |
|---|---|
| `python` | Executed in the page's namespace. A `text` block directly after it is its output. |
| `console` | Each line that starts with `$ ` is run. The lines after it are its output. |
| `sh` | Each line is run. |
| `c` | If its first line is `/* NAME.c */`, it is written to that file for a later command. |

A block that cannot run has the line `<!-- not run: REASON -->` directly above it.

`python tests/doc_examples.py PAGE...` replaces the outputs on those pages with the current ones.
"""

import io
import re
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pleatnet.cli import main

FENCED_BLOCK = re.compile(
    r"(?P<not_run><!-- not run: \S.* -->\n+)?^```(?P<language>\w*)\n(?P<body>(?s:.*?))^```\n"
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?",
    re.MULTILINE,
)
CONSOLE_COMMAND = re.compile(
    r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE
)
C_FILE_COMMENT = re.compile(r"/\* (\w+\.c) \*/\n")
SHELL_OPERATORS = {"|", "&&", "||", ">", ">>", "<"}


@dataclass(frozen=True)
class Example:
    """A Python block, a shell command or a C file.

    `output_slice` locates the documented output in the page's text, if the page has one.
    """

    language: str
    source: str
    output_slice: slice | None = None


def parse_examples(text):
    """Yield the runnable examples of the Markdown `text`, in order."""
    for block in FENCED_BLOCK.finditer(text):
        if block["not_run"]:
            continue
        match block["language"]:
            case "python":
                output_slice = None if block["output"] is None else slice(*block.span("output"))
                yield Example("python", block["body"], output_slice)
            case "console":
                for entry in CONSOLE_COMMAND.finditer(text, *block.span("body")):
                    yield Example("shell", entry["command"], slice(*entry.span("output")))
            case "sh" | "bash" | "shell":
                for line in block["body"].replace("\\\n", "").splitlines():
                    if shlex.split(line, comments=True):
                        yield Example("shell", line)
            case "c" if C_FILE_COMMENT.match(block["body"]):
                yield Example("c", block["body"])


def run_command(command):
    """Run a shell command, print its output, and return its exit status.

    A `pleatnet` command without shell operators runs in this process, to avoid repeated imports.
    """
    program, *arguments = shlex.split(command.replace("\\\n", ""), comments=True)
    if program == "pleatnet" and SHELL_OPERATORS.isdisjoint(arguments):
        try:
            main(arguments)
        except SystemExit as exit_request:
            return exit_request.code
    definition = f'pleatnet() {{ {shlex.quote(sys.executable)} -m pleatnet "$@"; }}'
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{definition}\n{command}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
    )
    print(process.stdout, end="")
    return process.returncode


def run_example(example, namespace):
    """Run `example` in the working directory, and return its stdout and stderr, interleaved."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    exit_status = 0
    with redirect_stdout(stream), redirect_stderr(stream):
        match example.language:
            case "python":
                exec(compile(example.source, "<example>", "exec"), namespace)
            case "shell":
                exit_status = run_command(example.source)
            case "c":
                Path(C_FILE_COMMENT.match(example.source)[1]).write_text(example.source, "utf-8")
    output = stream.buffer.getvalue().decode()
    assert exit_status == 0, f"`{example.source}` exited with status {exit_status}:\n{output}"
    return "".join(f"{line.rstrip()}\n" for line in output.splitlines())


def update_outputs(page):
    """Run the examples of `page` in an empty directory, and write their outputs into the page."""
    text, namespace = page.read_text("utf-8"), {}
    with TemporaryDirectory() as directory, chdir(directory):
        results = [(example, run_example(example, namespace)) for example in parse_examples(text)]
    for example, output in reversed(results):
        if example.output_slice:
            text = text[: example.output_slice.start] + output + text[example.output_slice.stop :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        update_outputs(Path(path))
