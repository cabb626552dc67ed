// A link scrolls only one box, adds a step to the history and takes the focus. So stepping is done here.
const panes = [...document.querySelectorAll('.text')];
const items = [...document.querySelectorAll('nav li')];
const [previous, next] = document.querySelectorAll('.step a');
let current = 0;

// A mark's data-in has PASSAGE-OCCURRENCE for each passage that covers it, the shortest first.
const marksOf = (pane, passage) => [...pane.querySelectorAll(`mark.p${passage}`)];
const startOf = (pane, passage, occurrence) => pane.querySelector(`[data-in~='${passage}-${occurrence}']`);

function isInView(mark, pane) {
  const [inner, outer] = [mark.getBoundingClientRect(), pane.getBoundingClientRect()];
  return inner.bottom > outer.top && inner.top < outer.bottom;
}

function reveal(mark, pane) {
  const above = mark.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  pane.scrollTop += above - Math.min(48, pane.clientHeight / 5);
}

// With `stay`, a pane that already shows the passage somewhere does not move.
function show(passage, stay) {
  if (!items[passage - 1]) return;
  current = passage;
  for (const old of document.querySelectorAll('.current')) old.classList.remove('current');
  for (const pane of panes) {
    const marks = marksOf(pane, passage);
    for (const mark of marks) mark.classList.add('current');
    if (!stay || !marks.some((mark) => isInView(mark, pane))) reveal(marks[0], pane);
  }
  items[passage - 1].classList.add('current');
  items[passage - 1].scrollIntoView({block: 'nearest'});
  previous.ariaDisabled = passage === 1;
  next.ariaDisabled = passage === items.length;
  document.querySelector('.step output').value = `Passage ${passage} of ${items.length}`;
  history.replaceState(null, '', `#p${passage}`);
}

document.addEventListener('click', (event) => {
  const link = event.target.closest('a');
  const mark = event.target.closest('mark');
  if (link) event.preventDefault();
  if (link === previous || link === next) {
    show(current + (link === next ? 1 : -1));
  } else if (link) {
    const passage = items.indexOf(link.closest('li')) + 1;
    const {side, occurrence} = link.dataset;
    show(passage, side);
    if (side) reveal(startOf(panes[side], passage, occurrence), panes[side]);
  } else if (mark && getSelection().isCollapsed) {
    show(parseInt(mark.dataset.in), true);
  }
});
const followAddress = () => show(Number(location.hash.slice(2)));
addEventListener('hashchange', followAddress);
followAddress();
