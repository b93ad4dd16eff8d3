"""Runs queries on a Parquet export in DuckDB, and prints a line of JSON for each row.

python on_duckdb.py runs.parquet stragglers.sql top_kernels.sql
"""

import glob
import json
import sys
from pathlib import Path

import duckdb

folder, *queries = map(Path, sys.argv[1:])
for table in filter(Path.is_dir, folder.iterdir()):
    files = f"{glob.escape(str(table))}/*/*/*.parquet"
    duckdb.read_parquet(files, hive_partitioning=True).create_view(table.name)

for query in queries:
    answer = duckdb.sql(query.read_text())
    for row in answer.fetchall():
        print(json.dumps(dict(zip(answer.columns, row, strict=True)), default=str))
