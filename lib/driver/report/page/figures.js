// Pictures of tiles' layouts, of shared memory and of pipelines.

const kWarp = 32;
const sheet = (cards, otherwise) => ({ node: make(".sheet", { tabindex: -1 }, cards.length > 0 ? cards : make("p.empty", otherwise)) });

/** The versions of a kernel often have the same figures. */
const distinct = (figures) => [...new Map(figures.map((figure) => [JSON.stringify(figure), figure])).values()];

/** The thread and the register of the element at a row-major place. */
function holderOf(layout, place) {
  const holder = { thread: 0, register: 0 };
  for (const [extent, kind, stride] of layout.toReversed()) {
    holder[kind === "t" ? "thread" : "register"] += (place % extent) * stride;
    place = Math.floor(place / extent);
  }
  return holder;
}

/** The whole tile, coloured by warp, beside a part of it that is large enough for the threads' numbers. */
function tileCard(figures) {
  const { columns } = figures[0];
  const layout = [...figures[0].layout.matchAll(/(\d+)@(\w)(\d+)/g)].map(([, extent, kind, stride]) => [+extent, kind, +stride]);
  const size = layout.reduce((product, [extent]) => product * extent, 1), rows = Math.ceil(size / columns);
  const threads = range(size).map((place) => holderOf(layout, place).thread);
  const zoomRows = Math.min(rows, 16), zoomColumns = Math.min(columns, 16);
  const cell = Math.min(18, 600 / columns, 352 / rows);
  const canvas = make("canvas", { width: columns, height: rows, role: "img", "aria-label": "The tile, coloured by warp" });
  const frame = make(".window"), zoom = make(".wide"), caption = make("p", { "aria-live": "polite" });
  const pen = canvas.getContext("2d");
  const paint = (colourOf) => threads.forEach((thread, place) => {
    const colour = colourOf(thread);
    if (colour) (pen.fillStyle = colour), pen.fillRect(place % columns, Math.floor(place / columns), 1, 1);
  });
  const colours = [];
  paint((thread) => (colours[thread] ??= `oklch(${0.84 - (thread % kWarp) / 200} 0.11 ${hueOf(Math.floor(thread / kWarp))})`));
  const plain = pen.getImageData(0, 0, columns, rows);
  let row = 0, column = 0;

  function choose(newRow, newColumn) {
    row = clamp(newRow, 0, rows - 1);
    column = clamp(newColumn, 0, columns - 1);
    const { thread, register } = holderOf(layout, row * columns + column);
    pen.putImageData(plain, 0, 0);
    paint((other) => other === thread && "#10141c");
    const top = Math.min(row - (row % zoomRows), rows - zoomRows), left = Math.min(column - (column % zoomColumns), columns - zoomColumns);
    Object.assign(frame.style, {
      top: `${(100 * top) / rows}%`, height: `${(100 * zoomRows) / rows}%`,
      left: `${(100 * left) / columns}%`, width: `${(100 * zoomColumns) / columns}%`,
    });
    const element = (r, c) => {
      const holder = threads[r * columns + c];
      const selector = `td.${holder === thread ? "held" : ""}.${r === row && c === column ? "cursor" : ""}`;
      return tinted(selector, Math.floor(holder / kWarp), { onclick: () => choose(r, c) }, holder);
    };
    zoom.replaceChildren(make("table.cells", make("tr", make("th"), range(zoomColumns, left).map((c) => make("th", c))),
      range(zoomRows, top).map((r) => make("tr", make("th", r), range(zoomColumns, left).map((c) => element(r, c))))));
    caption.replaceChildren(`Element [${rows > 1 ? `${row}, ` : ""}${column}] belongs to `, make("b", `thread ${thread}`),
      ` (warp ${Math.floor(thread / kWarp)}, lane ${thread % kWarp})${figures[0].isBuffer ? `, in register ${register}` : ""}. `,
      `That thread has ${count(threads.filter((other) => other === thread).length, "element")}.`);
  }

  const map = make(".map", canvas, frame, {
    style: { width: `${Math.max(columns * cell, Math.min(columns * 12, 120))}px`, height: `${Math.max(rows * cell, Math.min(rows * 18, 90))}px` },
    onclick: (event) => choose(Math.floor((event.offsetY / map.clientHeight) * rows), Math.floor((event.offsetX / map.clientWidth) * columns)),
  });
  const onkeydown = (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!step || !isPlainKey(event)) return;
    event.preventDefault();
    choose(row + step[0] * (event.shiftKey ? zoomRows : 1), column + step[1] * (event.shiftKey ? zoomColumns : 1));
  };
  choose(0, 0);
  const names = new Set(figures.map(({ name, isBuffer }) => (isBuffer ? `${name}, in registers` : `Stores to ${name}`)));
  return card([[...names].join(" · "), make("span.faint", ` ${rows > 1 ? `${rows} × ` : ""}${columns} elements `), lineLink(figures[0].line)],
    make("p.faint", "Layout ", make("code", figures[0].layout),
      ". Each warp has a colour, and the numbers are threads."),
    make(".tile", { tabindex: 0, role: "group", "aria-label": "The arrow keys choose an element", onkeydown }, map, zoom), caption);
}

function layoutsView({ tiles }) {
  const alike = Map.groupBy(tiles, ({ layout, columns, isBuffer }) => `${layout} ${columns} ${isBuffer}`);
  return sheet([...alike.values()].map(tileCard), "No kernel of this function passes through the tile form.");
}

function memoryCard({ line, statements, isPool, ranges }) {
  const total = ranges.reduce((most, { place, size }) => Math.max(most, place + size), 1);
  const apart = ranges.reduce((sum, { size }) => sum + size, 0);
  const box = ({ name, place, size, first, last }, index) => first >= 0 && tinted("div", index, size > total / 14 && name, {
    title: name,
    style: {
      left: `${(100 * first) / statements}%`, width: `${(100 * (last + 1 - first)) / statements}%`,
      bottom: `${(100 * place) / total}%`, height: `${(100 * size) / total}%`,
    },
  });
  const row = ({ name, line, place, size, first, last }, index) => make("tr",
    [[tinted("span.swatch", index), make("code", name)], bytes(size), isPool ? digits(place) : "its own array",
      first < 0 ? "never" : `${first + 1} to ${last + 1}`, lineLink(line)].map((content) => make("td", content)));
  return card([`${bytes(total)} of shared memory `, make("span.faint", "in the kernel at"), lineLink(line)],
    make("p.faint", "Each box is a buffer, for as long as it may be in use. ",
      total < apart && `Those that are never in use together share room: apart, they would take ${bytes(apart)}.`),
    make(".plot", { role: "img", "aria-label": "Addresses against time. The table has the same figures." },
      make(".axis", make("span", bytes(total)), make("span", "0")), make(".area", ranges.map(box)),
      make("span"), make("span", `The kernel's ${count(statements, "statement")}, in order →`)),
    table("", ["Buffer", "Size", "Offset", "Statements", "From"], ranges.map(row)));
}

const memoryView = ({ memories }) => sheet(memories.map(memoryCard), "No kernel of this function has shared buffers of a fixed size.");

/** A row for each step, and a column for each turn of the pipeline. The middle of a long loop is left out. */
function pipelineCard({ name, line, iterations, steps, isRing }) {
  const lag = Math.max(...steps.map(({ stage }) => stage));
  const isLong = iterations === null || iterations > lag + 6;
  const total = iterations ?? 1000;
  const turns = isLong ? [...range(lag + 3), null, ...range(lag + 1, total - 1)] : range(total + lag);
  const label = (k) => (iterations === null && k > total / 2 ? `n−${total - k}` : k);
  const phases = Map.groupBy(turns, (t) => (t === null ? "steady state" : t < lag ? "prologue" : t < total ? "steady state" : "epilogue"));
  const cell = (k) => (k >= 0 && k < total ? tinted("td", k, label(k)) : make("td"));
  const row = ({ writes, line, stage, isAsync, followsBarrier }) => [
    followsBarrier && make("tr.barrier", make("th", "barrier"), make("td", { colspan: turns.length })),
    make("tr", make("th", { scope: "row" }, writes ? [isAsync ? "copies to " : "writes ", make("code", writes)] : "writes nothing",
      isAsync && " asynchronously", ` · stage ${stage} · `, lineLink(line)),
    turns.map((t) => (t === null ? make("td.faint", "⋯") : cell(t - stage))))];
  return card([isRing ? "A ring of tiles " : ["The loop over ", name, " "], make("span.faint", `in ${count(lag + 1, "stage")} `), lineLink(line)].flat(),
    make("p.faint", "Time runs down each column, and then to the right. A cell gives the iteration that its step works on. ",
      isRing && "Other warps do the copies, and this is as far as they can get ahead."),
    make(".wide", make("table.cells.stages",
      make("thead", make("tr", make("th"), [...phases].map(([phase, all]) => make("th", { colspan: all.length }, phase)))),
      make("tbody", steps.flatMap(row)))));
}

const pipelinesView = ({ pipelines }) => sheet(distinct(pipelines).map(pipelineCard), "No loop of this function is pipelined.");
