// Shows the views that Python publishes, in order, and sends back clicks and keys.
// Only the board's SVG, which Python escapes, is set as markup; every name is set as text.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function render({ model, el }) {
  const queue = [];
  let view = model.get("view");
  let animating = false;
  let awaitingReply = false;

  const isBusy = () => animating || awaitingReply || view.waiting;
  function send(type, details = {}, note = "") {
    if (isBusy()) return;
    awaitingReply = true;
    root.dataset.busy = true;
    if (note) status.textContent = note;
    model.send({ type, serial: view.serial, ...details });
  }
  function button(label, title, action) {
    return Object.assign(element("button", "", label), { title, onclick: action });
  }

  const seek = (move) => send("seek", { move });
  const newGame = () => send("new", { seat: seat.selectedIndex, opponent: opponent.selectedIndex });
  const undo = button("Undo", "Take back your last move (U)", () => send("undo"));
  const hint = button("Hint", "Suggest a move (?)", () => send("hint", {}, "Thinking…"));
  const restart = button("New game", "Start with the chosen side and opponent (N)", newGame);
  const seat = element("select", "", new Option("as South"), new Option("as North"));
  const opponent = element("select", "", ...view.opponents.map((name) => new Option(name)));
  seat.ariaLabel = "Your side in the next game";
  opponent.ariaLabel = "Opponent in the next game";
  seat.selectedIndex = view.seat;
  opponent.selectedIndex = view.opponent;
  const stepping = [
    button("Start", "First position (Home)", () => seek(0)),
    button("Back", "Previous move (←)", () => seek(view.cursor - 1)),
    button("Next", "Next move (→)", () => seek(view.cursor + 1)),
    button("End", "Last position (End)", () => seek(view.moves.length)),
  ];
  const showValues = Object.assign(element("input"), {
    type: "checkbox",
    onclick: () => {
      if (isBusy()) return false;
      send("values", { on: showValues.checked }, "Solving…");
    },
  });

  const [south, north] = [element("div", "kalah-player"), element("div", "kalah-player")];
  const board = element("div", "kalah-board");
  const status = element("div", "kalah-note");
  status.ariaLive = "polite";
  const values = element("table", "kalah-values");
  const moves = element("div", "kalah-moves");
  const controls = element(
    "div",
    "kalah-controls",
    ...(view.replay ? stepping : [undo, hint, restart, seat, opponent]),
    element("label", "", showValues, " Show values"),
  );
  const root = element("div", "kalah", north, board, south, controls, status, values, moves);
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = true; // Or JupyterLab takes the letters as its own commands.
  el.append(root);

  board.onclick = (event) => {
    const cell = Number(event.target.closest("[data-cell]")?.dataset.cell);
    if (view.playable.some((pit) => pit.cell === cell)) send("move", { cell });
  };
  root.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.tagName === "SELECT") return;
    const key = event.key.toLowerCase();
    const pit = view.playable.find((p) => [p.letter.toLowerCase(), `${p.action + 1}`].includes(key));
    const shortcuts = view.replay
      ? { home: stepping[0], arrowleft: stepping[1], arrowright: stepping[2], end: stepping[3] }
      : { u: undo, "?": hint, n: restart };
    if (pit) send("move", { cell: pit.cell });
    else if (shortcuts[key]) shortcuts[key].click();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };

  function valueRow({ letter, probability, margin, best }) {
    const bar = element("span", "kalah-bar");
    bar.style.width = `${probability * 140}px`;
    const cells = [[letter], [bar, ` ${Math.round(probability * 100)}%`], [margin]];
    if (best) cells[2].push(" best");
    return element("tr", best ? "kalah-best" : "", ...cells.map((c) => element("td", "", ...c)));
  }

  function settle() {
    board.innerHTML = view.frames.at(-1).svg;
    for (const { cell } of view.playable) {
      board.querySelector(`[data-cell="${cell}"]`).classList.add("kalah-playable");
    }
    [south.textContent, north.textContent] = view.players;
    status.textContent = view.note;
    // A disabled button would drop the keyboard focus, so these only look disabled.
    undo.ariaDisabled = !view.can_undo;
    hint.ariaDisabled = !view.playable.length;
    showValues.checked = view.show_values;
    const header = ["move", view.policy, "exact final margin"].map((t) => element("th", "", t));
    values.replaceChildren(element("tr", "", ...header), ...view.values.map(valueRow));
    values.hidden = !view.values.length;
    moves.replaceChildren(
      ...view.moves.map((letter, i) => element(i + 1 === view.cursor ? "b" : "span", "", letter)),
    );
    root.dataset.serial = view.serial;
    root.dataset.busy = isBusy() || queue.length > 0;
  }

  async function playQueue() {
    while (queue.length) {
      animating = true;
      root.dataset.busy = true;
      view = queue.shift();
      status.textContent = "";
      values.style.visibility = "hidden";
      for (const frame of view.frames.slice(0, -1)) {
        board.innerHTML = frame.svg;
        await new Promise((resolve) => setTimeout(resolve, frame.ms));
      }
      values.style.visibility = "";
      animating = awaitingReply = false;
      settle();
    }
  }

  function enqueue() {
    queue.push(model.get("view"));
    if (!animating) playQueue();
  }
  model.on("change:view", enqueue);
  settle();
  return () => model.off("change:view", enqueue);
}

export default { render };
