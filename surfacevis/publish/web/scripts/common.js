// Helpers for the other scripts. page.py joins them all into one module.
const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const number = (value, digits = 0) => value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const distance = (metres) => (metres < 1000 ? `${metres} m` : `${metres / 1000} km`);
const words = (name) => name.replaceAll("_", " ").replace("/", ", ");
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An element with these properties and children. Strings become text, never markup, and empty children are skipped. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const link = (text, href) => element("a", { href, target: "_blank", rel: "noreferrer" }, text);

/** What the `packed` filter of page.py put into a script element. */
function unpack(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
