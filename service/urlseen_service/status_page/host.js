// One host, opened: what is known of it, and what can be done about it.
const FAILED_SHOWN = 20;
const opened = { name: "", readings: 0, timer: 0 };
const hostPath = () => `hosts/${encodeURIComponent(opened.name)}`;

function openHost(name) {
  opened.name = name;
  write(byId("host-name"), name);
  write(byId("host-result"), "");
  writeAll(byId("host-facts"), { state: "Reading…" });
  for (const list of byId("host").querySelectorAll("ul")) list.replaceChildren();
  for (const form of byId("host").querySelectorAll("form")) form.reset();
  byId("host").showModal();
  readHost();
}

function showFacts(host, waiting) {
  // A domain has no record until it is made one host, so its URLs are counted instead.
  const isDomain = host.host.startsWith("*.") && !QUEUE_COUNTS.some((name) => host[name]);
  const counts = QUEUE_COUNTS.map((name) => `${number(host[name])} ${name}`).join(", ");
  writeAll(byId("host-facts"), {
    state: listed(host.state.replace("_", " "), host.state !== "ready" && host.reason?.replace(`: ${host.last_error}`, "")),
    rules: listed(
      rulesOf(host),
      host.max_claims && `${counted(host.max_claims, "claim")} at once`,
      host.own.length && `set on this host: ${host.own.join(", ")}`,
    ),
    counts: isDomain && waiting ? `${counted(waiting, "URL")} on its subdomains. A setting makes them one host.` : counts,
    error: host.last_error && `Last error: ${host.last_error}`,
  });
  for (const [id, field] of [["host-delay", "delay_seconds"], ["host-budget", "budget"]]) {
    byId(id).defaultValue = host.own.includes(field) ? host[field] : "";
    byId(id).placeholder = host.own.includes(field) ? "default" : (host[field] ?? "none");
  }
}

async function readHost() {
  const [turn, host, started] = [++opened.readings, opened.name, performance.now()];
  const read = async (...request) => {
    const answer = await askFilter(...request);
    if (turn !== opened.readings) throw new Error("superseded");
    return answer;
  };
  clearTimeout(opened.timer);
  try {
    const facts = await read(hostPath());
    showFacts(facts, 0);
    const { entries } = await read("queue", { host, state: "failed", limit: FAILED_SHOWN });
    showUrls(byId("host-failed"), entries, (entry) => entry.error);
    showVisits(byId("host-visits"), (await read("log", { host, latest: true, limit: 10 })).visits);
    const { count, prefixes } = await read("queue/summary", { host });
    showFacts(facts, count);
    showActions(byId("host-prefixes"), prefixes, ({ prefix }) => prefix, ({ prefix, count }) => ({
      count: number(count),
      text: prefix,
      action: "Drop and block",
      run: () => actOnHost(() => dropAndBlock({ host, prefix })),
    }));
  } catch (error) {
    if (turn === opened.readings) writeAll(byId("host-facts"), { state: "Out of date", error: error.message });
  }
  if (turn === opened.readings) opened.timer = setTimeout(readHost, Math.max(5000, 10 * (performance.now() - started)));
}

async function actOnHost(action) {
  await act(byId("host-result"), action);
  if (byId("host").open) readHost();
}

const setHost = (change, message) => actOnHost(() => askFilter(hostPath(), {}, change, "PUT").then(() => message));

byId("host-close").onclick = () => byId("host").close();
byId("host").onclose = () => {
  opened.readings++;
  clearTimeout(opened.timer);
};
byId("host-pause").onclick = () => setHost({ paused: true }, "Paused.");
byId("host-resume").onclick = () => setHost({ paused: false }, "Resumed.");
byId("host-block").onclick = () => actOnHost(() => dropAndBlock({ host: opened.name }));
byId("host-retry").onclick = () =>
  actOnHost(async () => `${counted((await askFilter("queue/retry", {}, { host: opened.name })).retried, "URL")} pending again.`);
byId("host-rules").onsubmit = (event) => {
  event.preventDefault();
  const valueOf = (id) => (byId(id).value === "" ? null : byId(id).valueAsNumber);
  setHost({ delay_seconds: valueOf("host-delay"), budget: valueOf("host-budget") }, "Set.");
};
byId("host-cut").onsubmit = (event) => {
  event.preventDefault();
  actOnHost(() => dropAndBlock({ host: opened.name, prefix: byId("host-prefix").value.trim() }));
};
