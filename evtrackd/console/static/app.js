import { Editor } from "./editor.js";
import { Link } from "./link.js";
import { Live } from "./live.js";
import { $, complain, setPressed } from "./page.js";
import { Stage } from "./stage.js";

const link = new Link();
export const stage = new Stage($("picture"));
const modes = { live: new Live(link, stage), label: new Editor(link, stage) };
const current = () => modes[document.body.dataset.mode];

function choose(chosen) {
  document.body.dataset.mode = chosen;
  stage.show(null);
  for (const [name, mode] of Object.entries(modes)) {
    setPressed(`mode-${name}`, name === chosen);
    mode.setActive(name === chosen);
  }
}

for (const name of Object.keys(modes)) $(`mode-${name}`).onclick = () => choose(name);
stage.onPress = () => {
  document.activeElement.blur();
  current().press();
};
stage.onBox = (box) => current().box(box).catch(complain);
link.onPicture = (picture) => modes.live.showPicture(picture);
link.onStatus = (status, error) => modes.live.showStatus(status, error && `The daemon is not answering.\n${error}`);
link.onClose = () => modes.live.showStatus(null, "The console's server is unreachable.\nTrying again…");
link.onOpen = () => {
  modes.live.reconnected();
  modes.label.reconnected().catch(complain);
};
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type=range])")) return;
  if (event.repeat && !event.key.startsWith("Arrow")) return;
  if (!current().key(event.key.toLowerCase())) return;
  event.preventDefault();
  if (event.target.matches("button")) event.target.blur(); // or Space would press that button too
});

link.connect();
choose("live");
