import { refreshMain } from "../shared/dom.js";
import { startShell } from "../shared/navigation.js";

startShell({ onFrame: ({ channels }) => channels && refreshMain(), survivesReload: true });
