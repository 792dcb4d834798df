// One problem: why its config won, and what failed.

const MOST_CONFIGS_NAMED = 8;
const MOST_TRIAL_DOTS = 2000;
const dialog = byId("detail");
let detail;

const panel = (name, title, ...children) => element("section", { className: `panel ${name}` }, element("h3", {}, title), ...children);
const isWinner = (row, config) => config.size === row.size_code && config.params === row.params_code;
const isDefault = (row, config) => config.size === row.default_size_code && config.params === row.default_params_code;

function clear(container) {
  container.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  container.replaceChildren();
}

function trialsOf(row) {
  const columns = detail.trials;
  return Array.from({ length: row.first_trial == null ? 0 : row.trials }, (_, position) => {
    const at = row.first_trial + position, status = detail.statuses[columns.status[at]];
    return {
      number: position + 1, size: columns.size[at], params: columns.params[at], time_us: columns.time_us[at], status,
      failed: status !== "ok" && status !== "pruned",
      config: configText(columns.size[at], columns.params[at]),
      reason: detail.reasons[detail.reason_of_trial[at]],
    };
  });
}

function openDetail(row) {
  detail ??= JSON.parse(byId("detail-data").textContent);
  const trials = trialsOf(row), timed = trials.filter((trial) => trial.time_us), finalists = detail.finalists[row.number];
  const heat = trials.length > 0 && heatPanel(row, trials);
  const charts = [timed.length > 0 && progressPanel(row, timed), finalists.length > 0 && finalistsPanel(row, finalists)].filter(Boolean);
  const tuned = row.tuned_at && `tuned ${new Date(row.tuned_at * 1000).toLocaleString()}`;
  byId("detail-title").textContent = row.config_id;
  byId("detail-device").textContent = [row.kernel, devices[row.on].device, devices[row.on].about, row.time_us && tuned].filter(Boolean).join(" · ");
  clear(byId("detail-body"));
  const pair = charts.length > 0 && element("div", { className: "pair" }, charts.map((chart) => chart.panel));
  byId("detail-body").append(...[summaryPanel(row), heat.panel, pair, trials.length > 0 && failuresPanel(trials)].filter(Boolean));
  dialog.showModal();
  dialog.scrollTop = 0;
  for (const chart of [heat, ...charts].filter(Boolean)) withPlotly(chart.draw);
}

function verdict(row) {
  const config = (text) => element("code", {}, text), standard = configText(row.default_size_code, row.default_params_code);
  if (row.origin === "imported") return ["Imported from a tuner file, with the local size ", config(row.config), " and no times."];
  if (row.size_code == null) return ["No config has won: all failed, or the search was stopped before its final round."];
  if (row.config === standard) return ["The default, ", config(standard), ", stays: nothing was clearly faster."];
  return [config(row.config), " beat the default, ", config(standard), "."];
}

function summaryPanel(row) {
  return element(
    "section", { className: "panel" },
    figures([
      ["Speed-up", times(row.speedup)], ["Tuned", micros(row.time_us)], ["Default", micros(row.default_time_us)],
      ["Result before", micros(row.previous_us)], ["GB/s", amount(row.gbps)], ["Of copy bandwidth", percent(row.share_of_copy)],
      ["Trials", whole(row.trials)],
    ]),
    element("p", { className: "verdict" }, verdict(row), " ", marksOf(row)),
    row.trials > 0 && row.first_trial == null && note("Its trials are left out of this page. Give its config_id to lwstune report to see them."),
  );
}

function progressPanel(row, timed) {
  const target = element("div"), step = Math.ceil(timed.length / MOST_TRIAL_DOTS);
  const dots = timed.filter((_, position) => position % step === 0), records = [];
  for (const trial of timed) if (!records.length || trial.time_us < records.at(-1).time_us) records.push(trial);
  const points = (trials) => ({
    x: trials.map((trial) => trial.number), y: trials.map((trial) => trial.time_us),
    hovertext: trials.map((trial) => hoverText(trial.config, micros(trial.time_us))),
  });
  const steps = { mode: "lines", line: { shape: "hv", color: colour("accent"), width: 2.5 } };
  const standard = row.default_time_us ? [row.default_time_us] : [];
  const draw = () =>
    plot(target, [
      { ...points(dots), mode: "markers", marker: { color: colour("muted"), size: 5, opacity: 0.45 } },
      { ...points([...records, { ...records.at(-1), number: row.trials }]), ...steps },
    ], {
      xaxis: { title: "trial", tickformat: "d", dtick: row.trials < 10 ? 1 : undefined },
      yaxis: { ...logAxis([...timed.map((trial) => trial.time_us), ...standard]), title: "µs" },
      shapes: standard.map((time) => levelAt(time, "default")),
    });
  const about = note(step > 1 ? `Dots show one trial in ${step}.` : "A dot is a trial that gave the right output.");
  return { panel: panel("progress", "Best time so far", about, target), draw };
}

function finalistsPanel(row, summaries) {
  const target = element("div");
  const finalists = summaries
    .map(([size, chosen, count, low, q1, median, q3, high]) => ({ size, params: chosen, count, low, q1, median, q3, high }))
    .sort((a, b) => a.median - b.median);
  const role = (finalist) => [isWinner(row, finalist) && "winner", isDefault(row, finalist) && "default"].filter(Boolean).join(", ");
  const text = (finalist) => configText(finalist.size, finalist.params);
  const box = (finalist, y) => ({
    type: "box", orientation: "h", y: [y], width: 0.5, line: { width: 1.5, color: colour(isWinner(row, finalist) ? "accent" : "muted") },
    lowerfence: [finalist.low], q1: [finalist.q1], median: [finalist.median], q3: [finalist.q3], upperfence: [finalist.high],
  });
  const hover = (finalist) =>
    hoverText(text(finalist), `median ${micros(finalist.median)} of ${counted(finalist.count, "sample")}`, `${micros(finalist.low)} to ${micros(finalist.high)}`);
  // A label has room only for what tells the finalists apart.
  const label = (finalist) => {
    const differing = params[finalist.params].values.filter(([name, value]) => finalists.some((other) => valueOf(other, name) !== value));
    return [sizes[finalist.size].text, ...differing.map((pair) => pair.join("="))].join(" ");
  };
  function draw() {
    const yaxis = namedAxis(finalists.map((finalist) => shortened(label(finalist), Math.floor(target.clientWidth / 15))));
    yaxis.ticktext = yaxis.ticktext.map((tick, y) => (role(finalists[y]) ? `${tick}<br><b>${role(finalists[y])}</b>` : tick));
    const medians = {
      mode: "markers", marker: { size: 5, color: colour("ink") }, hovertext: finalists.map(hover),
      x: finalists.map((finalist) => finalist.median), y: finalists.map((_, y) => y),
    };
    const spread = finalists.flatMap((finalist) => [finalist.low, finalist.high]), wide = least(spread) > 0 && most(spread) > 3 * least(spread);
    plot(target, [...finalists.map(box), medians], {
      height: Math.max(280, 50 + 30 * finalists.length),
      margin: { l: 8, r: 64, t: 12, b: 8 },
      annotations: figuresAtRight(finalists.map((finalist) => micros(finalist.median))),
      xaxis: { ...(wide ? logAxis(spread) : {}), title: "µs" },
      yaxis: { ...yaxis, range: [finalists.length - 0.5, -0.5] },
    });
  }
  return { panel: panel("finalists", "Finalists", note("Timed again in the final round: median, quartiles and range."), target), draw };
}

function failuresPanel(trials) {
  const failures = trials.filter((trial) => trial.failed);
  const groups = [...groupBy(failures, (trial) => JSON.stringify([trial.status, trial.reason])).values()];
  const entry = (members) => {
    const { status, reason = `The reasons past this problem's first ${report.most_reasons} are left out. lwstune.trials() has them.` } = members[0];
    const named = members.slice(0, MOST_CONFIGS_NAMED).map((trial) => trial.config), unnamed = members.length - named.length;
    return element(
      "details", { open: groups.length === 1 },
      element("summary", {}, mark(status, "bad"), element("b", {}, `${whole(members.length)} × `), reason.trim().split("\n")[0]),
      reason && element("pre", {}, reason),
      note(named.join(" · "), unnamed > 0 && ` and ${whole(unnamed)} more`),
    );
  };
  const summary = failures.length ? `${whole(failures.length)} of ${counted(trials.length, "trial")} failed.` : "Every config ran and gave the right output.";
  return panel("failures", "Failures", note(summary), groups.sort((a, b) => b.length - a.length).map(entry));
}

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
