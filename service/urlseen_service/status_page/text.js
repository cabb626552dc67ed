// Whatever comes from the server reaches the page through textContent only.
const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const listed = (...parts) => parts.filter(Boolean).join(" · ");

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => value >= size) ?? units.at(-1);
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}
const bytes = (value) => scaled(value, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]]);
const duration = (seconds) => scaled(Math.round(seconds), [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]);
const wait = (seconds) => (seconds > 0 ? `in ${duration(Math.ceil(seconds))}` : "now");

// Text that stays the same is left alone, so that a selection and a screen reader keep their place.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function writeAll(parent, texts) {
  for (const element of parent.querySelectorAll("[data-show]")) write(element, texts[element.dataset.show] || "");
}

function fillBar(bar, share, isBad) {
  bar.style.width = `${Math.min(share || 0, 1) * 100}%`;
  bar.classList.toggle("bad", Boolean(isBad));
}

// Give `parent` one child for each item, keeping those that it has for the same keys.
function showEach(parent, template, items, keyOf, show) {
  const keys = new Set(items.map(keyOf));
  const kept = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of kept) if (!keys.has(key)) child.remove();
  items.forEach((item, index) => {
    const child = kept.get(keyOf(item)) ?? byId(template).content.firstElementChild.cloneNode(true);
    child.dataset.key = keyOf(item);
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    show(child, item);
  });
}
