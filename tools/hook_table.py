"""Prints the table of calls in docs/accounting.md, from the table of hooks."""

import re
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "preload/core/cuda/table.def"


def markdown() -> str:
    rows = ["| Calls | How they are charged |", "|---|---|"]
    for group in TABLE.read_text().split('\nRULE("')[1:]:
        rule, _, hooks = group.partition('")')
        names = re.findall(r"^\w*HOOK\((\w+)", hooks, re.MULTILINE)
        families = dict.fromkeys(f"`{name.split('_')[0]}`" for name in names)
        rows.append(f"| {', '.join(families)} | {rule} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(markdown())
