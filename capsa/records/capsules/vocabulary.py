"""The fixed words of capsules. It imports nothing heavy, so the command line can offer them."""

from typing import Literal

CapsuleClass = Literal["pattern", "synthesis", "architecture", "response"]
KnowledgeKind = Literal["fact", "rule", "process", "opinion", "hypothesis"]
CapsuleStatus = Literal["candidate", "provisional", "validated", "active", "deprecated", "archived"]
Outcome = Literal["success", "failure", "neutral", "counterexample"]
Relation = Literal[
    "synergy", "complement", "conflict", "tension", "supersedes", "derived_from", "feeds_skill"
]
SporeKind = Literal["decision", "gotcha", "discovery", "tradeoff", "fix", "hypothesis"]
ObservationStatus = Literal["pending", "consumed", "rejected"]


def status_label(status: str, is_policy: bool) -> str:
    if not is_policy:
        return status
    return "active by policy" if status == "active" else f"{status}, once active by policy"
