// Requests, and the token that goes with them. It is kept until the tab is closed.
const GIVE_UP_MS = 20000;
const TOKEN_KEY = `urlseen token ${location.pathname}`;
let token = "";
// How often the server has been late or away.
let outages = 0;
try {
  token = sessionStorage.getItem(TOKEN_KEY) ?? "";
} catch {} // A browser may forbid storage; the token then lasts until a reload.

function keepToken(value) {
  token = value;
  try {
    sessionStorage.setItem(TOKEN_KEY, value);
  } catch {}
}

class WrongToken extends Error {}

async function askText(path, query = {}, body = undefined, giveUpMs = GIVE_UP_MS, method = body ? "POST" : "GET") {
  const headers = { "X-Requested-With": "fetch", "Content-Type": "application/json" };
  // A header is sent as bytes, one for each character.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  // Not relative: fetch refuses an address with the page's own user name and password in it.
  const address = `${location.origin}${location.pathname}${path}?${new URLSearchParams(query)}`;
  const options = { method, headers, body: JSON.stringify(body), cache: "no-store" };
  let reply, text;
  try {
    reply = await fetch(address, { ...options, signal: AbortSignal.timeout(giveUpMs) });
    text = await reply.text();
  } catch {
    throw new Error("The server is not answering.");
  }
  if (reply.ok) return text;
  if (reply.status === 401) throw new WrongToken("Wrong token.");
  if (text.startsWith('{"error":')) throw new Error(JSON.parse(text).error.message);
  throw new Error(`The server is not answering: a proxy before it gives status ${reply.status}.`);
}

const ask = async (...request) => JSON.parse(await askText(...request));
