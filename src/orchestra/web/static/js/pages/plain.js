import { refreshMain } from "../dom.js";
import { startShell } from "../shell.js";

startShell({ onFrame: ({ erased }) => erased && refreshMain() });
