// A lane for each command, with a mark for each event, and below it the events in view.

const MARGIN = 0.015; // of the whole span, on each side, so that no mark sits on the edge
const SHORTEST_WINDOW = 10;
const DEEPEST_INDENT = 12;
const LEAST_DRAG = 4; // pixels; less is a click
const TICK_ROOM = 130; // pixels
const TICK_STEPS = [1, 10, 100, 1e3, 1e4, 1e5]
  .flatMap((size) => [size, 2 * size, 5 * size])
  .concat([1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600].map((s) => s * 1e6));

class Timeline {
  constructor() {
    const margin = (session.last - session.first) * MARGIN;
    this.whole = [session.first - margin, session.last + margin];
    this.window = this.whole;
    this.hiddenKinds = new Set();
    this.command = null; // whose events alone are listed
    this.event = null; // the selected one
    this.lanes = new RowList(byId("lanes"), (lane) => this.laneRow(lane), () => this.paint());
    this.list = new RowList(byId("events"), (event) => this.eventRow(event));
    this.listenToControls();
    this.listenToPointer();
    this.update();
  }

  // A closed command's lane carries the events of all that it ran.
  layOut() {
    const text = byId("search").value.toLowerCase();
    const lanes = [session.root];
    const pending = [...session.root.children].reverse();

    session.root.lane = session.root;
    session.root.listed = !this.command || this.command === session.root;
    while (pending.length) {
      const command = pending.pop();
      const { parent, children, firstTwin } = command;
      command.lane = !parent || (parent.lane === parent && parent.open) ? firstTwin : parent.lane;
      command.listed = !this.command || firstTwin === this.command || Boolean(parent?.listed);
      if (command.lane === command) lanes.push(command);
      for (let index = children.length - 1; index >= 0; index--) pending.push(children[index]);
    }
    this.matching = session.events.filter((event) => !this.hiddenKinds.has(event.kind) &&
      (!text || `${event.verb} ${event.details}`.toLowerCase().includes(text)));
    for (const lane of lanes) lane.events = [];
    for (const event of this.matching) event.command.lane.events.push(event);
    return lanes;
  }

  update() {
    this.lanes.show(this.layOut());
    this.showWindow();
  }

  showWindow() {
    const [from, to] = this.window;
    const listed = this.matching.filter((e) => e.command.listed && e.time >= from && e.time <= to);
    this.list.show(listed);
    byId("count").textContent =
      `${grouped(listed.length)} of ${grouped(session.events.length)} events`;
    byId("window").textContent = `${duration(to - from)} in view; times are UTC`;
    this.drawAxis();
    this.paint();
  }

  zoomTo(from, to) {
    const [least, most] = this.whole;
    const span = Math.min(Math.max(to - from, SHORTEST_WINDOW), most - least);
    const start = Math.min(Math.max(from, least), most - span);
    this.window = [start, start + span];
    this.showWindow();
    this.list.reveal(this.event);
  }

  zoomBy(factor, around = null) {
    const [from, to] = this.window;
    const selected = this.event?.time;
    const centre = around ?? (selected >= from && selected <= to ? selected : (from + to) / 2);
    this.zoomTo(centre - (centre - from) * factor, centre + (to - centre) * factor);
  }

  panBy(fraction) {
    const [from, to] = this.window;
    this.zoomTo(from + (to - from) * fraction, to + (to - from) * fraction);
  }

  fractionAt(time) {
    return (time - this.window[0]) / (this.window[1] - this.window[0]);
  }

  timeAt(clientX) {
    const { left, width } = byId("ticks").getBoundingClientRect();
    return this.window[0] + ((clientX - left) / width) * (this.window[1] - this.window[0]);
  }

  drawAxis() {
    const [from, to] = this.window;
    const least = ((to - from) * TICK_ROOM) / Math.max(byId("ticks").clientWidth, TICK_ROOM);
    const step = TICK_STEPS.find((size) => size >= least) ?? Math.ceil(least / 21600e6) * 21600e6;
    const decimals = Math.max(0, 6 - Math.floor(Math.log10(step)));
    const first = Math.ceil((session.origin + from) / step) * step - session.origin;
    const ticks = Array.from({ length: Math.floor((to - least / 1.5 - first) / step) + 1 }, (_, index) => {
      const tick = element("span", "", clockTime(first + index * step, decimals));
      tick.style.left = `${this.fractionAt(first + index * step) * 100}%`;
      return tick;
    });
    byId("ticks").replaceChildren(...ticks);
  }

  laneRow(lane) {
    const isFoldable = lane !== session.root && lane.children.length > 0;
    const fold = button("fold", isFoldable ? (lane.open ? "▾" : "▸") : "", (click) => {
      click.stopPropagation();
      lane.open = !lane.open;
      this.update();
    });
    const tone = lane === session.root ? "faint" : lane.scripted ? "scripted" : "";
    const times = element("span", "faint", lane.twins.length > 1 ? `${lane.twins.length}× ` : "");
    const label = element("div", `label ${tone}`, fold, times, lane.line);

    fold.disabled = !isFoldable;
    fold.style.visibility = isFoldable ? "" : "hidden";
    fold.setAttribute("aria-expanded", Boolean(lane.open));
    label.title = [lane.line, lane.origin].filter(Boolean).join("\n");
    label.style.paddingLeft = `${Math.min(lane.depth, DEEPEST_INDENT) * 0.75}rem`;
    label.addEventListener("click", () => {
      this.command = this.command === lane ? null : lane;
      this.update();
    });
    lane.canvas = element("canvas", "");
    return element("div", lane === this.command ? "row chosen" : "row", label, lane.canvas);
  }

  paint() {
    const style = getComputedStyle(document.documentElement);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const width = byId("ticks").clientWidth;
    for (const lane of this.lanes.visible) this.paintLane(lane, width, colour);
  }

  paintLane(lane, width, colour) {
    const pen = lane.canvas.getContext("2d");
    const xOf = (time) => Math.min(Math.max(this.fractionAt(time), -1), 2) * width;
    const middle = ROW_HEIGHT / 2;

    lane.canvas.width = width * devicePixelRatio;
    lane.canvas.height = ROW_HEIGHT * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = colour("bar");
    for (const { start, end } of lane.twins) {
      pen.fillRect(xOf(start), middle - 3, Math.max(xOf(end ?? session.last) - xOf(start), 1), 6);
    }
    const columns = new Int8Array(width + 1).fill(-1);
    for (const event of lane.events) {
      const x = Math.round(xOf(event.time));
      if (event.kind > columns[x]) columns[x] = event.kind;
    }
    KINDS.forEach((name, kind) => {
      const reach = kind ? 6 : 3;
      pen.fillStyle = colour(name);
      pen.beginPath();
      for (let x = columns.indexOf(kind); x >= 0; x = columns.indexOf(kind, x + 1)) {
        if (kind < WARNING) {
          pen.rect(x - 1, middle - reach, 2, 2 * reach);
        } else {
          pen.moveTo(x, middle);
          pen.arc(x, middle, kind === ALARM ? 5.5 : 4, 0, 2 * Math.PI);
        }
      }
      pen.fill();
    });
    if (this.event) {
      pen.fillStyle = colour("link");
      pen.fillRect(xOf(this.event.time) - 0.5, 0, 1, ROW_HEIGHT);
    }
  }

  eventRow(event) {
    const row = element("div", `row ${event.kind === ALARM ? "alarm" : ""}`,
      element("span", "seq", `#${event.seq}`),
      element("span", "time", clockTime(event.time)),
      element("span", "verb", event.verb),
      element("span", "details", event.details),
      element("span", "by", event.command === session.root ? "" : event.command.line));
    row.classList.toggle("chosen", event === this.event);
    row.style.setProperty("--kind", `var(--${KINDS[event.kind]})`);
    row.addEventListener("click", () => this.select(event));
    return row;
  }

  // Says in full what the event is, and which commands led to it.
  select(event) {
    const chain = [];
    for (let link = event.command; link?.seq && chain.length < 16; link = link.parent) {
      chain.push(element("div", "faint", `${chain.length ? "under" : "by"} ${link.line} `,
        element("span", "scripted", link.origin)));
    }
    this.event = event;
    byId("selected").hidden = false;
    byId("selected").replaceChildren(
      `#${event.seq} ${clockTime(event.time, 6)} ${event.verb} ${event.details}`, ...chain);
    this.list.render();
    this.list.reveal(event);
    this.lanes.reveal(event.command.lane);
    this.paint();
  }

  showAll() {
    this.command = null;
    this.window = this.whole;
    this.hiddenKinds.clear();
    byId("search").value = "";
    for (const toggle of byId("kinds").children) toggle.setAttribute("aria-pressed", true);
    this.update();
  }

  // Follows a link such as #event-42, undoing whatever would hide that event.
  follow(hash) {
    const seq = Number(/^#event-(\d+)$/.exec(hash)?.[1]);
    if (!seq) return;
    const event = session.events.find((each) => each.seq === seq);
    byId("timeline").scrollIntoView();
    if (!event) {
      byId("selected").hidden = false;
      byId("selected").textContent = `Event #${seq} is not in this page: see 'atrace why'.`;
      return;
    }
    for (let above = event.command.parent; above; above = above.parent) above.open = true;
    this.showAll();
    this.select(event);
  }

  listenToControls() {
    const actions = {
      "zoom-in": () => this.zoomBy(0.5),
      "zoom-out": () => this.zoomBy(2),
      earlier: () => this.panBy(-0.5),
      later: () => this.panBy(0.5),
      "zoom-reset": () => this.showAll(),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    KINDS.forEach((name, kind) => {
      const toggle = button("", name, () => {
        if (!this.hiddenKinds.delete(kind)) this.hiddenKinds.add(kind);
        toggle.setAttribute("aria-pressed", !this.hiddenKinds.has(kind));
        this.update();
      });
      toggle.setAttribute("aria-pressed", true);
      toggle.style.setProperty("--kind", `var(--${name})`);
      byId("kinds").append(toggle);
    });
    byId("search").addEventListener("input", () => this.update());
    byId("events").addEventListener("keydown", (press) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[press.key];
      const next = this.list.items[this.list.items.indexOf(this.event) + step];
      if (!next) return;
      press.preventDefault();
      this.select(next);
    });
    document.addEventListener("click", (click) => {
      const link = click.target.closest("a");
      if (link?.hash === location.hash) this.follow(link.hash);
    });
    addEventListener("hashchange", () => this.follow(location.hash));
    addEventListener("resize", () => this.showWindow());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  selectNearest(canvas, clientX) {
    const time = this.timeAt(clientX);
    const reach = this.timeAt(clientX + 6) - time;
    const lane = this.lanes.visible.find((each) => each.canvas === canvas);
    const distance = (event) => Math.abs(event.time - time);
    const near = lane?.events.filter((event) => distance(event) <= reach) ?? [];
    if (near.length) {
      this.select(near.reduce((a, b) => ((b.kind - a.kind || distance(a) - distance(b)) > 0 ? b : a)));
    }
  }

  listenToPointer() {
    const chart = byId("chart");
    const brush = byId("brush");
    let press = null;

    chart.addEventListener("pointerdown", (down) => {
      press = down.button === 0 && down.target.closest("canvas, #ticks") ? down : null;
    });
    addEventListener("pointermove", (move) => {
      if (!press) return;
      const left = Math.min(press.clientX, move.clientX) - chart.getBoundingClientRect().left;
      brush.style.left = `${left}px`;
      brush.style.width = `${Math.abs(move.clientX - press.clientX)}px`;
      brush.hidden = false;
    });
    const release = (up) => {
      const down = press;
      press = null;
      brush.hidden = true;
      if (!down || up.type === "pointercancel") return;
      const [left, right] = [down.clientX, up.clientX].sort((a, b) => a - b);
      if (right - left < LEAST_DRAG) this.selectNearest(down.target, left);
      else this.zoomTo(this.timeAt(left), this.timeAt(right));
    };
    addEventListener("pointerup", release);
    addEventListener("pointercancel", release);
    chart.addEventListener("wheel", (wheel) => {
      if (!wheel.ctrlKey && !wheel.metaKey) return;
      wheel.preventDefault();
      this.zoomBy(Math.exp(Math.sign(wheel.deltaY) / 5), this.timeAt(wheel.clientX));
    }, { passive: false });
  }
}

if (session.eventsLeftOut || session.commandsLeftOut) {
  byId("left-out").hidden = false;
  byId("left-out").textContent =
    `${grouped(session.eventsLeftOut)} later events and ${grouped(session.commandsLeftOut)} ` +
    "commands did not fit in the timeline. The tables count them; for a timeline of them, " +
    "make a report with --since.";
}

const timeline = new Timeline();
const firstAlarm = session.events.find((event) => event.kind === ALARM);

if (firstAlarm) timeline.select(firstAlarm);
timeline.follow(location.hash);

