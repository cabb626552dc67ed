// The table of one filter's hosts, and the few that need a look wherever they are in it.
const HOSTS_AT_FIRST = 25;
const MOST_HOSTS = 1000;
const SCAN_GIVE_UP_MS = 300000;
const CAUSES = {
  refusing: "May be blocking us",
  trap: "May be a trap",
  unreachable: "Cannot be reached",
  missing: "Its pages are gone",
  failing: "Its URLs fail",
  paused: "Paused",
};
const hostView = { sort: "pending", limit: HOSTS_AT_FIRST, changes: 0, timer: 0, isReading: false, findings: [] };
const askFilter = (path, query = {}, body = undefined, method = undefined) =>
  ask(path, { filter: byId("filter").value, ...query }, body, SCAN_GIVE_UP_MS, method);
const rulesOf = (host) =>
  listed(host.delay_seconds && `delay ${host.delay_seconds} s`, host.budget !== null && `budget ${number(host.budget)}`);

function nextFetch(host) {
  if (host.paused === true) return "paused";
  if (host.paused) return `paused, resumes ${wait(host.paused)}`;
  if (host.state === "down" || host.state === "backing_off") {
    return listed(host.state.replace("_", " "), host.next_claim_seconds !== null && `next try ${wait(host.next_claim_seconds)}`);
  }
  if (!host.pending) return host.held ? "over budget" : "–";
  return host.next_claim_seconds === null ? "when a claim ends" : wait(host.next_claim_seconds);
}

function showHosts(page) {
  const most = Math.max(...page.hosts.map((host) => host.pending));
  showEach(byId("hosts"), "host-row", page.hosts, (host) => host.host, (row, host) => {
    const found = hostView.findings.filter(({ hosts }) => hosts.some((suspect) => suspect.host === host.host));
    const warning = listed(...found.map(({ cause }) => CAUSES[cause]));
    writeAll(row, { ...countTexts(host), host: host.host, warning, rules: rulesOf(host), error: host.last_error, next: nextFetch(host) });
    fillBar(row.querySelector("[data-bar]"), host.pending / most, found.some(({ cause }) => cause === "trap"));
    row.classList.toggle("suspect", Boolean(warning));
    row.querySelector("button").onclick = () => openHost(host.host);
  });
  byId("more-hosts").hidden = page.next === null || hostView.limit >= MOST_HOSTS;
}

function showFindings(findings) {
  hostView.findings = findings;
  byId("attention").hidden = !findings.length;
  showEach(byId("findings"), "finding", findings, ({ cause }) => cause, (group, { cause, hosts, more }) => {
    write(group.querySelector("[data-cause]"), CAUSES[cause]);
    write(group.querySelector("[data-more]"), more ? `and ${number(more)} more` : "");
    showEach(group.querySelector("ul"), "suspect", hosts, (host) => host.host, (item, host) => {
      const figures = `${number(host.waiting)} waiting, ${number(host.done)} done, ${number(host.failed)} failed`;
      writeAll(item, { host: host.host, figures: listed(host.paused && "paused", figures), detail: host.detail });
      item.querySelector("button").onclick = () => openHost(host.host);
    });
  });
}

async function readHosts(isWanted) {
  const [search, { sort, limit }] = [byId("host-search").value.trim(), hostView];
  const page = await askFilter("hosts", { sort, limit, search });
  if (!isWanted()) return;
  showHosts(page);
  const none = search ? "No host has that in its name." : "No host yet. Hosts appear as URLs are enqueued.";
  write(byId("hosts-note"), page.hosts.length ? "" : none);
  const { findings } = await askFilter("queue/attention");
  if (!isWanted()) return;
  showFindings(findings);
  showHosts(page);
  await readCrawl(isWanted);
}

// To sort or search, the server reads every host. So ask one thing at a time, and rest far longer than it took.
async function refreshHosts() {
  if (hostView.isReading) return;
  const [changes, outagesBefore, started] = [hostView.changes, outages, performance.now()];
  const isWanted = () => changes === hostView.changes;
  hostView.isReading = true;
  try {
    if (byId("filter").value && !byId("figures").hidden && !document.hidden) await readHosts(isWanted);
  } catch (error) {
    write(byId("hosts-note"), `These hosts are out of date. ${error.message}`);
  }
  hostView.isReading = false;
  // Time in which the server stood still says nothing of what a reading costs it.
  const rest = outages === outagesBefore ? Math.max(2000, 10 * (performance.now() - started)) : 2000;
  if (isWanted() && rest > 10000 && !byId("hosts-note").textContent) {
    write(byId("hosts-note"), `These hosts are from ${new Date().toLocaleTimeString()}, and are read again ${wait(rest / 1000)}.`);
  }
  refreshHostsIn(isWanted() ? rest : 0);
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
  showFindings([]);
  showHosts({ hosts: [], next: null });
  viewHosts();
});
document.addEventListener("visibilitychange", () => refreshHostsIn(0));
