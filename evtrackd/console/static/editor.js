// The labelling view: scrub through a recording, set key frames, and save labels.csv.
import { $, complain, element, freshContext, notice, setPressed, setText, toast } from "./page.js";

const FRAME_MS = 25;

export class Editor {
  #link;
  #stage;
  #active = false;
  #opened = "";
  #overview = null;
  #unsaved = []; // kept, so that they can be made again after a lost connection
  #shownIndex = 0;
  #playing = false;
  #fetching = false;
  #stale = false;
  #filling = false;

  constructor(link, stage) {
    [this.#link, this.#stage] = [link, stage];
    const actions = {
      play: () => this.#play(!this.#playing),
      back: () => this.#step(-1),
      forward: () => this.#step(1),
      absent: () => this.box(null),
      unkey: () => this.#edit("remove_key", {}),
      save: () => this.#save(),
    };
    for (const [id, action] of Object.entries(actions)) $(id).onclick = () => this.#overview && action().catch(complain);
    $("scrub").oninput = () => this.#refresh().catch(complain);
    $("name").oninput = () => this.#drawSpans();
    $("recordings").onchange = () => this.#choose().catch(complain);
    addEventListener("beforeunload", (event) => this.#unsaved.length && event.preventDefault());
    new ResizeObserver(() => this.#drawSpans()).observe($("spans"));
  }

  setActive(active) {
    this.#active = active;
    this.#play(false);
    if (active) this.#list().then(() => this.#refresh()).catch(complain);
  }

  async reconnected() {
    if (this.#opened) await this.#open(this.#opened);
    if (this.#active) await this.#list();
  }

  press() {
    this.#play(false);
  }

  box(box) {
    return this.#edit("set_key", { box });
  }

  key(key) {
    const button = { " ": "play", arrowleft: "back", arrowright: "forward", a: "absent", delete: "unkey", backspace: "unkey", s: "save" }[key];
    if (button) $(button).click();
    else if (key === "escape") this.#stage.cancelDrag();
    return Boolean(button);
  }

  async #list() {
    const { folder, recordings } = await this.#link.ask("list");
    const options = recordings.map((name) => element("option", { value: name }, name));
    $("recordings").replaceChildren(element("option", { value: "", disabled: true }, "Choose…"), ...options);
    $("recordings").value = this.#opened;
    setText("folder", folder);
    notice(this.#opened ? null : recordings.length ? "Choose a recording to label." : `There are no recordings in ${folder}.`);
  }

  async #choose() {
    const name = $("recordings").value;
    $("recordings").blur();
    $("recordings").value = this.#opened;
    if (this.#unsaved.length && !confirm("Leave this recording without saving its labels?")) return;
    await this.#open(name);
    $("recordings").value = name;
  }

  async #open(name) {
    if (this.#active) notice(`Opening ${name}…`);
    let overview = await this.#link.ask("open", { name }).finally(() => this.#active && notice(null));
    if (name !== this.#opened) {
      [this.#opened, this.#unsaved, $("scrub").value] = [name, [], 0];
      $("name").value = Object.keys(overview.targets)[0] ?? "target1";
    }
    for (const [cmd, fields] of this.#unsaved) overview = await this.#link.ask(cmd, fields);
    await this.#follow(overview);
  }

  async #edit(cmd, more) {
    const fields = { target: $("name").value.trim(), index: this.#shownIndex, ...more };
    const overview = await this.#link.ask(cmd, fields);
    this.#unsaved.push([cmd, fields]);
    await this.#follow(overview);
  }

  // Shows an overview, and keeps the tracker filling in until it is done.
  async #follow(overview) {
    this.#show(overview);
    await this.#refresh();
    if (this.#filling) return;
    this.#filling = true;
    try {
      while (this.#overview.filling) this.#show(await this.#link.ask("fill"));
    } finally {
      this.#filling = false;
    }
    await this.#refresh();
  }

  async #save() {
    const { path } = await this.#link.ask("save");
    this.#unsaved = [];
    this.#show(this.#overview);
    toast(`Saved ${path}`);
  }

  #show(overview) {
    this.#overview = overview;
    $("scrub").max = overview.frames - 1;
    $("names").replaceChildren(...Object.keys(overview.targets).map((value) => element("option", { value })));
    const keys = Object.values(overview.targets).flat().length;
    setText("summary", `Key frames: ${keys}${overview.filling ? ", filling in…" : ""}${this.#unsaved.length ? " (not saved)" : ""}`);
    this.#drawSpans();
  }

  // One frame is fetched at a time; a fast scrub skips to wherever the slider is by then.
  async #refresh() {
    this.#stale = true;
    if (this.#fetching || !this.#overview) return;
    this.#fetching = true;
    try {
      while (this.#stale && this.#active) {
        this.#stale = false;
        const index = Number($("scrub").value);
        const picture = await this.#link.ask("frame", { index });
        if (!this.#active) return;
        this.#shownIndex = index;
        this.#stage.show(picture);
        const absent = picture.targets.some(({ target, state }) => target === $("name").value && state === "absent");
        setText("position", `${absent ? "absent · " : ""}${((index * FRAME_MS) / 1000).toFixed(3)} s · ${index + 1} / ${this.#overview.frames}`);
      }
    } finally {
      this.#fetching = false;
    }
  }

  #step(frames) {
    $("scrub").value = Number($("scrub").value) + frames;
    return this.#refresh();
  }

  async #play(playing) {
    setPressed("play", (this.#playing = playing));
    while (this.#playing && Number($("scrub").value) < this.#overview.frames - 1) {
      await Promise.all([this.#step(1), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
    }
    setPressed("play", (this.#playing = false));
  }

  #drawSpans() {
    const { context, width, height } = freshContext($("spans"));
    const across = (index) => (index * (width - 2)) / Math.max(1, this.#overview.frames - 1);
    for (const [first, last, present] of this.#overview?.targets[$("name").value.trim()] ?? []) {
      context.fillStyle = present ? "#2f8f57" : "#8a3b3b";
      context.fillRect(across(first), 4, across(last + 1) - across(first), height - 8);
      context.fillStyle = "#5cb8ff";
      context.fillRect(across(first), 0, 2, height);
    }
  }
}
