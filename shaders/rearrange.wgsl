// Operations that move values without arithmetic. Images are [batch, height, width, channels].
// Twin: src/reference/rearrange.rs.

// The whole of x, again and again.
#formula tile(*x)
    return $x(i % $LEN);

// Each element, TIMES times in a row.
#formula spread(*x)
    return $V($x1(i / $TIMES));

// KEPT columns from START of rows that are WHOLE long.
#formula columns(x)
    let row = select(i / $KEPT, 0u, $ONE_ROW);
    return $x(i + $START + row * ($WHOLE - $KEPT));

// The reverse of `columns`, with zeros around. A column before START wraps round to a large number.
#formula pad_columns(x)
    let column = i % $WHOLE - $START;
    let inside = column < $KEPT;
    return select($V(), $x(select(0u, i / $WHOLE * $KEPT + column, inside)), inside);

// Gives each colour pixel a fourth channel of zero. It scatters, so it can follow the store of `x`.
#elementwise widen_colour(x) -> y
    let at = i + i / 3u;
    $store_y(at, $x(i));
    if i % 3u == 2u { $store_y(at + 1u, 0.0); }

// Nearest neighbour, twice the size. The input is WIDTH wide.
#formula upsample(*x)
    let pixel = i / $CHANNELS;
    let source = pixel / (4 * $WIDTH) * $WIDTH + pixel % (2 * $WIDTH) / 2u;
    return $x(source * $CHANNELS + i % $CHANNELS);

#formula upsample_backward(dy)
    let pixel = i / $CHANNELS;
    let top = (pixel / $WIDTH * (4 * $WIDTH) + pixel % $WIDTH * 2u) * $CHANNELS + i % $CHANNELS;
    let bottom = top + 2 * $WIDTH * $CHANNELS;
    return $dy(top) + $dy(top + $CHANNELS) + $dy(bottom) + $dy(bottom + $CHANNELS);

// Reads x as [.., OUTER, INNER, RUN] and swaps the middle axes. With runs of 2 · channels, this
// turns four phases per pixel into an image of twice the size, and back.
#permutation transpose(x)
fn $swap(i: u32, outer: u32, inner: u32) -> u32 {
    let run = i / $RUN;
    let within = run % (outer * inner);
    return (run - within + within % inner * outer + within / inner) * $RUN + i % $RUN;
}
fn $destination(i: u32) -> u32 { return $swap(i, $OUTER, $INNER); }
fn $source(i: u32) -> u32 { return $swap(i, $INNER, $OUTER); }

// Puts STRIDE − 1 zeros between pixels: a strided convolution's gradient is then a plain convolution.
#formula dilate(x)
    let pixel = i / $CHANNELS;
    let image = pixel / ($OUT_HEIGHT * $OUT_WIDTH);
    let at = vec2u(pixel / $OUT_WIDTH % $OUT_HEIGHT, pixel % $OUT_WIDTH);
    let near = at / $STRIDE;
    let source = (image * $HEIGHT + near.x) * $WIDTH + near.y;
    return select($V(), $x(source * $CHANNELS + i % $CHANNELS), all(near * $STRIDE == at));

// Each square image four times, turned anticlockwise by 0 to 3 quarters.
#formula quarter_turns(*x)
    const LAST = $SIDE - 1;
    let pixel = i / $CHANNELS;
    let image = pixel / (4 * $SIDE * $SIDE);
    let turn = pixel / ($SIDE * $SIDE) % 4u;
    var at = vec2u(pixel / $SIDE, pixel) % $SIDE;
    at = select(at, vec2u(at.y, LAST - at.x), turn % 2u == 1u);
    at = select(at, LAST - at, turn >= 2u);
    return $x(((image * $SIDE + at.x) * $SIDE + at.y) * $CHANNELS + i % $CHANNELS);

#formula turn_labels()
    return f32(i % 4u);
