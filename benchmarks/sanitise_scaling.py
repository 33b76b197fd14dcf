"""Does sanitising take linear time? Compares 1 MiB of text with a tenth of it.

    python benchmarks/sanitise_scaling.py [--size BYTES]

Each text is masked with the export rules, then put through the leak check. The repetitive ones
are what makes a careless pattern quadratic. Exits with 1 when a ratio is over 15.
"""

import argparse
import sys
import time

from capsa.handoff.sanitation import clear_leaks, compact_json, export_rules
from capsa.records.checkpoints.masker import Masker

MAX_RATIO = 15
PROSE = "The token cache lives in src/session.py; see https://example.test/docs for the key. "
ARMOUR = "-" * 5 + "BEGIN "
# Each text is a start, and a part that repeats after it.
TEXTS = {
    "prose": ("", PROSE),
    "prose with secrets": ("", f"{PROSE}pass" + "word=k3y-9z in /home/dana/app. "),
    "one letter": ("token sk- eyJ private key ://", "a"),
    "labels": ("", "token=$"),
    "labels with references": ("", "token=$SECRET_NAME_FROM_ENV,"),
    "spaces after a label": ("Bearer password", " "),
    "key headers": ("private key ", ARMOUR),
    "keys without an end": ("", f"{ARMOUR}PRIVATE KEY" + "-" * 5),
    "schemes": ("://", "a."),
    "urls without @": ("", "x://user:name"),
    "colons after a scheme": ("x://", "a:"),
    "token starts": ("", "eyJ-"),
    "key prefixes": ("", "sk-"),
    "session prefixes": ("", "session-"),
    "home prefixes": ("", "/home/"),
    "labels in a clause": ("", "password is to "),
    "labels in a name": ("", "pass_"),
    "labels before quotes": ("", "password='$A"),
    "commands": ("", "mysql login redis-cli "),
    "random ids": ("", "id 9fceb02d0ae598e95dc970b7 "),
    "table cells": ("|-|\n", "| cell42 "),
    "webhooks": ("", "/webhook/"),
    "placeholder starts": ("", "[REDACTED:a"),
}


def seconds(text: str, repeats: int) -> float:
    """The least processor time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        masker = Masker(export_rules("/home/dana"))
        clear_leaks(masker, compact_json(masker.mask(text)))
        times.append(time.process_time() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=2**20, help="of the larger text, in bytes")
    size = parser.parse_args().size
    print(f"{'text':24}{'tenth, ms':>12}{'whole, ms':>12}{'ratio':>8}")
    ratios = []
    for name, (start, part) in TEXTS.items():
        text = (start + part * (size // len(part)))[:size]
        tenth, whole = seconds(text[: size // 10], 3), seconds(text, 1)
        ratios.append(whole / tenth)
        print(f"{name:24}{tenth * 1000:12.1f}{whole * 1000:12.1f}{ratios[-1]:8.1f}")
    print(f"Worst ratio: {max(ratios):.1f} (limit {MAX_RATIO})")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
