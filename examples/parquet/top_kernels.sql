-- The kernels with the most time in each run, as `kerntape stats kernels` has them.
WITH totals AS (
  SELECT run, name, count(*) AS count, sum(duration_ns) AS total_ns, max(duration_ns) AS max_ns
  FROM kernels
  WHERE duration_ns IS NOT NULL
  GROUP BY run, name
), placed AS (
  SELECT *, row_number() OVER (PARTITION BY run ORDER BY total_ns DESC, name) AS place
  FROM totals
)
SELECT run, name, count, total_ns, max_ns FROM placed WHERE place <= 20 ORDER BY run, place
