// The network's picture. Runs hold no coordinates, so sensors are placed by their links.

/** Positions whose distances follow those along the links (stress layout by stochastic descent; Zheng et al., 2019). */
function layout(count, links) {
  const [PAIRS, SWEEPS] = [100_000, 30];
  const neighbours = range(count).map(() => []);
  for (const [from, to] of links) {
    neighbours[from].push(to);
    neighbours[to].push(from);
  }
  const hopsFrom = (start) => {
    const hops = new Map([[start, 0]]);
    for (const [node, hop] of hops) for (const next of neighbours[node]) if (!hops.has(next)) hops.set(next, hop + 1);
    return hops;
  };
  // A large network measures from a few of its sensors only.
  const pivotCount = Math.min(count, Math.max(8, Math.floor(PAIRS / count)));
  const pivots = range(pivotCount).map((index) => Math.floor((index * count) / pivotCount));
  const reached = pivots.map(hopsFrom), furthest = extent(reached.flatMap((hops) => [...hops.values()]))[1];
  const apart = Math.max(furthest / 2, Math.sqrt(count) / 2, 2);
  const terms = pivots.flatMap((pivot, index) => range(count).map((node) => [pivot, node, reached[index].get(node) ?? apart]));
  const springs = terms.filter(([from, to]) => from !== to).concat(links.map(([from, to]) => [from, to, 1]));

  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const places = range(count).map(() => [random(), random()]), firstPull = Math.max(furthest, apart) ** 2;
  for (const sweep of range(SWEEPS)) {
    const pull = firstPull * (0.1 / firstPull) ** (sweep / (SWEEPS - 1));
    for (let turn = 0; turn < springs.length; turn++) {
      const [from, to, length] = springs[Math.floor(random() * springs.length)], a = places[from], b = places[to];
      const dx = a[0] - b[0], dy = a[1] - b[1], gap = Math.hypot(dx, dy) || 1;
      const share = (Math.min(1, pull / length ** 2) * (gap - length)) / (2 * gap);
      [a[0], a[1], b[0], b[1]] = [a[0] - share * dx, a[1] - share * dy, b[0] + share * dx, b[1] + share * dy];
    }
  }
  return levelled(places);
}

/** Turns positions so that they are widest from left to right. */
function levelled(places) {
  const sum = (term) => places.reduce((total, place) => total + term(place), 0);
  const [cx, cy] = [0, 1].map((axis) => sum((place) => place[axis]) / places.length);
  const angle = Math.atan2(2 * sum(([x, y]) => (x - cx) * (y - cy)), sum(([x, y]) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  return places.map(([x, y]) => [x * Math.cos(angle) + y * Math.sin(angle), y * Math.cos(angle) - x * Math.sin(angle)]);
}

/** Draws sensors in the shade of their errors, and returns their circles. */
function drawNetwork(host, ids, links, errors, pick) {
  const [width, height, margin] = [540, 262, 12], places = layout(ids.length, links), [least, most] = extent(errors);
  const [across, down] = [width, height].map((size, axis) => {
    const [low, high] = extent(places.map((place) => place[axis]));
    return (node) => (margin + (size - 2 * margin) * (high > low ? (places[node][axis] - low) / (high - low) : 0.5)).toFixed(1);
  });
  const radius = Math.max(1.5, Math.min(8, 55 / Math.sqrt(ids.length)));
  const circles = ids.map((id, node) => {
    const fill = errors[node] == null ? "transparent" : shade((errors[node] - least) / (most - least || 1));
    const title = svg("title", {}, `${id}: MAE ${figure(errors[node])}`);
    const circle = svg("circle", { class: "node picks", cx: across(node), cy: down(node), r: radius, fill }, title);
    circle.onclick = () => pick(node);
    return circle;
  });
  const roads = links.map(([from, to]) => `M${across(from)},${down(from)}L${across(to)},${down(to)}`).join("");
  const ramp = html("i", { class: "ramp", style: `background: linear-gradient(to right, ${[0, 0.5, 1].map(shade)})` });
  host.replaceChildren(
    html("div", { class: "legend" }, html("span", {}, `MAE ${figure(least)}`), ramp, html("span", {}, figure(most))),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" }, svg("path", { class: "link", d: roads }), circles),
  );
  return circles;
}

