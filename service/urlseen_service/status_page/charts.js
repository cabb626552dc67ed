// Rates over the last minute, from counters that are read with each refresh.
const CHART_SECONDS = 60;
// Nothing is known of the rates within a longer silence.
const GAP_SECONDS = 3;

class Chart {
  constructor(id, lines) {
    Object.assign(this, { id, lines, points: [], last: null });
  }

  // `counters` has, for each line, a Map from a filter's name to its count.
  add(counters) {
    const time = performance.now() / 1000;
    if (this.last && time - this.last.time <= GAP_SECONDS) {
      const point = { time, since: this.last.time };
      for (const line of this.lines) {
        point[line] = growth(this.last.counters[line], counters[line]) / (time - this.last.time);
        write(byId(`rate-${line}`), point[line] < 10 ? String(Number(point[line].toFixed(1))) : number(point[line]));
      }
      this.points = [...this.points.filter((old) => old.time >= time - CHART_SECONDS), point];
    }
    this.last = { time, counters };
    this.draw(time);
  }

  draw(now) {
    const peak = Math.max(1, ...this.points.flatMap((point) => this.lines.map((line) => point[line])));
    const step = 10 ** Math.floor(Math.log10(peak));
    const top = Math.ceil(peak / step) * step;
    write(byId(`${this.id}-top`), number(top));
    for (const line of this.lines) {
      const place = (point) => `${600 * (1 - (now - point.time) / CHART_SECONDS)},${99 - (98 * point[line]) / top}`;
      const step = (point, n) => `${point.since === this.points[n - 1]?.time ? "L" : "M"}${place(point)}`;
      byId(`line-${line}`).setAttribute("d", this.points.map(step).join(""));
    }
  }
}

// A filter that has just appeared, or whose count began again, adds nothing.
function growth(before, after) {
  return [...after].reduce((sum, [name, count]) => sum + Math.max(count - (before.get(name) ?? count), 0), 0);
}

const urlChart = new Chart("chart", ["new", "seen"]);
const doneChart = new Chart("done-chart", ["done"]);

function showCharts(filters, metrics) {
  const zeros = () => new Map(filters.map((stats) => [stats.name, 0]));
  const answers = { new: zeros(), seen: zeros() };
  const counter = /^urlseen_urls_total\{answer="(new|seen)",filter="(.*)"\} (\S+)$/gm;
  for (const [, answer, name, count] of metrics.matchAll(counter)) answers[answer].set(name, Number(count));
  urlChart.add(answers);
  doneChart.add({ done: new Map(filters.map((stats) => [stats.name, stats.queue.done])) });
}
