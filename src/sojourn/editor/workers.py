"""The server's side of the worker processes."""

import asyncio
import contextlib
import json
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

COUNT = 2
"""One for the answers, and one so that a plan, a download or the next edit need not wait for it."""
GRACE_SECONDS = 1.0
MAX_RESULT_BYTES = 2**28
END = b"\n"
DIED = json.dumps({"failure": "the computation stopped unexpectedly, perhaps for want of memory"}).encode() + b"\n"


class Workers:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The last to finish is the next to work, since it still holds the study.
        self.idle: asyncio.LifoQueue[Process] = asyncio.LifoQueue()
        self.processes: set[Process] = set()
        self.chores: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        for _ in range(COUNT):
            self.in_background(self.start())
        try:
            yield
        finally:
            for chore in self.chores:
                chore.cancel()
            await asyncio.gather(*map(self.end, list(self.processes)))

    async def results(self, request: dict[str, Any]) -> AsyncIterator[bytes]:
        """The job's lines. It is stopped if the caller stops reading."""
        process = await self.idle.get()
        assert process.stdin and process.stdout
        line = b""
        try:
            process.stdin.write(json.dumps(request).encode() + b"\n")
            while (line := await process.stdout.readline()) != END and line.endswith(END):
                yield line
                await asyncio.sleep(0)  # Lines that are waiting would otherwise hide that the browser has left.
            if line != END:
                yield DIED
        finally:
            if line == END:
                self.idle.put_nowait(process)
            else:
                self.in_background(self.recover(process))

    async def start(self) -> None:
        # -P keeps modules in the working directory from being run; a session of its own keeps Ctrl-C for the server.
        command = (sys.executable, "-P", "-m", "sojourn.editor.worker", str(self.folder))
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, limit=MAX_RESULT_BYTES, start_new_session=True
        )
        self.processes.add(process)
        await _finishes(process)
        self.idle.put_nowait(process)

    async def recover(self, process: Process) -> None:
        """Ask it to abandon its job, and replace it if it does not."""
        assert process.stdin
        with contextlib.suppress(TimeoutError):
            process.stdin.write(b"\n")
            if await asyncio.wait_for(_finishes(process), GRACE_SECONDS):
                return self.idle.put_nowait(process)
        await self.end(process)
        await self.start()

    async def end(self, process: Process) -> None:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
        self.processes.discard(process)

    def in_background(self, work: Any) -> None:
        self.chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self.chores.discard)


async def _finishes(process: Process) -> bool:
    """Reads up to the empty line that ends a job. False if the process ends first."""
    assert process.stdout
    while (line := await process.stdout.readline()) not in (END, b""):
        pass
    return bool(line)
