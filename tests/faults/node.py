"""One broker process, its data folder and its log."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .clock import now, wait_until


class Node:
    def __init__(self, command: list[str], env: dict[str, str], folder: Path) -> None:
        self._name = folder.name
        self._data = folder
        self._log = folder.with_suffix(".log")
        # The kernel ends the broker even if the test is killed.
        self._command = ["setpriv", "--pdeathsig", "KILL", *command, "--data-dir", str(folder)]
        self._env = env
        self._process: subprocess.Popen[bytes] | None = None
        self._errors: list[str] = []

    def start(self) -> None:
        with self._log.open("a") as log:
            print(f"--- started at {now():.3f}", file=log, flush=True)
            self._process = subprocess.Popen(
                self._command,
                env=os.environ | self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._reap(-signal.SIGKILL)

    async def stop(self) -> None:
        process = self._process
        assert process
        process.terminate()
        await wait_until(lambda: process.poll() is not None, f"{self._name} to exit on SIGTERM")
        # A broker that has only just been started has no handler yet.
        self._reap(0, -signal.SIGTERM)

    def pause(self) -> None:
        """Returns once every thread has stopped."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        if self._process.returncode is None:
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGCONT)

    def wipe(self) -> None:
        assert self._process is None
        shutil.rmtree(self._data)

    def errors(self) -> Iterator[str]:
        """Exits that the test did not cause, and panics, which need not end the process."""
        yield from self._errors
        yield from (f"{self._name}: {line}" for line in self.logged("panicked at"))

    def logged(self, words: str) -> list[str]:
        return [line for line in self._log.read_text(errors="replace").splitlines() if words in line]

    def _reap(self, *expected: int) -> None:
        assert self._process
        if (status := self._process.wait()) not in expected:
            self._errors.append(f"{self._name} had exited with status {status} by {now():.3f}")
        self._process = None
