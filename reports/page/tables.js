for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  box.querySelector("input")?.addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of body.rows) {
      const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  const headers = box.querySelectorAll("th");
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => { other.ariaSort = null; });
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const collator = new Intl.Collator("en", { numeric: true });
    const keyed = Array.from(body.rows, (row) => [Number(row.cells[column].dataset.order), row.cells[column].textContent, row]);
    // Cells without a figure go last, whichever way the figures run.
    keyed.sort(([a, first], [b, second]) => isNaN(a) - isNaN(b) || sign * (isNaN(a) ? collator.compare(first, second) : a - b));
    body.replaceChildren(...keyed.map(([, , row]) => row));
  }));
}
