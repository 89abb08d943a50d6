import { startDirectButtons } from "../shared/direct.js";
import { startShell } from "../shared/navigation.js";

startDirectButtons((textContent) => {
  Object.assign(document.querySelector(".alert"), { textContent, hidden: false }).scrollIntoView({ block: "nearest" });
});
startShell();
