// What each load and store costs, on its line of the source.

const wasteOf = ({ cost, least }) => (least > 0 ? cost / least : 1);
const wasteClass = (waste) => (waste >= 2 ? "bad" : waste >= 1.05 ? "doubt" : "good");
const times = (waste) => `${waste.toFixed(1)}×`;

/** Shared memory serves 128 bytes of a request at a time, and then one word of each bank in a wavefront. */
function banksPicture({ lanes, bytes_per_lane: width }) {
  const kBanks = 32, kWord = 4;
  const together = Math.min(kWarp, (kBanks * kWord) / width);
  const wavefronts = range(Math.ceil(kWarp / together)).flatMap((group) => {
    const words = new Map();
    for (const lane of range(together, group * together).filter((lane) => Number.isInteger(lanes[lane]))) {
      for (const word of range(Math.ceil(width / kWord), Math.floor(lanes[lane] / kWord))) words.set(word, [...(words.get(word) ?? []), lane]);
    }
    const banks = range(kBanks).map((bank) => [...words].filter(([word]) => word % kBanks === bank).map(([, users]) => users));
    return range(Math.max(...banks.map((bank) => bank.length))).map((depth) => banks.map((bank) => bank[depth]));
  });
  const cell = (users) => (users ? tinted("td", users[0], { title: `Lanes ${users.join(", ")}` }, users[0], users.length > 1 && "+") : make("td"));
  return [make("p.faint", `Its worst request takes ${count(wavefronts.length, "wavefront")}, a row each. The columns are banks, and the numbers lanes.`),
    make(".wide", make("table.cells.banks", make("tr", range(kBanks).map((bank) => make("th", bank))),
      wavefronts.map((banks) => make("tr", banks.map(cell)))))];
}

function sectorsPicture({ lanes, bytes_per_lane: width }) {
  const kSector = 32;
  const users = new Map(lanes.flatMap((offset, lane) => (offset === null ? [] : range(width, offset).map((byte) => [byte, lane]))));
  const starts = [...new Set([...users.keys()].map((byte) => Math.floor(byte / kSector) * kSector))].sort((a, b) => a - b);
  const byteAt = (byte) => (users.has(byte) ? tinted("i", users.get(byte), { title: `Lane ${users.get(byte)}` }) : make("i"));
  return [make("p.faint", `Its worst request moves ${count(starts.length, "sector")} of 32 bytes, and uses the ${users.size} bytes that are coloured.`),
    make(".sectors", starts.map((start) => make("div", make(".bytes", range(kSector, start).map(byteAt)), `+${start - starts[0]}`)))];
}

function accessDetail(access) {
  const { buffer, kind, memory, cause, fix, lanes } = access;
  return [make("h3", `The ${kind} ${{ load: "of", store: "to", atomic: "on" }[kind]} ${buffer} `, lineLink(access.line)),
    cause && make("p", make(`b.${wasteClass(wasteOf(access))}`, "Cause: "), cause, fix && [". ", make("b.good", "Fix: "), fix], "."),
    lanes && (memory === "shared" ? banksPicture(access) : sectorsPicture(access))].flat().filter(Boolean);
}

function profileView(history) {
  if (!report.profile) return sheet([], "There is no profile, since only CUDA kernels are profiled and this report has none.");
  const kernels = report.profile.kernels.filter((kernel) => kernel.function === history.name);
  const messages = report.profileMessages.filter(({ line }) => !line || historyAt(line) === history);
  if (kernels.length === 0) {
    const error = messages.find(({ severity }) => severity === "error");
    return sheet([], error ? `This function cannot be profiled: ${error.message}.` : "No kernel of this function was launched, so it has no profile.");
  }
  const accesses = kernels.flatMap((kernel) => kernel.accesses);
  const worstOf = (some) => some.reduce((a, b) => (b.cost - b.least > a.cost - a.least ? b : a));
  const byLine = Map.groupBy(accesses, ({ line }) => line);
  const choosers = new Map();
  let linked = 0;
  const source = new Lines({
    label: "Source", language: "tir", isLinked: ({ origin }) => origin === linked, marked: ({ origin }) => origin > 0,
    choose: ({ origin }) => origin && choosers.get(worstOf(byLine.get(origin)))(true),
  });
  source.show(splitLines(report.source).map((text, i) => {
    const waste = byLine.has(i + 1) && Math.max(...byLine.get(i + 1).map(wasteOf));
    return waste ? { text, origin: i + 1, gutter: `${times(waste)}  ${i + 1}`, kind: `waste-${wasteClass(waste)}` } : { text, gutter: i + 1 };
  }));

  function kernelCard(kernel) {
    const detail = make(".detail", { "aria-live": "polite" });
    const show = (access) => {
      rows.forEach((row, i) => (row.ariaCurrent = kernel.accesses[i] === access));
      detail.replaceChildren(...accessDetail(access));
    };
    const rows = kernel.accesses.map((access, i) => {
      const choose = (scrolls) => {
        show(access);
        linked = access.line;
        source.reveal(access.line - 1, true);
        if (scrolls) rows[i].scrollIntoView({ block: "nearest" });
      };
      choosers.set(access, choose);
      const onkeydown = (event) => {
        const next = rows[i + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
        if (next) event.preventDefault(), next.focus();
      };
      const waste = wasteOf(access);
      return make("tr", { tabindex: 0, onfocus: () => choose(false), onkeydown },
        [access.line, make(`b.${wasteClass(waste)}`, times(waste)), make("code", access.buffer), `${access.memory} ${access.kind}`,
          count(access.cost, access.memory === "shared" ? "wavefront" : "sector"), `${access.bytes_per_lane} B`, digits(access.active_lanes)]
          .map((content) => make("td", content)));
    });
    if (rows.length > 0) show(worstOf(kernel.accesses));
    const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }).replace("B", "G");
    const sample = kernel.sampled_blocks < kernel.blocks ? `, from a sample of ${digits(kernel.sampled_blocks)}` : "";
    const figure = (value, caption) => make("div", make("b", value), make("span.faint", caption));
    const traffic = (cost, least, caption) => cost > 0 &&
      figure([compact(cost), " ", make(`span.${wasteClass(wasteOf({ cost, least }))}`, times(wasteOf({ cost, least })))], caption);
    return card([kernel.name, make("span.faint", ` ${count(kernel.blocks, "block")} of ${count(kernel.threads, "thread")}${sample} `),
      lineLink(kernel.line)],
    make(".figures", traffic(kernel.global_sectors, kernel.least_global_sectors, "global sectors"),
      traffic(kernel.shared_wavefronts, kernel.least_shared_wavefronts, "shared wavefronts"),
      kernel.flops > 0 && figure(compact(kernel.flops), "flops"),
      kernel.tensor_ops > 0 && figure(compact(kernel.tensor_ops), "tensor-core operations"),
      kernel.shared_bytes > 0 && figure(bytes(kernel.shared_bytes), "shared memory"),
      figure(`≤ ${Math.round(100 * kernel.occupancy)}%`, `occupancy${kernel.occupancy < 1 ? `, limited by ${kernel.limited_by}` : ""}`)),
    table(".accesses", ["Line", "Ratio", "Buffer", "Access", "Cost", "Width", "Active lanes"], rows), detail);
  }

  return {
    node: make(".panes.profile", pane([make("h2", "Source"), make("span.faint", "with each line's worst ratio of cost to least cost")], source.node),
      make(".sheet", messages.length > 0 && make(".card", messageList(messages)), kernels.map(kernelCard))),
    open() {
      if (accesses.length > 0) choosers.get(worstOf(accesses))(false);
    },
  };
}
