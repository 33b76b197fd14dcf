"""The working tree that a process runs in: which project it is, and which files are inside it."""

import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import is_identifier
from capsa.core.files import find_root
from capsa.core.scope import Scope
from capsa.core.text import sha256, slug

_CONFIG_KEY = "capsa.project"
_CREDENTIALS = re.compile(r"(?<=://).*[^/]@")
_URL = re.compile(
    r"(?!file:)[a-z][a-z0-9+.:-]*://(\[[^]]*]|[^/:?#]+)(?::\d*)?/*([^?#]*)", re.IGNORECASE
)
# git's short form, user@host:path. One letter before the colon is a Windows drive.
_SCP = re.compile(r"(?!file:)(?:[^/]*@)?([^/:\\]{2,}):/*(.+)")
# Set inside git's own hooks, where they would make git answer for another repository.
_GIT_OVERRIDES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_CONFIG")


@dataclass
class WorkTree:
    root: Path
    project_id: str
    # "config" or "explicit"; "origin" or "new" until the first write saves the id.
    id_source: str = "explicit"
    config: Path | None = field(default=None, compare=False)
    config_stamp: tuple[int, ...] = field(default=(), compare=False)

    def owns(self, scope: Scope) -> bool:
        return scope.project_id == self.project_id

    def locate(self, reference: str | Path) -> Path | None:
        """Where `reference` leads, symbolic links resolved; None when that is outside the tree."""
        named = self.root / reference
        # On Windows, even resolving a path to another machine's share would connect to it.
        if named.drive.lower() != self.root.drive.lower():
            return None
        path = Path(os.path.realpath(named))
        return path if path.is_relative_to(self.root) else None

    def ignores(self, path: Path) -> bool:
        try:
            return bool(run_git(self.root, "check-ignore", "--", str(path)))
        except CapsaError:
            return False

    def unignored_files(self) -> list[Path]:
        listing = run_git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return [self.root / name for name in listing.split("\0") if name]

    @property
    def has_changed(self) -> bool:
        """Whether the git config may differ from the one that gave this id."""
        return self.config is not None and _stamp(self.config) != self.config_stamp

    def save_id(self) -> None:
        """Keep the id in the repository's config, so that it survives a move or a new origin."""
        if self.id_source in ("explicit", "config") and not self.has_changed:
            return
        latest = find_worktree(self.root) or self
        if self.id_source == "new" and latest.id_source != "new":
            # Saving over an id that the repository gained meanwhile would hide what it holds.
            proposed = self.project_id
            vars(self).update(vars(latest))
            if proposed != self.project_id:
                raise _other_project("try again")
        elif self.id_source == "new":
            self.link(self.project_id)
        elif self.id_source == "origin" and latest.id_source != "config":
            # The origin gives the same id again, so a read-only config need not stop the write.
            with suppress(CapsaError):
                run_git(self.root, "config", "--local", _CONFIG_KEY, self.project_id)
            self.id_source = "config"
        elif latest.project_id != self.project_id:
            # Following it would let whoever can edit the config move a running server.
            raise _other_project("restart this process")
        else:
            vars(self).update(vars(latest))

    def relatives(self) -> list[str]:
        """The projects of its remotes, and of the repository that has it as a submodule."""
        found = [
            project_of_origin(address, self.root)
            for key, address in _config_entries(self.root)
            if re.fullmatch(r"remote\..+\.url", key)
        ]
        above = run_git(self.root, "rev-parse", "--show-superproject-working-tree")
        return [
            *found,
            *([tree.project_id] if above and (tree := find_worktree(Path(above))) else []),
        ]

    def link(self, project_id: str) -> None:
        Scope.project(project_id)
        try:
            run_git(self.root, "config", "--local", _CONFIG_KEY, project_id)
        except CapsaError:
            # Of two processes saving one id at once, the loser finds the config locked.
            if not _eventually_configured(self.root, project_id):
                raise
        self.project_id, self.id_source = project_id, "config"


def find_worktree(start: Path) -> WorkTree | None:
    """The git working tree that encloses `start`, or None outside any repository."""
    root = find_root(start)
    if root is None:
        return None
    shared = (root / run_git(root, "rev-parse", "--git-common-dir")).resolve()
    # Read before the config, so that processes starting together make the same new id.
    created_at = _creation_time(shared)
    config = shared / "config", _stamp(shared / "config")
    entries = _config_entries(root)
    if project_id := dict(entries).get(_CONFIG_KEY):
        if not is_identifier(project_id):
            raise CapsaError(
                Code.UNKNOWN_PROJECT_ID,
                f"{_CONFIG_KEY} in this repository's git config is not a valid id. Use up to 128 "
                "ASCII letters, digits or . _ : / -, starting with a letter or digit.",
            )
        return WorkTree(root, project_id, "config", *config)
    # A remote may have several addresses. git fetches from the first, and pushes to all.
    if origin := dict(reversed(entries)).get("remote.origin.url"):
        return WorkTree(root, project_of_origin(origin, shared.parent), "origin", *config)
    name = shared.parent.name if shared.name == ".git" else shared.stem
    return WorkTree(root, _hashed_id(name, f"{shared}:{created_at}"), "new", *config)


def project_of_origin(address: str, base: Path) -> str:
    """One id for every spelling of a remote: `host/path`, without credentials, port or `.git`."""
    address = _without_suffix(_CREDENTIALS.sub("", address.strip()))
    if remote := _URL.match(address) or _SCP.match(address):
        name = _without_suffix(f"{remote[1]}/{remote[2]}".lower())
        return name if is_identifier(name) else _hashed_id(name, name)
    path = (base / address.removeprefix("file://")).resolve()
    return _hashed_id(path.name, str(path))


def repository_name(project_id: str) -> str:
    """The part of an id that a fork or a moved origin usually keeps."""
    return re.sub("-[0-9a-f]{12}$", "", project_id.rpartition("/")[2]).lower()


def _other_project(advice: str) -> CapsaError:
    return CapsaError(
        Code.UNKNOWN_PROJECT_ID,
        "The repository has been given another project id since this process started. "
        f"Nothing was written; {advice}.",
    )


def _config_entries(root: Path) -> list[tuple[str, str]]:
    listing = run_git(root, "config", "--local", "--includes", "--null", "--list")
    return [entry.partition("\n")[::2] for entry in listing.split("\0")]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _without_suffix(address: str) -> str:
    return address.rstrip("/").removesuffix(".git").rstrip("/")


def _creation_time(git_folder: Path) -> int:
    """Tells a repository from an earlier one in the same place."""
    # git writes the description once, but only when it has its templates.
    description = git_folder / "description"
    return (description if description.exists() else git_folder / "config").stat().st_mtime_ns


def _hashed_id(name: str, identity: str) -> str:
    return f"{slug(name, 80) or 'project'}-{sha256(os.fsencode(identity))[:12]}"


def _eventually_configured(root: Path, project_id: str) -> bool:
    for _ in range(20):
        time.sleep(0.05)
        tree = find_worktree(root)
        if tree and (tree.project_id, tree.id_source) == (project_id, "config"):
            return True
    return False


def run_git(root: Path, *arguments: str) -> str:
    command = ["git", "-C", str(root), *arguments]
    env = {name: value for name, value in os.environ.items() if name not in _GIT_OVERRIDES}
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=env)
    except OSError:
        problem = "git is not installed"
    else:
        if done.returncode == 0:
            return os.fsdecode(done.stdout).rstrip("\r\n")
        problem = f"`git {' '.join(arguments[:2])}` failed here, and running it will say why"
    # Falling back to the user scope would put a project's facts where every project sees them.
    raise CapsaError(
        Code.UNKNOWN_PROJECT_ID,
        f"Cannot tell which project this repository is: {problem}. Name the scope instead.",
    )
