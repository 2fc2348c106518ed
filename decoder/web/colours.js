// Which colour an owner has: one that follows from its name, moved on if another has taken it, and
// kept from then on. Colours are names of variables and classes in theme.css.

export const OWNER_COLOURS = 10;

/** @type {Map<string, number>} */
const remembered = new Map();

/** FNV-1a. @param {string} text */
const hash = (text) => [...text].reduce((sum, it) => Math.imul(sum ^ it.codePointAt(0), 16777619) >>> 0, 2166136261);

/** @param {string[]} names at most OWNER_COLOURS, the largest first @returns {string[]} all different */
export function assignColours(names) {
  const taken = new Set();
  const take = (slot) => {
    while (taken.has(slot)) slot = (slot + 1) % OWNER_COLOURS;
    taken.add(slot);
    return slot;
  };
  const kept = names.map((name) => (remembered.has(name) && !taken.has(remembered.get(name)) ? take(remembered.get(name)) : null));

  return names.map((name, index) => {
    remembered.set(name, kept[index] ?? take(hash(name) % OWNER_COLOURS));
    return `owner-${remembered.get(name)}`;
  });
}

/** For the canvas. @param {string} name */
export const colourValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
