// Whether one URL is seen, and where it stands on the queue.
let lookups = 0;

function showVerdict(className = "", texts = {}) {
  byId("verdict").className = className;
  writeAll(byId("answer"), texts);
}

function forgetVerdict() {
  lookups++; // An answer that is on its way is for the old question.
  showVerdict();
}

function whenFetched(host, state) {
  if (host.paused === true) return "its host is paused until further notice";
  if (state === "held" && host.state === "over_budget") return "its host is over its budget";
  const when = host.next_claim_seconds === null ? "when a claim ends" : wait(host.next_claim_seconds);
  return host.state !== "ready" && `its host is ${host.state.replace("_", " ")}, and can be fetched ${when}`;
}

async function standing(queued, isBlocked) {
  if (!queued) return isBlocked ? "Blocked: it is kept off the queue." : "Not on the queue.";
  const waits = queued.host && ["pending", "held"].includes(queued.state);
  const host = waits && (await askFilter(`hosts/${encodeURIComponent(queued.host)}`));
  const { state, due_seconds: seconds, attempts, error, visit } = queued;
  return listed(
    `On the queue: ${state}`,
    seconds != null && `${state === "claimed" ? "its lease ends" : "due"} ${wait(seconds)}`,
    host && whenFetched(host, state),
    visit > 1 && `visit ${number(visit)}`,
    attempts && counted(attempts, "attempt"),
    error && `last error: ${error}`,
  );
}

byId("url").addEventListener("input", forgetVerdict);
byId("filter").addEventListener("change", forgetVerdict);
byId("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  forgetVerdict();
  const turn = lookups;
  try {
    const body = { url: byId("url").value, explain: true };
    const { seen, key, queued, blocked } = await ask("check", { filter: byId("filter").value }, body);
    const texts = { verdict: seen ? "Seen" : "New", key, queued: await standing(queued, blocked) };
    if (turn === lookups) showVerdict(seen ? "seen" : "new", texts);
  } catch (error) {
    if (turn === lookups) showVerdict("bad", { verdict: error.message });
  }
});
