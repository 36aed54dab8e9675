"""Running Snakemake in a project folder."""

import re
import subprocess
import sys
from contextlib import contextmanager


def snakemake(project, *arguments):
    command = [sys.executable, "-m", "snakemake", "--cores", "8", *arguments]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def stale(project):
    code, output = snakemake(project, "--dry-run")  # the default target is the report
    assert code == 0, output
    return {job for job in re.findall(r"^Job \d+: ([^,\n]+)", output, re.M) if "link" not in job}


@contextmanager
def edited(path, old, new):
    before = path.read_text(encoding="utf-8")
    assert old in before
    path.write_text(before.replace(old, new), encoding="utf-8")
    try:
        yield
    finally:
        path.write_text(before, encoding="utf-8")
