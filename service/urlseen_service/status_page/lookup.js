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

function standing(queued) {
  if (!queued) return "Not on the queue.";
  const { state, due_seconds: seconds, attempts, error, visit } = queued;
  return listed(
    `On the queue: ${state}`,
    seconds != null && `${state === "claimed" ? "its lease ends" : "due"} ${wait(seconds)}`,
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
    const { seen, key, queued } = await ask("check", { filter: byId("filter").value }, body);
    const texts = { verdict: seen ? "Seen" : "New", key, queued: standing(queued) };
    if (turn === lookups) showVerdict(seen ? "seen" : "new", texts);
  } catch (error) {
    if (turn === lookups) showVerdict("bad", { verdict: error.message });
  }
});
