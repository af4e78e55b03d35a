"""Print the benchmark tables. With no names it prints all that it has data for, which takes over an hour."""

import argparse
from pathlib import Path

import background
import estimate
import growth
import parsers
import quality
import savings
import speed
from recorded import conversations

GENERATED = [speed.peers, speed.interfaces, speed.features, growth.memory, growth.growth, growth.process]
GENERATED += [parsers.parsers, background.background]
RECORDED = [quality.evidence, quality.statements, quality.broken, quality.cache, savings.compression]
RECORDED += [estimate.estimate]


def sets_in(folder, most):
    found = {path.name.partition(".")[0]: conversations(path) for path in sorted(folder.glob("*.jsonl*"))}
    return {name: rows[:most] for name, rows in found.items() if rows and len(rows[0].get("messages", ())) > 10}


if __name__ == "__main__":
    tables = {table.__name__: table for table in (*GENERATED, *RECORDED)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--data", type=Path, help="a folder of conversations; docs/benchmarks.md has the format")
    parser.add_argument("--most", type=int, help="read only this many conversations of each file")
    given = parser.parse_args()
    if unknown := set(given.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)!r}")
    sets = sets_in(given.data, given.most) if given.data else {}
    chosen = [tables[name] for name in given.tables] or [*GENERATED, *RECORDED * bool(given.data)]
    if not sets and any(table in RECORDED for table in chosen):
        parser.error("these tables need --data with a folder of conversations")
    speed.warm_up()
    for table in chosen:
        table(sets) if table in RECORDED else table()
