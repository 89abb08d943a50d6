// The files of the message that is being written. Each is uploaded as soon as it is dropped, pasted or picked.

import { api, upload } from "../shared/api.js";
import { fromTemplate } from "../shared/dom.js";
import { notify } from "../channel/notices.js";

const tray = document.getElementById("uploads");

export class Uploads {
  // Each file by its element. The value is null while the file is uploading.
  #files = new Map();
  #form;
  #path;
  #shelf;

  constructor(form, channel, shelf) {
    this.#form = form;
    this.#path = `channels/${channel}/attachments`;
    this.#shelf = shelf;
    this.restore(shelf.read() ?? []);
    const { picker, attach } = form.elements;
    const add = (files) => [...files].forEach((file) => this.#upload(file));
    attach.addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => (add(picker.files), (picker.value = "")));
    form.addEventListener("input", () => tray.classList.remove("awaited"));
    form.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Spreadsheets put a picture of the cells beside their text.
      if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
      event.preventDefault();
      add(files);
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        form.classList.toggle("dropping", type === "dragover");
        if (type === "drop") add(event.dataTransfer.files);
      });
    }
  }

  get files() {
    return [...this.#files.values()].filter(Boolean);
  }

  get isUploading() {
    return this.files.length < this.#files.size;
  }

  /**
   * Whether sending must wait for uploads. The message is then sent when they finish, unless one fails or the text
   * changes.
   */
  holdsBack() {
    return tray.classList.toggle("awaited", this.isUploading);
  }

  take() {
    const { files } = this;
    for (const element of this.#files.keys()) this.#remove(element);
    return files;
  }

  restore(files = []) {
    for (const file of files) this.#done(this.#show(file.name), file);
  }

  async #upload(file) {
    const refuse = (why) => notify(`${file.name} was not attached. ${why}`);
    const { bytes, most } = tray.dataset;
    if (file.size > bytes) return refuse(`A file holds at most ${bytes / 2 ** 20} MiB.`);
    if (this.#files.size >= most) return refuse(`A message holds at most ${most} files.`);
    const element = this.#show(file.name);
    const [sending, answer] = upload(`${this.#path}?${new URLSearchParams({ name: file.name })}`);
    sending.upload.onprogress = ({ loaded, total }) => (element.querySelector("progress").value = loaded / total);
    element.querySelector("button").addEventListener("click", () => sending.abort());
    this.#form.elements.text.focus();
    sending.send(file);
    try {
      this.#done(element, await answer);
      if (tray.matches(".awaited")) this.#form.requestSubmit();
    } catch (problem) {
      if (this.#remove(element)) refuse(problem.message);
    }
  }

  #show(name) {
    const element = fromTemplate("upload");
    const button = element.querySelector("button");
    element.querySelector("bdi").textContent = name;
    button.ariaLabel = `Remove ${name}`;
    button.addEventListener("click", () => {
      const file = this.#files.get(element);
      // If this request fails, the server deletes the unsent upload later.
      if (file) api("DELETE", `${this.#path}/${file.id}`).catch(() => {});
      this.#remove(element);
      this.#form.elements.text.focus();
    });
    tray.append(element);
    this.#files.set(element, null);
    return element;
  }

  #done(element, file) {
    element.querySelector("progress").hidden = true;
    element.querySelector("bdi").textContent = file.name;
    if (/^image\/(png|jpeg|gif|webp|heic)/.test(file.media_type)) element.firstElementChild.src = `/api/v1/${this.#path}/${file.id}?preview=1`;
    this.#files.set(element, file);
    this.#shelf.write(this.files);
  }

  #remove(element) {
    const wasThere = this.#files.delete(element);
    element.remove();
    tray.classList.remove("awaited");
    this.#shelf.write(this.files);
    return wasThere;
  }
}
