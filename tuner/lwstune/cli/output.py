"""Tables, JSON and messages on the terminal."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.store.labels import config_label

# Past this many rows, rich's layout takes longer than a user will wait.
_MOST_STYLED_ROWS = 150
_UNLIMITED_WIDTH = 10_000
_CONTROL_CHARACTERS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)], "?")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Replaces the characters that a terminal would obey."""
    return text.translate(_CONTROL_CHARACTERS)


def say(message: str) -> None:
    """For people. It goes to standard error, which leaves standard output to the data."""
    print(printable(message), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: range = range(0)) -> None:
    """The columns in `numbers` are aligned to the right. No cell is cut, so that a config_id can be copied."""
    title = title.translate(_CONTROL_CHARACTERS)
    cells = [
        row if "".join(row).isprintable() else [cell.translate(_CONTROL_CHARACTERS) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    if len(cells) > _MOST_STYLED_ROWS:
        layout = "  ".join(f"{{:{'>' if n in numbers else '<'}{width}}}" for n, width in enumerate(widths))
        print("\n".join([title, *(layout.format(*row).rstrip() for row in [headings, *cells])]))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="right" if number in numbers else "left", no_wrap=True)
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=_UNLIMITED_WIDTH)
    console.print(Text(title, style="bold cyan"))
    console.print(table)


def print_results(rows: Sequence[Mapping[str, Any]]) -> None:
    """One table for each device."""
    by_device: dict[tuple[str, str, int], list[list[str]]] = {}
    figures = {"default_time_us": "{:.1f}", "time_us": "{:.1f}", "speedup": "{:.2f}x", "gbps": "{:.1f}"}
    for row in rows:
        by_device.setdefault((row["device"], row["driver"], row.get("compute_units", 0)), []).append(
            [
                row["config_id"],
                *("-" if row[name] is None else layout.format(row[name]) for name, layout in figures.items()),
                config_label(Config(row["local_size"], row["params"])),
                row.get("note", ""),
            ]
        )
    headings = ["config_id", "default us", "tuned us", "speed-up", "GB/s", "local size and parameters", ""]
    chips = Counter((device, driver) for device, driver, _ in by_device)
    for (device, driver, units), cells in by_device.items():
        size = f", {counted(units, 'compute unit')}" if units and chips[device, driver] > 1 else ""
        print_table(f"{device} (driver {driver}{size})" if driver else device, headings, cells, range(1, 5))
