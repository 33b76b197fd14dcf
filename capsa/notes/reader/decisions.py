"""Decision records, Nygard's and MADR: their status, their date and the options not chosen."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise

from dateutil import parser

from capsa.notes.reader.blocks import Block, Skipped
from capsa.notes.reader.front_matter import AGENT_FILE, DECISION_FILE, RULE_FILE, Setting

DECISION_HEADING = re.compile(r"\W*(?:\d+\W+)?(?:the )?decisions?(?: outcome)?\W*", re.I)

_STATUS = "status|statut|état|estado|stato|статус|状态|狀態|ステータス|상태"
_DATE = r"date|datum|fecha|data(?=: \d)|дата|日期|日付"
_FIELD = re.compile(
    rf"\W*+(?:\d+\W+)?(?:(?P<status>(?:decision |adr |current (?=\w+:))?(?:{_STATUS}))|{_DATE})"
    r"(?:(?: ?[:：]| [-–—]|(?= (?:supersed|rejected|deprecated|accepted))) ?(?P<value>.*))?",
    re.I,
)
_NEXT_FIELD = re.compile(r";? (?=(?:Status|Date|Deciders|Authors?): )")
# A table's row of a name and a value, each after its column's header.
_ROW = re.compile(r"^(?!Status:|Date:)(?:[^:;]++: )?([^:;]++):?; (?:[^:;]++: )?(?=[^;]*+$)")
_BADGE = re.compile(r"!\[[^\[\]]*+\]\([^()\[]*?/badge/status-([^-()]++)[^()\[]*+\)", re.I)
_SUCCESSOR = re.compile("super[sc]ee?ded[-_ ]?by", re.I)
_DEAD = (
    "super[sc]ee?ded|rejected|deprecated|obsolete|withdrawn|abandoned|replaced|retired|reverted"
    "|declined|denied|discarded|outdated|archived|cancell?ed|not accepted|no longer valid"
    "|ersetzt|abgelehnt|abgelöst|überholt|veraltet|verworfen|vervangen|afgewezen|remplacé|rejeté"
    "|obsolète|déprécié|rechazad|reemplazad|sustituid|superad|obsolet|rejeitad|substituíd"
    "|sostituit|rifiutat|отклон|замен|устар|已?(?:废弃|弃用|取代|拒绝)|廃止|却下|폐기|대체됨"
)
_ALERT = r"(?:[\W\d]{0,24}+(?:x|note|warning|caution|danger|important|update)\b){0,2}[\W\d]{0,24}"
# "Accepted; replaces the rejected ADR 2" lives, so the word must open a clause.
_RETIRED = re.compile(
    rf"(?:^|[.,;(→>\d] ?){_ALERT}(?:(?:now|later|then|but|accepted(?: and later)?) )?(?:{_DEAD})"
    rf"|{_SUCCESSOR.pattern}|\bthis (?:\w+ ){{1,2}}(?:is|was|has been) (?:now )?(?:{_DEAD})",
    re.I,
)
# What is said of a part of this record or of another record.
_ASIDE = re.compile(
    rf"(?:{_DEAD}) \(?(?:in part|part(?:ial)?ly|by this|alternatives|options)"
    rf"|(?:part(?:ial)?ly|in part) (?:{_DEAD})"
    r"|(?:super[sc]edes|replaces|amend(?:s|ed by)) (?:(?!super[sc]eded by)[^;])*+",
    re.I,
)
# A template's empty box or list of choices, or a successor that is left open.
_UNFILLED = re.compile(
    r"^\[ \].*|\((?:\w++ ?[,|/] ?){2,}+\w++\)"
    rf"|{_SUCCESSOR.pattern}\W*+(?:(?:none|null|n/?a|tbd)\b.*|$)",
    re.I,
)
_NOTICE = re.compile(rf"{_ALERT}(?:this .{{1,30}} )?(?:{_DEAD})(?: by\b|[.,:\"]| [-–—] |$)", re.I)
# Under a later heading, a notice may be about that part alone unless it names the record.
_OWN_NOTICE = re.compile(rf"(?:.{{0,40}}[:—] )?\W*+this ADR (?:is|was|has been) (?:{_DEAD})", re.I)
_LINKS_HEADING = re.compile(r"\W*(?:links|related(?: \w+)?)\W*", re.I)
_MARKED_TITLE = re.compile(
    rf"(?:[\[(](?=[^\])]{{1,70}}[\])])|^(?=\w+:)| - (?=\w+$))({_DEAD})", re.I
)
_ACCEPTED = re.compile(r"\W*(?:accepted|approved|adopted)\W*", re.I)
_OPTIONS = re.compile(r"(?<!configuration )\b(?:option(?:s|en)|alternativ(?:es|en|as))\b", re.I)
_WEIGHED = re.compile(
    r"(?i)^(?=.*\b(?:discussed|considered|evaluated|weighed)\b).*\b(?:options|alternatives)\b"
)
_CHOSEN = re.compile(
    r"chosen option: ?(?:(?:(')|[\"“])(.+?)(?(1)'|[\"”])(?:,|\.| because|$)|(.+?)(?:, because|$))",
    re.I,
)
_LINK = re.compile(r"\[([^\[\]]*+)\]\([^()]*+\)")


@dataclass
class DecisionRecord:
    status: str = ""
    written_date: str = ""

    @property
    def is_retired(self) -> bool:
        return bool(_RETIRED.search(_ASIDE.sub("", self.status)))

    @property
    def date(self) -> date | None:
        """None unless the day is beyond doubt: 01/02/2024 is not."""
        with suppress(ValueError, OverflowError):
            if iso := re.search(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)", self.written_date):
                return date(*map(int, iso.groups()))
            readings = {
                parser.parse(
                    self.written_date[:40],
                    default=datetime(n, n, n),  # noqa: DTZ001
                    ignoretz=True,
                    dayfirst=n == 1,
                ).date()
                for n in (1, 2)
            }
            return readings.pop() if len(readings) == 1 else None
        return None

    @property
    def label(self) -> str:
        """What each item says of its record. That it was accepted goes without saying."""
        is_plain = not self.status or _ACCEPTED.fullmatch(self.status)
        parts = (str(self.date or self.written_date), "" if is_plain else f"status: {self.status}")
        return ", ".join(filter(None, parts))


def take_record(
    path: str, settings: dict[str, Setting], blocks: list[Block], skipped: Skipped
) -> DecisionRecord | None:
    """If the note is a decision record, move its status and date out of `blocks`."""
    statuses = [_plain(settings.pop("status").text)] if "status" in settings else []
    dates = [settings.pop("date").text] if "date" in settings else []
    is_record = bool(statuses or DECISION_FILE.fullmatch(path))
    for key, value in ((key, setting.text) for key, setting in settings.items()):
        if _SUCCESSOR.fullmatch(key):
            statuses.append(f"{key} {value}")
        elif value.lower() == "true" and re.fullmatch(_DEAD, key):
            statuses.append(key)
        elif key == "state" and is_record:
            statuses.append(value)
        elif key == "title" and is_record and (mark := _MARKED_TITLE.search(value)):
            statuses.append(mark[1])
    if not is_record and (
        AGENT_FILE.fullmatch(path.rpartition("/")[2]) or RULE_FILE.fullmatch(path)
    ):
        return None
    if len(entries := _log_entries(blocks)) > 1:
        for heading, status, holder in entries:
            heading.text += f" (status: {status})"
            if holder.type == "paragraph" and _plain(holder.text).endswith(status):
                holder.text = ""
        return DecisionRecord()
    taken: list[Block] = []
    section: list[str] | None = None
    headings, is_links = 0, False
    for outer, block in ((top, inner) for top in blocks for inner in top.walk()):
        if block.type not in ("heading", "paragraph", "tr"):
            continue
        if block.type == "heading":
            headings += block.text.casefold() != "metadata"
            section, is_links = None, bool(_LINKS_HEADING.fullmatch(block.text))
            is_record = is_record or bool(DECISION_HEADING.fullmatch(block.text))
            if headings == 1 and (mark := _MARKED_TITLE.search(block.text)):
                statuses.append(mark[1])
            elif headings == 1 and re.fullmatch("~~.+~~", block.text):
                statuses.append("withdrawn")
        text = _plain(block.text)
        text = _ROW.sub(r"\1: ", text) if block.type == "tr" else text
        is_own = _OWN_NOTICE.match(text) or (is_links and _SUCCESSOR.match(text))
        if block.type != "heading" and section is None and headings > 1 and not is_own:
            continue
        parts = _NEXT_FIELD.split(text)
        fields = [found for part in parts if (found := _FIELD.fullmatch(part))]
        for found in fields:
            values = statuses if found["status"] else dates
            values += filter(None, [found["value"]])
            if block.type == "heading" and not found["value"]:
                section = values
        if not fields and block.type != "heading":
            # In a list or table, "Rejected: Redis" is about Redis.
            form = _SUCCESSOR if outer.type in ("list", "table") and ":" in text else _NOTICE
            if section is None and not (is_own or form.match(text)):
                continue
            (statuses if section is None else section).append(text)
            taken.append(block)
        elif len(fields) == len(parts):
            taken.append(block)
    filled = filter(None, (_UNFILLED.sub("", status).strip() for status in statuses))
    record = DecisionRecord("; ".join(filled), dates[0] if dates else "")
    if not (is_record or record.is_retired or _ACCEPTED.match(record.status)):
        return None
    for block in taken:
        skipped.append((block.line, "the record's status or date, which each item carries"))
        block.text = ""
    _mark_options(blocks)
    return record


def _log_entries(blocks: list[Block]) -> list[tuple[Block, str, Block]]:
    """Each heading that has a status of its own, with that status and the block that holds it."""
    entries = {}
    headings: list[Block] = []
    texts = [inner for block in blocks for inner in block.walk() if inner.text]
    for block, following in pairwise([*texts, Block("hr", 0)]):
        found = _FIELD.fullmatch(_NEXT_FIELD.split(_plain(block.text))[0])
        if block.type == "heading":
            headings = [outer for outer in headings if outer.level < block.level]
            headings += [] if found else [block]
        if found and found["status"] and headings:
            holder = block if found["value"] else following
            status = found["value"] or _plain(following.text)
            entries[id(headings[-1])] = headings[-1], status, holder
    owners = list(entries.values())
    # A status under the title covers the whole record, whatever its parts say.
    return owners if len({heading.level for heading, _, _ in owners}) == 1 else []


def is_retired_heading(heading: str) -> bool:
    _, marked, status = heading.rpartition(" (status: ")
    return bool(marked) and DecisionRecord(status).is_retired


def _mark_options(blocks: list[Block]) -> None:
    """Put the verdict into each option, which by itself reads like an instruction."""
    choices = (_CHOSEN.match(_plain(block.text)) for block in blocks if block.type == "paragraph")
    chosen = next((choice[2] or choice[3] for choice in choices if choice), "")
    for lead, following in pairwise(blocks):
        is_lead = lead.type == "paragraph" and lead.text.endswith(":") and following.type == "list"
        if is_lead and _WEIGHED.search(lead.text):
            lead.text = f"{lead.text[:-1]} (weighed only; not the decision):"
    sections: list[tuple[Block, list[Block]]] = []
    inside = False
    for index, block in enumerate(blocks):
        if block.type == "heading" and not (inside and block.level > sections[-1][0].level):
            if inside := index > 0 and block.level > 1 and bool(_OPTIONS.search(block.text)):
                sections.append((block, []))
        elif inside:
            sections[-1][1].append(block)
    for heading, body in sections:
        options = [block for block in body if block.type == "heading"]
        options = [block for block in options if block.level == options[0].level] or [
            item.children[0]
            for block in body
            for item in block.children
            if item.type == "list_item" and item.children
        ]
        wanted = _words(chosen)
        matches = [option for option in options if wanted and _words(option.text) == wanted]
        if not matches:
            verdict = f'chosen: "{chosen}"' if chosen else "weighed only; not the decision"
            heading.text += f" ({verdict})"
            continue
        for option in options:
            verdict = "Chosen option" if _words(option.text) == wanted else "Option not chosen"
            option.text = f"{verdict}: {option.text}"


def _plain(text: str) -> str:
    text = _BADGE.sub(lambda badge: "Status: " + re.sub("_|%20", " ", badge[1]), text)
    text = re.sub(r"~~[^~]*+~~|</?(?:b|strong)>", "", _LINK.sub(r"\1", text))
    return re.sub(r"[*`]|\b_+|_+\b", "", text).strip()


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.split(" [–—-] ", _plain(text))[0].casefold())
