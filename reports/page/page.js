// "480x480" finds 480×480, and "orin nx" finds orin-nx.
const plain = (text) => text.toLowerCase().replace(/(\d)\s*[x×*]\s*(?=\d)/g, "$1x").replace(/(\d),(?=\d)/g, "$1");
const collator = new Intl.Collator("en", { numeric: true });
const reveal = new Map();

for (const box of document.querySelectorAll(".table")) {
  const [body, input, status, more] = ["tbody", "input", "[role=status]", "button"].map((part) => box.querySelector(part));
  const words = new Map();
  const wordsOf = (row) => words.get(row) ?? words.set(row, plain(
    [...Array.from(row.cells, (cell) => cell.textContent), row.dataset.words ?? ""].join(" "))).get(row);
  let most = Number(box.dataset.most);

  function filter(wanted) {
    const asked = plain(input?.value ?? "").split(/\s+/).filter(Boolean);
    let matches = 0, shown = 0;
    for (const row of Array.from(body.rows)) {
      const fits = asked.every((word) => wordsOf(row).includes(word));
      matches += fits;
      const hidden = !(fits && (matches <= most || row === wanted));
      if (row.hidden !== hidden) row.hidden = hidden;
      shown += !hidden;
    }
    const count = (number) => number.toLocaleString("en");
    if (status) status.textContent = `${count(matches)} of ${count(body.rows.length)} rows match`
      + (shown < matches ? `; ${count(shown)} are shown.` : ".");
    if (more) more.hidden = shown >= matches;
  }
  input?.addEventListener("input", () => filter());
  more?.addEventListener("click", () => { most *= 4; filter(); });
  // A browser puts the typed text back after Back, with no input event.
  if (input) addEventListener("pageshow", () => setTimeout(() => {
    if (input.value) box.closest("details")?.setAttribute("open", "");
    filter(box.querySelector(".found"));
  }));
  reveal.set(box, (row) => { if (input && row.hidden) input.value = ""; filter(row); });

  const headers = box.querySelectorAll("th[tabindex]");
  headers.forEach((header, column) => {
    header.addEventListener("keydown", (event) => {
      if (["Enter", " "].includes(event.key)) { event.preventDefault(); header.click(); }
    });
    header.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => { other.ariaSort = null; });
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const keyed = Array.from(body.rows, (row) => [Number(row.cells[column].dataset.order), row.cells[column].textContent, row]);
      // Cells without a figure go last, whichever way the figures run.
      keyed.sort(([a, first], [b, second]) => isNaN(a) - isNaN(b) || sign * (isNaN(a) ? collator.compare(first, second) : a - b));
      body.replaceChildren();
      for (const [, , row] of keyed) body.append(row);
      filter();
    });
  });
}

function goTo(id) {
  const row = document.getElementById(id);
  if (row?.tagName !== "TR") return;
  tip.hidden = true;
  document.querySelector(".found")?.classList.remove("found");
  row.classList.add("found");
  for (let fold = row.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  reveal.get(row.closest(".table"))(row);
  row.tabIndex = -1;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "center" });
}

const tip = document.getElementById("tip");
function name(point) {
  tip.textContent = point.ariaLabel;
  tip.style.left = "0";
  tip.hidden = false;
  const { x, bottom } = point.getBoundingClientRect();
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${scrollX + Math.max(8, Math.min(x - tip.offsetWidth / 2, room))}px`;
  tip.style.top = `${scrollY + bottom + 8}px`;
}

for (const plot of document.querySelectorAll(".plot")) {
  const place = (point) => point.firstElementChild.x.baseVal.valueInSpecifiedUnits;
  const points = Array.from(plot.querySelectorAll(".point")).sort((a, b) => place(a) - place(b));
  let onlyNames = false;
  points.forEach((point, index) => {
    for (const start of ["mouseenter", "focus"]) point.addEventListener(start, () => name(point));
    for (const end of ["mouseleave", "blur"]) point.addEventListener(end, () => { tip.hidden = true; });
    // A finger cannot hover, so its first tap names the point and its second follows it.
    point.addEventListener("pointerdown", ({ pointerType }) => { onlyNames = pointerType === "touch" && document.activeElement !== point; });
    point.addEventListener("click", (event) => {
      event.preventDefault();
      const link = point.getAttribute("href");
      if (onlyNames || !link) { point.focus({ preventScroll: true }); name(point); }
      else { history.pushState(null, "", link); goTo(link.slice(1)); }
      onlyNames = false;
    });
    point.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
      if (step) { event.preventDefault(); points.at((index + step) % points.length).focus(); }
      if (event.key === "Escape") tip.hidden = true;
    });
  });
}
addEventListener("hashchange", () => goTo(location.hash.slice(1)));
goTo(location.hash.slice(1));
