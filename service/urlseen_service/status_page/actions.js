// What the operator does. The server decides who may; the page only spares a worker the refusal.
let isOperator = false;

function showRights() {
  document.body.classList.toggle("worker", !isOperator);
  for (const control of document.querySelectorAll(".acts")) control.disabled = !isOperator;
}

// `action` returns what to tell the operator, in `note`.
async function act(note, action) {
  write(note, "Working…");
  note.classList.remove("bad");
  try {
    write(note, await action());
  } catch (error) {
    write(note, error.message);
    note.classList.add("bad");
  }
  hostView.changes++;
  refreshHostsIn(0);
}

function confirmed(question) {
  const dialog = byId("confirm");
  write(byId("question"), question);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}

async function dropAndBlock(selection) {
  const { count } = await askFilter("queue/summary", selection);
  const what = selection.prefix ? `that start with ${selection.prefix}` : `of ${selection.host}`;
  const question = `Drop ${counted(count, "URL")} ${what}, and keep all such off the queue? They stay seen, and are not fetched.`;
  if (!(await confirmed(question))) return "Nothing was dropped.";
  const { dropped } = await askFilter("queue/drop", {}, { ...selection, block: true });
  return `Dropped ${counted(dropped, "URL")}, and blocked more like them.`;
}

// `line` gives each item's texts, and its `run` for the button.
function showActions(list, items, keyOf, line) {
  showEach(list, "action-line", items, keyOf, (element, item) => {
    const { run, ...texts } = line(item);
    writeAll(element, texts);
    element.querySelector("button").onclick = run;
  });
  showRights();
}
