// Runs in the page of Perfetto's UI, where `app` is the UI itself.

async function until(condition) {
  while (!condition()) {
    const failure = document.querySelector(".pf-modal-dialog, .modal-dialog");
    if (failure) throw new Error(failure.innerText);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

// The one value that a query gives.
async function query(sql) {
  const result = await app.trace.engine.query(`select cast((${sql}) as text) as value`);
  return JSON.parse(result.firstRow({ value: "str" }).value);
}

async function load(url) {
  await until(() => window.waitForPerfettoIdle);
  app.openTraceFromUrl(url);
  await until(() => app.trace?.traceInfo.source.url === url && !app.isLoadingTrace);
}

// What the importer made of the trace.
async function imported() {
  await until(() => window.app?.trace && !app.isLoadingTrace);
  // Each format has its own prefix.
  const arg = (slice, key) => `coalesce(extract_arg(${slice}.arg_set_id, 'args.${key}'),
                                        extract_arg(${slice}.arg_set_id, 'debug.${key}'))`;
  return {
    errors: await query(`
      select json_group_object(name, value) from stats where severity != 'info' and value > 0`),
    slices: await query(`
      select json_group_object(category, json_array(n, ns)) from (
        select category, count() as n, sum(dur) as ns from slice group by category)`),
    counter_samples: await query("select count() from counter"),
    flows: await query("select count() from flow"),
    flows_from_launch_to_work: await query(`
      select count() from flow
      join slice as launch on launch.id = slice_out join slice as work on work.id = slice_in
      where launch.category in ('cuda_runtime', 'cuda_driver')
        and ${arg("work", "device")} is not null
        and ${arg("launch", "correlation")} = ${arg("work", "correlation")}`),
  };
}

// What is on the screen with every track unfolded and the first slice of this name selected.
async function show(name) {
  app.sidebar.visible && app.sidebar.toggleVisibility();
  await app.commands.runCommand("dev.perfetto.ExpandAllGroups");
  const id = await query(`select min(id) from slice where name = '${name.replaceAll("'", "''")}'`);
  await app.trace.selection.selectSqlEvent("slice", id);
  await until(() => document.querySelector(".pf-details-shell")?.innerText.includes("Flows"));
  await waitForPerfettoIdle();
  const titles = document.querySelectorAll(".pf-track__title");
  return {
    // A title's last line is the whole of it. Those before are the halves that may be cut short.
    tracks: [...titles].map((title) => title.innerText.split("\n").at(-1)),
    details: document.querySelector(".pf-details-shell").innerText,
  };
}
