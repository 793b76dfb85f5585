// Shows the views that Python publishes, in order, and sends back clicks and keys.
// Only the board's SVG, which Python escapes, is set as markup; every name is set as text.

const SILENCE_MS = 5000; // After so long without an answer, the kernel is busy or gone.
const PING_MS = 400;
const SUPPRESS = "data-lm-suppress-shortcuts";
const BUSY = "The kernel is not answering: it is busy, or it was restarted.";
const GONE = "The kernel was restarted or stopped. Run the cell again.";
const RESUME = ' To go on with this game, paste its record into KalahWidget(..., resume="""...""").';

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function valueRow({ letter, probability, margin, best }) {
  const bar = element("span", "kalah-bar");
  bar.style.width = `${probability * 60}%`;
  const share = probability === null ? [] : [bar, ` ${Math.round(probability * 100)}%`];
  const cells = [[letter], share, [best ? `${margin} best` : margin]];
  return element("tr", best ? "kalah-best" : "", ...cells.map((c) => element("td", "", ...c)));
}

// JupyterLab looks for a shortcut from the focused element upwards, until it meets this attribute.
// It is set key by key, before JupyterLab hears the key, so that saving and Escape still work.
function guardKey(root, event) {
  const path = event.composedPath(); // Unlike the event's target, it reaches into a shadow DOM.
  if (!path.includes(root)) return;
  const saves = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
  const isOurs = !saves && event.key !== "Escape";
  for (const node of [root, path[0]]) node.toggleAttribute(SUPPRESS, isOurs);
}

// JupyterLab forgets at a reload which output the kernel may update, so the page does that for it.
function storePicture(model) {
  const mark = `kalah-still-${model.get("_comm_id")}`;
  const data = model.get("_picture");
  for (const { outputs } of model.widget_manager?.context?.model.cells ?? []) {
    for (let index = 0; index < outputs?.length; index++) {
      const stored = String(outputs.get(index).data["text/html"]);
      if (stored.includes(mark) && stored !== data["text/html"]) {
        outputs.set(index, { output_type: "display_data", data, metadata: {} });
      }
    }
  }
}

function initialize({ model }) {
  storePicture(model);
  model.on("change:_picture", () => storePicture(model));
}

function render({ model, el }) {
  const queue = [];
  const unanswered = new Map(); // When each message was sent, by its id.
  let view = model.get("view");
  let animating = false;
  let skipping = false;
  let drawn = "";

  const latest = () => model.get("view");
  // JupyterLab tells which kernel it has. Other pages do not, and there only silence shows it.
  function isGone() {
    const kernel = model.widget_manager?.kernel;
    return kernel === null || kernel?.hasComm?.(model.get("_comm_id")) === false;
  }
  function send(type, details = {}) {
    if (isGone()) return showState();
    const id = `${type} ${Math.random()}`;
    unanswered.set(id, performance.now());
    model.send({ type, id, serial: latest().serial, ...details });
    showState();
  }
  function button(label, title, action) {
    const node = Object.assign(element("button", "", label), { title, type: "button" });
    node.onclick = () => node.ariaDisabled !== "true" && action();
    return node;
  }
  // A hidden element would drop the focus, and the next keys would reach the notebook.
  function setHidden(node, hidden) {
    if (hidden && node.matches(":focus-within")) root.focus({ preventScroll: true });
    node.hidden = hidden;
  }
  function jump(type, details) {
    skipping = animating;
    send(type, details);
  }
  function sow(pit) {
    skipping = animating; // A move in a position that has not been seen only ends the animation.
    const isSeen = latest().serial === view.serial && (!animating || view.extra_turn);
    if (pit && isSeen) send("move", { cell: pit.cell });
  }

  const newGame = () => jump("new", { seat: seat.selectedIndex, opponent: opponent.selectedIndex });
  const undo = button("Undo", "Take back your last move (U)", () => jump("undo"));
  const hint = button("Hint", "Suggest a move (?)", () => send("hint"));
  const restart = button("New game", "Start with the chosen side and opponent (N)", newGame);
  const stop = button("Stop", "Stop thinking or solving (S)", () => send("stop"));
  const resume = button("Try again", "Go on with what was stopped", () => send("resume"));
  const seat = element("select", "", new Option("as South"), new Option("as North"));
  const opponent = element("select", "", ...view.opponents.map((name) => new Option(name)));
  seat.ariaLabel = "Your side in the next game";
  opponent.ariaLabel = "Opponent in the next game";
  seat.selectedIndex = view.seat;
  opponent.selectedIndex = view.opponent;
  const stepping = [
    button("Start", "First position (Home)", () => jump("seek", { move: 0 })),
    button("Back", "Previous move (←)", () => jump("step", { move: -1 })),
    button("Next", "Next move (→)", () => jump("step", { move: 1 })),
    button("End", "Last position (End)", () => jump("seek", { move: view.moves.length })),
  ];
  const showValues = Object.assign(element("input"), {
    type: "checkbox",
    onchange: () => send("values", { on: showValues.checked }),
  });

  const [south, north] = [element("div", "kalah-player"), element("div", "kalah-player")];
  const board = element("div", "kalah-board");
  const note = element("span", "kalah-note");
  const [doing, bar] = [element("span"), Object.assign(element("progress"), { max: 100 })];
  const working = element("span", "kalah-working", doing, bar, stop);
  const status = element("div", "kalah-status", note, resume, working);
  const values = element("table", "kalah-values");
  const moves = element("div", "kalah-moves");
  const [warning, copy] = [element("div"), Object.assign(element("textarea"), { readOnly: true })];
  const silence = element("div", "kalah-silence", warning, copy);
  note.ariaLive = "polite";
  warning.role = "alert";
  copy.ariaLabel = "The game so far";
  copy.onfocus = () => copy.select();
  const controls = element(
    "div",
    "kalah-controls",
    ...(view.replay ? stepping : [undo, hint, restart, seat, opponent]),
    element("label", "", showValues, " Show values"),
  );
  const parts = [north, board, south, controls, moves, status, silence, values];
  const root = element("div", "kalah", ...parts);
  root.tabIndex = 0;
  if (view.replay) {
    const seekTo = (letter, i) => button(letter, `Move ${i + 1}`, () => jump("seek", { move: i + 1 }));
    moves.append(...view.moves.map(seekTo));
    for (const move of moves.children) move.tabIndex = -1;
  }
  // The notebook also holds a still picture, for when this board cannot be shown.
  const still = `.kalah-still-${model.get("_comm_id")}`;
  root.append(element("style", "", `${still}, .jp-OutputArea-child:has(${still}) { display: none; }`));
  el.append(root);

  // Not a click, which is lost if a frame replaces the picture while the button is down.
  board.onmousedown = (event) => {
    if (event.button !== 0) return;
    const cell = Number(event.target.closest("[data-cell]")?.dataset.cell);
    event.preventDefault();
    root.focus({ preventScroll: true });
    sow(view.playable.find((pit) => pit.cell === cell));
  };
  const onKeyAnywhere = (event) => guardKey(root, event);
  window.addEventListener("keydown", onKeyAnywhere, true);
  root.onkeydown = (event) => {
    if (event.key === "Escape") root.closest(".jp-Cell")?.focus();
    if (!event.target.hasAttribute(SUPPRESS)) return;
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("textarea, select")) return; // They have their own uses for keys.
    const key = event.key.toLowerCase();
    const undoes = key === "u" || (key === "enter" && event.target === undo);
    if (undoes && event.repeat) return event.preventDefault(); // A held key would undo whole games.
    const pit = view.playable.find((p) => [p.letter.toLowerCase(), `${p.action + 1}`].includes(key));
    const shortcuts = view.replay
      ? { home: stepping[0], arrowleft: stepping[1], arrowright: stepping[2], end: stepping[3] }
      : { u: undo, "?": hint, n: restart };
    if (pit) sow(pit);
    else if (key === "s") stop.click();
    else if (shortcuts[key]) shortcuts[key].click();
    else return;
    event.preventDefault();
  };

  function draw(svg) {
    if (svg !== drawn) board.innerHTML = drawn = svg;
  }

  // Everything but the picture and the moves follows the newest view at once.
  function showState() {
    const now = latest();
    const { label, percent } = model.get("progress");
    const pending = [...unanswered.keys()].filter((id) => !id.startsWith("ping"));
    const isSilent = [...unanswered.values()].some((sent) => performance.now() - sent > SILENCE_MS);
    const isLost = isGone() || isSilent;
    const advice = (isGone() ? GONE : BUSY) + (now.replay ? "" : RESUME);
    if (warning.textContent !== advice) warning.textContent = advice;
    if (copy.value !== now.record) copy.value = now.record;
    setHidden(silence, !isLost);
    if (note.textContent !== now.note) note.textContent = now.note;
    note.classList.toggle("kalah-error", now.is_error);
    doing.textContent = `${label}…`;
    if (percent === null) bar.removeAttribute("value");
    else bar.value = percent;
    setHidden(working, !label || isLost);
    setHidden(resume, !now.can_resume || isLost);
    // A disabled button would drop the keyboard focus, so these only look disabled.
    for (const each of [restart, ...stepping]) each.ariaDisabled = isGone();
    undo.ariaDisabled = isGone() || !now.can_undo;
    hint.ariaDisabled = isGone() || !now.playable.length;
    if (!pending.length) showValues.checked = now.show_values;
    values.style.visibility = animating ? "hidden" : "";
    root.dataset.busy = animating || pending.length > 0 || now.waiting || isLost;
  }

  function settle() {
    draw(view.frames.at(-1).svg);
    for (const cell of board.querySelectorAll("[data-cell]")) {
      const isPlayable = view.playable.some((pit) => pit.cell === Number(cell.dataset.cell));
      cell.classList.toggle("kalah-playable", isPlayable);
    }
    [south.textContent, north.textContent] = view.players;
    const titles = ["move", view.policy, `${view.mover}'s exact final margin`];
    const header = element("tr", "", ...titles.map((title) => element("th", "", title)));
    values.replaceChildren(header, ...view.values.map(valueRow));
    values.hidden = !view.values.length;
    if (!view.replay) moves.replaceChildren(...view.moves.map((m) => element("span", "", m)));
    [...moves.children].forEach((move, i) => (move.ariaCurrent = i + 1 === view.cursor));
    root.dataset.serial = view.serial;
  }

  async function playQueue() {
    animating = true;
    while (queue.length) {
      view = queue.shift();
      for (const frame of view.frames.slice(0, -1)) {
        // In a replay, a later step overtakes the one being shown.
        if (skipping || (view.replay && latest().serial !== view.serial)) break;
        draw(frame.svg);
        showState();
        await new Promise((resolve) => setTimeout(resolve, frame.ms));
      }
      settle();
    }
    animating = skipping = false;
    showState();
  }

  function enqueue() {
    queue.push(latest());
    if (animating) showState();
    else playQueue();
  }
  function answered({ done }) {
    // Messages are answered in order, so any earlier one was lost on the way.
    const sent = unanswered.get(done);
    for (const [id, time] of unanswered) if (time < sent || id === done) unanswered.delete(id);
    showState();
  }
  // An idle widget leaves the kernel alone. One that waits for it asks for news.
  const watch = setInterval(() => {
    if (model.get("progress").label && !unanswered.size) send("ping", { revision: latest().revision });
    else showState();
  }, PING_MS);
  const listeners = { "change:view": enqueue, "change:progress": showState, "msg:custom": answered };
  for (const [name, listener] of Object.entries(listeners)) model.on(name, listener);
  settle();
  showState();
  return () => {
    clearInterval(watch);
    window.removeEventListener("keydown", onKeyAnywhere, true);
    for (const [name, listener] of Object.entries(listeners)) model.off(name, listener);
  };
}

export default { initialize, render };
