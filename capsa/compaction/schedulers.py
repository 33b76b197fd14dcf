"""The operating systems' schedulers. Each starts one command once an hour, as this user."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

from capsa.core.errors import CapsaError, setup_failed
from capsa.core.text import collapse

_DESCRIPTION = "Compact a Capsa store when a run is due"
# Off the full hour, when every other job starts.
_MINUTE = 17
_TIMEOUT_SECONDS = 30
_ADVICE = "name another scheduler with --with, or use `capsa serve --compact-every`."


class Scheduler(ABC):
    name: str
    program: str

    def __init__(self, job: str) -> None:
        self.job = job

    def is_usable(self) -> bool:
        return shutil.which(self.program) is not None

    @abstractmethod
    def place(self) -> str:
        """Where the job is kept."""

    @abstractmethod
    def definition(self, command: Sequence[str]) -> str:
        """The job in the scheduler's own format."""

    @abstractmethod
    def install(self, command: Sequence[str]) -> None:
        """Add the job, or replace it."""

    @abstractmethod
    def installed(self) -> str | None:
        """The definition that the scheduler holds."""

    def is_active(self) -> bool:
        return True

    @abstractmethod
    def remove(self) -> None: ...

    def _run(self, *arguments: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                [shutil.which(self.program) or self.program, *arguments],
                input=stdin,
                capture_output=True,
                env={**os.environ, "LC_ALL": "C"},
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._failure(f"it could not be run ({type(error).__name__})") from error

    def _check(self, answer: "subprocess.CompletedProcess[bytes]") -> None:
        if answer.returncode:
            said = collapse(answer.stderr.decode(errors="replace"))[:300].rstrip(".")
            raise self._failure(said or f"exit code {answer.returncode}")

    def _failure(self, cause: str) -> CapsaError:
        return setup_failed(f"{self.program} failed: {cause}. Mend that, {_ADVICE}")

    def _unsupported(self, what: str) -> CapsaError:
        return setup_failed(f"{self.name} cannot be given {what}. Move it, {_ADVICE}")


class Systemd(Scheduler):
    name, program = "systemd", "systemctl"

    _TIMER = (
        f"[Unit]\nDescription={_DESCRIPTION}\n\n"
        f"[Timer]\nOnCalendar=*-*-* *:{_MINUTE}:00\nPersistent=true\n\n"
        "[Install]\nWantedBy=timers.target\n"
    )

    def is_usable(self) -> bool:
        # Containers and WSL often have the program and no user manager behind it.
        return super().is_usable() and not self._run("--user", "show-environment").returncode

    def place(self) -> str:
        return str(self._unit("timer"))

    def definition(self, command: Sequence[str]) -> str:
        return f"# {self.job}.service\n{self._service(command)}\n# {self.job}.timer\n{self._TIMER}"

    def install(self, command: Sequence[str]) -> None:
        units = {self._unit("service"): self._service(command), self._unit("timer"): self._TIMER}
        with _written(units):
            self._check(self._run("--user", "daemon-reload"))
            self._check(self._run("--user", "enable", "--now", f"{self.job}.timer"))

    def installed(self) -> str | None:
        return _read(self._unit("service"))

    def is_active(self) -> bool:
        return not self._run("--user", "is-active", f"{self.job}.timer").returncode

    def remove(self) -> None:
        # With no manager running, deleting the files is all that there is to do.
        self._run("--user", "disable", "--now", f"{self.job}.timer")
        timer = self._unit("timer")
        for path in timer.parent / "timers.target.wants" / timer.name, timer, self._unit("service"):
            path.unlink(missing_ok=True)
        self._run("--user", "daemon-reload")

    def _unit(self, kind: str) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return config / "systemd" / "user" / f"{self.job}.{kind}"

    def _service(self, command: Sequence[str]) -> str:
        if re.search(r"""["'\\$]""", command[0]):
            raise self._unsupported("a Python whose path holds a quote, a backslash or $")
        # Specifiers (%) and variables ($) are expanded even between quotes.
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
        line = " ".join(f'"{word.translate(escapes)}"' for word in command)
        return f"[Unit]\nDescription={_DESCRIPTION}\n\n[Service]\nType=oneshot\nExecStart={line}\n"


class Cron(Scheduler):
    name, program = "cron", "crontab"

    def place(self) -> str:
        return "your crontab"

    def definition(self, command: Sequence[str]) -> str:
        if any("\\" in word for word in command):
            raise self._unsupported("a path that holds a backslash")
        # Cron ends a command at a bare %. Outside quotes, \% also suits the crons that do not.
        words = ("\\%".join(map(shlex.quote, word.split("%"))) for word in command)
        # Cron mails whatever is printed, which leaves it the errors.
        return f"{_MINUTE} * * * * {' '.join(words)} >/dev/null # {self.job}\n"

    def install(self, command: Sequence[str]) -> None:
        self._replace_line(self.definition(command).encode())

    def installed(self) -> str | None:
        lines = filter(self._is_ours, self._lines())
        return next((line.decode(errors="replace") for line in lines), None)

    def is_active(self) -> bool:
        return not (self.installed() or "#").lstrip().startswith("#")

    def remove(self) -> None:
        self._replace_line(b"")

    def _replace_line(self, line: bytes) -> None:
        others = b"".join(other + b"\n" for other in self._lines() if not self._is_ours(other))
        self._check(self._run("-", stdin=others + line))

    def _is_ours(self, line: bytes) -> bool:
        return line.rstrip().endswith(f" # {self.job}".encode())

    def _lines(self) -> list[bytes]:
        answer = self._run("-l")
        # Taking any other failure for an empty table would wipe the user's lines.
        if not re.search(rb"no crontab for|can't open .*No such file", answer.stderr):
            self._check(answer)
        return answer.stdout.removesuffix(b"\n").split(b"\n") if answer.stdout else []


class Launchd(Scheduler):
    name, program = "launchd", "launchctl"

    def place(self) -> str:
        return str(Path.home() / "Library" / "LaunchAgents" / f"{self.job}.plist")

    def definition(self, command: Sequence[str]) -> str:
        job = {
            "Label": self.job,
            "ProgramArguments": list(command),
            # Unlike StartInterval, this makes up for a start that was slept through.
            "StartCalendarInterval": {"Minute": _MINUTE},
        }
        return plistlib.dumps(job).decode()

    def install(self, command: Sequence[str]) -> None:
        with _written({Path(self.place()): self.definition(command)}):
            # A loaded job keeps its old definition, and refuses to be loaded twice.
            self._run("bootout", f"{self._domain()}/{self.job}")
            self._check(self._run("bootstrap", self._domain(), self.place()))

    def installed(self) -> str | None:
        return _read(Path(self.place()))

    def is_active(self) -> bool:
        return not self._run("print", f"{self._domain()}/{self.job}").returncode

    def remove(self) -> None:
        self._run("bootout", f"{self._domain()}/{self.job}")
        Path(self.place()).unlink(missing_ok=True)

    def _domain(self) -> str:
        return f"gui/{os.getuid()}"


class TaskScheduler(Scheduler):
    name, program = "schtasks", "schtasks"

    def place(self) -> str:
        return f"the task {self.job}"

    def definition(self, command: Sequence[str]) -> str:
        # pythonw opens no console window.
        windowless = Path(command[0]).with_name("pythonw.exe")
        python = str(windowless) if windowless.exists() else command[0]
        arguments = subprocess.list2cmdline(command[1:])
        if any(text.count("%") > 1 for text in (python, arguments)):
            raise self._unsupported("a path with two % signs, which it reads as a variable")
        # XML, because the /TR option holds only 261 characters. A repetition with no duration
        # never ends.
        return f"""<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{_DESCRIPTION}</Description></RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <StartBoundary>2020-01-01T00:{_MINUTE}:00</StartBoundary>
      <Repetition><Interval>PT1H</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
  </Settings>
  <Actions>
    <Exec>
      <Command>"{escape(python)}"</Command>
      <Arguments>{escape(arguments)}</Arguments>
    </Exec>
  </Actions>
</Task>
"""

    def install(self, command: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "task.xml"
            path.write_text(self.definition(command), encoding="utf-16")
            self._check(self._run("/Create", "/TN", self.job, "/XML", str(path), "/F"))

    def installed(self) -> str | None:
        answer = self._run("/Query", "/TN", self.job, "/XML")
        return None if answer.returncode else answer.stdout.decode(errors="replace")

    def is_active(self) -> bool:
        return "<Enabled>false" not in (self.installed() or "")

    def remove(self) -> None:
        self._check(self._run("/Delete", "/TN", self.job, "/F"))


SCHEDULERS: dict[str, type[Scheduler]] = {
    kind.name: kind for kind in (Systemd, Cron, Launchd, TaskScheduler)
}


def _read(path: Path) -> str | None:
    return path.read_text("utf-8", "replace") if path.is_file() else None


@contextmanager
def _written(files: dict[Path, str]) -> Iterator[None]:
    """Write `files`, and put back what was there if the block fails."""
    before = {path: _read(path) for path in files}
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        yield
    except CapsaError:
        for path, earlier in before.items():
            if earlier is None:
                path.unlink()
            else:
                path.write_text(earlier, encoding="utf-8")
        raise
