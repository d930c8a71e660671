// Fit each displayed equation to its container. An equation that fits is left as KaTeX drew it.
// Otherwise its number moves below it, then it is broken into lines, and only then does it scroll.

// Break priorities, best first. Each enclosing pair of delimiters adds DEPTH_PENALTY.
const PRIORITY = { quad: 0, relation: 1, comma: 2, sum: 3, firstRelation: 4, factor: 5 };
const DEPTH_PENALTY = 10;
// A left-hand side of one term and at most this many characters stays on the line of the next term.
const MAX_SHORT_LENGTH = 12;

const hasClass = (node, ...names) => names.some((name) => node?.classList.contains(name));
const isQuad = (node) => hasClass(node, "mspace") && parseFloat(node.style.marginRight) >= 1;

/** Replace an `aligned` environment, which KaTeX draws as one box, by a sequence of rows. */
function removeAlignment(tex) {
  const outerEnvironment = /^\s*\\begin\{aligned\}(.*)\\end\{aligned\}(.{0,3})$/s;
  const match = tex.trim().match(outerEnvironment);
  if (!match) return tex;
  // In a row, the first & is an alignment point, the second separates columns, and so on.
  let ampersandCount = 0;
  const tokens = /\\begin\{(\w+)\}.*?\\end\{\1\}|\\substack\{.*?\}|\\\\|\\.|&/gs;
  const rows = match[1].replace(tokens, (token) => {
    if (token === "\\\\") ampersandCount = 0;
    if (token !== "&") return token;
    return ampersandCount++ % 2 ? "\\qquad " : "{}"; // {} keeps a leading + binary
  });
  return rows + match[2];
}

/** Return the priority of a line break between `previous` and `node`, or Infinity if forbidden. */
function getBreakPriority(previous, node, followsQuad) {
  if (followsQuad) return PRIORITY.quad;
  if (hasClass(previous, "mopen", "mrel", "mbin")) return Infinity;
  if (hasClass(node, "mrel")) return PRIORITY.relation;
  if (hasClass(previous, "mpunct")) return PRIORITY.comma;
  if (previous.textContent === "∇") return Infinity; // a divergence is not a product
  if (hasClass(node, "mbin")) return /[+−±∓]/.test(node.textContent) ? PRIORITY.sum : PRIORITY.factor;
  const endsFactor = hasClass(previous, "mclose", "minner");
  const startsFactor = !hasClass(node, "mclose", "mpunct") && !/^[.|∣]$/.test(node.textContent);
  return endsFactor && startsFactor ? PRIORITY.factor : Infinity;
}

/** Split one row of KaTeX's `.base` boxes at every permitted break: [{ penalty, box }]. */
function splitIntoSegments(bases) {
  const segments = [];
  let previous, followsQuad, depth = 0, leftLength = 0;
  for (const base of bases) {
    const [strut, ...nodes] = base.children;
    for (const node of nodes) {
      if (isQuad(node) && depth === 0) {
        followsQuad = true;
        continue;
      }
      if (!hasClass(node, "mspace")) {
        let priority = previous ? getBreakPriority(previous, node, followsQuad) : PRIORITY.quad;
        if (priority === PRIORITY.quad) leftLength = 0;
        if (depth === 0 && (priority === PRIORITY.relation || priority === PRIORITY.sum)) {
          const isShort = priority === PRIORITY.relation && leftLength <= MAX_SHORT_LENGTH;
          if (isShort) priority = PRIORITY.firstRelation;
          leftLength = Infinity;
        }
        if (priority < Infinity) {
          segments.push({ penalty: priority + DEPTH_PENALTY * depth, box: base.cloneNode() });
        }
        leftLength += node.textContent.replaceAll("\u200b", "").length;
        depth = Math.max(0, depth + hasClass(node, "mopen") - hasClass(node, "mclose"));
        [previous, followsQuad] = [node, false];
      }
      segments.at(-1)?.box.append(strut.cloneNode(), node); // the strut sets the line's height
    }
  }
  return segments;
}

/** Nest `segments` in wrapping flex boxes, so that the browser takes the best breaks first. */
function nestSegments(segments) {
  if (segments.length === 1) return segments[0].box;
  const minPenalty = Math.min(...segments.slice(1).map(({ penalty }) => penalty));
  const group = document.createElement("span");
  group.className = minPenalty === PRIORITY.quad ? "math-group math-statements" : "math-group";
  let start = 0;
  for (let end = 1; end <= segments.length; end++) {
    if (end < segments.length && segments[end].penalty > minPenalty) continue;
    group.append(nestSegments(segments.slice(start, end)));
    start = end;
  }
  return group;
}

/** Return a second rendering of `equation`, which the browser can break into lines. */
function renderWrapped(equation) {
  const tex = removeAlignment(equation.querySelector("annotation").textContent);
  const rendered = document.createElement("span");
  katex.render(tex, rendered, { displayMode: true, output: "html", strict: false });
  const rows = [[]];
  for (const node of rendered.querySelector(".katex-html").children) {
    if (hasClass(node, "newline")) rows.push([]);
    else rows.at(-1).push(node);
  }
  const wrapped = document.createElement("span");
  wrapped.className = "math-wrapped";
  wrapped.ariaHidden = "true"; // screen readers use the MathML of the first rendering
  wrapped.append(...rows.map(splitIntoSegments).filter((row) => row.length).map(nestSegments));
  return wrapped;
}

function measureEquation(equation) {
  const bases = [...equation.querySelectorAll(".katex-html > .base")];
  const width = bases.reduce((sum, base) => sum + base.getBoundingClientRect().width, 0);
  const display = equation.querySelector(".katex-display");
  const padding = 2 * parseFloat(getComputedStyle(display).paddingLeft);
  const gap = parseFloat(getComputedStyle(equation).columnGap);
  const number = equation.querySelector(".eqno");
  const spareWidth = equation.clientWidth - padding - width;
  return { equation, display, spareWidth, numberWidth: number ? number.offsetWidth + gap : 0 };
}

function fitEquations() {
  // All measurements precede all changes, so that the page is laid out twice in total.
  const measurements = [...document.querySelectorAll("div.math:has(.katex-display)")]
    .filter((equation) => equation.checkVisibility())
    .map(measureEquation);
  for (const { equation, spareWidth, numberWidth } of measurements) {
    if (spareWidth < 0 && !equation.querySelector(".math-wrapped")) {
      equation.querySelector(".katex").append(renderWrapped(equation));
    }
    equation.classList.toggle("number-below", spareWidth < numberWidth);
    equation.classList.toggle("wrapped", spareWidth < 0);
  }
  const overflows = measurements.map(({ display }) => display.scrollWidth > display.clientWidth);
  measurements.forEach(({ equation, display }, index) => {
    equation.classList.toggle("scrollable", overflows[index]);
    if (overflows[index]) display.tabIndex = 0;
    else display.removeAttribute("tabindex");
  });
}

// KaTeX's listener for this event was registered first, so the equations are already rendered.
document.addEventListener("DOMContentLoaded", () => {
  const article = document.querySelector(".bd-article");
  if (!article?.querySelector("div.math")) return;
  fitEquations();
  document.fonts.addEventListener("loadingdone", fitEquations);
  // The article is also resized when a solution opens. Resizing it inside the callback is an error.
  new ResizeObserver(() => requestAnimationFrame(fitEquations)).observe(article);
});
