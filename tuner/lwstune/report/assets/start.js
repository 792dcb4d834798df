// Builds the page, and makes it follow the address.

let dialogCharts = [];

const warning = (text) => element("p", { className: "panel warning", role: "status" }, text);
const noSuchDevice = () => `This report has no device named “${address.device}”.`;

// Says so if a link has led to another result or range than the one that it names.
function detourTo(item) {
  const instead = `This one is from ${devices[item.on].label}.`;
  if (isDeviceUnknown()) return `${noSuchDevice()} ${instead}`;
  if (address.key) return item.key !== address.key && `This report lacks the very result that the link names. ${instead}`;
  return !isOnChosenDevice(item) && `${address.device} has no result of that name. ${instead}`;
}

function followDetail() {
  const row = addressedRow(), range = addressedRange();
  document.title = [row?.config_id ?? range?.kernel, "lwstune report"].filter(Boolean).join(" · ");
  dialogCharts = row ? fillDetail(row) : range ? fillRange(range) : [];
  const missing = !row && !range && (address.problem || address.range);
  const detour = row ? detourTo(row) : range && detourTo(range);
  if (detour) byId("detail-body").prepend(warning(detour));
  if (missing) fillDialog(missing, [], [element("p", { className: "panel" }, "This report has no result of that name.")]);
  if (!(row || range || missing)) return dialog.close();
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

const drawDialogCharts = () => withPlotly(() => dialogCharts.forEach((draw) => draw()));

// Charts take their colours, and the length of their labels, when they are drawn.
function redraw() {
  withPlotly(drawDeviceCharts);
  drawDialogCharts();
}

byId("totals").textContent = [
  programs.length > 0 && counted(programs.length, "program"),
  counted(rows.filter((row) => row.config).length, "result"),
  ranges.length > 0 && counted(ranges.length, "range"),
  counted(devices.length, "device"),
  `${counted(total(rows.map((row) => row.trials)), "trial")}, ${whole(total(rows.map((row) => row.failures)))} failed`,
].filter(Boolean).join(" · ");
byId("devices").append(...devices.map(deviceCard));
programPanels();
resultsTable();
rangesTable();
comparisonTable();
watch(["device"], () => {
  byId("unknown-device").replaceChildren(isDeviceUnknown() ? warning(`${noSuchDevice()} It shows all of its devices instead.`) : "");
  [...byId("devices").children].forEach((card, on) => (card.ariaPressed = on === chosenDevice()));
  withPlotly(drawDeviceCharts);
});
watch(["problem", "range", "key", "device"], followDetail);
watch(["problem", "range", "key", "device", "split"], drawDialogCharts);

// A selection that is dragged out of the dialog also ends in a click on its backdrop.
let pressedOn;
dialog.addEventListener("pointerdown", (event) => (pressedOn = event.target));
dialog.addEventListener("pointerup", (event) => event.target !== dialog && (pressedOn = null));
dialog.addEventListener("click", (event) => event.target === dialog && pressedOn === dialog && go(NO_DETAIL));
dialog.addEventListener("cancel", () => go(NO_DETAIL));
byId("close").addEventListener("click", () => go(NO_DETAIL));

let drawnWidth = innerWidth, resizing;
addEventListener("resize", () => {
  if (innerWidth === drawnWidth) return;
  drawnWidth = innerWidth;
  clearTimeout(resizing);
  resizing = setTimeout(redraw, 200);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("popstate", followAddress);
addEventListener("hashchange", followAddress);
followAddress();
