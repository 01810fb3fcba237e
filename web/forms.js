// The controls that the hub's pages and the server's share.
"use strict";

const labelled = (label, control, spec = "label") => h(spec, label, control);

// Calls `take` with the files that are chosen here, or dropped anywhere on the page.
function dropZone(text, button, attributes, take) {
  const onchange = () => {
    take([...picker.files]);
    picker.value = "";
  };
  const picker = h("input", { type: "file", hidden: "", onchange, ...attributes });
  const zone = h("div.drop", text, h("button", { onclick: () => picker.click() }, button), picker);
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.closest("section").hidden = false;
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
  return zone;
}
