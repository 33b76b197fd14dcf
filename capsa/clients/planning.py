"""Work out every edit to a client's files, without writing any."""

from pathlib import Path
from typing import Any, Literal

from capsa.clients.clients import SERVER_NAME, Client, StartHook
from capsa.clients.guide import put_guide, remove_guide
from capsa.clients.jsonc import Keys
from capsa.clients.launch import is_capsa_hook, is_capsa_server
from capsa.clients.settings import Settings
from capsa.core.fields import Model
from capsa.core.text_file import TextFile, save_all

Part = Literal["server", "guide", "hook"]
Action = Literal["added", "updated", "unchanged", "removed"]


class Step(Model):
    part: Part
    action: Action
    file: Path


class Plan:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.steps: list[Step] = []
        self._files: dict[Path, TextFile] = {}

    def put_server(self, wanted: dict[str, Any]) -> None:
        """What the user added to the entry, such as a timeout or a variable, is kept."""
        settings = Settings(self._open(self.client.config))
        before, keys = settings.file.text, (self.client.section, SERVER_NAME)
        entry = settings.get(keys, dict)
        settings.file.holds_token = "command" not in wanted
        if entry is None:
            settings.put(keys, wanted)
        elif not is_capsa_server(entry):
            raise settings.file.refusal(f"already has another server named {SERVER_NAME}")
        elif ("command" in entry) != ("command" in wanted):
            # Clients refuse an entry that has keys of both transports.
            settings.delete(keys, keep_depth=1)
            settings.put(keys, wanted)
        else:
            for key, value in wanted.items():
                if isinstance(value, dict):
                    for name in value:
                        settings.put((*keys, key, name), value[name])
                else:
                    settings.put((*keys, key), value)
        self._note_put("server", settings.file, before, existed=entry is not None)

    def remove_server(self) -> None:
        settings = Settings(self._open(self.client.config))
        before, keys = settings.file.text, (self.client.section, SERVER_NAME)
        if is_capsa_server(settings.get(keys, dict) or {}):
            settings.delete(keys, keep_depth=int(self.client.needs_sections))
        self._note_removal("server", settings.file, before)

    def put_guide(self) -> None:
        for file in map(self._open, self.client.guides[:1]):
            before = file.text
            existed = put_guide(file, self.client.guide_header)
            self._note_put("guide", file, before, existed=existed)

    def remove_guides(self) -> None:
        for file in map(self._open, self.client.guides):
            before = file.text
            remove_guide(file, self.client.guide_header)
            self._note_removal("guide", file, before)

    def has_hook(self, hook: StartHook) -> bool:
        """A file of hooks that never names Capsa need not even parse."""
        file = self._open(hook.file)
        return "--hook" in file.text and _find_hook(Settings(file), hook) is not None

    def put_hook(self, hook: StartHook, handler: dict[str, Any]) -> None:
        settings = Settings(self._open(hook.file))
        before, event = settings.file.text, ("hooks", hook.event)
        for key, value in hook.preamble.items():
            if settings.get([key]) is None:
                settings.put([key], value)
        if keys := _find_hook(settings, hook):
            for key in {"command", "args"} & handler.keys():
                settings.put((*keys, key), handler[key])
        else:
            end = len(settings.get(event) or ())
            settings.put((*event, end), {"hooks": [handler]} if hook.is_grouped else handler)
        self._note_put("hook", settings.file, before, existed=keys is not None)

    def remove_hook(self, hook: StartHook) -> None:
        if not self.has_hook(hook):
            return
        settings = Settings(self._open(hook.file))
        before = settings.file.text
        while keys := _find_hook(settings, hook):
            is_alone = hook.is_grouped and len(settings.get(keys[:-1])) == 1
            keep_depth = int(self.client.needs_sections)
            settings.delete(keys[:-2] if is_alone else keys, keep_depth=keep_depth)
        self._note_removal("hook", settings.file, before)

    def check(self) -> list[TextFile]:
        """The files to write; a read-only one is refused."""
        changed = [file for file in self._files.values() if file.is_changed]
        for file in changed:
            file.check_writable()
        return changed

    def save(self) -> None:
        save_all(self.check())

    def _open(self, path: Path) -> TextFile:
        if path not in self._files:
            self._files[path] = TextFile(path)
        return self._files[path]

    def _note_put(self, part: Part, file: TextFile, before: str, *, existed: bool) -> None:
        action: Action = "unchanged" if file.text == before else "updated" if existed else "added"
        self.steps.append(Step(part=part, action=action, file=file.path))

    def _note_removal(self, part: Part, file: TextFile, before: str) -> None:
        if file.text != before:
            self.steps.append(Step(part=part, action="removed", file=file.path))


def _find_hook(settings: Settings, hook: StartHook) -> Keys | None:
    event = ("hooks", hook.event)
    lists: list[Keys] = [event]
    if hook.is_grouped:
        lists = [(*event, i, "hooks") for i in range(len(settings.get(event, list) or ()))]
    for keys in lists:
        for index, handler in enumerate(settings.get(keys, list) or ()):
            if is_capsa_hook(handler):
                return (*keys, index)
    return None
