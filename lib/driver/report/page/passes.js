// The passes, or the dumps of another compiler, in order, with what each changed.

/** A step's `edits` are triples: so many lines stay, so many go, and so many of its `added` come. */
function forEachEdit(step, visit) {
  for (let i = 0; i < step.edits.length; i += 3) visit(...step.edits.slice(i, i + 3));
}

/** The program after a step, as {texts, origins}. Each is worked out once, from the one before. */
function programAfter(history, index) {
  const programs = (history.programs ??= [{ texts: [], origins: [] }]);
  while (programs.length <= index + 1) {
    const before = programs.at(-1), step = history.steps[programs.length - 1];
    const texts = [], origins = [];
    let old = 0, fresh = 0;
    forEachEdit(step, (kept, removed, added) => {
      for (; kept > 0; --kept, ++old) texts.push(before.texts[old]), origins.push(before.origins[old]);
      for (old += removed; added > 0; --added) texts.push(step.added[fresh++]), origins.push(0);
    });
    for (let i = 0; i < step.origins.length; i += 2) origins[step.origins[i]] = step.origins[i + 1];
    programs.push({ texts, origins });
  }
  return programs[index + 1];
}

function diffOf(history, index, isWhole) {
  const kContext = 3;
  const step = history.steps[index], before = programAfter(history, index - 1), after = programAfter(history, index);
  const lines = [];
  let old = 0, now = 0;
  const keep = (total, kind, sign = " ") => {
    for (; total > 0; --total, ++now)
      lines.push({ text: after.texts[now], gutter: `${step.firstLine + now} ${sign}`, origin: after.origins[now], kind });
  };
  forEachEdit(step, (kept, removed, added) => {
    const head = now > 0 ? kContext : 0, tail = removed + added > 0 ? kContext : 0;
    const folded = isWhole || !step.changes || kept <= head + tail + 1 ? 0 : kept - head - tail;
    if (folded > 0) {
      keep(head);
      lines.push({ text: count(folded, "unchanged line"), gutter: "⋯ ", kind: "fold" });
      now += folded;
    }
    keep(folded > 0 ? tail : kept);
    for (old += kept; removed > 0; --removed, ++old)
      lines.push({ text: before.texts[old], gutter: "−", origin: before.origins[old], kind: "removed" });
    index > 0 ? keep(added, "added", "+") : keep(added);
  });
  return lines;
}

function verdictClass(verdict) {
  const kClasses = { same: "good", differs: "bad", refused: "bad", undecided: "doubt", cannot: "doubt", passed: "doubt" };
  return kClasses[verdict.split(/\W/)[0]] ?? "faint";
}

function passesView(history) {
  const { steps } = history;
  steps.forEach((step, index) => {
    Object.assign(step, { index, removed: 0 });
    forEachEdit(step, (kept, removed) => (step.removed += removed));
    step.changes = index > 0 && step.added.length + step.removed > 0;
  });
  const isNotable = (step) =>
    step.index === 0 || step.changes || step.messages.length > 0 || (step.verdict && step.verdict !== "unchanged");
  const slowest = steps.reduce((most, step) => Math.max(most, step.ms ?? 0), 0);
  const time = (step) => `${step.ms.toFixed(2)} ms`;
  let current = steps.find((step) => step.verdict && verdictClass(step.verdict) === "bad") ?? steps.find((step) => step.changes) ?? steps[0];
  let isWhole = false;

  const list = new List({
    kind: "steps", label: hasSource ? "Passes" : "Dumps", height: 26, marked: (step) => step.changes, choose: showStep,
    enter: () => diff.node.focus(),
    draw: (step) => make("div",
      make(`span.name.${isNotable(step) ? "" : "faint"}`, { title: step.name }, step.name,
        step.messages.length > 0 && make(`span.${step.messages[0].severity}`, { title: count(step.messages.length, "message") }, " ●")),
      step.changes && [make("span.good", `+${step.added.length}`), make("span.bad", `−${step.removed}`)],
      step.verdict && make(`span.verdict.${verdictClass(step.verdict)}`, step.verdict.split(",")[0]),
      step.ms !== undefined && make("span.time", { style: { "--share": `${(100 * step.ms) / slowest}%` } }, time(step))),
  });
  const diff = new Lines({
    language: "tir", label: "Diff", marked: (line) => line.kind === "added" || line.kind === "removed",
    enter: (line) => line.origin && showSource(line.origin, current.index),
  });
  const name = make("h2"), about = make("span.faint"), messages = make("div");

  function showStep(step) {
    current = step;
    name.textContent = step.name;
    about.title = about.textContent =
      [step.verdict, step.index > 0 && !step.changes && !step.verdict && "No change", step.summary, step.within && `in ${step.within}`]
        .filter(Boolean).join(" · ");
    messages.replaceChildren(messageList(step.messages) || "");
    diff.node.scrollTop = 0;
    diff.show(diffOf(history, step.index, isWhole));
    if (isWhole && step.changes) diff.jump(1);
  }
  function filter(showsAll) {
    const shown = steps.filter((step) => showsAll || isNotable(step) || step === current);
    list.show(shown, shown.indexOf(current));
  }

  const node = make(".panes.passes",
    pane([make("h2", hasSource ? "Passes" : "Dumps"),
      make("span.faint", `${steps.filter((step) => step.changes).length} of ${steps.length - 1} changed it`),
      checkbox("Show all", false, filter)], list.node),
    pane([name, about, checkbox("Whole text", false, (checked) => ((isWhole = checked), showStep(current)))], messages, diff.node));
  filter(false);
  showStep(current);
  return { node, advance: (by) => list.move(list.chosen + by), open: () => list.reveal(list.chosen, true) };
}
