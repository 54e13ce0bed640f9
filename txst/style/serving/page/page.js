// Users' text and styles' names are only ever set as text, never as HTML.
import {Unauthorized, json, request} from "./api.js";
import {drawnMasks, fitMasksTo, forgetMasks, offerMasksFor, whenMasksChange} from "./masks.js";

const $ = id => document.getElementById(id);
const REFRESH_MILLISECONDS = 5000;
const blend = [];  // each is {text} or {file}, with a weight
let photo = null, seed = 0, server = null, painting = null;

function element(tag, fields, ...children) {
  const made = Object.assign(document.createElement(tag), fields);
  made.append(...children);
  return made;
}

function show(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
  image.hidden = false;
}

function fail(error) {
  if (error.name == "AbortError") return;
  $("login").hidden = !(error instanceof Unauthorized);
  $("error").textContent = error.message.replace(/^image:/, `${photo?.name}:`).replace(/^style_image /, "");
}

// The picture.

function usePhoto(file) {
  if (!file) return;
  if (file.type.startsWith("video/"))  // said before a long upload
    return fail(new Error(`${file.name} is a video. Paint it with: txst stylize clip.mp4 -o painted.mp4 --style STYLE`));
  photo = file;
  forgetMasks();
  $("empty").hidden = true;
  $("results").hidden = $("change").hidden = false;
  for (const image of document.querySelectorAll(".before")) {
    image.onerror = () => {  // the server reads formats that a browser does not, so it has the last word
      image.hidden = true;
      if (!blend.length) $("status").textContent = `This browser cannot show ${file.name}. If it is a picture, choose a style to paint it.`;
    };
    show(image, file);
  }
  clearResults();
  paint();
}

function clearResults() {
  for (const part of document.querySelectorAll(".after, figcaption a, .rating, #wipe-row, #again")) part.hidden = true;
  for (const caption of document.querySelectorAll("figcaption span")) caption.textContent = "";
}

async function formFor(role) {
  const form = new FormData(), masks = await drawnMasks();
  const fields = {image: photo, strength: $("strength").value, keep_colours: $("colours").value, spare_faces: $("faces").checked, seed, role};
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  for (const [text, mask] of [...masks].filter(([text]) => text)) {
    form.append("region", mask);
    form.append("region_style", text);
  }
  const rest = blend.filter(part => !masks.has(part.text));
  if (rest.length && masks.has("")) form.append("mask", masks.get(""));
  for (const {text, file, weight} of rest) {
    form.append(file ? "style_image" : "style", file ?? text);
    form.append(file ? "style_image_weight" : "style_weight", weight);
  }
  return form;
}

async function paintWith(role, signal) {
  const reply = await request("v1/stylize", {method: "POST", body: await formFor(role), signal});
  const blob = await reply.blob(), version = reply.headers.get("X-Txst-Version");
  const [after, caption, link] = [".after", "span", "a"].map(selector => $(role).querySelector(selector));
  show(after, blob);
  caption.textContent = `${role == "champion" ? "In service" : "Challenger"}: version ${version}`;
  const name = `${photo.name.replace(/\.\w+$/, "")}-v${version}.${blob.type.replace("image/", "").replace("jpeg", "jpg")}`;
  Object.assign(link, {href: after.src, download: name, hidden: false});
  offerRating($(role).querySelector(".rating"), reply.headers.get("X-Request-ID"));
  $("wipe-row").hidden = $("again").hidden = false;
  $("wipe").value = 0;
  $("wipe").oninput();
  return JSON.parse(reply.headers.get("X-Txst-Remarks") ?? "[]");
}

function offerRating(group, id) {
  const mark = rating => {
    for (const button of group.children) Object.assign(button, {disabled: Boolean(rating), ariaPressed: button.value == rating});
  };
  for (const button of group.children) button.onclick = () => {
    mark(button.value);
    request("v1/feedback", {method: "POST", body: JSON.stringify({id, rating: button.value})}).catch(error => {
      if (group.dataset.id == id) mark(null);  // unless a newer picture has taken its place
      fail(error);
    });
  };
  mark(null);
  group.dataset.id = id;
  group.hidden = false;
}

async function paint() {
  painting?.abort();  // which also stops the server's work on it
  const mine = painting = new AbortController(), roles = $("rival").checked ? ["champion", "challenger"] : ["champion"];
  $("error").textContent = "";
  $("progress").hidden = true;
  if (!photo || !blend.length) {
    clearResults();
    $("status").textContent = photo ? "Now type a style, or pick one." : blend.length ? "Now choose a photo." : "";
    return;
  }
  const files = [photo, ...blend.flatMap(part => part.file ?? [])], bytes = files.reduce((sum, file) => sum + file.size, 0);
  if (server && bytes > server.limits.max_bytes) {
    clearResults();
    $("status").textContent = "";
    const largest = files.reduce((one, other) => other.size > one.size ? other : one);
    return fail(new Error(`With ${largest.name}, the files are over the limit of ${server.limits.max_bytes / 1e6} MB.`));
  }
  $("progress").hidden = false;
  $("status").textContent = "Painting…";
  const outcomes = await Promise.allSettled(roles.map(role => paintWith(role, mine.signal)));
  if (mine.signal.aborted) return;
  $("progress").hidden = true;
  $("status").textContent = [...new Set(outcomes.flatMap(outcome => outcome.value ?? []))].join("\n");
  outcomes.forEach(({reason}, place) => {
    if (!reason) return;
    for (const stale of $(roles[place]).querySelectorAll(".after, a, .rating")) stale.hidden = true;
    fail(reason);
  });
}

// The blend.

function changeBlend(change) {
  change();
  $("blend").replaceChildren(...blend.map(blendRow));
  showShares();
  markStyles();
  offerMasksFor(blend.flatMap(part => part.text ?? []));
  paint();
}

function blendRow(part) {
  const name = part.text ?? part.file.name;
  const slider = element("input", {type: "range", min: 1, max: 10, value: part.weight, ariaLabel: `Weight of ${name}`});
  slider.disabled = blend.length == 1;
  slider.oninput = () => { part.weight = +slider.value; showShares() };
  slider.onchange = paint;
  const remove = element("button", {type: "button", ariaLabel: `Remove ${name}`}, "×");
  remove.onclick = () => { changeBlend(() => blend.splice(blend.indexOf(part), 1)); $("add-painting").focus() };
  return element("li", {}, element("span", {}, name), slider, element("output"), remove);
}

function showShares() {
  const total = blend.reduce((sum, part) => sum + part.weight, 0);
  $("blend").querySelectorAll("output").forEach((share, place) => share.value = `${Math.round(100 * blend[place].weight / total)}%`);
}

function addPaintings(files) {
  changeBlend(() => blend.push(...[...files].map(file => ({file, weight: 5}))));
}

function toggle(text) {
  const place = blend.findIndex(part => part.text == text);
  changeBlend(() => place < 0 ? blend.push({text, weight: 5}) : blend.splice(place, 1));
}

// The trained styles. A thumbnail is painted when it comes into view, one at a time.

let thumbnails = Promise.resolve();
const inView = new IntersectionObserver(entries => {
  for (const {target} of entries.filter(entry => entry.isIntersecting)) {
    inView.unobserve(target);
    thumbnails = thumbnails.then(async () => {
      const reply = target.isConnected && await request(`v1/styles/thumbnail?${new URLSearchParams({name: target.value})}`);
      if (reply) show(target.firstChild, await reply.blob());
    }).catch(() => {});  // the name alone will do
  }
});

function markStyles() {
  const wanted = $("search").value.toLowerCase();
  for (const button of $("styles").children) {
    button.ariaPressed = blend.some(part => part.text == button.value);
    button.hidden = !button.value.toLowerCase().includes(wanted);
  }
}

async function loadStyles() {
  const {styles, free_text} = await json("v1/styles");
  $("prompt").placeholder = free_text ? "Any style, such as a charcoal sketch" : "The name of a trained style";
  $("search").hidden = styles.length <= 12;
  inView.disconnect();
  $("styles").replaceChildren(...styles.map(({name}) => {
    const button = element("button", {type: "button", value: name, onclick: () => toggle(name)}, element("img", {alt: ""}), name);
    inView.observe(button);
    return button;
  }));
  markStyles();
}

// The versions.

function showChallenger() {
  const rival = server.challenger, verdict = rival?.verdict;
  $("rival-row").hidden = !rival;
  $("rival-row").lastElementChild.textContent = `Compare with the challenger, version ${rival?.version}`;
  $("rival").checked &&= Boolean(rival);
  $("challenger").hidden = $("verdict").hidden = !$("rival").checked;
  $("verdict").replaceChildren(
    element("b", {}, `The gate's verdict on version ${rival?.version}: ${verdict?.outcome ?? "none yet"}`),
    ...(verdict?.reasons ?? []).map(reason => element("p", {}, reason)));
}

async function refresh() {
  const now = await json("v1/versions"), before = server;
  if (JSON.stringify(now) == JSON.stringify(before)) return;
  if (!before || now.champion.version != before.champion.version || JSON.stringify(now.canary) != JSON.stringify(before.canary)) await loadStyles();
  server = now;
  $("login").hidden = true;
  const {version, withdrawn} = now.champion;
  $("serving").textContent = (version ? `Version ${version} is ` : "") + (withdrawn ? `withdrawn: ${withdrawn}` : version ? "in service" : "");
  $("recorded").hidden = !now.record;
  $("recorded").textContent = `Prompts and ratings are kept for ${now.record?.keep_days} days. Photos are not kept.`;
  showChallenger();
}

$("choose").onclick = $("change").onclick = () => $("photo").click();
$("add-painting").onclick = () => $("painting").click();
$("photo").onchange = ({target}) => { usePhoto(target.files[0]); target.value = ""; $("change").focus() };
$("painting").onchange = ({target}) => { addPaintings(target.files); target.value = "" };
$("sample").onclick = () => request("page/sample.jpg").then(reply => reply.blob())
  .then(blob => { usePhoto(new File([blob], "sample.jpg", {type: blob.type})); $("change").focus() }, fail);
$("prompt-form").onsubmit = event => {
  event.preventDefault();
  const text = $("prompt").value.trim();
  $("prompt").value = "";
  text && !blend.some(part => part.text == text) ? toggle(text) : paint();
};
$("strength").onchange = $("colours").onchange = $("faces").onchange = paint;
whenMasksChange(paint);
offerMasksFor([]);
for (const image of $("champion").querySelectorAll("img")) image.onload = () => fitMasksTo(image);
$("again").onclick = () => { seed++; paint() };
$("rival").onchange = () => { showChallenger(); paint() };
$("search").oninput = markStyles;
$("wipe").oninput = () => $("results").style.setProperty("--wipe", `${$("wipe").value}%`);
$("login").onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh().then(paint, fail);
};
window.ondragover = event => { event.preventDefault(); document.body.classList.add("dragging") };
window.ondragleave = () => document.body.classList.remove("dragging");
window.ondrop = event => {
  event.preventDefault();
  window.ondragleave();
  event.target == $("add-painting") ? addPaintings(event.dataTransfer.files) : usePhoto(event.dataTransfer.files[0]);
};
document.onpaste = event => usePhoto(event.clipboardData.files[0]);

refresh().catch(fail);
setInterval(() => refresh().catch(() => {}), REFRESH_MILLISECONDS);  // a request of the user's own reports any fault
