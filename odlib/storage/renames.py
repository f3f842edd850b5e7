"""A list of renames that happen all or not at all.

This file also runs as a script, in a session of its own, so that killing a run cannot cut its renames short. It starts
in a few milliseconds because it imports nothing else of odlib.
"""

import json
import os
import signal
import sys


def sync(path: str) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def perform(journal: str, root: str) -> None:
    """Do the renames that are still to do, and remove the journal. If one fails, undo them all.

    Nothing is renamed onto a name that is taken, which is what makes it safe to do this twice.
    """
    with open(journal) as stream:
        relative = json.load(stream)
    renames = [(os.path.join(root, old), os.path.join(root, new)) for old, new in relative]
    done = 0
    try:
        for old, new in renames:
            _rename(old, new)
            done += 1
    except OSError:
        for old, new in reversed(renames[:done]):
            _rename(new, old)
        os.remove(journal)
        raise
    for folder in {os.path.dirname(path) for rename in renames for path in rename}:
        if os.path.isdir(folder):
            sync(folder)
    os.remove(journal)


def _rename(old: str, new: str) -> None:
    if os.path.lexists(old) and not os.path.lexists(new):
        os.rename(old, new)


def _wait_and_perform(journal: str, root: str) -> None:
    """The run closes the pipe once it has written the journal, or by dying."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    print("ready", flush=True)
    sys.stdin.read()
    try:
        if os.path.exists(journal):
            perform(journal, root)
    except OSError as error:
        print(json.dumps([error.errno, error.strerror, error.filename2 or error.filename]))


if __name__ == "__main__":
    _wait_and_perform(*sys.argv[1:])
