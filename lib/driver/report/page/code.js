// The source, the TIR and the generated code side by side. Lines are linked if they come from one line of the source.

function codeView(history) {
  const { source, code } = report;
  const stages = history.steps.filter((step, index) => index === 0 || step.edits.length > 3 || step.edits[1] + step.edits[2] > 0);
  let linked = 0;
  const isLinked = (line) => linked > 0 && line.origin === linked;
  const position = report.histories.indexOf(history), end = report.histories[position + 1]?.line ?? Infinity;
  const isElsewhere = (line) => line >= end || (position > 0 && line < history.line);
  const panes = [];
  const addPane = (label, language, ...bar) => {
    const lines = new Lines({ label, language, isLinked, choose: (line) => link(line.origin ?? 0, lines) });
    const tally = make("span.faint");
    panes.push({ lines, tally, node: pane([make("h2", label), tally, ...bar], lines.node) });
    return lines;
  };

  function link(line, from) {
    linked = line;
    for (const { lines, tally } of panes) {
      const total = lines.items.filter(isLinked).length;
      tally.textContent = line > 0 && lines !== panes[0].lines ? `${count(total, "line")} from line ${line}` : "";
      const stays = lines === from || total === 0 || isLinked(lines.items[lines.chosen] ?? {});
      stays ? lines.refresh() : lines.reveal(lines.items.findIndex(isLinked), true);
    }
    // A line of another function brings that function's TIR.
    if (from && line > 0 && isElsewhere(line)) showSource(line);
  }

  const choice = make("select", { "aria-label": "The pass whose result is shown", onchange: () => showStage(choice.selectedIndex) },
    stages.map((step, index) => make("option", index > 0 ? `after ${step.name}` : "as read")));
  const sourceLines = addPane("Source", "tir"), tirLines = addPane("TIR", "tir", choice);
  const codeLines = code && addPane(code.language, "c");
  codeLines?.show(numbered(splitLines(code.text), (i) => code.origins[i]));

  function showStage(index) {
    choice.selectedIndex = index = clamp(index, 0, stages.length - 1);
    const { texts, origins } = programAfter(history, history.steps.indexOf(stages[index]));
    const used = new Set([...origins, ...(code?.origins ?? [])]);
    tirLines.show(numbered(texts, (i) => origins[i]));
    const leadsSomewhere = (line) => used.has(line) || isElsewhere(line);
    sourceLines.show(numbered(splitLines(source), (i) => (leadsSomewhere(i + 1) ? i + 1 : 0)), sourceLines.chosen);
    link(linked);
  }

  showStage(Infinity);
  const [busiest] = [...Map.groupBy(tirLines.items, ({ origin }) => origin)].reduce((a, b) => (b[1].length > a[1].length ? b : a));
  return {
    node: make(".panes.code", panes.map(({ node }) => node)),
    advance: (by) => showStage(choice.selectedIndex + by),
    open(line, step) {
      if (step !== undefined) showStage(stages.findLastIndex((stage) => history.steps.indexOf(stage) <= step));
      // A pane that was out of the page has lost its place.
      for (const { lines } of panes) lines.chosen = -1;
      link(line ?? (linked || busiest));
      if (line) sourceLines.reveal(line - 1, true);
    },
  };
}
