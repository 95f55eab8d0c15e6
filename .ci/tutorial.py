"""Runs the tutorial's commands as they are written, and compares what they print. `worker` must be on PATH.

In a `console` block, a command follows `$ ` and goes on in indented lines. The other lines are its output, in which
`…` stands for any text. A block after "Save this as `NAME`:" is written to that file.
"""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

TUTORIAL = (Path(__file__).parent.parent / "docs/tutorial.md").read_text("utf-8")
PATIENCE_SECONDS = 120


def steps() -> list[tuple[str, str]]:
    """Each command, with its output."""
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL))
    return re.findall(r"^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)", blocks, re.MULTILINE)


def follow(folder: Path) -> None:
    for name, text in re.findall(r"Save\s+this as `(.*?)`:\n\n```\w+\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL):
        (folder / name).write_text(text, "utf-8")
    shell = subprocess.Popen(["bash", "-e"], stdin=subprocess.PIPE, cwd=folder, text=True, start_new_session=True)
    assert shell.stdin
    try:
        for number, (command, expected) in enumerate(steps()):
            output, done = folder / f"{number}.out", folder / f"{number}.done"
            print(f"{{\n{command}}} >{output} </dev/null; touch {done}", file=shell.stdin, flush=True)
            pattern = ".*".join(re.escape(part) for part in expected.strip().split("…"))
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not done.exists() and shell.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            while not (done.exists() and re.fullmatch(pattern, output.read_text("utf-8").strip(), re.DOTALL)):
                # Only a command in the background goes on printing after the shell has returned.
                if not command.endswith("&\n") or time.monotonic() > deadline:
                    sys.exit(f"$ {command}printed:\n{output.read_text('utf-8')}\nand the tutorial says:\n{expected}")
                time.sleep(0.05)
        shell.communicate("wait $!", timeout=PATIENCE_SECONDS)
        assert shell.returncode == 0, "the workers did not stop in good order"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


if __name__ == "__main__":
    assert steps(), "the tutorial has no commands"
    with TemporaryDirectory() as temporary:
        follow(Path(temporary))
    print(f"the tutorial's {len(steps())} commands print what it says")
