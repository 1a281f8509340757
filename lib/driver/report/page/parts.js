// What the views are made of. The user's text enters the page only as text nodes, through `make`.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
/** Otherwise it shows another compiler's dumps. */
const hasSource = "source" in report;

/** `make("p.faint", {title: "..."}, "text", node)`. Children that are null or false are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) {
    if (child?.constructor !== Object) {
      if (child !== null && child !== undefined && child !== false) node.append(child);
      continue;
    }
    for (const [key, value] of Object.entries(child)) {
      if (key === "style") Object.entries(value).forEach(([name, text]) => node.style.setProperty(name, text));
      else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
      else node.setAttribute(key, value);
    }
  }
  return node;
}

const range = (count, first = 0) => Array.from({ length: Math.max(count, 0) }, (_, i) => first + i);
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const digits = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const count = (number, noun) => `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;
const bytes = (number) => (number < 1024 ? `${number} B` : `${digits(number / 1024)} KiB`);
const splitLines = (text) => text.replace(/\r?\n$/, "").split(/\r?\n/);
const isPlainKey = (event) => !event.ctrlKey && !event.metaKey && !event.altKey;

/** Steps of the golden angle keep neighbouring numbers apart. */
const hueOf = (number) => (250 + number * 137.5) % 360;
const tinted = (selector, number, ...children) =>
  make(`${selector}.tint`, { style: { "--hue": hueOf(number) } }, ...children);

const pane = (bar, ...children) => make("section.pane", make(".bar", bar), ...children);
const card = (heading, ...children) => make("section.card", make("h2", heading), ...children);
const checkbox = (text, checked, change) =>
  make("label", make("input", { type: "checkbox", onchange: (e) => change(e.target.checked) }, checked && { checked: "" }), text);
const lineLink = (line) => line > 0 && make("button.link", { onclick: () => showSource(line) }, `line ${line}`);
const table = (selector, heads, rows) =>
  make(".wide", make(`table.facts${selector}`, make("thead", make("tr", heads.map((head) => make("th", head)))), make("tbody", rows)));

function messageList(messages) {
  const kMost = 200;
  const paragraph = ({ file, line, severity, message, notes = [] }) =>
    make("p", make(`b.${severity}`, severity), " ", line && hasSource ? lineLink(line) : line && make("span.faint", `${file}:${line}`),
      " ", message, notes.map(paragraph));
  return messages.length > 0 && make(".messages", { tabindex: 0, role: "group", "aria-label": "Messages" },
    messages.slice(0, kMost).map(paragraph), messages.length > kMost && make("p.faint", `and ${messages.length - kMost} more`));
}

const kLiterals = /(?<string>"(?:[^"\\]|\\.)*")|(?<number>\b\d[\w.]*)/.source;
const kTokens = {
  tir: RegExp(`(?<comment>#.*)|${kLiterals}|(?<builtin>@?\\b[TI]\\.[\\w.]+)|` +
    "\\b(?<keyword>def|class|for|in|if|elif|else|while|with|as|and|or|not|assert|return|break|continue)\\b", "g"),
  c: RegExp(`(?<comment>//.*)|${kLiterals}|(?<builtin>#\\w+|\\b(?:__|tf_)\\w+)|` +
    "\\b(?<keyword>for|if|else|while|return|break|continue|goto|const|static|extern|inline|template|asm|volatile)\\b", "g"),
};

function highlighted(text, language) {
  const kLongestColoured = 1000;
  // Python's indentation is drawn at half its width, to leave room for three panes.
  let at = language === "tir" ? text.match(/^ */)[0].length : 0;
  const parts = [make("span.indent", text.slice(0, at))];
  for (const match of text.slice(0, kLongestColoured).matchAll(kTokens[language])) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(at, match.index), make(`span.${kind}`, match[0]));
    at = match.index + match[0].length;
  }
  return make("span.text", parts, text.slice(at));
}

/** A list box that makes only the rows in sight. `n` and `p` go to the runs of items that are `marked`. */
class List {
  static made = 0;
  items = [];
  chosen = -1;

  constructor({ kind, label, height, draw, marked = () => false, choose = () => {}, enter = () => {} }) {
    Object.assign(this, { height, draw, marked, choose, enter, id: `row${List.made++}`, rows: make("div") });
    this.node = make(`.list.${kind}`, this.rows, {
      tabindex: 0, role: "listbox", "aria-label": label, style: { "--row": `${height}px` },
      onscroll: () => this.paint(),
      onkeydown: (event) => isPlainKey(event) && this.press(event),
    });
    new ResizeObserver(() => this.paint()).observe(this.node);
  }

  show(items, chosen = -1) {
    Object.assign(this, { items, chosen });
    this.rows.style.height = `${items.length * this.height}px`;
    this.refresh();
  }

  refresh() {
    this.shown = new Map();
    this.rows.replaceChildren();
    this.paint();
  }

  /** Rows that stay in sight stay the same nodes, so that a selection of their text lasts. */
  paint() {
    if (!this.shown || !this.node.isConnected) return;
    const kMargin = 8;
    const first = Math.max(Math.floor(this.node.scrollTop / this.height) - kMargin, 0);
    const end = Math.min(first + Math.ceil(this.node.clientHeight / this.height) + 2 * kMargin, this.items.length);
    for (const [index, row] of this.shown) {
      if ((index < first || index >= end) && this.shown.delete(index)) row.remove();
    }
    for (let index = end - 1; index >= first; --index) {
      if (this.shown.has(index)) continue;
      this.shown.set(index, this.rows.insertBefore(this.row(index), this.shown.get(index + 1) ?? null));
    }
    if (this.shown.has(this.chosen)) this.node.setAttribute("aria-activedescendant", `${this.id}-${this.chosen}`);
    else this.node.removeAttribute("aria-activedescendant");
  }

  row(index) {
    const row = this.draw(this.items[index], index);
    Object.assign(row, {
      id: `${this.id}-${index}`, role: "option", ariaSelected: index === this.chosen,
      ariaPosInSet: index + 1, ariaSetSize: this.items.length,
      onclick: (event) => getSelection().isCollapsed && (event.detail > 1 ? this.enter(this.items[index]) : this.move(index)),
    });
    row.classList.add("row");
    row.style.top = `${index * this.height}px`;
    return row;
  }

  /** Scrolls no further than needed, or else with `far` until the item has some context. */
  reveal(index, far) {
    const { scrollTop, clientHeight } = this.node;
    const top = index * this.height;
    const nearest = clamp(scrollTop, top + this.height - clientHeight, top);
    this.node.scrollTop = far && nearest !== scrollTop ? top - clientHeight / 4 : nearest;
    this.chosen = index;
    this.refresh();
  }

  move(index, far) {
    if (this.items.length === 0) return;
    this.reveal(clamp(index, 0, this.items.length - 1), far);
    this.choose(this.items[this.chosen], this.chosen);
  }

  jump(direction) {
    const { items, marked } = this;
    for (const distance of range(items.length, 1)) {
      const index = (this.chosen + direction * distance + 2 * items.length) % items.length;
      if (marked(items[index]) && (index === 0 || !marked(items[index - 1]))) return this.move(index, true);
    }
  }

  press(event) {
    const page = Math.floor(this.node.clientHeight / this.height) - 1;
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
    if (step) this.move(this.chosen + step);
    else if (event.key === "n" || event.key === "p") this.jump(event.key === "n" ? 1 : -1);
    else if (event.key === "Enter" && this.items[this.chosen]) this.enter(this.items[this.chosen]);
    else return;
    event.preventDefault();
  }
}

/** Shows items of the form {text, gutter, origin, kind}. */
class Lines extends List {
  constructor({ language, isLinked = () => false, ...options }) {
    const draw = (line) => {
      const content = [make("span.gutter", line.gutter), line.kind === "fold" ? line.text : highlighted(line.text, language)];
      const selector = `.${line.kind ?? ""}.${isLinked(line) ? "linked" : ""}`;
      return line.origin ? tinted(selector, line.origin, content) : make(selector, content);
    };
    super({ kind: "lines", height: 19, draw, marked: isLinked, ...options });
  }

  show(lines, chosen) {
    const longest = (key) => lines.reduce((most, line) => Math.max(most, String(line[key]).length), 0);
    this.node.style.setProperty("--digits", longest("gutter"));
    this.rows.style.width = `${longest("gutter") + longest("text") + 6}ch`;
    super.show(lines, chosen);
  }
}

const numbered = (texts, originOf, first = 1) => texts.map((text, i) => ({ text, gutter: first + i, origin: originOf(i) }));
