"""A process that does the long jobs, so that one can be stopped anywhere, and a crash costs no edits.

It reads a job from each line of its input, and writes a line for each result and then an empty one. An empty line of
input asks it to abandon the job in hand.
"""

import json
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import sojourn
from sojourn import editing
from sojourn.editor.folder import Folder
from sojourn.editor.jobs import Jobs

PROGRESS_SECONDS = 0.2


class Abandoned(BaseException):
    """Not an Exception, so that no engine takes it for a failure of its own."""


class Worker:
    def __init__(self, folder: Folder, output: TextIO) -> None:
        self.folder = folder
        self.output = output
        self.requests: queue.SimpleQueue[tuple[str, threading.Event]] = queue.SimpleQueue()
        self.abandon = threading.Event()
        self.kept: tuple[str, Jobs] | None = None
        self.progress_due = 0.0

    def listen(self) -> None:
        abandon = self.abandon
        for line in sys.stdin:
            if line.strip():
                self.requests.put((line, abandon := threading.Event()))
            else:
                abandon.set()
        os._exit(0)  # The server has gone, and nobody waits for the job in hand.

    def work(self) -> None:
        while True:
            line, self.abandon = self.requests.get()
            self.progress_due = time.monotonic() + PROGRESS_SECONDS
            try:
                with editing.confined_to(self.folder.root), editing.watching(self.progress):
                    for result in self.results(**json.loads(line)):
                        if self.abandon.is_set():  # Between two results the study is whole, and can be kept.
                            break
                        self.send(result)
            except Abandoned:
                self.kept = None  # It may have stopped halfway through a change.
            except sojourn.SojournError as error:
                self.send({"failure": str(error)})
            except Exception as error:
                traceback.print_exc()
                self.kept = None
                self.send({"failure": f"the job failed with {type(error).__name__}: {error}"})
            print(file=self.output, flush=True)

    def results(self, job: str, path: str, document: Any, revision: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        if not self.kept or self.kept[0] != revision:
            self.kept = None  # Free the old states before exploring the new.
            self.kept = revision, Jobs(document, Path(path))
        return getattr(self.kept[1], job)(**arguments)

    def progress(self, task: str, done: float, total: float | None) -> None:
        if threading.current_thread() is threading.main_thread() and time.monotonic() > self.progress_due:
            if self.abandon.is_set():
                raise Abandoned
            self.progress_due = time.monotonic() + PROGRESS_SECONDS
            self.send({"task": task, "done": float(done), "share": done / total if total and done <= total else None})

    def send(self, result: dict[str, Any]) -> None:
        if "failure" in result:
            result["failure"] = self.folder.relative(result["failure"])
        print(json.dumps(result), file=self.output, flush=True)


def main() -> None:
    output = os.fdopen(os.dup(1), "w", newline="\n")
    os.dup2(2, 1)  # Whatever a library prints must not be read as a result.
    worker = Worker(Folder(Path(sys.argv[1])), output)
    threading.Thread(target=worker.listen, daemon=True).start()
    sojourn.example("spare").run()  # Pays for the imports before the user's first question.
    print(file=output, flush=True)
    worker.work()


if __name__ == "__main__":
    main()
