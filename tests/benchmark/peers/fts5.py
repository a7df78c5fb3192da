"""Usage: python3 fts5.py DATABASE

Each line of input is a JSON list: the name of a method of Notes, and its arguments. Each line of
output is what that returned. fts5.rs says what they mean.
"""

import itertools
import json
import sqlite3
import statistics
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

SEARCH = """SELECT key, rank, snippet(notes, 1, '', '', '…', 40)
            FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT ?"""


class Notes:
    def __init__(self, path: str) -> None:
        self.path = path
        self.database = connect(path)
        self.database.execute(
            "CREATE VIRTUAL TABLE notes USING fts5(key, text, tokenize='porter unicode61')"
        )
        self.writers: list[sqlite3.Connection] = []
        self.numbers = itertools.count()

    def add(self, notes: list[tuple[str, str]]) -> int:
        return insert(self.database, notes)

    def count(self, query: str) -> int:
        count = "SELECT count(*) FROM notes WHERE notes MATCH ?"
        return int(self.database.execute(count, (any_word_of(query),)).fetchone()[0])

    def search(self, seconds: float, limit: int, queries: list[str]) -> float:
        times: list[float] = []
        matches = itertools.cycle([any_word_of(query) for query in queries])
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            arguments = (next(matches), limit)
            began = time.perf_counter()
            self.database.execute(SEARCH, arguments).fetchall()
            times.append(time.perf_counter() - began)
        return statistics.median_low(times)

    def write(self, seconds: float, writers: int, batch: int, texts: list[str]) -> float:
        self.writers += [connect(self.path) for _ in range(writers - len(self.writers))]
        end = time.perf_counter() + seconds

        def write_until_the_end(database: sqlite3.Connection) -> int:
            written = 0
            while True:
                numbers = itertools.islice(self.numbers, batch)
                insert(database, [(f"note/{n}", texts[n % len(texts)]) for n in numbers])
                # The time that the last writers sleep in their wait for the lock is not counted.
                if time.perf_counter() > end:
                    return written
                written += batch

        with ThreadPoolExecutor(writers) as threads:
            return sum(threads.map(write_until_the_end, self.writers[:writers])) / seconds


def connect(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(
        path, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False
    )
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    # As much as the driver has.
    database.execute("PRAGMA cache_size = -8192")
    return database


def insert(database: sqlite3.Connection, notes: Iterable[tuple[str, str]]) -> int:
    with database:
        return database.executemany("INSERT INTO notes VALUES (?, ?)", notes).rowcount


def any_word_of(query: str) -> str:
    return " OR ".join(f'"{word}"' for word in query.split())


def main() -> None:
    notes = Notes(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(getattr(notes, method)(*arguments), flush=True)


if __name__ == "__main__":
    main()
