// The table of structures, from the page's #rows. Only the rows in view are made, so thousands stay quick.
const structureTable = (() => {
  const table = document.getElementById("table");
  if (!table) return () => {};
  const [filter, matches, more] = ["filter", "matches", "more"].map((id) => document.getElementById(id));
  const heads = [...table.tHead.rows[0].cells];
  const STEP = "offline" in document.body.dataset ? 20 : 100;
  let rows, limit = STEP, column = null, sign = 1;

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const texts = [
    (name) => [element("a", { href: table.dataset.link + name, textContent: name })],
    (formula) => formula.split(/(\d+)/).map((part, i) => (i % 2 ? element("sub", { textContent: part }) : part)),
    (state) => [element("span", { className: `state ${state.replace(" ", "-")}`, textContent: state })],
  ];

  function cell(value, k) {
    const made = element("td", { className: heads[k].className });
    made.append(...(texts[k]?.(value) ?? [value?.toFixed(heads[k].dataset.decimals).replace("-", "−") ?? "–"]));
    return made;
  }

  function compare(first, second) {
    const [a, b] = [first[column], second[column]];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (texts[column] ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  }

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = rows.filter((row) => words.every((word) => row.slice(0, 3).join(" ").toLowerCase().includes(word)));
    if (column !== null) found.sort(compare);
    table.tBodies[0].replaceChildren();
    for (const row of found.slice(0, limit)) table.tBodies[0].insertRow().append(...row.map(cell));
    matches.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    more.hidden = found.length <= limit;
  }

  filter.addEventListener("input", () => { limit = STEP; show(); });
  more.addEventListener("click", () => { limit *= 4; show(); });
  heads.forEach((head, k) => head.addEventListener("click", () => {
    [column, sign] = [k, column === k ? -sign : 1];
    heads.forEach((other) => { other.ariaSort = other !== head ? null : sign > 0 ? "ascending" : "descending"; });
    show();
  }));
  return () => {
    rows = JSON.parse(document.getElementById("rows").textContent);
    show();
  };
})();
