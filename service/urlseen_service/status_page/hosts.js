// The table of one filter's hosts, and the few that need a look wherever they are in it.
const HOSTS_AT_FIRST = 25;
const MOST_HOSTS = 1000;
const MOST_SUSPECTS = 5;
const TRAP_BACKLOG = 500;
const TRAP_FACTOR = 10;
const REFUSAL = /\b(401|403|429|503)\b|forbidden|too many requests/i;
const SCAN_GIVE_UP_MS = 300000;
const hostView = { sort: "pending", limit: HOSTS_AT_FIRST, changes: 0, timer: 0, isReading: false };
// The hosts with the most of each count, whatever the table shows.
const leaders = { pending: [], failed: [] };
const backlog = (host) => host.pending + host.held;

// A trap has far more waiting than the other large hosts have, and than it has had finished.
function mayBeTrap(host, largest) {
  const others = largest.filter((other) => other.host !== host.host).map(backlog).sort((a, b) => a - b);
  const usual = others[Math.floor(others.length / 2)] ?? Infinity;
  return backlog(host) >= Math.max(TRAP_BACKLOG, TRAP_FACTOR * usual, host.done);
}

// The last error may be long past, so it counts only while the host is paused or little gets done.
function mayBlockUs(host) {
  const isRefused = REFUSAL.test(host.last_error ?? "");
  if (isRefused && (typeof host.paused === "number" || host.failed >= host.done)) return true;
  return host.failed >= 5 && host.failed >= (isRefused ? host.done / 4 : host.done);
}

const suspicion = (host, largest) =>
  listed(mayBeTrap(host, largest) && "May be a trap", mayBlockUs(host) && "May be blocking us");

function nextFetch(host) {
  if (host.paused === true) return "paused";
  if (host.paused) return `paused, resumes ${wait(host.paused)}`;
  if (!host.pending) return host.held ? "over budget" : "–";
  return host.next_claim_seconds === null ? "when a claim ends" : wait(host.next_claim_seconds);
}

function showHosts(page) {
  const { pending: largest, failed: failing } = leaders;
  const hostOf = (host) => host.host;
  const most = Math.max(...largest.map((host) => host.pending));
  showEach(byId("hosts"), "host-row", page.hosts, hostOf, (row, host) => {
    const warning = suspicion(host, largest);
    const rules = listed(
      host.delay_seconds && `delay ${host.delay_seconds} s`,
      host.budget !== null && `budget ${number(host.budget)}`,
    );
    writeAll(row, { ...countTexts(host), host: host.host, warning, rules, error: host.last_error, next: nextFetch(host) });
    fillBar(row.querySelector("[data-bar]"), host.pending / most, mayBeTrap(host, largest));
    row.classList.toggle("suspect", Boolean(warning));
  });
  const known = new Map([...largest, ...failing].map((host) => [host.host, host]));
  const suspects = [mayBeTrap, mayBlockUs].flatMap((test) =>
    [...known.values()].filter((host) => test(host, largest)).slice(0, MOST_SUSPECTS),
  );
  showEach(byId("suspects"), "suspect", [...new Set(suspects)], hostOf, (item, host) => {
    const figures = `${number(backlog(host))} waiting, ${number(host.done)} done, ${number(host.failed)} failed`;
    writeAll(item, { host: host.host, warning: suspicion(host, largest), figures });
  });
  byId("more-hosts").hidden = page.next === null || hostView.limit >= MOST_HOSTS;
}

async function readHosts(isWanted) {
  const [filter, search, { sort, limit }] = [byId("filter").value, byId("host-search").value.trim(), hostView];
  const list = (query) => ask("hosts", { filter, limit: HOSTS_AT_FIRST, ...query }, undefined, SCAN_GIVE_UP_MS);
  const page = await list({ sort, limit, search });
  if (!isWanted()) return;
  showHosts(page);
  const none = search ? "No host has that in its name." : "No host yet. Hosts appear as URLs are enqueued.";
  write(byId("hosts-note"), page.hosts.length ? "" : none);
  for (const count of Object.keys(leaders)) {
    const { hosts } = sort === count && !search ? page : await list({ sort: count });
    if (!isWanted()) return;
    leaders[count] = hosts.slice(0, HOSTS_AT_FIRST);
    showHosts(page);
  }
}

// To sort or search, the server reads every host. So ask one thing at a time, and rest far longer than it took.
async function refreshHosts() {
  if (hostView.isReading) return;
  const [changes, started] = [hostView.changes, performance.now()];
  const isWanted = () => changes === hostView.changes;
  hostView.isReading = true;
  try {
    if (byId("filter").value && !byId("figures").hidden && !document.hidden) await readHosts(isWanted);
  } catch (error) {
    write(byId("hosts-note"), `These hosts are out of date. ${error.message}`);
  }
  hostView.isReading = false;
  refreshHostsIn(isWanted() ? Math.max(2000, 10 * (performance.now() - started)) : 0);
}

function refreshHostsIn(milliseconds) {
  clearTimeout(hostView.timer);
  hostView.timer = setTimeout(refreshHosts, milliseconds);
}

function viewHosts(changes) {
  Object.assign(hostView, { limit: HOSTS_AT_FIRST }, changes);
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = hostView.sort === "host" ? "ascending" : "descending";
    button.parentElement.setAttribute("aria-sort", button.dataset.sort === hostView.sort ? order : "none");
  }
  hostView.changes++;
  write(byId("hosts-note"), byId("filter").value && "Reading the hosts…");
  refreshHostsIn(150); // So that typing a name asks once.
}

for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => viewHosts({ sort: button.dataset.sort }));
}
byId("more-hosts").addEventListener("click", () => viewHosts({ limit: Math.min(hostView.limit * 4, MOST_HOSTS) }));
byId("host-search").addEventListener("input", () => viewHosts());
byId("filter").addEventListener("change", () => {
  Object.assign(leaders, { pending: [], failed: [] });
  showHosts({ hosts: [], next: null });
  viewHosts();
});
