"""Runs each case_ function of a file on the virtual GPU, and prints the failures as JSON.

PyTorch is imported once, and each case gets a forked process and an empty folder. The lines that
end in `# branch` or `# size` must be exactly those that are reported as made up.
"""

import inspect
import json
import os
import re
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))


def marked_lines(case):
    lines, first = inspect.getsourcelines(case)
    marks = (re.search(r"# (branch|size)$", line) for line in lines)
    return {(first + offset, mark[1]) for offset, mark in enumerate(marks) if mark}


def failure_of(case, values):
    reader, writer = os.pipe()
    with tempfile.TemporaryDirectory() as folder:
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                case()
                reported = {(line, what) for _, line, what, _ in values.made_up()}
                assert reported == marked_lines(case), f"reported: {sorted(reported)}"
            except BaseException:
                os.write(writer, traceback.format_exc()[-4000:].encode())
            os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            failure = pipe.read()
        status = os.waitpid(child, 0)[1]
    return failure or (f"wait status {status}" if status else None)


def main():
    from ophunt import replaced_libraries

    replaced_libraries.install()
    from ophunt import host, values

    file, *chosen = sys.argv[1:]
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    values.install(upper=True)
    host.install()
    cases = runpy.run_path(os.path.abspath(file))
    names = chosen or [name for name in cases if name.startswith("case_")]
    print(
        json.dumps({name: failure_of(cases[name], values) for name in names}),
        file=results,
        flush=True,
    )


main()
