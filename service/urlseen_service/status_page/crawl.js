// The chosen filter's recent visits, and its blocks.
const RECENT_VISITS = 200;
const BLOCKS_SHOWN = 200;

function showUrls(list, items, detailOf) {
  showEach(list, "url-line", [...items.entries()], ([n]) => String(n), (line, [, item]) =>
    writeAll(line, { url: item.url, detail: detailOf(item) }),
  );
}

const showVisits = (list, visits) => showUrls(list, visits.toReversed(), (visit) => listed(visit.outcome, ago(visit.time)));

function showOutcomes(visits) {
  // A status, or the words before any detail.
  const kinds = new Map();
  for (const [kind] of visits.map(({ outcome }) => outcome.match(/^(\d{3}\b|failed\b|[^:]{0,40})/))) {
    kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
  }
  const commonest = [...kinds].sort((a, b) => b[1] - a[1]).slice(0, 8);
  const counts = listed(...commonest.map(([kind, count]) => `${number(count)} × ${kind}`));
  write(byId("outcomes"), visits.length ? `Of the last ${number(visits.length)}: ${counts}` : "None yet.");
  showVisits(byId("visits"), visits.slice(-5));
}

function showBlocks(blocks) {
  const given = (block) => Object.fromEntries(Object.entries(block).filter(([, value]) => value));
  const lift = async (block) => `Lifted ${counted((await askFilter("queue/blocks", given(block), undefined, "DELETE")).lifted, "block")}.`;
  showActions(byId("blocks"), blocks.slice(-BLOCKS_SHOWN), (block) => JSON.stringify(block), (block) => ({
    text: listed(block.host, block.prefix, block.pattern),
    action: "Lift",
    run: () => act(byId("blocks-note"), () => lift(block)),
  }));
  if (blocks.length > BLOCKS_SHOWN) {
    write(byId("blocks-note"), `These are the last ${BLOCKS_SHOWN} of ${number(blocks.length)}; "urlseen queue blocks" lists all.`);
  }
}

async function readCrawl(isWanted) {
  const { visits } = await askFilter("log", { latest: true, limit: RECENT_VISITS });
  const { blocks } = await askFilter("queue/blocks");
  if (!isWanted()) return;
  showOutcomes(visits);
  showBlocks(blocks);
}

byId("filter").addEventListener("change", () => {
  showOutcomes([]);
  showBlocks([]);
  write(byId("blocks-note"), "");
  byId("host").close();
});
