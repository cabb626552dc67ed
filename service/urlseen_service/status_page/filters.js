// A card for each filter, and the menu that chooses one.
const NEARLY_FULL = 0.9;
const QUEUE_COUNTS = ["pending", "claimed", "scheduled", "held", "failed", "done"];
const ago = (moment) => `${duration(Math.max(Date.now() / 1000 - moment, 0))} ago`;
const rate = (value) => (value < 1e-15 ? "≈ 0" : value.toExponential(1));
const countTexts = (counts) => Object.fromEntries(QUEUE_COUNTS.map((name) => [name, number(counts[name])]));

function showFilter(card, stats) {
  const isNearlyFull = !stats.grow && stats.fill > NEARLY_FULL;
  const spent = stats.estimated_error_rate / stats.error_rate;
  writeAll(card, {
    name: stats.name,
    size: `${bytes(stats.size_bytes)} in ${counted(stats.layers, "layer")}`,
    settings: listed(
      `${stats.rules} rules`,
      stats.grow ? "grows when full" : "refuses URLs when full",
      stats.expire_after && `expires after ${duration(stats.expire_after)}`,
      stats.removable && "removable",
    ),
    fill: `${counted(stats.count, "URL")}, ${number(stats.fill * 100)}%`,
    "fill-warning": isNearlyFull && (stats.fill < 1 ? "Nearly full" : "Full"),
    error: `${rate(stats.estimated_error_rate)} of ${rate(stats.error_rate)} promised`,
    "error-warning": spent > 1 && "Over its promise",
    ...countTexts(stats.queue),
    oldest: stats.queue.oldest_seconds === null ? "–" : duration(stats.queue.oldest_seconds),
    kept: listed(
      stats.pages && `${counted(stats.pages, "page")} kept`,
      stats.records && `${counted(stats.records, "record")} kept`,
    ),
    saved: listed(
      stats.last_sync && `synced ${ago(stats.last_sync)}`,
      stats.last_snapshot ? `snapshot ${ago(stats.last_snapshot)}` : "no snapshot yet",
    ),
  });
  fillBar(card.querySelector("[data-bar=fill]"), stats.fill, isNearlyFull);
  fillBar(card.querySelector("[data-bar=error]"), spent, spent > 1);
  card.querySelector("[data-show=failed]").classList.toggle("bad", stats.queue.failed > 0);
}

function showFilters({ filters, broken }) {
  const nameOf = (filter) => filter.name;
  showEach(byId("broken"), "broken-card", broken, nameOf, writeAll);
  showEach(byId("filters"), "filter-card", filters, nameOf, showFilter);
  write(byId("store"), filters.length ? listed(filters[0].store, `${filters[0].kernel} kernel`) : "");

  const menu = byId("filter");
  const before = menu.value;
  showEach(menu, "filter-option", filters, nameOf, (option, { name }) => write(option, name));
  menu.value = [before, "default"].find((name) => filters.some((x) => x.name === name)) ?? filters[0]?.name;
  if (menu.value !== before) menu.dispatchEvent(new Event("change"));
}
