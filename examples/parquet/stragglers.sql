-- Whom the others wait for, with the figures of `kerntape stats ranks`.
--
-- All ranks leave a collective together, so the one that spent least time in it came last, and no
-- clocks are compared. Collectives are matched by group, operation, step and order, which needs
-- ranks that number their steps alike.
WITH collectives AS (
  SELECT k.run, k.rank, k.process, k.device, k.step, k.end_ns, k.duration_ns,
    regexp_extract(k.name, 'AllReduce|AllGather|ReduceScatter|SendRecv', 0) AS operation,
    -- NCCL names the group in its range around the launch, and torch.profiler on the kernel.
    regexp_extract(coalesce(s.args, '') || coalesce(k.args, ''),
                   '"(communicator|Process Group Name)":"([^"]*)"', 2) AS peers
  FROM kernels AS k
  LEFT JOIN spans AS s ON s.run = k.run AND s.process = k.process AND s.id = k.span
  WHERE k.name LIKE '%nccl%' AND k.duration_ns IS NOT NULL
), numbered AS (
  SELECT *, row_number() OVER (
    PARTITION BY run, process, device, peers, operation, step ORDER BY end_ns) AS turn
  FROM collectives
  WHERE operation <> ''
), met AS (
  SELECT run, rank, device, duration_ns,
    count(*) OVER meeting AS members,
    min(duration_ns) OVER meeting AS transfer_ns,
    sum(duration_ns) OVER meeting AS total_ns,
    row_number() OVER (
      PARTITION BY run, peers, operation, step, turn ORDER BY duration_ns, rank) = 1 AS is_last
  FROM numbered
  WINDOW meeting AS (PARTITION BY run, peers, operation, step, turn)
)
SELECT run, rank, device,
  count(*) AS matched,
  sum(CAST(is_last AS INT)) AS came_last,
  sum(duration_ns - transfer_ns) AS waiting_ns,
  sum(CASE WHEN is_last
    THEN CAST(floor((total_ns - transfer_ns) / (members - 1)) AS BIGINT) - transfer_ns
    ELSE 0 END) AS waited_for_ns
FROM met
WHERE members > 1
GROUP BY run, rank, device
ORDER BY run, waited_for_ns DESC, rank
