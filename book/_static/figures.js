// Open a figure in a scrollable dialog, no smaller than the size at which it was drawn. Without
// this script, or with a modifier key, its link opens the image file (see bookbuild/responsive.py).

function openFigure({ src, alt, attributes }) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "figure-viewer" });
  dialog.ariaLabel = "Figure at full size";
  const button = Object.assign(document.createElement("button"), { textContent: "Close" });
  const image = Object.assign(new Image(), { src, alt });
  if (attributes.width) image.style.minWidth = `${attributes.width.value}px`;
  dialog.append(button, image);
  dialog.addEventListener("click", () => dialog.close());
  // Sphinx's search highlighting cancels the default action of Escape when it reaches the document.
  dialog.addEventListener("keydown", (event) => event.stopPropagation());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
}

for (const link of document.querySelectorAll("a.figure-link")) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openFigure(link.querySelector("img"));
  });
}
