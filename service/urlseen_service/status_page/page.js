// Whatever comes from the server reaches the page through textContent only.
const POINTS = 60;
const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en");
const rates = { new: [], seen: [] };
let lastTotals = null;

// Not relative: fetch refuses an address with the page's own user name and password in it.
const ask = (path, options) => fetch(location.origin + location.pathname + path, options);

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => value >= size) ?? units.at(-1);
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}
const bytes = (value) => scaled(value, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]]);
const duration = (seconds) => scaled(Math.round(seconds), [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]);
const ago = (moment) => `${duration(Math.max(Date.now() / 1000 - moment, 0))} ago`;
const rate = (value) => (value < 1e-15 ? "≈ 0" : value.toExponential(1));

function filterCard(stats) {
  const card = byId("filter-card").content.cloneNode(true);
  const texts = {
    name: stats.name,
    size: `${bytes(stats.size_bytes)} in ${stats.layers} ${stats.layers === 1 ? "layer" : "layers"}`,
    settings: [
      `${stats.rules} rules`,
      stats.grow ? "grows when full" : "refuses URLs when full",
      stats.expire_after && `expires after ${duration(stats.expire_after)}`,
      stats.removable && "removable",
    ].filter(Boolean).join(" · "),
    fill: `${number(stats.count)} URLs, ${number(stats.fill * 100)}%`,
    error: `${rate(stats.estimated_error_rate)} of ${rate(stats.error_rate)} promised`,
    pending: number(stats.queue.pending),
    claimed: number(stats.queue.claimed),
    failed: number(stats.queue.failed),
    oldest: stats.queue.oldest_seconds === null ? "–" : duration(stats.queue.oldest_seconds),
    saved: [
      stats.last_sync && `synced ${ago(stats.last_sync)}`,
      stats.last_snapshot ? `snapshot ${ago(stats.last_snapshot)}` : "no snapshot yet",
    ].filter(Boolean).join(" · "),
  };
  for (const element of card.querySelectorAll("[data-show]")) element.textContent = texts[element.dataset.show];
  const spent = stats.estimated_error_rate / stats.error_rate;
  const bars = { fill: [stats.fill, !stats.grow && stats.fill > 0.9], error: [spent, spent > 1] };
  for (const element of card.querySelectorAll("[data-bar]")) {
    const [share, isBad] = bars[element.dataset.bar];
    element.style.width = `${Math.min(share, 1) * 100}%`;
    element.classList.toggle("bad", isBad);
  }
  card.querySelector("[data-show=failed]").classList.toggle("bad", stats.queue.failed > 0);
  return card;
}

function brokenCard({ name, message }) {
  const textContent = `${name}: ${message}`;
  return Object.assign(document.createElement("article"), { className: "card bad", textContent });
}

function showFilters({ filters, broken }) {
  byId("filters").replaceChildren(...broken.map(brokenCard), ...filters.map(filterCard));
  const menu = byId("filter");
  const names = filters.map((stats) => stats.name);
  if (names.join() !== [...menu.options].map((option) => option.value).join()) {
    const chosen = menu.value || "default";
    menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  byId("connection").textContent = filters.length ? `${filters[0].store} · ${filters[0].kernel} kernel` : "";
}

function showRates(metrics) {
  const totals = { new: 0, seen: 0, time: performance.now() / 1000 };
  for (const [, answer, value] of metrics.matchAll(/^urlseen_urls_total\{.*answer="(new|seen)".*\} (\S+)$/gm)) {
    totals[answer] += Number(value);
  }
  for (const answer of lastTotals ? ["new", "seen"] : []) {
    const perSecond = Math.max(totals[answer] - lastTotals[answer], 0) / (totals.time - lastTotals.time);
    rates[answer] = [...rates[answer], perSecond].slice(-POINTS);
    byId(`rate-${answer}`).textContent = number(perSecond);
  }
  lastTotals = totals;
  const peak = Math.max(10, ...rates.new, ...rates.seen);
  const step = 10 ** Math.floor(Math.log10(peak));
  const top = Math.ceil(peak / step) * step;
  byId("chart-top").textContent = number(top);
  for (const [answer, values] of Object.entries(rates)) {
    const x = (index) => ((POINTS - values.length + index) * 600) / (POINTS - 1);
    const points = values.map((value, index) => `${x(index)},${99 - (98 * value) / top}`);
    byId(`line-${answer}`).setAttribute("points", points.join(" "));
  }
}

async function json(reply) {
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

async function refresh() {
  try {
    showFilters(await json(await ask("filters")));
    showRates(await (await ask("metrics")).text());
    byId("connection").className = "";
  } catch (error) {
    byId("connection").textContent = `Out of date: ${error.message}`;
    byId("connection").className = "bad";
  }
  setTimeout(refresh, 1000);
}

byId("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  const show = (verdict, className, key) => {
    Object.assign(byId("verdict"), { textContent: verdict, className });
    byId("key").textContent = key;
  };
  try {
    const body = JSON.stringify({ url: byId("url").value, explain: true });
    const path = `check?filter=${encodeURIComponent(byId("filter").value)}`;
    const headers = { "Content-Type": "application/json" }; // fetch's default, text/plain, means a URL a line.
    const { seen, key } = await json(await ask(path, { method: "POST", headers, body }));
    show(seen ? "Seen" : "New", seen ? "seen" : "new", key);
  } catch (error) {
    show(error.message, "bad", "");
  }
});

refresh();
