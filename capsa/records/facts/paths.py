"""The files that a fact applies to: its globs, and which facts are rules for one file."""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.core.worktree import WorkTree
from capsa.notes.reader.front_matter import without_braces
from capsa.retrieval.query import Priors
from capsa.store.backend import Transaction
from capsa.store.tables import facts
from capsa.store.tables.scopes import ScopeRow

# What a score is multiplied by. A rule thus leads the others that bear on the query about as much,
# and never buries a much better answer.
_OTHER_RULE_FOR_FILE, _PROJECT_WIDE_FOR_FILE = 0.85, 0.65
_RULE_WITHOUT_FILE = 0.8
# Matching takes time exponential in a glob's wildcards.
_MAX_WILDCARDS = 6
_WILDCARD = re.compile(r"\*+")
_FIXED_FOLDERS = re.compile(r"(?:[^*?/]+/)*")
_CACHED_FILES = 64


def from_root(context: Context, scope: Scope, globs: Sequence[str]) -> list[str]:
    """Globs as a person gives them, as they are stored. None is left if one takes in every file."""
    tree, stored = _tree(context, scope), []
    for glob in without_braces(tuple(globs)):
        negation, glob = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
        if tree and f"{glob}/".startswith(root := f"{tree.root.as_posix()}/"):
            glob = glob[len(root) - 1 :]
        elif glob.startswith("*") and "/" not in glob:
            glob = f"**/{glob}"
        parts = [part for part in glob.split("/") if part not in ("", ".")]
        if ".." in parts or glob.startswith("~"):
            raise _bad_glob("write each from the repository's root, without .. or ~")
        glob = "/".join([*parts, "**"] if glob.endswith("/") or not parts else parts)
        if _matcher((glob,)) is None:
            raise _bad_glob(f"each must be a glob with at most {_MAX_WILDCARDS} wildcards")
        stored.append(negation + glob)
    excluding = [glob for glob in stored if glob.startswith("!")]
    if not excluding and {"**", "**/*", "**/**"} & set(stored):
        return []
    return list(dict.fromkeys(["**", *stored] if excluding and excluding == stored else stored))


def as_given(stored: Sequence[str]) -> list[str]:
    """What `from_root` turns into these globs."""
    return [re.sub(r"^(!?)(\*[^/]*)$", r"\1/\2", glob) for glob in stored]


def file_in_project(context: Context, scope: Scope, path: str) -> str:
    """From the root, with a slash after a folder. The file need not exist."""
    tree = _tree(context, scope)
    if tree is None:
        name = Path(os.path.normpath(path))
        if name.anchor or name.parts[:1] == ("..",):
            raise _bad_file("the project's working tree is not here, so give it from the root")
        return name.as_posix() + "/" * path.endswith("/")
    try:
        here = tree.locate(Path.cwd())
    except OSError:
        here = None
    named = Path(os.path.normpath((here or tree.root) / os.path.expanduser(path)))  # noqa: PTH111
    # A link inside the tree goes by its own name, as it does in git.
    found = named if named.is_relative_to(tree.root) else tree.locate(named)
    if found is None:
        raise _bad_file("is outside the project's working tree")
    is_folder = path.endswith("/") or os.path.isdir(found)  # noqa: PTH112
    return found.relative_to(tree.root).as_posix() + "/" * is_folder


class PathRules:
    """A scope's facts that have globs, in every state."""

    def __init__(self, by_globs: dict[str, list[int]]) -> None:
        self._by_globs = by_globs
        self.documents = frozenset(i for ids in by_globs.values() for i in ids)
        self._without_file = Priors(((self.documents, _RULE_WITHOUT_FILE),)) if by_globs else None
        # The same object each time lets the searcher find its selection again at once.
        self._for_file = lru_cache(_CACHED_FILES)(self._weigh)

    def priors(self, file: str | None) -> Priors | None:
        """How much each document counts in a search for `file`, or for no file."""
        return self._without_file if file is None else self._for_file(file)

    def applying(self, file: str) -> list[int]:
        """The documents of the rules for `file`: those of its nearest folder first."""
        _, (applying, _), (nearest, _) = self._for_file(file).groups
        return [*sorted(nearest), *sorted(applying - nearest)]

    def _weigh(self, file: str) -> Priors:
        depths = {}
        for stored in self._by_globs:
            globs = tuple(json.loads(stored))
            # Most globs start with a folder, which spares compiling them.
            folders = [_FIXED_FOLDERS.findall(glob)[0] for glob in globs if glob[:1] != "!"]
            near = [f for f in folders if file.startswith(re.split(r"[\[\\]", f)[0])]
            if near and (matches := _matcher(globs)) and matches(file):
                depths[stored] = max(folder.count("/") for folder in near)
        deepest = max(depths.values(), default=0)
        applying = frozenset(i for stored in depths for i in self._by_globs[stored])
        nearest = frozenset(
            i for stored in depths if depths[stored] == deepest for i in self._by_globs[stored]
        )
        groups = (self.documents, 0.0), (applying, _OTHER_RULE_FOR_FILE), (nearest, 1.0)
        return Priors(groups, _PROJECT_WIDE_FOR_FILE)


class _Cache:
    state: tuple[ScopeRow, dict[str, list[int]], PathRules] | None = None


def path_rules(context: Context, tx: Transaction, scope: ScopeRow) -> PathRules:
    cache = context.searcher.cache(scope.id, _Cache)
    state = cache.state
    if state is None or state[0] != scope:
        found = facts.by_globs(tx, scope.id)
        rules = state[2] if state and state[1] == found else PathRules(found)
        state = cache.state = scope, found, rules
    return state[2]


@lru_cache(maxsize=4096)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool] | None:
    """None if no glob can be used. One that a note spells wrongly matches nothing."""
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec.from_lines([])
    for glob in globs:
        anchored = f"!/{glob[1:]}" if glob.startswith("!") else f"/{glob}"
        # Brackets may be part of a name, as in app/[id]/page.tsx.
        for line in {anchored, re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", anchored)}:
            if len(_WILDCARD.findall(line)) <= _MAX_WILDCARDS:
                try:
                    patterns += GitIgnoreSpec.from_lines([line])
                except (ValueError, re.error):
                    continue
    return patterns.match_file if patterns else None


def _tree(context: Context, scope: Scope) -> WorkTree | None:
    """The user's own rules hold for the files of whichever project is at hand."""
    if scope.project_id is None and (tree := context.worktree()):
        return tree
    return context.tree_of(scope)


def _bad_glob(problem: str) -> CapsaError:
    return CapsaError(Code.INVALID_ENVELOPE, f"{problem}.", field="paths")


def _bad_file(problem: str) -> CapsaError:
    return CapsaError(Code.INVALID_ENVELOPE, f"{problem}.", field="path")
