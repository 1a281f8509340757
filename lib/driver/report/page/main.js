// The tabs, the choice of a function, and the keys that work everywhere.

const byId = (id) => document.getElementById(id);
const views = hasSource
  ? { Passes: passesView, Code: codeView, Profile: profileView, Layouts: layoutsView, Memory: memoryView, Pipelines: pipelinesView }
  : { Dumps: passesView };
const names = Object.keys(views);
let shown = { name: names[0], history: report.histories[0] };

/** Of the function that holds a line of the source. */
function historyAt(line) {
  return report.histories.findLast((history) => history.line <= line) ?? report.histories[0];
}

/** A view is {node, open, advance}, and is made when it is first shown. */
function showView(name, history, ...place) {
  const view = history ? ((history.views ??= {})[name] ??= views[name](history)) : sheet([], "No function could be read.");
  const focused = document.activeElement;
  shown = { name, history, view };
  byId("function").selectedIndex = report.histories.indexOf(history);
  tabs.forEach((tab, i) => Object.assign(tab, { ariaSelected: names[i] === name, tabIndex: names[i] === name ? 0 : -1 }));
  Object.assign(byId("view"), { ariaLabel: name }).replaceChildren(view.node);
  view.open?.(...place);
  if (focused.closest("header")) return;
  const sameAsBefore = [...view.node.querySelectorAll(".list")].find((list) => list.ariaLabel === focused.ariaLabel);
  (sameAsBefore ?? view.node.querySelector(".list, .tile") ?? view.node).focus({ preventScroll: true });
}

function showSource(line, step) {
  showView("Code", historyAt(line), line, step);
}

function changeTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const tabs = names.map((name, i) => make("button", name, {
  role: "tab",
  onclick: () => showView(name, shown.history),
  onkeydown(event) {
    const next = tabs[i + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
    next?.focus();
    next?.click();
  },
}));

document.addEventListener("keydown", (event) => {
  if (!isPlainKey(event) || event.target.matches("select")) return;
  if (names[event.key - 1]) event.target.blur(), showView(names[event.key - 1], shown.history);
  if (event.key === "j" || event.key === "k") shown.view.advance?.(event.key === "j" ? 1 : -1);
  if (event.key === "t") changeTheme();
  if (event.key === "?") byId("keys").togglePopover();
});

document.title = `${report.title} · tirflat`;
byId("title").textContent = report.title;
byId("tabs").append(...tabs);
byId("theme").onclick = changeTheme;
byId("banner").append(messageList(report.messages) || "");
Object.assign(byId("function"), {
  hidden: report.histories.length < 2,
  onchange: (event) => showView(shown.name, report.histories[event.target.selectedIndex]),
}).append(...report.histories.map(({ name }) => make("option", name)));
showView(shown.name, report.histories.find(({ steps }) => steps.at(-1).verdict === "refused") ?? shown.history);
