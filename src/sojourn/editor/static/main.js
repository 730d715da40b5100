import { keepAnswering } from "./core/answering.js";
import { keepChecking } from "./core/checking.js";
import { keepDrafts } from "./core/drafts.js";
import { begin } from "./core/files.js";
import { keepArranging } from "./core/positions.js";
import { onChange } from "./core/state.js";
import { h, render } from "./vendor/preact.js";
import { App } from "./views/app.js";
import { listenForKeys } from "./views/keys.js";

keepDrafts();
keepChecking();
keepArranging();
keepAnswering();
listenForKeys();
onChange(() => render(h(App, {}), document.body));
begin();
