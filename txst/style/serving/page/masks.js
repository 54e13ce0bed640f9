// Masks that are drawn over the picture: one for the blend, under the key "", and one for any style that has a region.

const $ = id => document.getElementById(id);
const LONG_SIDE = 1024;  // the server scales a mask to the photo
const STEPS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
const sheet = $("sheet"), masks = new Map();
let brush = {x: 0, y: 0, down: false}, changed = () => {};

const width = () => $("nib").value / 100 * Math.min(sheet.width, sheet.height);

// A new photo starts with no masks. Its shape comes from whichever image of it the browser can show.
export function forgetMasks() {
  masks.clear();
  $("masking").checked = false;
  $("masking").disabled = sheet.hidden = $("mask-tools").hidden = true;
}

export function fitMasksTo(image) {
  if (!$("masking").disabled) return;
  const scale = LONG_SIDE / Math.max(image.naturalWidth, image.naturalHeight);
  [sheet.width, sheet.height] = [image.naturalWidth, image.naturalHeight].map(side => Math.ceil(side * scale));
  brush = {x: sheet.width / 2, y: sheet.height / 2, down: false};
  $("masking").disabled = false;
}

export function offerMasksFor(texts) {
  const chosen = $("target").value, keys = ["", ...texts];
  for (const key of masks.keys()) if (!keys.includes(key)) masks.delete(key);
  $("target").replaceChildren(...keys.map(key => new Option(key ? `${key} alone` : "the blend", key, false, key == chosen)));
  redraw();
}

// A PNG for each mask that has something drawn on it.
export async function drawnMasks() {
  const isDrawn = mask => mask.getImageData(0, 0, sheet.width, sheet.height).data.some(Boolean);
  const drawn = $("masking").checked ? [...masks].filter(([, mask]) => isDrawn(mask)) : [];
  return new Map(await Promise.all(drawn.map(async ([key, mask]) => [key, await mask.canvas.convertToBlob()])));
}

export function whenMasksChange(listener) {
  changed = listener;
}

function moveTo(x, y) {
  if (brush.down) {
    const key = $("target").value;
    if (!masks.has(key)) masks.set(key, new OffscreenCanvas(sheet.width, sheet.height).getContext("2d", {willReadFrequently: true}));
    const globalCompositeOperation = $("eraser").checked ? "destination-out" : "source-over";
    const mask = Object.assign(masks.get(key), {strokeStyle: "white", lineCap: "round", lineWidth: width(), globalCompositeOperation});
    mask.stroke(new Path2D(`M ${brush.x} ${brush.y} L ${x + 0.01} ${y}`));  // a line of no length would leave no dot
  }
  Object.assign(brush, {x, y});
  redraw();
}

function press(down) {
  if (down == brush.down) return;
  brush.down = down;
  moveTo(brush.x, brush.y);
  if (!down) changed();
}

// The mask veils the picture only while it is being drawn, so that the result can be seen.
function redraw() {
  const view = sheet.getContext("2d"), mask = masks.get($("target").value);
  view.reset();
  view.globalAlpha = 0.5;
  if (mask && brush.down) view.drawImage(mask.canvas, 0, 0);
  view.globalAlpha = 1;
  if (!sheet.matches(":hover, :focus-visible")) return;
  view.arc(brush.x, brush.y, width() / 2, 0, 2 * Math.PI);
  for (const [strokeStyle, lineWidth] of [["black", 5], ["white", 2]]) Object.assign(view, {strokeStyle, lineWidth}).stroke();
}

// Like the picture, the sheet is centred in its box and keeps its shape.
function follow({clientX, clientY}) {
  const box = sheet.getBoundingClientRect(), scale = Math.max(sheet.width / box.width, sheet.height / box.height);
  moveTo((clientX - box.x - box.width / 2) * scale + sheet.width / 2, (clientY - box.y - box.height / 2) * scale + sheet.height / 2);
}

sheet.onpointerdown = event => { sheet.setPointerCapture(event.pointerId); follow(event); press(true) };
sheet.onpointermove = follow;
sheet.onpointerup = sheet.onpointercancel = () => press(false);
sheet.onblur = () => { press(false); redraw() };
sheet.onfocus = sheet.onpointerleave = redraw;
sheet.onkeydown = event => {
  const step = STEPS[event.key], within = (place, side) => Math.min(side, Math.max(0, place));
  if (step) moveTo(within(brush.x + step[0] * width() / 2, sheet.width), within(brush.y + step[1] * width() / 2, sheet.height));
  else if (event.key != " ") return;
  else if (!event.repeat) press(!brush.down);
  event.preventDefault();
};
$("masking").onchange = ({target: {checked}}) => {
  sheet.hidden = $("mask-tools").hidden = !checked;
  if (checked) sheet.focus();
  if (masks.size) changed();
};
$("clear").onclick = () => { masks.delete($("target").value); changed() };
