// Ball-and-stick pictures on <canvas data-cell>, from the page's #scene.
const pictures = (() => {
  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
  const length = (a) => Math.sqrt(dot(a, a));
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
  const between = (a, b, share) => a.map((x, k) => x + share * (b[k] - x));
  const unit = (a) => a.map((x) => x / length(a));
  const mix = (weights, vectors) => [0, 1, 2].map((k) => dot(weights, vectors.map((v) => v[k])));
  const triples = (flat) => Array.from({ length: flat.length / 3 }, (_, i) => flat.slice(3 * i, 3 * i + 3).map((x) => x / 100));
  const CORNERS = [0, 1, 2, 3, 4, 5, 6, 7].map((i) => [i & 1, (i >> 1) & 1, i >> 2]);
  const FACE = 0.006; // an atom this near a face, as a fraction, is drawn at the opposite one too
  const shown = new WeakMap();
  let scene;

  function read(name) {
    const [numbers, flatCell, positions] = scene.cells[name];
    const cell = triples(flatCell);
    const duals = [0, 1, 2].map((k) => cross(cell[(k + 1) % 3], cell[(k + 2) % 3]));
    const sites = triples(positions).map((at, i) => ({ number: numbers[i], fractions: duals.map((dual) => dot(dual, at) / dot(duals[0], cell[0])) }));
    return { cell, sites: sites.sort((a, b) => b.number - a.number) }; // vacancies last, as a relaxed cell has none
  }

  // The longest vector points right. A relaxed cell keeps the view and the periodic images of its start.
  function build(name) {
    const { cell, sites } = read(name);
    const start = read(name.replace(/relaxed$/, "ideal"));
    const [first, second] = [0, 1, 2].sort((a, b) => length(start.cell[b]) - length(start.cell[a])).map((k) => cell[k]);
    const normal = unit(cross(first, second));
    const frame = [unit(first), cross(normal, unit(first)), normal];
    const place = (fractions) => frame.map((axis) => dot(axis, mix(fractions.map((f) => f - 0.5), cell)));
    const atoms = sites.flatMap(({ number, fractions }, i) => {
      const home = (start.sites[i] ?? sites[i]).fractions.map((f) => f - Math.floor(f + FACE));
      return CORNERS.filter((shift) => shift.every((s, k) => !s || home[k] < FACE)).map((shift) => ({
        at: place(fractions.map((f, k) => f - Math.round(f - home[k]) + shift[k])),
        ...scene.species[number],
      }));
    });
    const real = atoms.filter((atom) => atom.colour);
    const bonds = real.flatMap((a, i) => real.slice(0, i).filter((b) => distance(a.at, b.at) < scene.bond).map((b) => [a, b]));
    const edges = CORNERS.flatMap((corner, i) => [1, 2, 4].filter((bit) => !(i & bit)).map((bit) => [place(corner), place(CORNERS[i | bit])]));
    // Edges are cut short enough to sort by depth, and left out inside an atom.
    const dashes = edges
      .flatMap(([a, b]) => Array.from({ length: 48 }, (_, i) => [between(a, b, i / 48), between(a, b, (i + 1) / 48)]))
      .filter(([a, b]) => !atoms.some((atom) => distance(atom.at, between(a, b, 0.5)) < atom.radius));
    const view = name.endsWith("relaxed") ? build(name.replace(/relaxed$/, "ideal")).view : clearestView(atoms);
    return { atoms, bonds, edges, dashes, view };
  }

  // Of a few oblique views, the one in which atoms hide each other least.
  function clearestView(atoms) {
    const angles = atoms.length > 150 ? [[-0.3, 0.2]] : [-0.45, 0.45, -0.25, 0.25].flatMap((yaw) => [0.3, 0.15, -0.3].map((pitch) => [yaw, pitch]));
    const views = angles.map((angle) => turn([[1, 0, 0], [0, 1, 0], [0, 0, 1]], ...angle));
    const hidden = views.map(([x, y]) => {
      const flat = atoms.map(({ at }) => [dot(x, at), dot(y, at), 0]);
      let sum = 0;
      flat.forEach((p, i) => { for (let j = 0; j < i; j++) sum += Math.max(0, atoms[i].radius + atoms[j].radius - distance(p, flat[j])) ** 2; });
      return Math.round(100 * sum);
    });
    return views[hidden.indexOf(Math.min(...hidden))];
  }

  function turn([x, y, z], yaw, pitch) {
    const spin = (a, b, angle) => [a.map((v, k) => v * Math.cos(angle) + b[k] * Math.sin(angle)), b.map((v, k) => v * Math.cos(angle) - a[k] * Math.sin(angle))];
    [x, z] = spin(x, z, yaw);
    [y, z] = spin(y, z, -pitch);
    return [x, y, z];
  }

  function draw(canvas) {
    if (!shown.has(canvas)) shown.set(canvas, build(canvas.dataset.cell));
    const { atoms, bonds, edges, dashes, view } = shown.get(canvas);
    const density = Math.max(2, devicePixelRatio);
    const [width, height] = [canvas.clientWidth * density, canvas.clientHeight * density];
    Object.assign(canvas, { width, height });
    const seen = (point) => view.map((axis) => dot(axis, point));
    const outline = [...edges.flat(), ...atoms.map((atom) => atom.at)];
    const pad = 1.25 * Math.max(...Object.values(scene.species).map((species) => species.radius));
    const reach = (size) => pad + Math.max(...outline.map(size));
    // A picture that can be turned keeps its size as it turns.
    const [across, up] = "turn" in canvas.dataset ? [reach(length), reach(length)] : [0, 1].map((k) => reach((p) => Math.abs(seen(p)[k])));
    const scale = Math.min(width / across, height / up) / 2;
    const depth = reach((p) => Math.abs(seen(p)[2]));
    const pen = canvas.getContext("2d");
    pen.setTransform(scale, 0, 0, -scale, width / 2, height / 2);
    pen.lineCap = "round";
    const stroke = (a, b, colour, thickness) => ({
      z: (a[2] + b[2]) / 2,
      paint() {
        Object.assign(pen, { strokeStyle: colour, lineWidth: thickness });
        pen.beginPath();
        pen.moveTo(a[0], a[1]);
        pen.lineTo(b[0], b[1]);
        pen.stroke();
      },
    });
    const pieces = dashes.map(([a, b]) => stroke(seen(a), seen(b), "#46515f", (0.8 * density) / scale));
    for (const [a, b] of bonds) {
      const [p, q] = [seen(a.at), seen(b.at)];
      const apart = distance(p, q);
      pieces.push(stroke(between(p, q, a.radius / apart), between(q, p, b.radius / apart), "#c9ced6", scene.bond * 0.035));
    }
    pieces.push(...atoms.map((atom) => ball(pen, seen(atom.at), atom, depth, density / scale)));
    for (const piece of pieces.sort((a, b) => a.z - b.z)) piece.paint();
  }

  function ball(pen, [x, y, z], { colour, radius }, depth, pixel) {
    const fill = (style) => { pen.fillStyle = style; pen.fill(); };
    return {
      z,
      paint() {
        pen.beginPath();
        pen.arc(x, y, radius, 0, 2 * Math.PI);
        if (colour) {
          const light = pen.createRadialGradient(x - radius / 3, y + radius / 3, 0, x, y, radius);
          [[0, "#ffffffb0"], [0.5, "#ffffff10"], [0.6, "#00000000"], [1, "#00000048"]].forEach((stop) => light.addColorStop(...stop));
          [colour, light, `rgba(255,255,255,${0.17 * (1 - z / depth)})`].forEach(fill); // far atoms fade
        } else {
          fill("#ffffff90");
          pen.setLineDash([2 * pixel, 3 * pixel]);
        }
        Object.assign(pen, { strokeStyle: colour ? "#00000070" : "#586474", lineWidth: (colour ? 0.6 : 1) * pixel });
        pen.stroke();
        pen.setLineDash([]);
      },
    };
  }

  addEventListener("pointerdown", ({ target, pointerId }) => target.matches("[data-turn]") && target.setPointerCapture(pointerId));
  addEventListener("pointermove", (event) => {
    if (!event.buttons || !event.target.matches("[data-turn]")) return;
    for (const canvas of event.target.closest(".views").querySelectorAll("canvas")) {
      const picture = shown.get(canvas);
      picture.view = turn(picture.view, event.movementX / 90, event.movementY / 90);
      draw(canvas);
    }
  });

  // `fresh` says that the scene has changed.
  return (fresh) => {
    if (fresh) scene = JSON.parse(document.getElementById("scene")?.textContent ?? "null");
    for (const canvas of document.querySelectorAll("canvas[data-cell]")) if (!shown.has(canvas)) draw(canvas);
  };
})();
