// Back from a view, show the link that led there. A browser would close the cluster that holds it.
const links = [...document.links];
document.addEventListener('click', (event) => {
  const link = links.indexOf(event.target.closest('a'));
  if (link >= 0 && !links[link].hash) history.replaceState({link}, '');
});
const followed = links[history.state?.link];
if (followed) {
  history.scrollRestoration = 'manual';
  followed.closest('details')?.setAttribute('open', '');
  followed.scrollIntoView({block: 'center'});
  followed.focus();
}
