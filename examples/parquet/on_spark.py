"""Runs queries on a Parquet export as a Spark job, and prints a line of JSON for each row.

spark-submit on_spark.py runs.parquet stragglers.sql top_kernels.sql
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

# The folder stays a string, as it may be a URL.
folder, *queries = sys.argv[1:]
spark = SparkSession.builder.appName("kerntape").getOrCreate()
for table in "kernels", "spans":
    spark.read.parquet(f"{folder}/{table}").createOrReplaceTempView(table)

for query in queries:
    for row in spark.sql(Path(query).read_text()).collect():
        print(json.dumps(row.asDict(), default=str))
