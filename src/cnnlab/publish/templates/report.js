const table = document.querySelector("#students table");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const numeric = heading.classList.contains("number");
    const keyed = rows.map((row) => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      return { row, key: numeric ? parseFloat(text) : text };
    });
    // A row without a number comes last in both directions.
    keyed.sort(({ key: a }, { key: b }) =>
      numeric ? isNaN(a) - isNaN(b) || sign * (a - b) || 0 : sign * collator.compare(a, b),
    );
    table.tBodies[0].append(...keyed.map(({ row }) => row));
  });
}

document.querySelector("#students input").addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
