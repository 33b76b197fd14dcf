import subprocess

import pytest

from capsa.notes.discovery import find_notes
from tests.support import refused


@pytest.fixture
def root(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    return tmp_path / "repo"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content or f"- Rule of {name}\n", "utf-8")


def globs(root, *given, is_default=True):
    found = find_notes(root, given, is_default=is_default)
    return {file.path: file.note.applies_to for file in found.files}


def test_the_usual_notes_are_found_and_nothing_else(root):
    usual = [
        *("AGENTS.md", "a/b/CLAUDE.md", "ü/GEMINI.md", "CONTRIBUTING.md", ".cursorrules"),
        *(".cursor/rules/a/b.mdc", ".claude/rules/a.md", ".clinerules/a.md", "docs/adr/0001-a.md"),
        *(".github/copilot-instructions.md", ".github/instructions/a.instructions.md"),
    ]
    others = ["README.md", "build/AGENTS.md", "docs/adr/template.md", "docs/adr/README.md"]
    others += ["node_modules/a/AGENTS.md", ".cursor/rules/a.png", "src/decisions/a.py"]
    write(root, {**dict.fromkeys(usual + others), ".gitignore": "build/"})
    assert sorted(globs(root)) == sorted(usual)


def test_given_files_and_folders(root):
    write(root, dict.fromkeys(["AGENTS.md", "wiki/a.md", "wiki/b/c.md", "wiki/x.md", "n.txt"]))
    write(root, {".gitignore": "x.md"})
    found = find_notes(root, ["wiki", str(root / "n.txt"), "gone.md"], is_default=False)
    assert [file.path for file in found.files] == ["n.txt", "wiki/a.md", "wiki/b/c.md"]
    assert found.skipped == [("gone.md", "does not exist")]
    with refused("INVALID_FILE"):
        find_notes(root, ["../a.md"], is_default=False)


def test_a_link_an_include_or_a_copy_is_read_once(root):
    write(root, {"a/AGENTS.md": "- A", "b/AGENTS.md": "- A", "b/CLAUDE.md": "@AGENTS.md"})
    write(root, {"b/GEMINI.md": "* A\r\n"})
    (root / "a/CLAUDE.md").symlink_to("AGENTS.md")
    files = find_notes(root, is_default=True).files
    assert [item.text for file in files for item in file.note.items] == ["In a/: A", "In b/: A"]


def test_an_included_file_inherits_globs(root):
    write(root, {"web/AGENTS.md": "@../d/a.md\n@../d/b.md", "api/AGENTS.md": "@../d/a.md"})
    write(root, {"d/a.md": "@c.md\n\n- A", "d/b.md": "- B", "d/c.md": "@a.md\n\n- C"})
    write(root, {"CLAUDE.md": "@d/b.md\n@web/AGENTS.md"})
    found = globs(root)
    assert found["d/a.md"] == found["d/c.md"] == ("api/**", "web/**")
    assert (found["d/b.md"], found["web/AGENTS.md"]) == ((), ("web/**",))


def test_symbolic_links_keep_the_folder_that_they_are_in(root):
    write(root, {"shared/a.md": None, "rules/b.md": None, "web/x": None, ".claude/x": None})
    (root / "web/AGENTS.md").symlink_to("../shared/a.md")
    (root / ".claude/rules").symlink_to("../rules")
    assert globs(root) == {"shared/a.md": ("web/**",), "rules/b.md": ()}


def test_links_are_followed_one_step(root):
    write(root, {"AGENTS.md": "See [a](a.md), [c](c.py).", "a.md": "See [b](b.md).", "b.md": None})
    write(root, {"c.py": None})
    assert list(globs(root)) == ["AGENTS.md", "a.md"]


def test_nothing_outside_or_ignored_is_read(root):
    write(root, {"../out.md": None, "own.md": None, ".gitignore": "own.md"})
    write(root, {"AGENTS.md": "@../out.md\n@own.md\n@link.md\n@.git/config"})
    (root / "link.md").symlink_to("../out.md")
    (root / "CLAUDE.md").symlink_to("../out.md")
    found = find_notes(root, is_default=True)
    assert [file.path for file in found.files] == ["AGENTS.md"]
    assert [path for path, _ in found.skipped] == [".git/config", "CLAUDE.md", "link.md", "own.md"]


def test_a_bad_or_deleted_file_does_not_stop_the_rest(root):
    write(root, dict.fromkeys(["AGENTS.md", "GEMINI.md"]))
    (root / "CLAUDE.md").write_bytes(b"\xff\xfe")
    subprocess.run(["git", "-C", root, "add", "."], check=True)
    (root / "GEMINI.md").unlink()
    found = find_notes(root, is_default=True)
    assert [file.path for file in found.files] == ["AGENTS.md"]
    assert [path for path, _ in found.unreadable] == ["CLAUDE.md"]
