// The live view: freeze, draw, start, correct, stop and record.
import { showHealth } from "./health.js";
import { $, complain, element, notice, setPressed, setText, toast } from "./page.js";

const TRAIL_POINTS = 40;

export class Live {
  #link;
  #stage;
  #status = null;
  #trouble = "Connecting…";
  #frozen = false;
  #grey = false;
  #active = false;

  constructor(link, stage) {
    [this.#link, this.#stage] = [link, stage];
    $("freeze").onclick = () => this.#freeze(!this.#frozen);
    $("grey").onclick = () => {
      setPressed("grey", (this.#grey = !this.#grey));
      this.reconnected();
    };
    $("record").onclick = () => this.#toggleRecording().catch(complain);
    document.addEventListener("visibilitychange", () => this.reconnected());
    this.#select(null);
  }

  setActive(active) {
    this.#active = active;
    this.#stage.trails.clear();
    this.#freeze(false);
    this.#select(null);
    this.reconnected();
    if (active) notice(this.#trouble);
  }

  reconnected() {
    this.#link.tell("view", { live: this.#active && !document.hidden, grey: this.#grey });
  }

  showStatus(status, trouble) {
    if (status && status.daemon_id !== this.#status?.daemon_id) this.#stage.trails.clear();
    this.#status = status;
    this.#trouble = trouble ?? troubleWith(status);
    $("source").textContent = $("source").dataset.state = status?.source.state ?? "offline";
    setText("camera", status?.source.width ? `${status.camera} · ${status.source.width}×${status.source.height}` : "");
    if (this.#active) notice(this.#trouble);
    showHealth(status);
    this.#listTargets(status?.targets ?? []);
  }

  showPicture(picture) {
    this.#link.tell("drawn");
    if (!this.#active || this.#frozen) return;
    const old = picture.epoch === this.#stage.picture?.epoch ? this.#stage.trails : new Map();
    this.#stage.trails = new Map(
      picture.targets
        .filter(({ state }) => state !== "lost")
        .map(({ track_id, box: [x, y, w, h] }) => [track_id, [...(old.get(track_id) ?? []).slice(-TRAIL_POINTS), [x + w / 2, y + h / 2]]]),
    );
    this.#stage.show(picture);
    setText("clock", this.#grey && !picture.grey ? "This source has no grey frames" : `t_us ${picture.t_us}`);
  }

  press() {
    this.#freeze(true);
  }

  async box(box) {
    const started = await this.#link.ask("start", { box, target: this.#stage.selected, t_us: this.#stage.picture.t_us }).finally(() => this.#freeze(false));
    toast(`${this.#stage.selected ? "Corrected" : "Started"} ${started.target}`);
    this.#select(null);
  }

  key(key) {
    const button = { " ": "freeze", g: "grey", r: "record" }[key];
    if (button) $(button).click();
    else if (key === "escape") {
      this.#freeze(false);
      this.#select(null);
    } else if (/^[1-9]$/.test(key)) this.#select(this.#status?.targets[key - 1]?.target ?? null);
    else if (["delete", "backspace"].includes(key) && this.#stage.selected) this.#stop(this.#stage.selected);
    else return false;
    return true;
  }

  #freeze(frozen) {
    if (frozen && !this.#stage.picture) return;
    if (frozen && !this.#frozen) this.#link.ask("hold", { t_us: this.#stage.picture.t_us }).catch(complain);
    if (!frozen) this.#stage.cancelDrag();
    setPressed("freeze", (this.#frozen = frozen));
    $("frozen").hidden = !frozen;
  }

  #select(name) {
    this.#stage.selected = name;
    setText("hint", name ? `The next box corrects ${name}.` : "Press to freeze, drag a box, release to track.");
    this.#listTargets(this.#status?.targets ?? []);
  }

  #stop(target) {
    this.#link.ask("stop", { target }).catch(complain);
  }

  async #toggleRecording() {
    const stopping = this.#status?.recording.state === "recording";
    const { path } = await this.#link.ask(stopping ? "record_stop" : "record_start");
    if (stopping) toast(`Saved ${path}`);
  }

  #listTargets(targets) {
    const names = targets.map(({ target }) => target);
    if (this.#stage.selected && !names.includes(this.#stage.selected)) return this.#select(null);
    const rows = $("targets").children;
    // Rows are kept while the names are, or a click could land between two rebuilds.
    if (names.join() !== [...rows].map((row) => row.querySelector(".name").textContent).join()) {
      $("targets").replaceChildren(...names.map((name, index) => this.#row(name, index)));
    }
    targets.forEach(({ target, state, confidence, catching_up }, index) => {
      rows[index].dataset.state = state;
      rows[index].querySelector(".state").textContent = catching_up ? "catching up" : `${state} ${confidence.toFixed(2)}`;
      rows[index].firstChild.setAttribute("aria-pressed", target === this.#stage.selected);
    });
  }

  #row(name, index) {
    const onclick = () => this.#select(name === this.#stage.selected ? null : name);
    const parts = [element("kbd", {}, `${index + 1}`), element("span", { className: "name" }, name), element("span", { className: "state" })];
    const stop = element("button", { className: "stop", ariaLabel: `Stop ${name}`, onclick: () => this.#stop(name) }, "Stop");
    return element("li", {}, element("button", { className: "pick", title: "Select, then redraw to correct", onclick }, ...parts), stop);
  }
}

function troubleWith({ source, t_us }) {
  if (source.state === "ended") return "The recording has ended.";
  if (source.error) return `The camera is away.\n${source.error}\nThe daemon keeps trying.`;
  return t_us === null ? "Waiting for the camera's first events…" : null;
}
