"""What a note's path and front matter say: whose file it is, and which files it applies to."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from capsa.core.text import collapse

AGENT_FILE = re.compile(r"(?:agents?|claude|gemini)(?:\.local|\.override)?\.md", re.I)
# The first group is the folder that the rules are for.
RULE_FILE = re.compile(
    r"(.*?/)??(?:\.(?:cursor|windsurf|cline)rules"
    r"|(?:\.(?:cursor|claude|windsurf|roo|continue|amazonq|augment)/rules|\.clinerules"
    r"|\.kiro/steering|\.github/instructions)(?:/.+)?|\.github/copilot-instructions\.md)"
)
DECISION_FILE = re.compile(
    r"(?:.*/)?(?:adrs?|decisions|(?:architecture[-_])?decision[-_](?:records|log))/"
    r"(?!(?:.*/)?(?:(?:readme|index)\.|(?:adr[-_]|\d+[-_])?template)).+",
    re.I,
)
MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")

# By the line that opens the front matter: YAML's, or TOML's.
_KEYS = {
    "---": re.compile(r"([\w-]+)[ \t]*:(?!//)(.*)"),
    "+++": re.compile(r"([\w-]+)[ \t]*=(.*)"),
}
GLOB_KEYS = ("globs", "paths", "applyto", "filematchpattern")
_GLOB = re.compile(r"(?:\{[^{}]*+\}|[^,\n\"'])++")
_BRACES = re.compile(r"\{([^{}]*+)\}")
_MAX_GLOBS = 256


@dataclass(frozen=True)
class Setting:
    line: int
    # As written, since a list is read in another way than a text.
    lines: list[str]

    @property
    def text(self) -> str:
        text = collapse(re.sub(r"^\s*[>|][+-]?\s*\n", "", "\n".join(self.lines)))
        quoted = re.fullmatch(r"""(["'])(.*)\1(?: #.*)?""", text)
        return quoted[2] if quoted else text.partition(" # ")[0]


def take_front_matter(lines: list[str]) -> dict[str, Setting]:
    """Blank the front matter in `lines`, and return it by its keys in lower case.

    It is not parsed as YAML: `globs: *.py` is usual in Cursor's rules, and an error in YAML.
    """
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if (fence := lines[start].strip()) not in _KEYS:
        return {}
    settings: dict[str, Setting] = {}
    current = None
    for index in range(start + 1, len(lines)):
        line = lines[index].rstrip()
        if line in (fence, "..."):
            if settings:
                lines[: index + 1] = [""] * (index + 1)
            return settings
        if entry := _KEYS[fence].fullmatch(line):
            current = settings[entry[1].lower()] = Setting(index + 1, [entry[2]])
        elif line and not line.lstrip().startswith("#"):
            if current is None:
                break
            current.lines.append(line)
    return {}


def folder_of(path: str) -> str:
    """The folder that a file of instructions is for, ending in a slash; empty for the root."""
    if rules := RULE_FILE.fullmatch(path):
        return rules[1] or ""
    folder, _, name = path.rpartition("/")
    if not folder or not AGENT_FILE.fullmatch(name):
        return ""
    return re.sub(r"(?<![^/])\.(?:claude|gemini|codex)/$", "", f"{folder}/")


def folder_globs(path: str) -> tuple[str, ...]:
    folder = folder_of(path)
    return (f"{_escaped(folder)}**",) if folder else ()


def take_globs(path: str, settings: dict[str, Setting]) -> tuple[str, ...]:
    """The globs in the front matter, or else the file's folder, from the repository's root."""
    written = [settings.pop(key) for key in GLOB_KEYS if key in settings]
    always = settings.pop("alwaysapply", None)
    if always and always.text.lower() == "true":
        written = []
    globs = []
    for line in (line for setting in written for line in setting.lines):
        line = line.partition(" #")[0].strip().removeprefix("- ")
        if line.startswith("[") or line == "]":
            line = line.removeprefix("[").removesuffix("]")
        for glob in filter(None, map(str.strip, _GLOB.findall(line))):
            if glob in ("**", "**/*"):
                return folder_globs(path)
            if glob in ("null", "~", ">", "|", ">-", "|-"):
                continue
            # Cursor matches a bare name in every folder.
            if "/" not in glob and PurePosixPath(path).suffix == ".mdc":
                glob = f"**/{glob}"
            glob = glob.removeprefix("./").lstrip("/") + "**" * glob.endswith("/")
            globs.append(_escaped(folder_of(path)) + glob)
    return tuple(dict.fromkeys(globs)) or folder_globs(path)


def without_braces(globs: tuple[str, ...]) -> tuple[str, ...]:
    """`*.{ts,tsx}` as two globs, since git's patterns have no braces."""
    done: list[str] = []
    waiting = list(reversed(globs))
    while waiting:
        glob = waiting.pop()
        if len(glob) <= _MAX_GLOBS > len(done) + len(waiting) and (braces := _BRACES.search(glob)):
            head, tail = glob[: braces.start()], glob[braces.end() :]
            waiting += [head + choice.strip() + tail for choice in reversed(braces[1].split(","))]
        else:
            done.append(glob)
    return tuple(dict.fromkeys(done))


def _escaped(folder: str) -> str:
    return re.sub(r"[\[\]*?\\]", r"\\\g<0>", folder)
