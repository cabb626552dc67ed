// A card for each filter, and the menu that chooses one.
const NEARLY_FULL = 0.9;
const QUEUE_COUNTS = ["pending", "claimed", "scheduled", "held", "failed", "done"];
const ago = (moment) => `${duration(Math.max(Date.now() / 1000 - moment, 0))} ago`;
const rate = (value) => (value < 1e-15 ? "≈ 0" : value.toExponential(1));
const countTexts = (counts) => Object.fromEntries(QUEUE_COUNTS.map((name) => [name, number(counts[name])]));

// For each filter, its failed URLs at each reading of the last hour.
const failedLately = new Map();

// The rules of docs/alerts.yml, as far as this page can know them.
function alertsOf(stats) {
  const [now, queue] = [Date.now() / 1000, stats.queue];
  const readings = (failedLately.get(stats.name) ?? []).filter(([time]) => time > now - 3600);
  failedLately.set(stats.name, [...readings, [now, queue.failed]]);
  const isIdle = !queue.claimed && !queue.done_per_second;
  const snapshotDue = stats.last_snapshot ? stats.last_snapshot + 3 * 86400 : (stats.created ?? now) + 86400;
  return {
    stuck: queue.pending > 0 && queue.oldest_seconds > 1800 && isIdle && "URLs are overdue, and no worker claims them",
    outgrown: stats.count > 30 * stats.capacity && "Far past its capacity",
    failing: queue.failed - (readings[0]?.[1] ?? queue.failed) > 100 && "Many URLs are failing",
    unsynced: stats.last_sync && now - stats.last_sync > 360 && "Not synced to disk",
    unsaved: stats.count > 0 && now > snapshotDue && "No recent snapshot",
  };
}

function showFilter(card, stats) {
  const alerts = alertsOf(stats);
  const isNearlyFull = !stats.grow && stats.fill > NEARLY_FULL;
  const spent = stats.estimated_error_rate / stats.error_rate;
  writeAll(card, {
    name: stats.name,
    alerts: listed(...Object.values(alerts)),
    left: stats.queue.seconds_left ? duration(stats.queue.seconds_left) : "–",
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
  card.querySelector("[data-show=failed]").classList.toggle("bad", Boolean(alerts.failing));
  card.querySelector("[data-show=oldest]").classList.toggle("bad", Boolean(alerts.stuck));
}

function showFilters({ filters, broken }) {
  const nameOf = (filter) => filter.name;
  showEach(byId("broken"), "broken-card", broken, nameOf, writeAll);
  showEach(byId("filters"), "filter-card", filters, nameOf, showFilter);
  write(byId("store"), filters.length ? listed(filters[0].store, `${filters[0].kernel} kernel`) : "");

  const menu = byId("filter");
  const before = menu.value;
  showEach(menu, "filter-option", filters, nameOf, (option, { name }) => write(option, name));
  menu.value = [before, location.hash.slice(1), "default"].find((name) => filters.some((x) => x.name === name)) ?? filters[0]?.name;
  if (menu.value !== before) menu.dispatchEvent(new Event("change"));
}

// In the address, the choice outlives a reload.
byId("filter").addEventListener("input", () => history.replaceState(null, "", `#${byId("filter").value}`));
