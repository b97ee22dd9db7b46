"""No output file is lost to closed streams, redirections or signals, in real subprocesses."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pleatnet import load

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell and signals")
RUN_PY = Path(__file__).parents[2] / "run.py"
WRITE_SCRIPT = (
    "import sys; from pleatnet.utils.files import write_atomically as w; w(sys.argv[1], 'new ')"
)


def run_shell(script, directory):
    environment = os.environ | {"PYTHON": sys.executable, "WRITE": WRITE_SCRIPT}
    return subprocess.run(
        ["sh", "-c", script], cwd=directory, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
@pytest.mark.parametrize(("redirect", "expected_prefix"), [(">>", "old "), (">", "")])
def test_write_to_stdout_path_continues_at_current_offset(
    name, redirect, expected_prefix, tmp_path
):
    (tmp_path / "link").symlink_to("/dev/stdout")
    (tmp_path / "all").write_text("old ")
    run_shell(f'(printf "a "; "$PYTHON" -c "$WRITE" {name}; printf z) {redirect} all', tmp_path)
    assert (tmp_path / "all").read_text() == expected_prefix + "a new z"


@pytest.mark.parametrize("redirection", [">&- <&-", "--verbose 2>&1 | true"])
def test_model_is_saved_when_output_stream_is_closed(redirection, noisy_csv, tmp_path):
    fit_command = f'"$PYTHON" -m pleatnet fit {noisy_csv} -t label -o model.json --effort 0'
    process = run_shell(f"{fit_command} {redirection}", tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert load(tmp_path / "model.json").certificate_.exact


def test_unprintable_result_exits_with_failure(tmp_path):
    process = run_shell('"$PYTHON" -m pleatnet --version >&-', tmp_path)
    assert (process.returncode, process.stderr) == (1, "")


def test_a_kill_during_a_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    setup = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    assert subprocess.call([sys.executable, "-c", setup + WRITE_SCRIPT, tmp_path / "out"]) == -9
    assert (tmp_path / "out").read_text() == "old"


def test_ctrl_c_through_run_py_saves_the_best_net(noisy_csv, tmp_path):
    launch = (
        f"import sys; sys.path[0] = {str(RUN_PY.parent)!r}; import run; "
        "run.PYTHON = sys.executable; assert run.install_project; run.install_project = print; "
        "sys.exit(run.main(sys.argv[1:]))"
    )
    fit_arguments = [
        "fit",
        noisy_csv,
        "-t",
        "label",
        "-o",
        "model.json",
        "--effort",
        "1000",
        "--verbose",
    ]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-B", "-c", launch, *fit_arguments], cwd=tmp_path, process_group=0, **pipes
    ) as process:
        next(line for line in process.stderr if "best size" in line)
        process.stderr.close()  # As `tee` would, on the same Ctrl-C.
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 0
    assert load(tmp_path / "model.json").certificate_.exact
