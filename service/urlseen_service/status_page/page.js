// Refreshing the figures, saying when they are old, and signing in.
const REFRESH_MS = 1000;
const LATE_MS = 3000;
let refreshedAt = null;
let refreshes = 0;

function showTrouble(cause) {
  if (cause) outages++;
  const age = refreshedAt ? `The figures below are old: they are from ${refreshedAt.toLocaleString()}.` : "";
  write(byId("banner"), cause ? `${cause.replace(/\.?$/, ".")} ${age}`.trim() : "");
  document.body.classList.toggle("stale", Boolean(cause));
  document.title = cause ? "Out of date · urlseen" : "urlseen";
}

function askForToken() {
  write(byId("sign-in-error"), token ? "Wrong token. Enter the one that the server has now." : "");
  keepToken("");
  refreshedAt = null;
  showTrouble("");
  write(byId("store"), "");
  byId("host").close();
  byId("figures").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
  byId("token").select();
}

async function refresh(turn) {
  if (turn !== refreshes) return; // Signing in has begun another round.
  // A stopped server leaves the request open, and a slow one may still answer it.
  const late = setTimeout(showTrouble, LATE_MS, "The server is not answering.");
  try {
    const found = await ask("filters");
    const metrics = await askText("metrics");
    if (byId("figures").hidden) isOperator = (await ask("access")).operator;
    showRights();
    byId("figures").hidden = false;
    byId("sign-in").hidden = true;
    showFilters(found);
    showCharts(found.filters, metrics);
    // The hosts' rest may have grown long while the server hung.
    if (document.body.classList.contains("stale")) refreshHostsIn(0);
    refreshedAt = new Date();
    showTrouble("");
  } catch (error) {
    if (error instanceof WrongToken) return turn === refreshes && askForToken();
    showTrouble(error.message);
  } finally {
    clearTimeout(late);
  }
  setTimeout(refresh, REFRESH_MS, turn);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  write(byId("sign-in-error"), "");
  keepToken(byId("token").value.trim());
  refresh(++refreshes);
});

refresh(refreshes);
