"""`cut TRACE EVENTS` writes an event on each line. `query EVENTS` times DuckDB on those."""

import json
import sys
import time
from pathlib import Path

import duckdb

QUERY = """
SELECT name, count(*), sum(dur), avg(dur), min(dur), median(dur), quantile_disc(dur, 0.99), max(dur)
FROM read_ndjson(?, columns = {cat: 'VARCHAR', name: 'VARCHAR', dur: 'DOUBLE'})
WHERE cat = 'kernel' GROUP BY name ORDER BY 3 DESC
"""


def cut(trace: Path, events: Path) -> None:
    with events.open("w") as out:
        for event in json.loads(trace.read_bytes())["traceEvents"]:
            print(json.dumps(event, separators=(",", ":")), file=out)


def query(events: str) -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    started = time.perf_counter()
    rows = database.execute(QUERY, [events]).fetchall()
    seconds = time.perf_counter() - started
    print(seconds, sum(row[1] for row in rows), sum(row[2] for row in rows) * 1000)


if __name__ == "__main__":
    if sys.argv[1] == "cut":
        cut(Path(sys.argv[2]), Path(sys.argv[3]))
    else:
        query(sys.argv[2])
