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
  const standard = timed.filter((trial) => isDefault(row, trial)).map((trial) => trial.time_us);
  const draw = () =>
    plot(target, [
      { ...points(dots), mode: "markers", marker: { color: colour("muted"), size: 5, opacity: 0.45 } },
      { ...points([...records, { ...records.at(-1), number: row.trials }]), ...steps },
    ], {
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

function finalistsPanel(row, finalists) {
  const target = element("div");
  const role = (finalist) => [isWinner(row, finalist) && "winner", isDefault(row, finalist) && "default"].filter(Boolean).join(", ");
  const box = (finalist, y) => ({
    type: "box", orientation: "h", y: [y], width: Math.min(0.3, 0.06 * finalists.length), line: { width: 1.5, color: colour(isWinner(row, finalist) ? "accent" : "muted") },
    lowerfence: [finalist.low], q1: [finalist.q1], median: [finalist.median], q3: [finalist.q3], upperfence: [finalist.high],
  });
  const hover = (finalist) =>
    hoverText(finalist.config, `median ${micros(finalist.median)} of ${counted(finalist.count, "sample")}`, `${micros(finalist.low)} to ${micros(finalist.high)}`);
  // A label has room only for what tells the finalists apart.
  const label = (finalist) => {
    const differing = params[finalist.params].values.filter(([name, value]) => finalists.some((other) => valueOf(other, name) !== value));
    return [!params[finalist.params].pipeline && sizes[finalist.size].text, ...differing.map((pair) => pair.join("="))].filter(Boolean).join(" ");
  };
  function draw() {
    const labels = shortenedApart(finalists.map(label), Math.floor(target.clientWidth / 6.5) - 12);
    const above = labels.map((text, y) => ({
      text: `${plain(text)} <b>${role(finalists[y])}</b>`, xref: "paper", x: 0, xanchor: "left", y, yshift: 16, showarrow: false, bgcolor: colour("panel"),
    }));
    const medians = {
      mode: "markers", marker: { size: 5, color: colour("ink") }, hovertext: finalists.map(hover),
      x: finalists.map((finalist) => finalist.median), y: finalists.map((_, y) => y),
    };
    const spread = finalists.flatMap((finalist) => [finalist.low, finalist.high]), wide = least(spread) > 0 && most(spread) > 3 * least(spread);
    plot(target, [...finalists.map(box), medians], {
      height: Math.max(280, 60 + 42 * finalists.length),
      margin: { l: 16, r: 72, t: 12, b: 8 },
      annotations: [...figuresAtRight(finalists.map((finalist) => micros(finalist.median))), ...above],
      xaxis: { ...(wide ? logAxis(spread) : {}), title: "µs in the final round" },
      yaxis: { visible: false, range: [finalists.length - 0.6, -0.7] },
    });
  }
  return { panel: panel("finalists", "Finalists", note("The best trials and the default, timed again in turn: median, quartiles and range. These times give the speed-up."), target), draw };
}

// Why a config that looks faster than the winner, in either chart, did not win.
function whyNotFaster(row, timed, finalists) {
  const winner = finalists.find((finalist) => isWinner(row, finalist));
  if (!winner) return [];
  const margin = (slow, fast) => (fast > slow * 0.999 ? "just" : `${(100 * (1 - fast / slow)).toFixed(1)}%`);
  const sentences = [], [fastest] = finalists;
  if (fastest.median < winner.median) {
    const reason = isDefault(row, winner)
      ? "the default stays unless a config beats it clearly, and in more rounds than luck would explain"
      : "the winner is chosen by comparing the finalists round by round, and over all those rounds it did not come first";
    sentences.push([code(fastest.config), ` has a median ${margin(winner.median, fastest.median)} below the winner's, but ${reason}.`]);
  }
  const brightest = timed.reduce((best, trial) => (trial.time_us < best.time_us ? trial : best), timed[0]);
  if (brightest && !isWinner(row, brightest)) {
    const again = finalists.find((finalist) => finalist.config === brightest.config);
    const opening = ["The search's fastest trial, ", code(brightest.config), ", "];
    if (!again) sentences.push([...opening, "took no part in the last final round, so its time was never confirmed."]);
    else if (again.median >= winner.median) {
      const outcome = again.median > winner.median * 1.001 ? `${(100 * (again.median / winner.median - 1)).toFixed(1)}% slower than` : "no faster than";
      sentences.push([...opening, `did not repeat its lead: timed again, it was ${outcome} the winner.`]);
    } else if (again !== fastest) sentences.push([...opening, "did not win for the same reason."]);
  }
  return sentences;
}
