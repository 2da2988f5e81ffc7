// The squarified treemap layout of Bruls, Huizing and van Wijk.

/** A box for each of `items`, which come largest first, with an area in step with its `tokens`. */
export function layOut(items, { x, y, width, height }) {
  const scale = (width * height) / items.reduce((sum, item) => sum + item.tokens, 0);
  const areas = items.map((item) => item.tokens * scale);
  const boxes = [];
  while (boxes.length < items.length) {
    const start = boxes.length;
    const side = Math.min(width, height);
    const worstRatio = (end, sum) => Math.max((side / sum) ** 2 * areas[start], (sum / side) ** 2 / areas[end - 1]);
    let end = start + 1;
    let sum = areas[start];
    while (end < items.length && worstRatio(end + 1, sum + areas[end]) <= worstRatio(end, sum)) sum += areas[end++];
    const thickness = sum / side;
    const isColumn = width >= height;
    let along = 0;
    for (const area of areas.slice(start, end)) {
      const length = area / thickness;
      boxes.push(
        isColumn
          ? { x, y: y + along, width: thickness, height: length }
          : { x: x + along, y, width: length, height: thickness },
      );
      along += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}
