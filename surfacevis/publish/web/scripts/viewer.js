// Enlarges a photo. The arrow keys and buttons go through the others in its group.
function offerEnlarging() {
  const dialog = find("#viewer");
  let buttons, current;
  const show = (index) => {
    current = (index + buttons.length) % buttons.length;
    const { src, alt } = find("img", buttons[current]);
    const caption = find("figcaption", buttons[current].closest("figure")).cloneNode(true);
    for (const control of findAll("label", caption)) control.remove();
    find("figure", dialog).replaceChildren(element("img", { src, alt }), caption);
    find(".position", dialog).textContent = `${alt} (${current + 1} of ${buttons.length})`;
  };
  document.addEventListener("click", ({ target }) => {
    const button = target.closest(".enlarge");
    if (!button) return;
    buttons = findAll(".enlarge", button.closest("[data-photo-group]"));
    show(buttons.indexOf(button));
    dialog.showModal();
  });
  find(".previous", dialog).onclick = () => show(current - 1);
  find(".next", dialog).onclick = () => show(current + 1);
  dialog.onclick = ({ target }) => {
    if (target === dialog || target.matches(".close")) dialog.close();
  };
  dialog.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) show(current + step);
  };
}

/** Linked photos are missing when a page has been moved away from its workspace. */
function explainMissingPhotos() {
  const explain = (image) => {
    const text = "The photo is not where this page expects it. Keep the page in its workspace, or send a copy made with --share.";
    image.closest(".enlarge")?.replaceWith(element("p", { className: "no-photo" }, text));
  };
  document.addEventListener("error", ({ target }) => explain(target), true);
  for (const image of findAll(".enlarge img")) if (image.complete && !image.naturalWidth) explain(image);
}

offerEnlarging();
explainMissingPhotos();
