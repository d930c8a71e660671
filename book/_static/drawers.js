// On a narrow screen the theme shows each sidebar in a modal dialog. A link to a section of the
// current page does not reload it, so the dialog would stay open over the section.

for (const drawer of document.querySelectorAll('dialog[id$="-sidebar-modal"]')) {
  drawer.addEventListener("click", ({ target }) => {
    if (target.closest("a[href]")) drawer.close();
  });
}
