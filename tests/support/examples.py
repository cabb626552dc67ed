"""Runs the examples of one page of the manual, which arrives on standard input, in the current folder."""

import itertools
import re
import subprocess
import sys

_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_END_JOBS = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"


def blocks(page):
    return _BLOCK.findall(page)


def run_shell(script):
    """Run a script whose `# ` lines are what it prints."""
    output = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", _END_JOBS + script], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert output.count('{"error"') == script.count('{"error"'), output
    rest = output
    for expected in re.findall(r"^# (.*)", script, re.MULTILINE):
        assert expected in rest, f"{expected!r} is missing from, or out of order in:\n{output}"
        rest = rest.partition(expected)[2]


def main():
    names = {"__name__": "__main__"}
    # Shell examples that follow each other are typed into one shell.
    for language, some in itertools.groupby(blocks(sys.stdin.read()), lambda block: block[0]):
        print(code := "".join(code for _, code in some), flush=True)
        if language == "sh":
            run_shell(code)
        else:
            exec(code, names)


if __name__ == "__main__":
    main()
