-- docs/sql.md describes these. The views spell out the texts that the `raw_` tables refer to by id.
CREATE TABLE processes (
  process INTEGER PRIMARY KEY, rank INT, host TEXT, pid INT, producer TEXT, command TEXT,
  start_ns INT, epoch_ns INT, clock_shift_ns INT, complete INT, lost_records INT, omitted_events INT);
CREATE TABLE devices (
  process INT, device INT, name TEXT, uuid TEXT, memory_bytes INT, multiprocessors INT,
  compute_major INT, compute_minor INT);
CREATE TABLE threads (process INT, thread INT, name TEXT);
CREATE TABLE steps (
  process INT, rank INT, step INT, thread INT, start_ns INT, end_ns INT, duration_ns INT);

CREATE TABLE raw_texts (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE raw_spans (
  id INTEGER PRIMARY KEY, process INT, step INT, thread INT, start_ns INT, duration_ns INT,
  name INT, kind INT, depth INT, parent INT, args INT);
CREATE TABLE raw_calls (
  id INTEGER PRIMARY KEY, process INT, step INT, thread INT, start_ns INT, duration_ns INT,
  name INT, domain INT, correlation INT, span INT, args INT);
CREATE TABLE raw_work (
  id INTEGER PRIMARY KEY, process INT, step INT, start_ns INT, duration_ns INT,
  shape INT, correlation INT, call INT, span INT);
CREATE TABLE raw_shapes (
  shape INTEGER PRIMARY KEY, kind TEXT, name INT, device INT, context INT, stream INT, graph INT,
  args INT, bytes INT, direction TEXT, source TEXT, destination TEXT,
  grid_x INT, grid_y INT, grid_z INT, block_x INT, block_y INT, block_z INT,
  registers INT, shared_bytes INT, occupancy REAL);
CREATE TABLE raw_memory (
  process INT, step INT, thread INT, time_ns INT, kind INT, place INT, address INT, bytes INT,
  allocated_bytes INT, reserved_bytes INT, span INT);
CREATE TABLE supplements (
  process INT, thread INT, time_ns INT, operator TEXT, input_shapes TEXT, dtypes TEXT,
  callstack TEXT, attributes TEXT, span INT);

CREATE VIEW spans AS SELECT
  id, process, (SELECT rank FROM processes WHERE process = e.process) AS rank, step, thread,
  start_ns, start_ns + duration_ns AS end_ns, duration_ns,
  (SELECT text FROM raw_texts WHERE id = e.kind) AS kind, depth, parent,
  (SELECT text FROM raw_texts WHERE id = e.name) AS name,
  (SELECT text FROM raw_texts WHERE id = e.args) AS args
FROM raw_spans AS e;

CREATE VIEW calls AS SELECT
  id, process, (SELECT rank FROM processes WHERE process = e.process) AS rank, step, thread,
  start_ns, start_ns + duration_ns AS end_ns, duration_ns,
  (SELECT text FROM raw_texts WHERE id = e.domain) AS domain, correlation, span,
  (SELECT text FROM raw_texts WHERE id = e.name) AS name,
  (SELECT text FROM raw_texts WHERE id = e.args) AS args
FROM raw_calls AS e;

CREATE VIEW raw_work_in_full AS SELECT
  id, process, (SELECT rank FROM processes WHERE process = e.process) AS rank, step,
  device, context, stream, start_ns, start_ns + duration_ns AS end_ns, duration_ns,
  kind, graph, correlation, call, span, bytes, direction, source, destination,
  grid_x, grid_y, grid_z, block_x, block_y, block_z, registers, shared_bytes, occupancy,
  (SELECT text FROM raw_texts WHERE id = s.name) AS name,
  (SELECT text FROM raw_texts WHERE id = s.args) AS args
FROM raw_work AS e JOIN raw_shapes AS s USING (shape);

CREATE VIEW work AS SELECT
  id, process, rank, step, device, context, stream, start_ns, end_ns, duration_ns,
  kind, graph, correlation, call, span, bytes, name, args
FROM raw_work_in_full;

CREATE VIEW kernels AS SELECT
  id, process, rank, step, device, context, stream, start_ns, end_ns, duration_ns,
  graph, correlation, call, span, grid_x, grid_y, grid_z, block_x, block_y, block_z,
  registers, shared_bytes, occupancy, name, args
FROM raw_work_in_full WHERE kind = 'kernel';

CREATE VIEW copies AS SELECT
  id, process, rank, step, device, context, stream, start_ns, end_ns, duration_ns,
  graph, correlation, call, span, bytes, direction, source, destination, name, args
FROM raw_work_in_full WHERE kind = 'memcpy';

CREATE VIEW memory AS SELECT
  process, (SELECT rank FROM processes WHERE process = e.process) AS rank, step, thread, time_ns,
  (SELECT text FROM raw_texts WHERE id = e.kind) AS kind,
  (SELECT text FROM raw_texts WHERE id = e.place) AS place,
  address, bytes, allocated_bytes, reserved_bytes, span
FROM raw_memory AS e;
