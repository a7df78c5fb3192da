"""SQLite's FTS5 as the peer of memory.search. It times itself, so it pays for no start-up or pipe.

Usage: python3 fts5.py DATABASE. Each line of input is a command in JSON:

    ["add", [[key, text], ...]]             has no answer
    ["search", seconds, limit, [query, ...]]  asks in turn for so long; answers the median seconds
    ["count", query]                        answers how many notes match
"""

import itertools
import json
import sqlite3
import statistics
import sys
import time

SEARCH = """SELECT key, rank, snippet(notes, 1, '', '', '…', 40)
            FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT ?"""


def any_word_of(query: str) -> str:
    return " OR ".join(f'"{word}"' for word in query.split())


def median_seconds(
    database: sqlite3.Connection, seconds: float, limit: int, queries: list[str]
) -> float:
    times: list[float] = []
    matches = itertools.cycle([any_word_of(query) for query in queries])
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        arguments = (next(matches), limit)
        began = time.perf_counter()
        database.execute(SEARCH, arguments).fetchall()
        times.append(time.perf_counter() - began)
    return statistics.median_low(times)


def main() -> None:
    database = sqlite3.connect(sys.argv[1])
    database.execute("PRAGMA journal_mode = WAL")
    # As much as the driver has.
    database.execute("PRAGMA cache_size = -8192")
    database.execute(
        "CREATE VIRTUAL TABLE notes USING fts5(key, text, tokenize='porter unicode61')"
    )
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        if command == "add":
            with database:
                database.executemany("INSERT INTO notes VALUES (?, ?)", arguments[0])
        elif command == "search":
            print(median_seconds(database, *arguments), flush=True)
        else:
            count = "SELECT count(*) FROM notes WHERE notes MATCH ?"
            print(database.execute(count, (any_word_of(*arguments),)).fetchone()[0], flush=True)


if __name__ == "__main__":
    main()
