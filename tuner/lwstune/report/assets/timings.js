// The charts of one problem's times. The search and the final round time a launch differently, so no chart mixes them.

const MOST_TRIAL_DOTS = 2000;

function progressPanel(row, timed) {
  const target = element("div"), step = Math.ceil(timed.length / MOST_TRIAL_DOTS);
  const dots = timed.filter((_, position) => position % step === 0), records = [];
  for (const trial of timed) if (!records.length || trial.time_us < records.at(-1).time_us) records.push(trial);
  const points = (trials) => ({
    x: trials.map((trial) => trial.number), y: trials.map((trial) => trial.time_us),
    hovertext: trials.map((trial) => hoverText(trial.config, micros(trial.time_us))),
  });
  const steps = { mode: "lines", line: { shape: "hv", color: colour("accent"), width: 2.5 } };
  const standard = timed.filter((trial) => trial.isDefault).map((trial) => trial.time_us);
  const draw = () =>
    plot(target, [
      { ...points(dots), mode: "markers", marker: { color: colour("muted"), size: 5, opacity: 0.45 } },
      { ...points([...records, { ...records.at(-1), number: row.trials }]), ...steps },
    ], {
      margin: { l: 8, r: 12, t: 22, b: 8 },
      xaxis: { title: "trial", tickformat: "d", dtick: row.trials < 10 ? 1 : undefined },
      yaxis: { ...logAxis(timed.map((trial) => trial.time_us)), title: "µs in the search" },
      shapes: standard.map((time) => levelAt(time, "default")),
    });
  const about = note(
    step > 1 ? `Dots show one trial in ${step}.` : "A dot is a trial that gave the right output.",
    " The search times launches in another way than the final round, so compare these times only with each other.",
  );
  return { panel: panel("progress", "Best time so far", about, target), draw };
}

// It is plain HTML, so that a long config can wrap.
function finalistsPanel(finalists) {
  const low = least(finalists.map((finalist) => finalist.low)), high = most(finalists.map((finalist) => finalist.high));
  const isWide = low > 0 && high > 3 * low, scale = isWide ? Math.log : (time) => time;
  const place = (time) => (high > low ? (100 * (scale(time) - scale(low))) / (scale(high) - scale(low)) : 50);
  function span(className, from, to) {
    const made = element("span", { className });
    Object.assign(made.style, { left: `${place(from)}%`, right: `${100 - place(to)}%` });
    return made;
  }
  const line = (finalist) => element(
    "li", { className: finalist.isWinner ? "won" : "", title: `${counted(finalist.count, "sample")} from ${micros(finalist.low)} to ${micros(finalist.high)}` },
    element("span", {}, configCell(finalist)), element("b", {}, micros(finalist.median)),
    element("div", { className: "spread" }, span("whisker", finalist.low, finalist.high), span("box", finalist.q1, finalist.q3), span("median", finalist.median, finalist.median)),
  );
  return panel(
    "finalists", "Finalists",
    note("The best trials and the default, timed again in turn: median, quartiles and range.", !finalists[0].isStep && " These times give the speed-up."),
    element("ol", {}, finalists.map(line)),
    element("p", { className: "note axis" }, [micros(low), isWide && "log scale", micros(high)].filter(Boolean).map((text) => element("span", {}, text))),
  );
}

// Why a config that looks faster than the winner, in either chart, did not win.
function whyNotFaster(timed, finalists) {
  const winner = finalists.find((finalist) => finalist.isWinner);
  if (!winner) return [];
  const margin = (slow, fast) => (fast > slow * 0.999 ? "just" : `${(100 * (1 - fast / slow)).toFixed(1)}%`);
  const sentences = [], [fastest] = finalists;
  if (fastest.median < winner.median) {
    const reason = winner.isDefault
      ? "the default stays unless a config beats it clearly, and in more rounds than luck would explain"
      : "the winner is chosen by comparing the finalists round by round, and over all those rounds it did not come first";
    sentences.push([code(fastest.config), ` has a median ${margin(winner.median, fastest.median)} below the winner's, but ${reason}.`]);
  }
  const brightest = timed.reduce((best, trial) => (trial.time_us < best.time_us ? trial : best), timed[0]);
  if (brightest && !brightest.isWinner) {
    const again = finalists.find((finalist) => finalist.code === brightest.code);
    const opening = ["The search's fastest trial, ", code(brightest.config), ", "];
    if (!again) sentences.push([...opening, "took no part in the last final round, so its time was never confirmed."]);
    else if (again.median >= winner.median) {
      const outcome = again.median > winner.median * 1.001 ? `${(100 * (again.median / winner.median - 1)).toFixed(1)}% slower than` : "no faster than";
      sentences.push([...opening, `did not repeat its lead: timed again, it was ${outcome} the winner.`]);
    } else if (again !== fastest) sentences.push([...opening, "did not win for the same reason."]);
  }
  return sentences;
}
