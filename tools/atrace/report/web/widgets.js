// Small parts that the timeline and the tree share. Text only ever enters the page as text nodes.

const ROW_HEIGHT = 22;

const byId = (id) => document.getElementById(id);
const grouped = (number) => number.toLocaleString("en-US");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, text, onClick) {
  const made = element("button", className, text);
  made.addEventListener("click", onClick);
  return made;
}

// 03:04:05.678, in UTC, with that many decimals.
function clockTime(time, decimals = 3) {
  const micros = Math.round(session.origin + time);
  const whole = new Date(Math.floor(micros / 1000)).toISOString().slice(11, 19);
  const fraction = String(((micros % 1e6) + 1e6) % 1e6).padStart(6, "0");
  return decimals ? `${whole}.${fraction.slice(0, decimals)}` : whole;
}

function duration(micros) {
  const units = [[3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"]];
  const [size, unit] = units.find(([least]) => micros >= least) ?? [1, "µs"];
  return `${Number((micros / size).toPrecision(3))} ${unit}`;
}

// A list of any length, of which only the rows in view exist.
class RowList {
  constructor(viewport, makeRow, afterRender = () => {}) {
    Object.assign(this, { viewport, makeRow, afterRender, items: [], rows: element("div", "rows") });
    viewport.append(this.rows);
    viewport.addEventListener("scroll", () => this.render());
  }

  show(items) {
    this.items = items;
    this.rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.render();
  }

  render() {
    const first = Math.floor(this.viewport.scrollTop / ROW_HEIGHT);
    this.visible = this.items.slice(first, first + this.viewport.clientHeight / ROW_HEIGHT + 2);
    this.rows.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.rows.replaceChildren(...this.visible.map(this.makeRow));
    this.afterRender();
  }

  reveal(item) {
    const top = this.items.indexOf(item) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.viewport;
    if (top >= 0 && (top < scrollTop || top + ROW_HEIGHT > scrollTop + clientHeight)) {
      this.viewport.scrollTop = top - Math.floor(clientHeight / ROW_HEIGHT / 2) * ROW_HEIGHT;
      this.render();
    }
  }
}

