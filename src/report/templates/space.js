"use strict";
const SHEET_IMAGES = 42;
const MOST_SHEETS = 100;
const byId = (id) => document.getElementById(id);
const { points, sizes, thumbnail: side, columns } = JSON.parse(byId("data").textContent);
const canvas = byId("space");
const pen = canvas.getContext("2d");
const view = { yaw: 0.6, pitch: 0.4, zoom: 1, only: null };

// The scale ignores the farthest few points, or they would shrink all the others to a dot.
const radii = points.map((point) => Math.hypot(...point.place)).sort((a, b) => a - b);
const reach = radii[Math.floor(0.97 * (radii.length - 1))] || 1;
points.forEach((point, index) => (point.index = index));

// Names go in as text nodes, never as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function thumbnail(point) {
  const node = element("span", { className: "thumbnail", title: point.path });
  node.style.backgroundPosition = `${-side * (point.index % columns)}px ${-side * Math.floor(point.index / columns)}px`;
  return node;
}

function groupsBy(key) {
  const groups = new Map();
  for (const point of points) (groups.get(point[key]) ?? groups.set(point[key], []).get(point[key])).push(point);
  return [...groups].sort((a, b) => b[1].length - a[1].length);
}

function draw() {
  const scale = (0.42 * canvas.height * view.zoom) / reach;
  for (const point of points) {
    const [x, y = 0, z = 0] = point.place;
    const back = x * Math.sin(view.yaw) + z * Math.cos(view.yaw);
    point.x = canvas.width / 2 + scale * (x * Math.cos(view.yaw) - z * Math.sin(view.yaw));
    point.y = canvas.height / 2 - scale * (y * Math.cos(view.pitch) - back * Math.sin(view.pitch));
    point.depth = y * Math.sin(view.pitch) + back * Math.cos(view.pitch);
  }
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const point of [...points].sort((a, b) => b.depth - a.depth)) {
    pen.globalAlpha = view.only === null || point[byId("colouring").value] === view.only ? 0.85 : 0.06;
    pen.fillStyle = point.colour;
    pen.beginPath();
    pen.arc(point.x, point.y, Math.max(1.2, Math.min(4, 2.6 - point.depth / reach)), 0, 2 * Math.PI);
    pen.fill();
  }
}

function colour() {
  const key = byId("colouring").value;
  view.only = null;
  const entries = groupsBy(key).map(([name, members], rank) => {
    const hue = `hsl(${(210 + 137.5 * rank) % 360} 70% ${[42, 58, 30][rank % 3]}%)`;
    members.forEach((point) => (point.colour = hue));
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = hue;
    const label = key === "cluster" ? `cluster ${name}` : name || "(no folder)";
    const button = element("button", {}, swatch, `${label}: ${members.length}`);
    button.onclick = () => {
      view.only = view.only === name ? null : name;
      entries.forEach((entry) => entry.setAttribute("aria-pressed", entry === button && view.only !== null));
      draw();
    };
    return button;
  });
  byId("legend").replaceChildren(...entries);
  draw();
}

function turn(right, down) {
  view.yaw += right;
  view.pitch += down;
  draw();
}

canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) => {
  if (event.buttons) return turn(event.movementX / 150, event.movementY / 150);
  const ratio = canvas.width / canvas.clientWidth;
  const gap = (point) => Math.hypot(point.x - ratio * event.offsetX, point.y - ratio * event.offsetY);
  const nearest = points.reduce((best, point) => (gap(point) < gap(best) ? point : best));
  if (gap(nearest) < 12) byId("hover").replaceChildren(thumbnail(nearest), element("div", {}, `${nearest.path}, cluster ${nearest.cluster}`));
};
canvas.onwheel = (event) => {
  event.preventDefault();
  view.zoom *= Math.exp(-event.deltaY / 800);
  draw();
};
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
  if (!step) return;
  event.preventDefault();
  turn(...step);
};
byId("colouring").onchange = colour;
colour();

for (const [cluster, members] of groupsBy("cluster").slice(0, MOST_SHEETS)) {
  const every = Math.ceil(members.length / SHEET_IMAGES);
  const sample = members.filter((_, index) => index % every === 0).map(thumbnail);
  byId("sheets").append(element("h2", {}, `Cluster ${cluster}: ${sizes[cluster]} images`), element("div", {}, ...sample));
}
