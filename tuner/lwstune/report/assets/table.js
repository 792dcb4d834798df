// A sortable table that draws one page of rows at a time.

const PAGE_ROWS = 20;

// A column has a `title`, the `value` that it sorts by, and optionally its `cell` and `className`.
function pagedTable(parent, columns, { sortBy, open }) {
  const body = element("tbody");
  const position = element("span", { className: "note", role: "status" });
  const turn = (text, step) => element("button", { onclick: () => draw(page + step) }, text);
  const previous = turn("Previous", -1), next = turn("Next", 1);
  const isNumber = (column) => Boolean(column.className?.includes("number"));
  let items = [], page = 0, sorted = sortBy, descending = Boolean(sortBy && isNumber(sortBy));

  const headings = columns.map((column) => {
    const onclick = () => {
      descending = column === sorted ? !descending : isNumber(column);
      sorted = column;
      show(items);
    };
    return element("th", { className: column.className ?? "", scope: "col", onclick }, element("button", {}, column.title));
  });

  function order(first, second) {
    const a = sorted.value(first), b = sorted.value(second);
    if (a == null || b == null) return (a == null) - (b == null);
    return (typeof a === "string" ? naturally(a, b) : a - b) * (descending ? -1 : 1);
  }

  function line(item) {
    const cell = (column) => element("td", { className: column.className ?? "" }, (column.cell ?? column.value)(item));
    return element("tr", open ? { className: "opens", onclick: () => open(item) } : {}, columns.map(cell));
  }

  function draw(wanted) {
    page = wanted;
    const start = page * PAGE_ROWS, visible = items.slice(start, start + PAGE_ROWS);
    body.replaceChildren(...visible.map(line));
    position.textContent = items.length
      ? `${whole(start + 1)}–${whole(start + visible.length)} of ${whole(items.length)}`
      : "Nothing matches the filter.";
    previous.disabled = page === 0;
    next.disabled = start + PAGE_ROWS >= items.length;
    previous.hidden = next.hidden = items.length <= PAGE_ROWS;
  }

  function show(chosen) {
    items = sorted ? [...chosen].sort(order) : chosen;
    headings.forEach((heading, number) => {
      if (columns[number] === sorted) heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    draw(0);
  }

  const table = element("table", {}, element("thead", {}, element("tr", {}, headings)), body);
  parent.append(element("div", { className: "scroll" }, table), element("div", { className: "pager" }, position, previous, next));
  return show;
}

function matcher(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
